//! The host keeps the shape that docs/architecture.md describes. These read source as rustfmt lays it out.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs,
    path::{Path, PathBuf},
};

type Graph = BTreeMap<String, BTreeSet<String>>;

fn host() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap().into()
}

fn entries(dir: &Path) -> Vec<PathBuf> {
    fs::read_dir(dir).unwrap().map(|entry| entry.unwrap().path()).collect()
}

/// Each Rust file at or beneath `path`, with its text.
fn sources(path: &Path) -> Vec<(PathBuf, String)> {
    match path.extension() {
        _ if path.is_dir() => entries(path).iter().flat_map(|entry| sources(entry)).collect(),
        Some(extension) if extension == "rs" => {
            vec![(path.into(), fs::read_to_string(path).unwrap())]
        }
        _ => Vec::new(),
    }
}

fn stem(path: &Path) -> String {
    path.file_stem().unwrap().to_str().unwrap().into()
}

fn identifier(text: &str) -> &str {
    text.trim_start()
        .split(|letter: char| !letter.is_alphanumeric() && letter != '_')
        .next()
        .unwrap()
}

/// The first name of each path that starts with `prefix`, in `prefix::{a::b, c}` too.
fn names_after<'a>(prefix: &str, code: &'a str) -> Vec<&'a str> {
    let mut names = Vec::new();
    for rest in code.split(prefix).skip(1) {
        names.push(identifier(rest));
        let mut depth = 0;
        for (at, letter) in rest.char_indices() {
            depth += i32::from(letter == '{') - i32::from(letter == '}');
            match (depth, letter) {
                (0, _) => break,
                (1, '{' | ',') => names.push(identifier(&rest[at + 1..])),
                _ => {}
            }
        }
    }
    names.retain(|name| !name.is_empty());
    names
}

/// What is left once every module that leads to no cycle has been taken out.
fn cycles(mut graph: Graph) -> Graph {
    loop {
        let before = graph.clone();
        graph.retain(|_, uses| uses.iter().any(|used| before.contains_key(used)));
        if graph.len() == before.len() {
            return graph;
        }
    }
}

fn runtime_modules() -> Graph {
    let root = host().join("runtime/src");
    let lib = fs::read_to_string(root.join("lib.rs")).unwrap();
    // `crate::Clock` is a use of the module that lib.rs exports it from.
    let mut exported_from = BTreeMap::new();
    for path in lib.lines().filter_map(|line| line.strip_prefix("pub use ")) {
        let module = identifier(path);
        let names = names_after(&format!("{module}::"), path);
        exported_from.extend(names.into_iter().map(|name| (name, module)));
    }
    let mut graph = Graph::new();
    for module in entries(&root).into_iter().filter(|path| stem(path) != "lib") {
        let mut uses = BTreeSet::new();
        for (file, text) in sources(&module) {
            let code: String = text.lines().filter(|line| !line.trim().starts_with("//")).collect();
            let depth = file.strip_prefix(&root).unwrap().iter().count();
            let to_root = "super::".repeat(depth - usize::from(file.ends_with("mod.rs")));
            let names = [names_after("crate::", &code), names_after(&to_root, &code)].concat();
            let module_of = |name| exported_from.get(name).copied().unwrap_or(name).to_owned();
            uses.extend(names.into_iter().map(module_of));
        }
        uses.remove(&stem(&module));
        graph.insert(stem(&module), uses);
    }
    graph
}

#[test]
fn the_modules_of_runtime_have_no_cycle() {
    let mut graph = runtime_modules();
    assert_eq!(cycles(graph.clone()), Graph::new(), "these modules are on a cycle, or lead to one");
    graph.get_mut("clock").unwrap().insert("decide".into());
    assert!(cycles(graph).contains_key("runs"), "the check must be able to find a cycle");
}

#[test]
fn no_crate_is_over_a_fifth_of_the_host() {
    let lines = |path: &Path| sources(path).iter().map(|(_, text)| text.lines().count()).sum();
    let all: usize = lines(&host());
    for member in entries(&host()) {
        let own: usize = lines(&member);
        assert!(own * 5 <= all, "{} has {own} of the host's {all} lines", stem(&member));
    }
}

/// The type whose methods this line opens a block of.
fn type_implemented(line: &str) -> Option<&str> {
    let rest =
        line.strip_prefix("impl").filter(|rest| rest.ends_with('{') && !rest.contains(" for "))?;
    Some(identifier(if rest.starts_with('<') { rest.split_once("> ")?.1 } else { rest }))
}

#[test]
fn no_type_has_methods_in_two_folders() {
    let (mut checked, mut spread) = (0, Vec::new());
    for member in entries(&host()) {
        let mut folders = BTreeMap::<PathBuf, String>::new();
        for (file, text) in sources(&member) {
            folders.entry(file.parent().unwrap().into()).or_default().push_str(&text);
        }
        let mut homes = BTreeMap::<&str, BTreeSet<&PathBuf>>::new();
        for (folder, code) in &folders {
            for name in code.lines().filter_map(type_implemented) {
                homes.entry(name).or_default().insert(folder);
            }
        }
        checked += homes.len();
        for (name, homes) in homes {
            // Two folders may each have a type of their own under one name.
            let is_defined_in = |folder: &&PathBuf| {
                ["struct ", "enum "]
                    .iter()
                    .any(|keyword| names_after(keyword, &folders[*folder]).contains(&name))
            };
            if homes.len() > 1 && !homes.iter().all(is_defined_in) {
                spread.push(format!("{name} in {homes:?}"));
            }
        }
    }
    assert!(checked > 100, "only {checked} types were found");
    assert_eq!(spread, Vec::<String>::new());
}

#[test]
fn each_crate_uses_only_those_before_it_in_the_architecture() {
    let page = fs::read_to_string(host().join("../docs/architecture.md")).unwrap();
    let (_, table) = page.split_once("| in `host` | holds |").unwrap();
    let rows = table.lines().skip(2).map_while(|row| row.strip_prefix("| `"));
    let listed: Vec<_> = rows.map(identifier).collect();
    let members: BTreeSet<_> = entries(&host()).iter().map(|member| stem(member)).collect();
    assert_eq!(listed.iter().map(|name| name.to_string()).collect::<BTreeSet<_>>(), members);
    for (position, name) in listed.iter().enumerate() {
        let manifest = fs::read_to_string(host().join(name).join("Cargo.toml")).unwrap();
        for used in names_after("\nlockgate-", &manifest) {
            assert!(!listed[position..].contains(&used), "{name} uses {used}");
        }
    }
}
