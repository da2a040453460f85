//! Packing, signing and comparing bundles, with the binary.

use std::{fs, path::Path};

use lockgate_engine::{Bundle, Source};
use lockgate_gate::GuestLimits;
use serde_json::json;
use tar::{Builder, EntryType, Header};

use crate::support::{
    ADMIN_TOKEN, Answer, BundleDir, Output, Server, TestDatabase, assert_mentions, lockgate, tools,
};

fn bundle(args: &[&str]) -> Output {
    Output::of(lockgate(&["bundle"]).args(args), "")
}

#[test]
fn a_packed_bundle_is_reproducible_and_has_its_directorys_digest() {
    let (one, other) = (BundleDir::new(500), BundleDir::new(500));
    let description = fs::read_to_string(other.path.join("bundle.toml")).unwrap();
    other.write(
        "bundle.toml",
        &format!("# a comment\n{}", description.replace("limits.json", "./renamed.json")),
    );
    fs::rename(other.path.join("limits.json"), other.path.join("renamed.json")).unwrap();
    other.write("notes.txt", "not part of it");
    let [first, second] = [&one, &other].map(|dir| {
        assert_mentions(
            bundle(&["pack", dir.arg(), "-o", &dir.beside("b.tar")]).exits(0),
            &one.digest(),
        );
        fs::read(dir.beside("b.tar")).unwrap()
    });
    assert!(first == second);

    tar::Archive::new(&first[..]).unpack(one.beside("out")).unwrap();
    let unpacked = Bundle::read_dir(one.beside("out").as_ref(), &Default::default()).unwrap();
    assert_eq!(unpacked.reference().digest.to_string(), one.digest());
    bundle(&["pack", &one.beside("out"), "-o", &one.beside("again.tar")]).exits(0);
    assert!(fs::read(one.beside("again.tar")).unwrap() == first);
    let check = [
        "check",
        "--bundle",
        &one.beside("b.tar"),
        "--tools",
        "examples/refunds/tools.json",
        "examples/refunds/calls.jsonl",
    ];
    assert_mentions(
        Output::of(&mut lockgate(&check), "").exits(0),
        "2 allow, 1 require_approval, 3 deny",
    );
}

#[test]
fn packing_pins_the_built_in_modules() {
    let dir = BundleDir::new(500);
    dir.write(
        "bundle.toml",
        "name = 'r'\n[[policy]]\nname = 'p'\nmodule = 'builtin:rules'\nsettings = 'r'\n",
    );
    dir.write("r", "rules: []");
    let (digest, pack) =
        (dir.digest(), || bundle(&["pack", dir.arg(), "-o", &dir.beside("b.tar")]));
    assert_mentions(pack().exits(0), &digest);
    let module =
        lockgate_gate::Digest::of(lockgate_engine::builtin::module("builtin:rules").unwrap());
    assert_mentions(
        fs::read_to_string(dir.path.join("bundle.lock")).unwrap(),
        &format!("\"builtin:rules\" = \"{module}\""),
    );
    assert_eq!(dir.digest(), digest);
    dir.write(
        "bundle.lock",
        &format!("'builtin:rules' = '{}'", lockgate_gate::Digest::of("another")),
    );
    assert_mentions(pack().exits(2), "bundle.lock pins `builtin:rules`");
}

#[test]
fn a_stale_lock_is_refused_with_the_command_that_pins_it_again() {
    let mut dir = crate::support::PolicyDir::of_rules("rules: []");
    let moved = dir.root.path().join("Ann's policies");
    fs::rename(&dir.path, &moved).unwrap();
    dir.path = moved;
    let digest = dir.bundle().reference().digest.to_string();
    let stale = lockgate_gate::Digest::of("an earlier module");
    dir.write("bundle.lock", &format!("'builtin:rules' = '{stale}'\n'builtin:rego' = '{stale}'\n"));
    let run = |args: &[&str]| Output::of(lockgate(args).current_dir(&dir.root), "");
    let pack = || run(&["bundle", "pack", "Ann's policies"]);

    let refusal = pack().exits(2);
    assert_mentions(refusal, r"run `lockgate bundle lock 'Ann'\''s policies'`");
    assert_mentions(run(&["bundle", "lock", "Ann's policies"]).exits(0), &digest);

    assert_mentions(pack().exits(0), &digest);
    let lock = fs::read_to_string(dir.path.join("bundle.lock")).unwrap();
    assert!(lock.contains("builtin:rules") && !lock.contains("builtin:rego"), "{lock}");
}

