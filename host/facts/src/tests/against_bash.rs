//! Generates commands over stub programs, runs them in real bash, and looks for what the facts missed.
//!
//! No generated word holds a slash, and the directory is deeper than a command has `cd ..`, so
//! nothing can reach outside it. `LOCKGATE_BASH_CASES` and `LOCKGATE_BASH_SEED` run more.

use std::{
    fs,
    os::unix::fs::{PermissionsExt, symlink},
    path::{Path, PathBuf},
    process::{Command, Stdio},
    sync::atomic::{AtomicU64, Ordering},
};

use rand::{RngExt, SeedableRng, rngs::StdRng};

use crate::{Access, Facts, Match, Place, Request, Site};

const REAL_PROGRAMS: [&str; 15] = [
    "bash", "sh", "env", "timeout", "nice", "xargs", "find", "cat", "tee", "touch", "mkdir", "cp",
    "mv", "sed", "sort",
];
const STUB: &str = "#!/bin/sh\nIFS='\u{1f}'; printf '%s\\036' \"$PWD\u{1f}${0##*/}${1+\u{1f}}$*\" >>\"$LOG\"\n[ \"${0##*/}\" != no ]\n";

/// `C` is a command, `S` a simple one, `W` a word, `F` a file, and `Q` a command as one quoted word.
const COMMANDS: &[&str] = &[
    "S",
    "S",
    "S",
    "S",
    "S",
    "S",
    "C; C",
    "C && C",
    "C || C",
    "C | C",
    "C\nC",
    "C & C",
    "! S",
    "( C )",
    "{ C; }",
    "{ C; } >F",
    "if C; then C; else C; fi",
    "for i in a b; do C; done",
    "while no; do C; done",
    "case W in a) C;; *) C;; esac",
    "time S",
    "S # C\nC",
    "S |& S",
    "p1 <<e\nW C\ne\nC",
    "p1 <<'e' | S\n$(C)\ne\nC",
    "p1 <<-e; S\n\tW\\\ne\n\te\nC",
    "p1 \"$(cat <<'e'\nW )\ne\n)\"",
    "[[ W == W ]] || C",
    "p2 <(C)",
    "p2 > >(C)",
];
const SIMPLE: &[&str] = &[
    "p1 W",
    "p2 W W",
    "no W",
    "'p'1 W",
    "p\\2",
    "{p1,W}",
    "cd d",
    "cd ..",
    "cd d",
    "cd nowhere",
    "S >F",
    "S 2>>F",
    ">F S",
    "S &>F",
    "S >|F",
    "S <>F",
    "S >&F",
    "S 2>&1",
    "S <<<W",
    "CI=W S",
    "env CI=1 S",
    "env -C d S",
    "timeout 9 S",
    "nice -n 1 S",
    "command S",
    "builtin S",
    "bash -c Q",
    "sh -ec Q",
    "eval Q",
    "echo W",
    "printf W",
    "touch F F",
    "mkdir -p F",
    "tee -a F",
    "cp f F",
    "cp -r F F",
    "mv F F",
    "sed -i s,a,b, F",
    "sed -n 'w g' f",
    "sort -o F f",
    "sort --out=F f",
    "find . -name f -exec p1 W \\;",
    "find d -fprint F",
    "xargs S",
];
const WORDS: &[&str] = &[
    "a",
    "b",
    "WW",
    "'a b'",
    "\"a;b\"",
    "a\\ b",
    "''",
    "\"'\"",
    "'\"'",
    "\\'",
    "\"\\\"\"",
    "\\\\",
    "$'a\\'b'",
    "$'\\x61\\t'",
    "\\$'a\\'",
    "$\"a\"",
    "a#b",
    "'#'",
    "{a,b}",
    "{1..3}",
    "{a}",
    "{,}",
    "a\\\nb",
    "\"a\\\nb\"",
    "'a\nb'",
    "*",
    "[df]",
    "é",
    "-x",
    "a=b",
    "$",
    "\"$\"",
    "!",
    "}",
    "$(S)",
    "`S`",
    "$v",
];
const FILES: &[&str] = &["f", "g", "d", "h", "W", "f*", "{g,h}"];
const NOISE: &[&str] = &[
    "'", "\"", "\\", "\\\n", "\n", " ", "#", "$", "`", "(", ")", "{", "}", ";", "<", ">", "\r", ",",
];

fn generate(rng: &mut StdRng, template: &str, depth: usize) -> String {
    let mut expand = |choices: &[&str]| {
        let choice = choices[rng.random_range(0..if depth > 3 { 2 } else { choices.len() })];
        generate(rng, choice, depth + 1)
    };
    let part = |c| match c {
        'C' => expand(COMMANDS),
        'S' => expand(SIMPLE),
        'W' => expand(WORDS),
        'F' => expand(FILES),
        'Q' => format!("'{}'", expand(COMMANDS).replace('\'', r"'\''")),
        'K' => "C".into(),
        c => c.to_string(),
    };
    template.replace("CI=", "KI=").replace("-C", "-K").chars().map(part).collect()
}

fn command(rng: &mut StdRng) -> String {
    let mut command = generate(rng, "C", 0);
    while rng.random_bool(0.45) {
        let at = command.floor_char_boundary(rng.random_range(0..=command.len()));
        command.insert_str(at, NOISE[rng.random_range(0..NOISE.len())]);
    }
    command
}

