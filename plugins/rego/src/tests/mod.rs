mod descriptions;
mod mistakes;
mod observing;
mod projects;
mod right_policies;
mod verdicts;

use lockgate_policy::{Configure, File, Verdict, testing::Harness};

use crate::Rego;

/// `rules` start on line 2.
fn module(rules: &str) -> Vec<u8> {
    format!("package p\n{rules}\n").into()
}

fn load(settings: &[u8]) -> Harness<Rego> {
    let refused = |error| panic!("{}\nis refused: {error}", String::from_utf8_lossy(settings));
    Harness::new(Rego::configure(settings).unwrap_or_else(refused))
}

fn load_files(files: &[(&str, &str)]) -> Harness<Rego> {
    load(&File::directory(files))
}

fn refusal(settings: &[u8]) -> String {
    Rego::configure(settings).map_or_else(|error| error.to_string(), |_| "it loads".into())
}

fn gist(verdict: &Verdict) -> String {
    match verdict {
        Verdict::Allow => "allow".into(),
        Verdict::Deny(reason) => format!("deny {}: {}", reason.code, reason.message),
        Verdict::RequireApproval(ask) => format!("ask {}: {}", ask.reason.code, ask.reason.message),
    }
}

/// Each of `cases` is what was tried, what came of it, and the text expected there, in which `…`
/// stands for anything.
fn assert_all_match(cases: impl IntoIterator<Item = (String, String, &'static str)>) {
    let matches = |found: &str, expected: &str| {
        let mut parts = expected.split('…');
        let rest = found.strip_prefix(parts.next().unwrap());
        rest.and_then(|rest| parts.try_fold(rest, |rest, part| Some(rest.split_once(part)?.1)))
            .is_some()
    };
    let wrong = cases.into_iter().filter(|(_, found, expected)| !matches(found, expected));
    let wrong = wrong.map(|(tried, found, expected)| {
        format!("{tried}\n  expected {expected}\n  found    {found}\n")
    });
    let wrong: String = wrong.collect();
    assert!(wrong.is_empty(), "{wrong}");
}