#[test]
fn nothing_in_an_archive_or_its_tests_reaches_outside() {
    let description = b"name = 'n'\n[[policy]]\nname = 'p'\nmodule = 'm'\n";
    let archive = |extra: &[(&str, EntryType, &[u8])]| {
        let mut archive = Builder::new(Vec::new());
        for (name, kind, bytes) in [
            ("./bundle.toml", EntryType::Regular, &description[..]),
            ("m", EntryType::Regular, b"M"),
        ]
        .iter()
        .chain(extra)
        {
            let mut header = Header::new_ustar();
            header.as_old_mut().name[..name.len()].copy_from_slice(name.as_bytes());
            header.set_entry_type(*kind);
            header.set_size(bytes.len() as u64);
            header.set_cksum();
            archive.append(&header, *bytes).unwrap();
        }
        archive.into_inner().unwrap()
    };
    let read = |bytes: &[u8]| {
        Source::archive("b.tar", bytes, &GuestLimits::default())
            .and_then(|mut source| source.package())
    };
    let good = archive(&[("sub/", EntryType::Directory, b"")]);
    assert!(read(&good).is_ok());
    for (bytes, expected) in [
        (archive(&[("../x", EntryType::Regular, b"")]), "leads outside"),
        (archive(&[("/x", EntryType::Regular, b"")]), "leads outside"),
        (archive(&[("x", EntryType::Symlink, b"")]), "is a link or a device"),
        (archive(&[("x", EntryType::Link, b"")]), "is a link or a device"),
        (archive(&[("./m", EntryType::Regular, b"N")]), "twice"),
        (archive(&[("d/", EntryType::Directory, &b""[..]); 1000]), "limit of 1000 entries"),
        (
            archive(&[("tests.yaml", EntryType::Regular, b"tools: ../tools.json")]),
            "outside the bundle",
        ),
        (archive(&[("bundle.sig", EntryType::Regular, b"\nnonsense")]), "bundle.sig:2"),
        (good[..2048].into(), "cut short"),
        (vec![0; (128 << 20) + 1], "size limit"),
        (b"\x1f\x8b".into(), "uncompressed tar"),
    ] {
        assert_mentions(read(&bytes).err().expect(expected), expected);
    }
    for at in 0..good.len() {
        let mut damaged = good.clone();
        damaged[at] ^= 0x37;
        assert!(read(&good[..at]).is_err() || at >= good.len() - 1024);
        drop(read(&damaged));
    }

    for file in ["tools.json", "tests.yaml"] {
        let dir = BundleDir::new(500);
        fs::rename(dir.path.join(file), dir.beside(file)).unwrap();
        std::os::unix::fs::symlink(Path::new("..").join(file), dir.path.join(file)).unwrap();
        assert_mentions(
            bundle(&["pack", dir.arg(), "-o", &dir.beside("b.tar")]).exits(2),
            "outside",
        );
    }
}

#[test]
fn a_signature_holds_for_one_key_and_one_digest() {
    let dir = BundleDir::new(500);
    let [key, stranger, file] = ["key", "stranger", "b.tar"].map(|name| dir.beside(name));
    let public = bundle(&["keygen", &key]).exits(0);
    bundle(&["keygen", &stranger]).exits(0);
    assert_mentions(bundle(&["keygen", &key]).exits(2), "never overwritten");
    let verify = |what: &str| bundle(&["verify", what, "--key", &format!("{key}.pub")]);

    bundle(&["pack", dir.arg(), "-o", &file]).exits(0);
    assert_mentions(verify(&file).exits(1), "is not signed");
    bundle(&["sign", &file, "--key", &stranger]).exits(0);
    assert_mentions(verify(&file).exits(1), "not by any of these keys");
    assert_mentions(bundle(&["sign", &file, "--key", &key]).exits(0), &dir.digest());
    assert_mentions(verify(&file).exits(0), public.trim());
    bundle(&["verify", &file, "--key", &format!("{stranger}.pub")]).exits(0);

    let mut bytes = fs::read(&file).unwrap();
    let at = bytes.windows(4).rposition(|window| window == b":500").unwrap();
    bytes[at + 1] = b'9';
    fs::write(&file, bytes).unwrap();
    assert_mentions(verify(&file).exits(1), "has changed since it was signed");

    bundle(&["sign", dir.arg(), "--key", &key]).exits(0);
    bundle(&["verify", dir.arg(), "--key", public.trim()]).exits(0);
    dir.set_limit(900);
    assert_mentions(verify(dir.arg()).exits(1), "has changed since it was signed");
    assert_mentions(
        bundle(&["sign", dir.arg(), "--key", &format!("{key}.pub")]).exits(2),
        "private key",
    );
}

