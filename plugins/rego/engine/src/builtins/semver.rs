//! Semantic versions, as loosely as OPA reads them: `v1.02.3` is one.

use super::{Builtin, Operands, builtin, ok};

pub const BUILTINS: &[Builtin] = &[
    builtin("semver.is_valid", 1, |args, _| ok(args[0].as_str().and_then(parse).is_some())),
    builtin("semver.compare", 2, |args, _| {
        let version = |index| {
            let version = parse(args.at(index).string()?);
            version.ok_or_else(|| args.at(index).expected("a version such as 1.2.3"))
        };
        ok(version(0)?.cmp(&version(1)?) as i32)
    }),
];

/// The fields are in order of precedence.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Version<'a> {
    numbers: [i64; 3],
    is_release: bool,
    pre_release: Vec<Identifier<'a>>,
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Identifier<'a> {
    Number(i64),
    Text(&'a str),
}

fn parse(text: &str) -> Option<Version<'_>> {
    let text = text.strip_prefix('v').unwrap_or(text);
    let (text, build) = text.split_once('+').unwrap_or((text, ""));
    let (numbers, pre_release) = text.split_once('-').unwrap_or((text, ""));
    let numbers: Vec<i64> =
        numbers.split('.').map(|part| part.parse().ok()).collect::<Option<_>>()?;
    identifiers(build)?;
    Some(Version {
        numbers: numbers.try_into().ok()?,
        is_release: pre_release.is_empty(),
        pre_release: identifiers(pre_release)?,
    })
}

fn identifiers(text: &str) -> Option<Vec<Identifier<'_>>> {
    let is_allowed = |byte: u8| byte.is_ascii_alphanumeric() || byte == b'-';
    let parts = text.split('.').filter(|_| !text.is_empty());
    parts
        .map(|part| match part.parse() {
            _ if part.is_empty() || !part.bytes().all(is_allowed) => None,
            Ok(number) => Some(Identifier::Number(number)),
            Err(_) => Some(Identifier::Text(part)),
        })
        .collect()
}
