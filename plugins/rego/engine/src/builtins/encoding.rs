//! Base64, hexadecimal, JSON and YAML.

use base64::{
    Engine, alphabet,
    engine::{DecodePaddingMode, GeneralPurpose, GeneralPurposeConfig},
    prelude::BASE64_URL_SAFE_NO_PAD,
};

use super::{Answer, Builtin, Operands, builtin, ok};
use crate::{Value, bytes, json, yaml};

pub const BUILTINS: &[Builtin] = &[
    builtin("base64.encode", 1, |args, _| ok(STANDARD.encode(&*args.at(0).bytes()?))),
    builtin("base64.decode", 1, |args, _| ok(bytes::to_text(&from_base64(args.at(0).string()?)?))),
    builtin("base64.is_valid", 1, |args, _| {
        ok(args[0].as_str().is_some_and(|text| from_base64(text).is_ok()))
    }),
    builtin("base64url.encode", 1, |args, _| ok(URL_SAFE.encode(&*args.at(0).bytes()?))),
    builtin("base64url.encode_no_pad", 1, |args, _| {
        ok(BASE64_URL_SAFE_NO_PAD.encode(&*args.at(0).bytes()?))
    }),
    builtin("base64url.decode", 1, |args, _| {
        ok(bytes::to_text(&from_base64url(args.at(0).string()?)?))
    }),
    builtin("hex.encode", 1, |args, _| ok(hex::encode(args.at(0).bytes()?))),
    builtin("hex.decode", 1, |args, _| {
        let decoded = hex::decode(args.at(0).string()?);
        ok(bytes::to_text(&decoded.map_err(|_| "the string is not pairs of hexadecimal digits")?))
    }),
    builtin("json.marshal", 1, |args, _| ok(json::to_string(&args[0]))),
    builtin("json.marshal_with_options", 2, |args, _| marshal_with_options(args)),
    builtin("json.unmarshal", 1, |args, _| ok(from_json(args.at(0).string()?)?)),
    builtin("json.is_valid", 1, |args, _| {
        ok(args[0].as_str().is_some_and(|text| from_json(text).is_ok()))
    }),
    builtin("yaml.marshal", 1, |args, _| ok(yaml::to_string(&args[0])?)),
    builtin("yaml.unmarshal", 1, |args, _| {
        let parsed = yaml::parse(args.at(0).string()?);
        ok(parsed.map_err(|error| format!("the string is not YAML, at its line {}", error.line))?)
    }),
    builtin("yaml.is_valid", 1, |args, _| {
        ok(args[0].as_str().is_some_and(|text| yaml::parse(text).is_ok()))
    }),
];

const AS_IN_GO: GeneralPurposeConfig = GeneralPurposeConfig::new()
    .with_decode_allow_trailing_bits(true)
    .with_decode_padding_mode(DecodePaddingMode::RequireCanonical);
const STANDARD: GeneralPurpose = GeneralPurpose::new(&alphabet::STANDARD, AS_IN_GO);
const URL_SAFE: GeneralPurpose = GeneralPurpose::new(&alphabet::URL_SAFE, AS_IN_GO);

pub fn from_base64(text: &str) -> Result<Vec<u8>, String> {
    decode(&STANDARD, text)
}

/// The padding may be left off.
pub fn from_base64url(text: &str) -> Result<Vec<u8>, String> {
    let missing = if text.ends_with('=') { 0 } else { text.len().next_multiple_of(4) - text.len() };
    decode(&URL_SAFE, &[text, &"==="[..missing]].concat())
}

fn decode(engine: &GeneralPurpose, text: &str) -> Result<Vec<u8>, String> {
    engine.decode(text.replace(['\r', '\n'], "")).map_err(|_| "the string is not base64".into())
}

/// The error does not quote the text, which may be a call's argument.
pub fn from_json(text: &str) -> Result<Value, String> {
    json::parse(text).map_err(|error| format!("the string is not JSON, at its line {}", error.line))
}

fn marshal_with_options(args: &[Value]) -> Answer {
    let options = args.at(1);
    let (mut pretty, mut prefix, mut indent) = (None, "", "\t");
    for (key, value) in options.object()? {
        match key.as_str() {
            Some("pretty") => pretty = Some(options.member(value).boolean()?),
            Some("prefix") => prefix = options.member(value).string()?,
            Some("indent") => indent = options.member(value).string()?,
            _ => return Err("the options are pretty, prefix and indent".into()),
        }
    }
    if pretty.unwrap_or(!options.object()?.is_empty()) {
        ok(prefix.to_owned() + &json::to_indented_string(&args[0], prefix, indent))
    } else {
        ok(json::to_string(&args[0]))
    }
}