#[tokio::test]
async fn no_way_of_loading_gets_round_a_required_signature() {
    let (database, dir) = (TestDatabase::new().await, BundleDir::new(500));
    let server = Server::spawn(&mut Server::without_bundles(&database));
    let (key, unsigned) = (dir.beside("key"), dir.digest());
    server.cli(&["bundle", "push", "--activate", dir.arg()]).exits(0);
    bundle(&["keygen", &key]).exits(0);
    server.cli(&["tenants", "settings", "--trusted-keys", &format!("{key}.pub")]).exits(0);
    let refusal = "no valid signature by one of the tenant's trusted keys";
    let create = async |bundle: &str| {
        server.post("/v1/runs", ADMIN_TOKEN, json!({"bundle": bundle, "tools": tools()})).await
    };
    for bundle in ["refunds", &unsigned] {
        assert_mentions(create(bundle).await.text, refusal);
    }
    assert_mentions(server.cli(&["bundle", "list"]).exits(0), "no trusted signature");

    dir.set_limit(600);
    bundle(&["sign", dir.arg(), "--key", &key]).exits(0);
    server.cli(&["bundle", "push", "--activate", dir.arg()]).exits(0);
    assert_eq!(create("refunds").await.status, 201);
    server.cli(&["bundle", "pull", "refunds", "-o", &dir.beside("b.tar")]).exits(0);
    bundle(&["verify", &dir.beside("b.tar"), "--key", &format!("{key}.pub")]).exits(0);

    // With the signature of the version before.
    let mut altered = fs::read(dir.beside("b.tar")).unwrap();
    let at = altered.windows(4).rposition(|window| window == b":600").unwrap();
    altered[at + 1] = b'7';
    let pushed =
        Answer::to(server.request(reqwest::Method::POST, "/v1/bundles", ADMIN_TOKEN).body(altered))
            .await;
    assert_mentions(pushed.text, refusal);
    dir.set_limit(700);
    for args in [
        &["push", dir.arg()][..],
        &["push", "builtin:coding"],
        &["activate", &unsigned],
        &["shadow", "start", &unsigned],
    ] {
        assert_mentions(server.cli(&[&["bundle"], args].concat()).exits(1), refusal);
    }
    assert_mentions(
        server.cli(&["bundle", "rollback", "refunds"]).exits(1),
        "no earlier version that can be used",
    );
    assert_mentions(
        Output::of(Server::without_bundles(&database).args(["--bundle", dir.arg()]), "").exits(2),
        refusal,
    );
}

#[tokio::test]
async fn a_rollout_from_push_to_revocation() {
    let (database, dir) = (TestDatabase::new().await, BundleDir::new(500));
    let server = Server::spawn(&mut Server::without_bundles(&database));
    let cli = |args: &[&str]| server.cli(&[&["bundle"], args].concat());
    let first = dir.digest();
    cli(&["push", dir.arg()]).exits(0);
    assert_mentions(
        server.post("/v1/runs", ADMIN_TOKEN, json!({"bundle": "refunds", "tools": []})).await.text,
        "not activated",
    );
    cli(&["activate", "refunds", &first, "--expect", "none"]).exits(0);
    server.run(json!({})).await;

    dir.set_limit(5);
    assert_mentions(
        cli(&["push", dir.arg()]).exits(2),
        "tests.yaml:2: the case `small` fails: expected verdict allow, found deny",
    );
    let second = dir.set_limit(10);
    let diff = cli(&["diff", dir.arg()]).exits(0);
    for expected in [
        "policy `limits` is changed",
        "-{\"ask_above\":200,\"daily_limit\":500}",
        "+{\"ask_above\":200,\"daily_limit\":10}",
    ] {
        assert_mentions(&diff, expected);
    }
    assert_mentions(cli(&["diff", &first, "builtin:coding"]).exits(0), "policy `rules` is added");
    assert_mentions(cli(&["diff", &first, "refunds"]).exits(0), "the bundles are the same");
    cli(&["push", dir.arg()]).exits(0);
    assert_mentions(
        cli(&["activate", &second, "--expect", "none"]).exits(1),
        &format!("points to {first}"),
    );
    cli(&["activate", dir.arg(), "--expect", &first]).exits(0);
    server.run(json!({})).await;
    server.run(json!({})).await;
    let listed = cli(&["list"]).exits(0);
    for (digest, runs) in [(&first, "1 live run"), (&second, "2 live runs")] {
        assert!(
            listed.lines().any(|line| line.contains(digest) && line.ends_with(runs)),
            "{listed}"
        );
    }

    assert_mentions(cli(&["revoke", &second]).exits(0), "runs ended: 2");
    assert_mentions(cli(&["rollback", "refunds"]).exits(0), &format!("{first}  refunds  active"));
    assert_mentions(cli(&["list", "refunds"]).exits(0), "0 live runs, revoked");
}
