//! Makes a component of a module that Go or a C compiler built for WASI 0.1.
//!
//! The usual adapter opens streams and keeps them, so a module could not be snapshotted after
//! `configure`. This one holds no handle.

use std::fmt::Write;

use anyhow::{Context, Result};
use wasmparser::{Parser, Payload};
use wit_component::{ComponentEncoder, StringEncoding, embed_component_metadata};
use wit_parser::Resolve;

use super::language::{self, WIT};

const ADAPTER_WIT: &str = include_str!("adapter.wit");
const ADAPTER_WAT: &str = include_str!("adapter.wat");

/// The rest of WASI 0.1, with each function's parameters: `i` is 32 bits and `l` is 64. There are
/// no files or sockets, so each says that its descriptor is bad.
const REFUSED: &str = "fd_advise:illi fd_allocate:ill fd_close:i fd_datasync:i fd_fdstat_get:ii \
    fd_fdstat_set_flags:ii fd_fdstat_set_rights:ill fd_filestat_get:ii fd_filestat_set_size:il \
    fd_filestat_set_times:illi fd_pread:iiili fd_prestat_get:ii fd_prestat_dir_name:iii fd_pwrite:iiili \
    fd_read:iiii fd_readdir:iiili fd_renumber:ii fd_seek:ilii fd_sync:i fd_tell:ii \
    path_create_directory:iii path_filestat_get:iiiii path_filestat_set_times:iiiilli path_link:iiiiiii \
    path_open:iiiiillii path_readlink:iiiiii path_remove_directory:iii path_rename:iiiiii \
    path_symlink:iiiii path_unlink_file:iii poll_oneoff:iiii proc_raise:i sock_accept:iii \
    sock_recv:iiiiii sock_send:iiiii sock_shutdown:ii";
const BAD_DESCRIPTOR: u8 = 8;

pub fn from_wasi_module(mut module: Vec<u8>) -> Result<Vec<u8>> {
    let mut resolve = Resolve::default();
    let policy = resolve.push_str("policy.wit", WIT)?;
    let world = language::world(|name| exports(&module, name));
    let policy = resolve.select_world(&[policy], Some(world))?;
    embed_component_metadata(&mut module, &resolve, policy, StringEncoding::UTF8)?;

    let mut adapter = wat::parse_str(adapter_text()?)?;
    let own = resolve.push_str("adapter.wit", ADAPTER_WIT)?;
    let own = resolve.select_world(&[own], Some("adapter"))?;
    embed_component_metadata(&mut adapter, &resolve, own, StringEncoding::UTF8)?;

    ComponentEncoder::default()
        .validate(true)
        .module(&module)
        .and_then(|encoder| encoder.adapter("wasi_snapshot_preview1", &adapter)?.encode())
        .context("the module does not make a component")
}

fn exports(module: &[u8], name: &str) -> bool {
    Parser::new(0).parse_all(module).map_while(Result::ok).any(|payload| match payload {
        Payload::ExportSection(exports) => exports.into_iter().flatten().any(|it| it.name == name),
        _ => false,
    })
}

fn adapter_text() -> Result<String> {
    let mut text = format!("(module {ADAPTER_WAT}");
    for (name, parameters) in REFUSED.split(' ').filter_map(|entry| entry.split_once(':')) {
        let types = parameters.replace('i', "i32 ").replace('l', "i64 ");
        writeln!(
            text,
            r#"(func (export "{name}") (param {types}) (result i32) (i32.const {BAD_DESCRIPTOR}))"#
        )?;
    }
    Ok(text + ")")
}
