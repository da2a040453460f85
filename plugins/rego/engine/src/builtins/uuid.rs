//! `uuid.parse`.

use super::{Builtin, Operands, builtin};
use crate::Value;

pub const BUILTINS: &[Builtin] =
    &[builtin("uuid.parse", 1, |args, _| Ok(parse(args.at(0).string()?).map(describe)))];

/// A UUID's clock counts tenths of a microsecond from 15 October 1582.
const TICKS_BEFORE_1970: i64 = 122_192_928_000_000_000;

fn parse(text: &str) -> Option<[u8; 16]> {
    let hyphenated = match text.len() {
        32 => return hex::decode(text).ok()?.try_into().ok(),
        38 => text.get(1..37)?,
        45 if text.get(..9)?.eq_ignore_ascii_case("urn:uuid:") => &text[9..],
        _ => text,
    };
    if !hyphenated.split('-').map(str::len).eq([8, 4, 4, 4, 12]) {
        return None;
    }
    hex::decode(hyphenated.replace('-', "")).ok()?.try_into().ok()
}

fn describe(uuid: [u8; 16]) -> Value {
    let number = |bytes: &[u8]| bytes.iter().fold(0, |number, byte| number << 8 | i64::from(*byte));
    let version = i32::from(uuid[6] >> 4);
    let variant =
        ["Reserved", "RFC4122", "Microsoft", "Future"][uuid[8].leading_ones().min(3) as usize];
    let mut fields: Vec<(&str, Value)> =
        vec![("version", version.into()), ("variant", variant.into())];
    if matches!(version, 1 | 2) {
        let ticks =
            (number(&uuid[6..8]) & 0xfff) << 48 | number(&uuid[4..6]) << 32 | number(&uuid[..4]);
        let node: Vec<_> = uuid[10..].chunks(1).map(hex::encode).collect();
        let scope = if uuid[10] & 2 == 0 { "global" } else { "local" };
        let cast = if uuid[10] & 1 == 0 { "unicast" } else { "multicast" };
        fields.extend([
            ("time", (ticks - TICKS_BEFORE_1970).wrapping_mul(100).into()),
            ("clocksequence", (number(&uuid[8..10]) & 0x3fff).into()),
            ("nodeid", node.join("-").into()),
            ("macvariables", format!("{scope}:{cast}").into()),
        ]);
    }
    if version == 2 {
        let domain = match ["Person", "Group", "Org"].get(usize::from(uuid[9])) {
            Some(&name) => name.into(),
            None => format!("Domain{}", uuid[9]).into(),
        };
        fields.extend([("id", number(&uuid[..4]).into()), ("domain", domain)]);
    }
    Value::object(fields)
}
