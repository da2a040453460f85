//! Finds a project's source with no toolchain, by following what each file names.
//!
//! It errs towards more files. One too many costs a needless build, and one too few would let a
//! stale module through.

use std::{
    collections::BTreeSet,
    fs,
    path::{Component, Path, PathBuf},
};

use lockgate_gate::text;

use super::{language::Language, python};

const SCRIPT_ENDINGS: [&str; 9] =
    ["", ".ts", ".tsx", ".mts", ".js", ".mjs", ".json", "/index.ts", "/index.js"];
/// A project's source may mention these files, but no build reads them.
const NEVER_SOURCE: [&str; 3] = ["policy.wasm", "bundle.toml", "tests.yaml"];

/// Lists the source, relative to `project`. Local packages are included, and installed ones are not.
pub fn of(project: &Path, language: Language) -> BTreeSet<PathBuf> {
    let Ok(dir) = &fs::canonicalize(project) else { return BTreeSet::new() };
    let start = |names: &[&str]| names.iter().map(|name| dir.join(name)).collect::<Vec<_>>();
    let files = match language {
        Language::Rust => follow(start(&["Cargo.toml"]), named_by_manifest),
        Language::Python => {
            let roots = [vec![dir.clone()], python::editable_roots(dir)].concat();
            let start = start(&["policy.py", "lockgate_policy/_guest.py"]);
            follow(start, |file| named_by_python(file, &roots))
        }
        Language::Typescript => follow(start(&["policy.ts", "sdk/guest.ts"]), named_by_script),
        Language::Go => {
            let modules = go_modules(dir);
            let start = [start(&["go.mod", "go.sum"]), go_package(dir)].concat();
            follow(start, |file| named_by_go(file, &modules))
        }
        Language::C => follow(c_files(dir), included_by_c),
        Language::Rules | Language::Rego | Language::Cedar => BTreeSet::new(),
    };
    let files = files.iter().map(|file| relative(dir, file));
    files.filter(|file| !NEVER_SOURCE.iter().any(|name| **file == **name)).collect()
}

/// Lists the files that the C compiler is given, in order.
pub fn c_files(dir: &Path) -> Vec<PathBuf> {
    let entries = [entries(dir), entries(&dir.join("sdk"))].concat();
    entries.into_iter().filter(|file| has_extension(file, &["c"])).collect()
}

/// The relative path from `dir` to `file`, which must both be absolute.
pub fn relative(dir: &Path, file: &Path) -> PathBuf {
    let shared = dir.components().zip(file.components()).take_while(|(a, b)| a == b).count();
    let up = dir.components().skip(shared).map(|_| Component::ParentDir);
    up.chain(file.components().skip(shared)).collect()
}

/// Returns the file's text, or an empty string if it cannot be read.
pub fn text(file: &Path) -> String {
    let bytes = file.is_file().then(|| fs::read(file).ok()).flatten().unwrap_or_default();
    text::decode(&bytes).map_or_else(|error| error.lossy, Into::into)
}

/// Lists a directory in order. The list is empty if it cannot be read.
pub fn entries(dir: &Path) -> Vec<PathBuf> {
    let found = fs::read_dir(dir).into_iter().flatten().flatten();
    found.map(|entry| entry.path()).collect::<BTreeSet<_>>().into_iter().collect()
}

/// The files beneath `path`, or `path` itself. It follows no link to a directory.
pub fn tree(path: &Path) -> Vec<PathBuf> {
    if !path.is_dir() {
        return vec![path.into()];
    }
    let is_walked = |entry: &PathBuf| {
        let is_skipped = name(entry).starts_with('.') || name(entry) == "node_modules";
        !(is_skipped || (entry.is_symlink() && entry.is_dir()))
    };
    entries(path).into_iter().filter(is_walked).flat_map(|entry| tree(&entry)).collect()
}

pub fn has_extension(file: &Path, extensions: &[&str]) -> bool {
    file.extension().is_some_and(|found| extensions.iter().any(|extension| found == *extension))
}

/// Whatever stands between two quotation marks on a line.
pub fn quoted(line: &str) -> impl Iterator<Item = &str> {
    line.split(['"', '\'', '`']).skip(1).filter(|text| !text.is_empty())
}

