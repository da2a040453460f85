use std::time::SystemTime;

use super::*;

/// The smallest component.
const EMPTY: &[u8] = b"\0asm\x0d\0\x01\0";

fn write(dir: &Path, name: &str, text: &str) {
    fs::create_dir_all(dir.join(name).parent().unwrap()).unwrap();
    fs::write(dir.join(name), text).unwrap();
}

/// A bundle in `p`, whose module has a record of `files`.
fn built(files: &[(&str, &str)]) -> (tempfile::TempDir, PathBuf) {
    let scratch = tempfile::tempdir().unwrap();
    let dir = scratch.path().join("p");
    write(&dir, "bundle.toml", "\u{feff}name = 'p'\n[[policy]]\nmodule = 'policy.wasm'");
    for (name, text) in files {
        write(&dir, name, &text.replace("ROOT", scratch.path().to_str().unwrap()));
    }
    let mut module = EMPTY.to_vec();
    let files = sources::of(&dir, Language::of(&dir).unwrap());
    SourceRecord::of(&dir, files).append_to(&mut module).unwrap();
    fs::write(dir.join("policy.wasm"), module).unwrap();
    (scratch, dir)
}

fn refusal(dir: &Path) -> String {
    refuse_stale(dir).err().map(|error| error.to_string()).unwrap_or_default()
}

#[test]
fn a_change_to_any_source_is_refused_and_a_change_to_another_file_is_not() {
    let python =
        "import a.b\nfrom c import (\n  d,\n  e)\nimport shared\nopen(H / 'data' / 'x.txt')";
    let go = "import \"policy/a\"\nimport \"x.org/shared\"\n//go:embed data/*.txt";
    let projects: [(&[_], &[_]); 5] = [
        (
            &[
                ("policy.py", python),
                ("a/__init__.py", ""),
                ("a/b.py", "from . import f\nfrom .g import h"),
                ("a/f.py", ""),
                ("a/g.py", ""),
                ("c/e.py", ""),
                ("data/x.txt", ""),
                ("../lib/shared.py", ""),
            ],
            &[
                ("test_policy.py", "import policy"),
                (".venv/lib/python3.13/site-packages/shared.pth", "ROOT/lib\n"),
            ],
        ),
        (
            &[
                ("policy.ts", "import {\n a } from './a.js';\nimport b from \"../b\";"),
                ("a.ts", "export * from './data.json';"),
                ("data.json", ""),
                ("../b/index.ts", ""),
            ],
            &[("policy.test.ts", "")],
        ),
        (
            &[
                ("go.mod", "module policy\nreplace x.org/shared => ../shared"),
                ("policy.go", go),
                ("a/a.go", ""),
                ("data/x.txt", ""),
                ("../shared/s.go", ""),
            ],
            &[("policy_test.go", ""), ("b/b.go", ""), ("../shared/go.mod", "module x.org/shared")],
        ),
        (&[("policy.c", "#include \"h/a.h\""), ("h/a.h", ""), ("more.c", "")], &[("b.h", "")]),
        (
            &[
                ("Cargo.toml", "[package]\nname = 'policy'\n[dependencies]\nl = { path = 'l' }\n"),
                ("src/lib.rs", ""),
                ("l/Cargo.toml", ""),
                ("l/src/a/b.rs", ""),
            ],
            &[("tests/a.rs", "")],
        ),
    ];
    for (source, others) in projects {
        let others = [others, &[("settings.json", ""), ("tools.json", ""), ("tests.yaml", "")]];
        let (_scratch, dir) = built(&[source, &others.concat()].concat());
        for (name, _) in others.concat() {
            write(&dir, name, &(sources::text(&dir.join(name)) + "\n"));
        }
        assert_eq!(refuse_stale(&dir).unwrap().len(), source.len(), "{source:?}");
        for (name, text) in source {
            write(&dir, name, &format!("{text}\n"));
            let expected = format!("{name} has changed since it was built; rebuild it with `lock");
            assert!(refusal(&dir).contains(&expected), "{name}: {}", refusal(&dir));
            write(&dir, name, &text.replace('\n', "\r\n"));
            assert_eq!(refusal(&dir), "", "{name}");
        }
    }
}

#[test]
fn a_file_that_comes_or_goes_counts_unless_a_clone_may_lack_it() {
    let (_scratch, dir) = built(&[("policy.c", ""), ("more.c", ""), ("sdk/guest.c", "")]);
    fs::remove_dir_all(dir.join("sdk")).unwrap();
    assert_eq!(refusal(&dir), "");
    write(&dir, "new.c", "");
    assert!(refusal(&dir).contains("new.c has been added"));
    fs::remove_file(dir.join("more.c")).unwrap();
    assert!(refusal(&dir).contains("more.c has been removed"));
    fs::remove_file(dir.join("policy.c")).unwrap();
    assert_eq!(refusal(&dir), "", "a module with no source");
}

#[test]
fn a_module_from_elsewhere_is_not_held_to_the_source_beside_it() {
    let (_scratch, dir) = built(&[("policy.c", "")]);
    fs::rename(dir.join("policy.wasm"), dir.join("vendor.wasm")).unwrap();
    write(&dir, "bundle.toml", "[[policy]]\nmodule = 'vendor.wasm'");
    write(&dir, "policy.c", "changed");
    assert_eq!(refusal(&dir), "");
}

#[test]
fn times_count_only_for_a_module_with_no_record() {
    for (has_record, seconds_later, is_refused) in
        [(true, 3600, false), (false, 3600, true), (false, 5, false)]
    {
        let (_scratch, dir) = built(&[("policy.py", "")]);
        if !has_record {
            fs::write(dir.join("policy.wasm"), EMPTY).unwrap();
        }
        let source = fs::File::options().write(true).open(dir.join("policy.py")).unwrap();
        source.set_modified(SystemTime::now() + Duration::from_secs(seconds_later)).unwrap();
        assert_eq!(refuse_stale(&dir).is_err(), is_refused, "{has_record} {seconds_later}");
    }
}