fn files(dir: &Path, found: &mut Vec<(PathBuf, Vec<u8>)>) {
    for path in fs::read_dir(dir).unwrap().map(|entry| entry.unwrap().path()) {
        if path.is_dir() {
            files(&path, found);
        }
        found.push((path.clone(), fs::read(&path).unwrap_or_default()));
    }
}

/// Returns how many runs of a stub and changed files it saw.
fn hold_against_bash(command: &str, facts: &Facts, root: &Path, workspace: &Path) -> usize {
    let (sandbox, log) = (root.join("sandbox"), root.join("log"));
    drop(fs::remove_dir_all(&sandbox));
    fs::create_dir_all(workspace.join("d/d")).unwrap();
    for file in [workspace.join("f"), workspace.join("d/f")] {
        fs::write(file, "b\na\n").unwrap();
    }
    fs::write(&log, "").unwrap();
    let (mut before, mut after) = (Vec::new(), Vec::new());
    files(&sandbox, &mut before);
    let mut bash = Command::new(root.join("bin/timeout"));
    // A background job keeps descriptor 19 whatever it redirects, so it cannot outlive its case.
    bash.args(["5", "bash", "--norc", "-c", r#"exec bash --norc -c -- "$0" 19>&1"#, command])
        .current_dir(workspace)
        .stdin(Stdio::null());
    bash.env_clear().env("PATH", root.join("bin")).env("LOG", &log).env("HOME", workspace);
    bash.output().unwrap();
    files(&sandbox, &mut after);

    let log = String::from_utf8_lossy(&fs::read(log).unwrap()).into_owned();
    for run in log.split_terminator('\u{1e}') {
        let (directory, words) = run.split_once('\u{1f}').unwrap();
        let is_told = facts.commands.iter().any(|told| {
            let varies = told.words.iter().any(|w| w.contains(['*', '[', '/']) || w == "{}");
            told.directories.iter().any(|own| own == directory)
                && (told.words.join("\u{1f}") == words || (varies && words.starts_with(&told.name)))
        });
        assert!(is_told, "{command:?} ran {run:?}, but the facts say {:#?}", facts.commands);
    }
    after.retain(|file| !before.contains(file));
    for (path, _) in &after {
        let matches = facts.match_paths(path.to_str().unwrap());
        let mut told =
            facts.paths.iter().zip(matches).filter(|(told, _)| told.access == Access::Write);
        let is_told = told.any(|(told, found)| {
            found != Match::Never || (path.is_dir() && Path::new(&told.path).starts_with(path))
        });
        assert!(is_told, "{command:?} wrote {path:?}, but the facts say {}", super::paths(facts));
    }
    log.matches('\u{1e}').count() + after.len()
}

/// A directory with the programs that bash may find, its real path, and a workspace deep inside it.
fn sandbox() -> (tempfile::TempDir, std::path::PathBuf, std::path::PathBuf) {
    let scratch = tempfile::tempdir().unwrap();
    let root = scratch.path().canonicalize().unwrap();
    let (bin, workspace) = (root.join("bin"), root.join("sandbox").join("z/".repeat(15) + "z"));
    fs::create_dir(&bin).unwrap();
    for name in REAL_PROGRAMS {
        let mut candidates = std::env::split_paths(env!("PATH")).map(|dir| dir.join(name));
        symlink(candidates.find(|path| path.exists()).expect(name), bin.join(name)).unwrap();
    }
    for name in ["p1", "p2", "no"] {
        fs::write(bin.join(name), STUB).unwrap();
        fs::set_permissions(bin.join(name), fs::Permissions::from_mode(0o755)).unwrap();
    }

    (scratch, root, workspace)
}

#[test]
fn bash_runs_and_writes_nothing_that_the_facts_miss() {
    let setting = |name, default| std::env::var(name).map_or(default, |n| n.parse().unwrap());
    let (cases, seed) = (setting("LOCKGATE_BASH_CASES", 1_500), setting("LOCKGATE_BASH_SEED", 1));
    let mut rng = StdRng::seed_from_u64(seed);
    let commands: Vec<_> = (0..cases).map(|_| command(&mut rng)).collect();
    // Each thread has a sandbox of its own. All are made first, since a script that is still open
    // for writing when another thread forks cannot be executed.
    let sandboxes = [(); 4].map(|()| sandbox());
    let (known, seen) = (AtomicU64::new(0), AtomicU64::new(0));
    std::thread::scope(|scope| {
        for ((_scratch, root, workspace), share) in
            sandboxes.iter().zip(commands.chunks(commands.len().div_ceil(sandboxes.len())))
        {
            let (known, seen) = (&known, &seen);
            scope.spawn(move || {
                let text = workspace.to_str().map(String::from);
                let place = Place { workspace: text.clone(), home: text, ..Place::default() };
                for command in share {
                    let facts = Request::shell(command, place.clone(), Site::default()).facts();
                    if facts.opaque.is_none() && command.matches("..").count() < 15 {
                        known.fetch_add(1, Ordering::Relaxed);
                        seen.fetch_add(
                            hold_against_bash(command, &facts, root, workspace) as u64,
                            Ordering::Relaxed,
                        );
                    }
                }
            });
        }
    });
    let (known, seen) = (known.into_inner(), seen.into_inner());
    // Without this check, an analysis that called everything opaque would pass.
    assert!(
        known > cases / 4 && seen > known / 2,
        "{known} commands were run, and did {seen} things"
    );
}