fn follow(
    mut waiting: Vec<PathBuf>,
    named_by: impl Fn(&Path) -> Vec<PathBuf>,
) -> BTreeSet<PathBuf> {
    let mut found = BTreeSet::new();
    while let Some(file) = waiting.pop() {
        let Some(dir) = file.is_file().then(|| fs::canonicalize(parent(&file)).ok()).flatten()
        else {
            continue;
        };
        // A link to a file keeps its own name, which a copy of the project also has.
        let file = dir.join(file.file_name().unwrap_or_default());
        if found.insert(file.clone()) {
            waiting.extend(named_by(&file));
        }
    }
    found
}

fn parent(file: &Path) -> &Path {
    file.parent().unwrap_or(file)
}

fn name(file: &Path) -> &str {
    file.file_name().and_then(|name| name.to_str()).unwrap_or_default()
}

/// Estimates a crate's files before a build, or for a module with no record. A build gets the
/// exact list from cargo.
fn named_by_manifest(file: &Path) -> Vec<PathBuf> {
    if name(file) != "Cargo.toml" {
        return Vec::new();
    }
    let (dir, manifest) = (parent(file), text(file));
    let code = tree(&dir.join("src")).into_iter().filter(|file| has_extension(file, &["rs"]));
    let paths = manifest.lines().filter(|line| line.contains("path")).flat_map(quoted);
    let packages = paths.map(|path| dir.join(path).join("Cargo.toml"));
    code.chain(packages).chain([dir.join("build.rs")]).collect()
}

fn included_by_c(file: &Path) -> Vec<PathBuf> {
    let code = text(file);
    let directives = code.lines().filter(|line| line.trim_start().starts_with('#'));
    directives.flat_map(quoted).map(|path| parent(file).join(path)).collect()
}

fn named_by_script(file: &Path) -> Vec<PathBuf> {
    if has_extension(file, &["json"]) {
        return Vec::new();
    }
    let (dir, code) = (parent(file), text(file));
    let mut named = Vec::new();
    let imports =
        |line: &&str| ["import", "from", "require"].iter().any(|word| line.contains(word));
    for path in code.lines().filter(imports).flat_map(quoted) {
        if path.starts_with('.') {
            // TypeScript imports `a.ts` as `a.js`.
            let stem = path.strip_suffix(".js").or(path.strip_suffix(".mjs")).unwrap_or(path);
            named.extend(SCRIPT_ENDINGS.map(|ending| dir.join(format!("{stem}{ending}"))));
        } else if let Some(package) = linked_package(dir, path) {
            let is_script =
                |file: &PathBuf| has_extension(file, &["ts", "mts", "js", "mjs", "cjs"]);
            let is_test =
                |file: &PathBuf| [".test.", ".spec."].iter().any(|m| name(file).contains(m));
            named.extend(
                tree(&package).into_iter().filter(|file| is_script(file) && !is_test(file)),
            );
        }
    }
    named
}

/// A package manager links a local package into `node_modules`.
fn linked_package(dir: &Path, import: &str) -> Option<PathBuf> {
    let parts = if import.starts_with('@') { 2 } else { 1 };
    let package: PathBuf = import.split('/').take(parts).collect();
    let candidates = dir.ancestors().map(|dir| dir.join("node_modules").join(&package));
    let real = candidates.filter(|path| path.join("package.json").is_file());
    let real = real.filter_map(|path| fs::canonicalize(path).ok()).next()?;
    (!real.iter().any(|part| part == "node_modules")).then_some(real)
}

