//! `lockgate policy build`: drives each language's own toolchain.

use std::{
    fs,
    path::{Path, PathBuf},
    process::{Command, Stdio},
};

use anyhow::{Context, Result};
use lockgate_files::write;
use lockgate_gate::Digest;

use super::{
    component,
    language::{Language, MODULE},
    python,
    record::Record,
    rust, sources,
};
use crate::{Failed, offline::Offline, settings::Settings, terminal};

/// Where a project keeps tools of its own.
const PROJECT_TOOLS: [&str; 3] = ["node_modules/.bin", ".venv/bin", "venv/bin"];

#[derive(clap::Args)]
pub struct Args {
    #[arg(default_value = ".")]
    dir: PathBuf,
    /// Leave out a Rust, Go or C module's function names, which the stack of a trap would show.
    #[arg(long)]
    strip: bool,
}

pub async fn run(args: &Args) -> Result<()> {
    let Some(language) = Language::of(&args.dir) else { return load(&args.dir).await };
    let dir = &fs::canonicalize(&args.dir)?;
    // A crate says for itself where its SDK is.
    if language != Language::Rust && !dir.join(language.sdk_dir()).exists() {
        language.write_sdk(dir)?;
    }
    let scratch = tempfile::tempdir()?;
    let out = &scratch.path().join(MODULE);
    let mut record = Record::of(dir, sources::of(dir, language));
    let mut bytes = match language {
        Language::Rust => {
            let (bytes, read) = rust::build(dir, args.strip)?;
            record = Record::of(dir, read).with_digests_from(&record);
            bytes
        }
        Language::Python => python::build(dir, out)?,
        Language::Typescript => made(typescript(dir, out)?, out)?,
        Language::Go => component::from_wasi_module(made(go(dir, out, args.strip)?, out)?)?,
        _ => component::from_wasi_module(made(c(dir, out, args.strip)?, out)?)?,
    };
    // Only a bundle's own modules are checked. Any other, such as a built-in, is known by its
    // digest, which an edit to a comment should not change.
    if dir.ancestors().any(|dir| dir.join("bundle.toml").is_file()) {
        record.append_to(&mut bytes)?;
    }
    let file = args.dir.join(language.module(dir));
    // Rewriting the same bytes would wake whatever watches or embeds the file.
    if fs::read(&file).ok().as_ref() != Some(&bytes) {
        write::replace(&file, &bytes)?;
    }
    terminal::line(format_args!("{}  {}", Digest::of(&bytes), file.display()))
}

/// A bundle of built-in policies has nothing to compile, but its settings can be wrong.
async fn load(dir: &Path) -> Result<()> {
    let offline = Offline::start(dir, &Settings::load(None)?, |_| {}).await?;
    terminal::line(format_args!("{}  {}", offline.bundle.digest, dir.display()))
}

/// A project keeps the SDK that it started with, and an early one has no `describe`.
pub fn world(guest_source: &Path) -> &'static str {
    if sources::text(guest_source).contains("describe(") { "described-policy" } else { "policy" }
}

fn typescript(dir: &Path, out: &Path) -> Result<Command> {
    let mut command = tool(dir, "jco", "npm install --global @bytecodealliance/jco@1.42")?;
    let world = world(&dir.join("sdk/guest.ts"));
    command.args(["componentize", "sdk/guest.ts", "--wit", "sdk/wit", "--world-name", world]);
    command
        .args([
            "--bundle-config",
            "sdk/bundle.config.mjs",
            "--disable",
            "http",
            "fetch-event",
            "--out",
        ])
        .arg(out);
    Ok(command)
}

fn go(dir: &Path, out: &Path, strip: bool) -> Result<Command> {
    let mut command = tool(dir, "go", "micromamba install -c conda-forge go` or `brew install go")?;
    command.envs([("GOOS", "wasip1"), ("GOARCH", "wasm"), ("CGO_ENABLED", "0")]);
    command.args(["build", "-buildmode=c-shared", "-buildvcs=false", "-trimpath"]);
    command.args(strip.then_some("-ldflags=-s")).arg("-o").arg(out);
    Ok(command)
}

fn c(dir: &Path, out: &Path, strip: bool) -> Result<Command> {
    const INSTALL: &str = "pip install ziglang";
    let from_pip = || {
        let mut python = tool(dir, "python3", INSTALL).ok()?;
        python
            .args(["-c", "import ziglang"])
            .stderr(Stdio::null())
            .status()
            .ok()?
            .success()
            .then_some(())?;
        let mut zig = tool(dir, "python3", INSTALL).ok()?;
        zig.args(["-m", "ziglang"]);
        Some(zig)
    };
    let mut command = tool(dir, "zig", INSTALL).or_else(|error| from_pip().ok_or(error))?;
    command.args(["cc", "--target=wasm32-wasi", "-mexec-model=reactor", "-O2", "-Wall", "-Wextra"]);
    command
        .args(["-Wl,-z,stack-size=262144", if strip { "-s" } else { "-Wl,--strip-debug" }, "-o"])
        .arg(out);
    let files = sources::c_files(dir);
    command.args(files.iter().map(|file| Path::new(".").join(sources::relative(dir, file))));
    Ok(command)
}

pub fn tool(dir: &Path, name: &str, install: &str) -> Result<Command> {
    let own = PROJECT_TOOLS.iter().map(|tools| dir.join(tools));
    let path = std::env::var_os("PATH").unwrap_or_default();
    let found = own
        .chain(std::env::split_paths(&path))
        .map(|dir| dir.join(name))
        .find(|file| file.is_file());
    let missing = || Failed(format!("`{name}` is not installed; get it with `{install}`"));
    let mut command = Command::new(std::path::absolute(found.ok_or_else(missing)?)?);
    command.current_dir(dir).stdin(Stdio::null());
    Ok(command)
}

fn made(mut command: Command, out: &Path) -> Result<Vec<u8>> {
    let name =
        Path::new(command.get_program()).file_name().unwrap_or_default().display().to_string();
    let status = command.stdout(Stdio::null()).status();
    if !status.map_err(|error| Failed(format!("cannot run {name}: {error}")))?.success() {
        return Err(Failed(format!("the build failed: see what {name} said above")).into());
    }
    fs::read(out).with_context(|| format!("{name} made no module"))
}
