//! Builds a Python policy by importing it into the interpreter, and says briefly why that failed.

use std::{
    fs,
    path::{Path, PathBuf},
};

use anyhow::Result;
use lockgate_engine::{Engine, EngineOptions, Initialization, InitializeError};

use super::{
    ToolchainFailed, interpreter,
    sources::{entries, has_extension, quoted, text, tree},
};

const TRACEBACK: &str = "Traceback (most recent call last):";
/// The most lines of an exception's message to show. Some packages explain themselves at length.
const MESSAGE_LINES_MAX: usize = 4;

pub fn build(dir: &Path, cache_dir: Option<PathBuf>) -> Result<Vec<u8>> {
    let engine = Engine::new(&EngineOptions { cache_dir, ..EngineOptions::default() })?;
    let library = tempfile::tempdir()?;
    let interpreter = interpreter::unpack(&engine, dir, library.path())?;

    let active = std::env::var_os("VIRTUAL_ENV").map(|venv| packages_of(venv.as_ref()));
    let active = active.unwrap_or_default();
    let (own_editable, active_editable) = (editable_roots(dir), editable_in(&active, dir));
    let roots = [vec![dir.into()], site_packages(dir), own_editable, active, active_editable];
    let roots = roots.concat();

    let of_library = |name: &str| (format!("/{name}"), library.path().join(name));
    let mut mounts = vec![of_library("python"), of_library("world")];
    mounts
        .extend(roots.iter().enumerate().map(|(index, root)| (format!("/{index}"), root.clone())));
    mounts.push(of_library("bundled"));
    let search_path = mounts.iter().map(|(path, _)| path.as_str()).collect::<Vec<_>>().join(":");
    let initialization = Initialization {
        mounts: &mounts,
        request: search_path.as_bytes(),
        finish_with: &interpreter::RESETS.map(|(export, _)| export),
    };
    engine.initialize(&interpreter, &initialization).map_err(|error| {
        let why = match error {
            InitializeError::Refused(traceback) => summary(&traceback, &roots),
            InitializeError::Stopped(_) => format!("{error} while it imported policy.py"),
        };
        ToolchainFailed(format!("the build failed: {why}")).into()
    })
}

/// Where the source is of each package that the project's environment has as editable.
pub fn editable_roots(dir: &Path) -> Vec<PathBuf> {
    editable_in(&site_packages(dir), dir)
}

fn editable_in(site_packages: &[PathBuf], dir: &Path) -> Vec<PathBuf> {
    let mut roots = Vec::new();
    for packages in site_packages {
        for file in entries(packages) {
            let name = file.file_name().unwrap_or_default().to_string_lossy();
            if name.ends_with(".pth") {
                let lines = text(&file);
                let paths = lines.lines().map(str::trim).filter(|line| !line.is_empty());
                roots.extend(paths.map(|path| packages.join(path)));
            } else if name.starts_with("__editable__") && name.ends_with(".py") {
                // setuptools maps each package to its directory, in a module of its own.
                let code = text(&file);
                let mapping = code.lines().filter(|line| line.starts_with("MAPPING"));
                let paths = mapping.flat_map(quoted).map(Path::new).filter(|it| it.is_absolute());
                roots.extend(paths.filter_map(Path::parent).map(Path::to_owned));
            }
        }
    }
    let real = roots.iter().filter_map(|root| fs::canonicalize(root).ok());
    real.filter(|root| root.is_dir() && root != dir).fold(Vec::new(), |mut distinct, root| {
        if !distinct.contains(&root) {
            distinct.push(root);
        }
        distinct
    })
}

fn site_packages(dir: &Path) -> Vec<PathBuf> {
    let found = [".venv", "venv"].into_iter().map(|name| packages_of(&dir.join(name)));
    found.into_iter().find(|packages| !packages.is_empty()).unwrap_or_default()
}

fn packages_of(venv: &Path) -> Vec<PathBuf> {
    let versions = entries(&venv.join("lib")).into_iter();
    versions.filter_map(|version| fs::canonicalize(version.join("site-packages")).ok()).collect()
}

/// One step of a traceback. The build sees its nth path as `/n`, and the standard library as
/// `/python`.
struct Frame<'a> {
    root: &'a str,
    file: &'a str,
    line: &'a str,
    code: &'a str,
}

