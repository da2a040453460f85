//! Builds a Rust policy with cargo.

use std::{
    collections::BTreeSet,
    fs,
    path::{Path, PathBuf},
    process::{self, Stdio},
};

use anyhow::{Context, Result};
use serde::Deserialize;
use wit_component::ComponentEncoder;

use super::{ToolchainFailed, sources, toolchains::tool};

const TARGET: &str = "wasm32-unknown-unknown";
const PROFILE: [&str; 3] = ["lto=true", "codegen-units=1", "panic='abort'"];

#[derive(Deserialize)]
struct Metadata {
    packages: Vec<Package>,
    target_directory: PathBuf,
    /// Build scripts write source there. An older cargo has only the target directory.
    build_directory: Option<PathBuf>,
}

#[derive(Deserialize)]
struct Package {
    name: String,
    /// Absent for a package given by path.
    source: Option<String>,
    manifest_path: PathBuf,
}

#[derive(Deserialize)]
struct Artifact {
    filenames: Vec<PathBuf>,
}

/// The component, and the local files that it was made of.
pub fn build(dir: &Path, strip: bool) -> Result<(Vec<u8>, BTreeSet<PathBuf>)> {
    let mut describe = cargo(dir)?;
    describe.args(["metadata", "--format-version=1", "--filter-platform", TARGET]);
    let metadata = serde_json::from_str(&output(&mut describe, "cargo cannot read the crate")?)?;
    let module = compile(dir, strip, &metadata)?;
    let component = ComponentEncoder::default()
        .validate(true)
        .module(&fs::read(&module).with_context(|| module.display().to_string())?)
        .and_then(|mut encoder| encoder.encode())
        .context("the module does not make a component")?;
    Ok((component, files_read(dir, &module, &metadata)?))
}

/// Cargo names a module after its crate's library.
pub fn module_name(dir: &Path) -> Option<String> {
    let manifest: toml::Table = toml::from_str(&sources::text(&dir.join("Cargo.toml"))).ok()?;
    let name_in = |table| manifest.get(table)?.get("name")?.as_str();
    Some(format!("{}.wasm", name_in("lib").or(name_in("package"))?.replace('-', "_")))
}

/// Lists the files in the dependency file that cargo writes beside a module, and their manifests.
fn files_read(dir: &Path, module: &Path, metadata: &Metadata) -> Result<BTreeSet<PathBuf>> {
    let listing = module.with_extension("d");
    let rule = fs::read_to_string(&listing).with_context(|| listing.display().to_string())?;
    let rule = rule.lines().next().unwrap_or_default().replace("\\ ", "\0");
    let listed = rule.split(' ').skip(1).map(|path| PathBuf::from(path.replace('\0', " ")));
    let listed = listed.flat_map(|path| sources::tree(&path));
    let mut files: Vec<_> = listed.filter_map(|path| fs::canonicalize(path).ok()).collect();

    let mut left_out = vec![metadata.target_directory.clone()];
    left_out.extend(metadata.build_directory.clone());
    for package in metadata.packages.iter().filter(|package| package.source.is_none()) {
        let manifest = fs::canonicalize(&package.manifest_path)?;
        let root = manifest.parent().unwrap_or(dir);
        if package.name == "lockgate-policy" && !root.starts_with(dir) {
            // A checkout of Lockgate is no more the author's source than a download would be.
            left_out.extend([root.join("wit"), root.into()]);
        } else if files.iter().any(|file| file.starts_with(root.join("src"))) || root == dir {
            files.push(manifest);
        }
    }
    let left_out: Vec<_> = left_out.iter().filter_map(|it| fs::canonicalize(it).ok()).collect();
    files.retain(|file| !left_out.iter().any(|dir| file.starts_with(dir)));
    files.push(dir.join("Cargo.lock"));
    Ok(files.iter().map(|file| sources::relative(dir, file)).collect())
}

fn compile(dir: &Path, strip: bool, metadata: &Metadata) -> Result<PathBuf> {
    let mut build = cargo(dir)?;
    build.args([
        "build",
        "--lib",
        "--release",
        "--target",
        TARGET,
        "--message-format=json-render-diagnostics",
    ]);
    for setting in
        PROFILE.into_iter().chain([if strip { "strip=true" } else { "strip='debuginfo'" }])
    {
        build.args(["--config", &format!("profile.release.{setting}")]);
    }
    build.env("CARGO_ENCODED_RUSTFLAGS", hide_local_paths(metadata));
    // An incremental build gives other bytes, and so another digest.
    build.env("CARGO_INCREMENTAL", "0");
    let advice =
        format!("the build failed; if the target is missing, run `rustup target add {TARGET}`");
    let messages = output(&mut build, &advice)?;

    let artifacts = messages.lines().filter_map(|line| serde_json::from_str::<Artifact>(line).ok());
    let mut files = artifacts.flat_map(|artifact| artifact.filenames);
    files
        .rfind(|file| file.extension().is_some_and(|extension| extension == "wasm"))
        .context(r#"the crate built no module: give it `crate-type = ["cdylib"]`"#)
}

/// Flags that keep where dependencies were downloaded and built out of the module, so that the same
/// source and compiler give the same hash on any machine.
fn hide_local_paths(metadata: &Metadata) -> String {
    let downloaded = metadata.packages.iter().filter(|package| package.source.is_some());
    let roots: BTreeSet<_> =
        downloaded.filter_map(|package| package.manifest_path.ancestors().nth(2)).collect();
    let mut flags: Vec<_> =
        roots.iter().map(|root| format!("--remap-path-prefix={}=crates", root.display())).collect();
    let built = metadata.build_directory.as_ref().unwrap_or(&metadata.target_directory);
    // The last match wins, and the downloads may be inside this directory.
    flags.insert(0, format!("--remap-path-prefix={}=target", built.display()));
    flags.join("\x1f")
}

fn cargo(dir: &Path) -> Result<process::Command> {
    let install = format!("rustup toolchain install stable --target {TARGET}");
    let mut cargo = tool(dir, "cargo", &install)?;
    cargo.stderr(Stdio::inherit());
    Ok(cargo)
}

fn output(cargo: &mut process::Command, on_failure: &str) -> Result<String> {
    let output =
        cargo.output().map_err(|error| ToolchainFailed(format!("cannot run cargo: {error}")))?;
    if !output.status.success() {
        return Err(ToolchainFailed(on_failure.into()).into());
    }
    Ok(String::from_utf8_lossy(&output.stdout).into_owned())
}
