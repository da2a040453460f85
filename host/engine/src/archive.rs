//! A packed bundle is a plain tar. It is not compressed, so that its bytes depend on no
//! compressor's version, and it is only ever unpacked into memory.

use std::{collections::BTreeMap, io, sync::Arc};

use tar::{Archive, Builder, EntryType, Header};

use crate::source::inside;

const ENTRIES_MAX: usize = 1_000;
const BLOCK_BYTES: usize = 512;

pub fn pack(files: &BTreeMap<String, &[u8]>) -> io::Result<Vec<u8>> {
    let mut archive = Builder::new(Vec::new());
    for (name, bytes) in files {
        let mut header = Header::new_ustar();
        header.set_size(bytes.len() as u64);
        header.set_mode(0o644);
        header.set_uid(0);
        header.set_gid(0);
        header.set_mtime(0);
        archive.append_data(&mut header, name, *bytes)?;
    }
    archive.into_inner()
}

pub fn unpack(bytes: &[u8], bytes_max: usize) -> Result<BTreeMap<String, Arc<[u8]>>, String> {
    if bytes.len() > bytes_max {
        return Err(format!("past the size limit of {bytes_max} bytes"));
    }
    if bytes.get(257..262) != Some(b"ustar") {
        return Err(
            "not a packed bundle, which is an uncompressed tar: `lockgate bundle pack` makes one"
                .into(),
        );
    }
    // A file cut between two entries would otherwise lose only its tests.
    if !bytes.ends_with(&[0; 2 * BLOCK_BYTES]) {
        return Err("the archive is cut short".into());
    }
    let damaged = |error: io::Error| format!("the archive is damaged: {error}");
    let (mut archive, mut files) = (Archive::new(bytes), BTreeMap::new());
    for (index, entry) in archive.entries().map_err(damaged)?.enumerate() {
        let entry = entry.map_err(damaged)?;
        let path = String::from_utf8_lossy(&entry.path_bytes()).into_owned();
        let refuse = |problem: &str| format!("the entry `{path:.200}` {problem}");
        if index == ENTRIES_MAX {
            return Err(format!("past the limit of {ENTRIES_MAX} entries"));
        }
        let name = inside(&path).filter(|_| !path.split('/').any(|part| part == ".."));
        let name = name.ok_or_else(|| refuse("leads outside the bundle"))?;
        match entry.header().entry_type() {
            EntryType::Regular => {}
            EntryType::Directory | EntryType::XGlobalHeader => continue,
            _ => return Err(refuse("is a link or a device, and not a file")),
        }
        let content = usize::try_from(entry.raw_file_position()).ok().and_then(|start| {
            bytes.get(start..start.checked_add(usize::try_from(entry.size()).ok()?)?)
        });
        if files.insert(name, content.ok_or_else(|| refuse("is cut short"))?.into()).is_some() {
            return Err(refuse("is in the archive twice"));
        }
    }
    Ok(files)
}