impl<'a> Frame<'a> {
    fn of(line: &'a str, next: &'a str) -> Option<Self> {
        let (path, rest) = line.strip_prefix("  File \"/")?.split_once("\", line ")?;
        let (root, file) = path.split_once('/')?;
        let code = if next.starts_with("    ") { next.trim() } else { "" };
        Some(Self { root, file, line: rest.split(',').next()?, code })
    }
}

/// Shortens the traceback of a failed import.
fn summary(said: &str, packages: &[PathBuf]) -> String {
    let Some((_, traceback)) = said.split_once(TRACEBACK) else { return said.trim().into() };
    let lines: Vec<_> = traceback.lines().filter(|line| !line.trim().is_empty()).collect();
    let frames: Vec<_> = lines.windows(2).filter_map(|pair| Frame::of(pair[0], pair[1])).collect();
    let message = lines.iter().skip_while(|line| line.starts_with(' ')).take(MESSAGE_LINES_MAX);
    let message = message.copied().collect::<Vec<_>>().join("\n  ");

    let is_authors = |it: &&Frame| it.root == "0" && !it.file.starts_with("lockgate_policy/");
    let mut summary = match frames.iter().rfind(is_authors) {
        Some(Frame { file, line, code, .. }) => format!("{file}:{line}: {message}\n    {code}"),
        None => message.clone(),
    };
    let last = frames.iter().rfind(|frame| !frame.file.starts_with("importlib/"));
    if let Some(Frame { file, line, .. }) = last.filter(|frame| frame.root != "0") {
        summary += &format!("\n  raised at {file}:{line}");
    }
    if let Some(help) = last.and_then(|last| import_help(&message, last, packages)) {
        summary += &format!("\n help: {help}");
    }
    summary
}

fn import_help(message: &str, last: &Frame, packages: &[PathBuf]) -> Option<String> {
    let missing = message.strip_prefix("ModuleNotFoundError: No module named '");
    let module = missing.or(message.starts_with("ImportError").then_some(last.file))?;
    let package = module.split(['.', '/', '\'']).next()?;
    let is_native = |file: &PathBuf| has_extension(file, &["so", "pyd", "dylib"]);
    let is_of_package = |entry: &PathBuf| entry.file_prefix().is_some_and(|name| name == package);
    let installed = packages.iter().flat_map(|dir| entries(dir)).filter(is_of_package);
    if installed.flat_map(|entry| tree(&entry)).any(|file| is_native(&file)) {
        return Some(format!(
            "`{package}` has a native extension, which cannot run in Wasm; use a pure Python package"
        ));
    }
    missing.map(|_| match last.root {
        "python" => "that part of the standard library does not exist in Wasm".into(),
        _ => format!("install the package that has `{package}` in the project's .venv"),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_failed_build_is_summed_up_in_a_few_lines() {
        let packages = tempfile::tempdir().unwrap();
        fs::create_dir(packages.path().join("fast")).unwrap();
        fs::write(packages.path().join("fast/_core.cpython-313-x86_64-linux-gnu.so"), "").unwrap();
        let own = "  File \"/0/policy.py\", line 3, in <module>\n    import fast\n";
        for (frames, ending, expected) in [
            (
                "  File \"/0/policy.py\", line 7\n    def f(:\n          ^\n",
                "SyntaxError: invalid syntax",
                "policy.py:7: SyntaxError: invalid syntax\n    def f(:",
            ),
            (
                own,
                "ModuleNotFoundError: No module named 'slow'",
                "policy.py:3: ModuleNotFoundError: No module named 'slow'\n    import fast\n \
                 help: install the package that has `slow` in the project's .venv",
            ),
            (
                own,
                "  File \"/1/fast/__init__.py\", line 8, in <module>\nImportError: no `_core`",
                "policy.py:3: ImportError: no `_core`\n    import fast\n  raised at \
                 fast/__init__.py:8\n help: `fast` has a native extension, which cannot run in \
                 Wasm; use a pure Python package",
            ),
            ("", "ImportError: mark one class", "ImportError: mark one class"),
        ] {
            let traceback = format!(
                "{TRACEBACK}\n  \
                 File \"/0/lockgate_policy/_guest.py\", line 22, in <module>\n    import policy\n\
                 {frames}{ending}\n"
            );
            assert_eq!(summary(&traceback, &[packages.path().into()]), expected);
        }
    }
}
