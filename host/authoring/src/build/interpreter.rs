//! The Python interpreter, as a component with no policy in it yet.
//!
//! componentize-py compiles the whole interpreter each time that it runs. So it runs once for each
//! world, and its output is cached.

use std::{fs, path::Path, process::Command};

use anyhow::{Context, Result, bail};
use lockgate_engine::Engine;
use lockgate_gate::Digest;
use wit_component::{ComponentEncoder, DecodedWasm, StringEncoding, embed_component_metadata};
use wit_parser::{Function, FunctionKind, WorldItem, WorldKey};

use super::{
    ToolchainFailed, merge,
    sources::{relative, tree},
    toolchains::{tool, world},
};

const PROGRAM: &str = include_str!("interpreter.py");
const COMPONENT: &str = "interpreter.wasm";

/// The exports that make libc forget the build's files, and the functions behind them.
pub const RESETS: [(&str, &str); 2] = [
    ("reset-preopens", "__wasilibc_reset_preopens"),
    ("clear-descriptors", "descriptor_table_clear"),
];

/// Returns the interpreter for a project. Its standard library and its bindings are written to
/// `python`, `world` and `bundled` in `library`.
pub fn unpack(engine: &Engine, project: &Path, library: &Path) -> Result<Vec<u8>> {
    let toolchain = || tool(project, "componentize-py", "pip install componentize-py==0.25.1");
    let wit = project.join("lockgate_policy/wit");
    let world = world(&project.join("lockgate_policy/_guest.py"));

    let version = output(toolchain()?.arg("--version"))?;
    let mut inputs = vec![version, PROGRAM.into(), world.into()];
    for file in tree(&wit) {
        inputs.push(relative(&wit, &file).into_os_string().into_encoded_bytes());
        inputs.push(fs::read(&file).with_context(|| format!("cannot read {}", file.display()))?);
    }
    let key = Digest::of_parts(&inputs.iter().map(Vec::as_slice).collect::<Vec<_>>());
    let archive = engine.cached(key, || componentize(toolchain()?, &wit, world))?;
    tar::Archive::new(archive.as_slice()).unpack(library)?;
    with_one_module(&fs::read(library.join(COMPONENT))?).map_err(|error| {
        let advice = "use componentize-py 0.25.1";
        ToolchainFailed(format!("the interpreter cannot be linked ({error:#}): {advice}")).into()
    })
}

/// Returns an archive of the component and its library.
fn componentize(mut command: Command, wit: &Path, world: &str) -> Result<Vec<u8>> {
    let (program, environment) = (tempfile::tempdir()?, tempfile::tempdir()?);
    fs::write(program.path().join("lockgate_interpreter.py"), PROGRAM)?;
    let library = program.path().join("library");
    // Without an environment of its own, it would take in the packages of this machine's Python.
    fs::create_dir_all(environment.path().join("lib/python3/site-packages"))?;
    command.env("VIRTUAL_ENV", environment.path());
    command.args(["--quiet", "--world", world, "--wit-path"]).arg(wit);
    command.args(["componentize", "lockgate_interpreter", "--python-path"]).arg(program.path());
    output(command.arg("--output").arg(library.join(COMPONENT)))?;
    let mut archive = tar::Builder::new(Vec::new());
    archive.append_dir_all(".", &library).context("componentize-py made no module")?;
    Ok(archive.into_inner()?)
}

fn output(command: &mut Command) -> Result<Vec<u8>, ToolchainFailed> {
    let output = command
        .env("RUST_BACKTRACE", "0")
        .output()
        .map_err(|error| ToolchainFailed(format!("cannot run componentize-py: {error}")))?;
    if output.status.success() {
        return Ok(output.stdout);
    }
    // It starts with a traceback of its own launcher, which ends in an `AssertionError`.
    let stderr = String::from_utf8_lossy(&output.stderr);
    let said = stderr.split_once("AssertionError: ").map_or(&*stderr, |(_, said)| said);
    Err(ToolchainFailed(format!("the build failed: {}", said.trim())))
}

/// Makes the component again from one core module, which exports the world's functions and [`RESETS`].
fn with_one_module(component: &[u8]) -> Result<Vec<u8>> {
    let DecodedWasm::Component(mut resolve, world) = wit_component::decode(component)? else {
        bail!("it is not a component");
    };
    let exports = &mut resolve.worlds[world].exports;
    // The one interface is that through which componentize-py started the interpreter.
    exports.retain(|_, item| matches!(item, WorldItem::Function(_)));
    let mut names = vec!["cabi_realloc".to_owned()];
    for item in exports.values() {
        if let WorldItem::Function(Function { name, .. }) = item {
            names.extend([name.clone(), format!("cabi_post_{name}")]);
        }
    }
    for (name, _) in RESETS {
        let function = Function {
            name: name.into(),
            kind: FunctionKind::Freestanding,
            params: Vec::new(),
            result: None,
            docs: Default::default(),
            stability: Default::default(),
            span: Default::default(),
            external_id: None,
        };
        exports.insert(WorldKey::Name(name.into()), WorldItem::Function(function));
    }
    let exports: Vec<_> = names.iter().map(|name| (&**name, &**name)).chain(RESETS).collect();
    let mut module = merge::core_modules(component, &exports)?;
    embed_component_metadata(&mut module, &resolve, world, StringEncoding::UTF8)?;
    ComponentEncoder::default().module(&module)?.encode()
}
