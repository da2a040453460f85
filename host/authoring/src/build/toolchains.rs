//! Finds a language's compiler, and runs those of TypeScript, Go and C.

use std::{
    fs,
    path::Path,
    process::{Command, Stdio},
};

use anyhow::{Context, Result};

use super::{ToolchainFailed, language, sources};

/// Where a project keeps tools of its own.
const PROJECT_TOOLS: [&str; 3] = ["node_modules/.bin", ".venv/bin", "venv/bin"];

/// The world that an SDK's guest is written for, by the functions in its source.
pub fn world(guest_source: &Path) -> &'static str {
    let code = sources::text(guest_source);
    language::world(|export| code.contains(&format!("{export}(")))
}

pub fn typescript(dir: &Path, out: &Path) -> Result<Command> {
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

pub fn go(dir: &Path, out: &Path, strip: bool) -> Result<Command> {
    let mut command = tool(dir, "go", "micromamba install -c conda-forge go` or `brew install go")?;
    command.envs([("GOOS", "wasip1"), ("GOARCH", "wasm"), ("CGO_ENABLED", "0")]);
    command.args(["build", "-buildmode=c-shared", "-buildvcs=false", "-trimpath"]);
    command.args(strip.then_some("-ldflags=-s")).arg("-o").arg(out);
    Ok(command)
}

pub fn c(dir: &Path, out: &Path, strip: bool) -> Result<Command> {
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

/// Looks among the project's own tools and then on `PATH`. `install` is the advice if it is missing.
pub fn tool(dir: &Path, name: &str, install: &str) -> Result<Command> {
    let own = PROJECT_TOOLS.iter().map(|tools| dir.join(tools));
    let path = std::env::var_os("PATH").unwrap_or_default();
    let found = own
        .chain(std::env::split_paths(&path))
        .map(|dir| dir.join(name))
        .find(|file| file.is_file());
    let missing = || ToolchainFailed(format!("`{name}` is not installed; get it with `{install}`"));
    let mut command = Command::new(std::path::absolute(found.ok_or_else(missing)?)?);
    command.current_dir(dir).stdin(Stdio::null());
    Ok(command)
}

/// Runs a compiler, and returns the module that it wrote to `out`.
pub fn run(mut command: Command, out: &Path) -> Result<Vec<u8>> {
    let name =
        Path::new(command.get_program()).file_name().unwrap_or_default().display().to_string();
    let status = command.stdout(Stdio::null()).status();
    if !status.map_err(|error| ToolchainFailed(format!("cannot run {name}: {error}")))?.success() {
        return Err(ToolchainFailed(format!("the build failed: see what {name} said above")).into());
    }
    fs::read(out).with_context(|| format!("{name} made no module"))
}