/// The modules that it imports, and the files that it may read while it is imported.
fn named_by_python(file: &Path, roots: &[PathBuf]) -> Vec<PathBuf> {
    if !has_extension(file, &["py"]) {
        return Vec::new();
    }
    let code = text(file).replace("\\\r\n", " ").replace("\\\n", " ");
    let reads_files = ["open(", "read_text(", "read_bytes("].iter().any(|call| code.contains(call));
    let (mut named, mut modules, mut package) = (Vec::new(), Vec::new(), "");
    for line in code.lines().filter(|line| !line.trim_start().starts_with('#')) {
        let is_in_name = |c: char| c.is_alphanumeric() || "._".contains(c);
        let words: Vec<_> = line.split(|c| !is_in_name(c)).filter(|w| !w.is_empty()).collect();
        if let Some(found) = words.windows(3).find(|w| w[0] == "from" && w[2] == "import") {
            package = found[1];
        }
        if !package.is_empty() || line.contains("import") {
            // Each name that is imported from a package may be a module of it.
            let dot = if package.is_empty() || package.ends_with('.') { "" } else { "." };
            modules.extend(words.iter().map(|word| format!("{package}{dot}{word}")));
        }
        let is_continued = !words.contains(&"import") || line.contains('(');
        if !is_continued || line.split('#').next().is_some_and(|code| code.contains(')')) {
            package = "";
        }
        let is_data = |path: &&str| reads_files && path.contains('.') && !path.starts_with('/');
        let data = quoted(line).filter(is_data);
        named.extend(data.flat_map(|path| data_files(parent(file), path, line)));
    }
    for module in modules {
        let dots = module.len() - module.trim_start_matches('.').len();
        let starts = match dots {
            0 => roots.to_vec(),
            dots => file.ancestors().nth(dots).map(Path::to_owned).into_iter().collect(),
        };
        for mut path in starts {
            for part in module[dots..].split('.') {
                path.push(part);
                named.extend([path.with_extension("py"), path.join("__init__.py")]);
            }
        }
    }
    named
}

/// `path` itself, and `path` under the texts before it on its line, as in `here / "data" / path`.
fn data_files(dir: &Path, path: &str, line: &str) -> [PathBuf; 2] {
    let mut nested = dir.to_owned();
    for part in quoted(line).take_while(|part| *part != path) {
        if !part.starts_with('/') && nested.join(part).is_dir() {
            nested.push(part);
        }
    }
    [dir.join(path), nested.join(path)]
}

/// The import path and the directory of the project's module, and of each local one that it uses.
fn go_modules(dir: &Path) -> Vec<(String, PathBuf)> {
    let workspace = dir.ancestors().map(|dir| dir.join("go.work")).find(|file| file.is_file());
    let mut dirs = vec![dir.to_owned()];
    for file in workspace.into_iter().chain([dir.join("go.mod")]) {
        let code = text(&file);
        let words = code.split_whitespace().map(|word| word.trim_matches('"'));
        let paths = words.filter(|word| word.starts_with(['.', '/']));
        dirs.extend(paths.map(|path| parent(&file).join(path)));
    }
    let with_path = |dir: PathBuf| {
        let code = text(&dir.join("go.mod"));
        let line = code.lines().find_map(|line| line.trim_start().strip_prefix("module"))?;
        Some((format!("{}/", line.split_whitespace().next()?.trim_matches('"')), dir))
    };
    dirs.into_iter().filter_map(with_path).collect()
}

fn go_package(dir: &Path) -> Vec<PathBuf> {
    let is_ignored = |name: &str| name.ends_with("_test.go") || name.starts_with(['.', '_']);
    let code = entries(dir).into_iter().filter(|file| has_extension(file, &["go"]));
    code.filter(|file| !is_ignored(name(file))).collect()
}

fn named_by_go(file: &Path, modules: &[(String, PathBuf)]) -> Vec<PathBuf> {
    if !has_extension(file, &["go"]) {
        return Vec::new();
    }
    let code = text(file);
    let mut named = Vec::new();
    for import in code.lines().flat_map(quoted).map(|import| format!("{import}/")) {
        let within = |(path, dir): &(String, PathBuf)| Some(dir.join(import.strip_prefix(path)?));
        named.extend(modules.iter().filter_map(within).flat_map(|dir| go_package(&dir)));
    }
    let embeds = code.lines().filter_map(|line| line.trim_start().strip_prefix("//go:embed "));
    for pattern in embeds.flat_map(str::split_whitespace) {
        let pattern = pattern.trim_matches(['"', '`']).trim_start_matches("all:");
        let Some((start, _)) = pattern.split_once(['*', '?', '[']) else {
            named.extend(tree(&parent(file).join(pattern)));
            continue;
        };
        let end = pattern.rsplit(['*', '?', ']', '/']).next().unwrap_or_default();
        let dir = parent(file).join(start.rsplit_once('/').map_or("", |(dir, _)| dir));
        named.extend(tree(&dir).into_iter().filter(|file| name(file).ends_with(end)));
    }
    named
}
