//! Reading a bundle's directory.

use std::fs;

use lockgate_engine::{Bundle, BundleError};
use lockgate_gate::Digest;
use tempfile::TempDir;

use crate::support::assert_mentions;

const A: &str = "[[policy]]\nname = \"a\"\nmodule = \"a.wasm\"\nsettings = \"a.json\"\n";
const B: &str = "[[policy]]\nname = \"b\"\nmodule = \"b.wasm\"\n";

fn read(description: &str, changes: &[(&str, &str)]) -> Result<Digest, BundleError> {
    let outer = TempDir::new().unwrap();
    let dir = outer.path().join("bundle");
    fs::create_dir(&dir).unwrap();
    fs::write(outer.path().join("outside.wasm"), "secret").unwrap();
    std::os::unix::fs::symlink("../outside.wasm", dir.join("link.wasm")).unwrap();
    let files = [("bundle.toml", description), ("a.wasm", "A"), ("a.json", "{}"), ("b.wasm", "B")];
    for (name, text) in files.iter().chain(changes) {
        fs::write(dir.join(name), text).unwrap();
    }
    Bundle::read_dir(&dir, &Default::default()).map(|bundle| bundle.reference().digest)
}

#[test]
fn the_digest_covers_names_and_bytes_and_nothing_else() {
    let plain = format!("name = \"n\"\n{A}{B}");
    let digest = read(&plain, &[]).unwrap();
    let manifest = format!(
        r#"{{"format":1,"name":"n","policies":[{{"name":"a","module":"{}","settings":"{}"}},{{"name":"b","module":"{}","settings":"{}"}}]}}"#,
        Digest::of("A"),
        Digest::of("{}"),
        Digest::of("B"),
        Digest::of("")
    );
    assert_eq!(digest, Digest::of(manifest));

    let retyped = format!("\u{feff}# a comment\n\nname = 'n'\n{B}\n{A}").replace('\n', "\r\n");
    assert_eq!(read(&retyped, &[("notes.txt", "x")]).unwrap(), digest);
    assert_eq!(read(&plain.replace("b.wasm", "c.wasm"), &[("c.wasm", "B")]).unwrap(), digest);
    for change in [("a.wasm", "A2"), ("b.wasm", "B2"), ("a.json", "{ }")] {
        assert_ne!(read(&plain, &[change]).unwrap(), digest, "{change:?}");
    }
    assert_ne!(read(&plain.replace("\"b\"", "\"c\""), &[]).unwrap(), digest);
}

#[test]
fn a_bad_description_is_refused_by_file_and_line() {
    let with_module = |module: &str| format!("name = \"n\"\n{}", B.replace("b.wasm", module));
    for (description, expected) in [
        ("name = \"n\"\n\nname = \"m\"".to_owned(), "bundle.toml:3: duplicate key"),
        (format!("name = \"a b\"\n{B}"), "bundle.toml:1: a name is"),
        ("name = \"n\"".into(), "1 to 64 [[policy]] tables"),
        (
            format!("name = \"n\"\n{B}setings = \"a.json\""),
            "bundle.toml:5: unknown field `setings`",
        ),
        (format!("name = \"n\"\n{B}{B}"), "bundle.toml:6: two policies are named `b`"),
        (with_module("gone.wasm"), "bundle.toml:4: cannot read `gone.wasm`"),
        (with_module("../outside.wasm"), "bundle.toml:4: cannot read `../outside.wasm`"),
        (with_module("link.wasm"), "bundle.toml:4: cannot read `link.wasm`"),
        (with_module("."), "expected a file, and found a directory"),
        (with_module("builtin:nothing"), "no built-in policy `builtin:nothing`"),
    ] {
        assert_mentions(read(&description, &[]).unwrap_err(), expected);
    }
}
