//! `urlquery.*` and `uri.*`, which follow Go's `net/url`. A browser's parser would differ.

use std::{collections::BTreeMap, net::Ipv6Addr};

use super::{Answer, Builtin, Operands, builtin, ok};
use crate::{Value, bytes};

pub const BUILTINS: &[Builtin] = &[
    builtin("urlquery.encode", 1, |args, _| ok(encode_query(args.at(0).string()?))),
    builtin("urlquery.decode", 1, |args, _| ok(decode_query(args.at(0).string()?)?)),
    builtin("urlquery.encode_object", 1, |args, _| encode_object(args)),
    builtin("urlquery.decode_object", 1, |args, _| decode_object(args.at(0).string()?)),
    builtin("uri.is_valid", 1, |args, _| {
        ok(args[0].as_str().is_some_and(|text| !text.is_empty() && Url::parse(text).is_ok()))
    }),
    builtin("uri.parse", 1, |args, _| ok(Url::parse(args.at(0).string()?)?.to_value())),
];

/// What a path may hold unescaped, beside letters, digits and `-._~`.
const IN_PATH: &[u8] = b"$&+,/:;=@";
const IN_HOST: &[u8] = b"!$&'()*+,;=:[]<>\"";
const IN_USER: &[u8] = b"!$&'()*+,;=:%@";

#[derive(Default)]
pub struct Url<'a> {
    pub scheme: String,
    /// With its port.
    pub host: String,
    pub path: String,
    written_path: &'a str,
    pub query: &'a str,
    fragment: String,
}

impl<'a> Url<'a> {
    pub fn parse(text: &'a str) -> Result<Self, String> {
        let (text, fragment) = text.split_once('#').unwrap_or((text, ""));
        if text.contains(|letter: char| letter.is_ascii_control()) {
            return Err("the URI has a control character".into());
        }
        let (text, query) = text.split_once('?').unwrap_or((text, ""));
        let (scheme, mut rest) =
            text.split_once(':').filter(|(scheme, _)| is_scheme(scheme)).unwrap_or(("", text));
        let mut url = Self {
            scheme: scheme.to_ascii_lowercase(),
            query,
            fragment: decode(fragment)?,
            ..Self::default()
        };
        if !scheme.is_empty() && !rest.starts_with('/') {
            return Ok(url);
        }
        if rest.split('/').next().is_some_and(|segment| segment.contains(':')) {
            return Err("the URI has a colon, but no scheme before it".into());
        }
        if let Some(after) = rest.strip_prefix("//")
            && (!scheme.is_empty() || !after.starts_with('/'))
        {
            let authority;
            (authority, rest) = after.split_at(after.find('/').unwrap_or(after.len()));
            url.host = host(authority).ok_or("the URI's user, host or port is not valid")?;
        }
        Ok(Self { path: decode(rest)?, written_path: rest, ..url })
    }

    pub fn escaped_path(&self) -> String {
        let is_allowed =
            |byte| is_unreserved(byte) || IN_PATH.contains(&byte) || b"!'()*[]%".contains(&byte);
        if self.written_path.bytes().all(is_allowed) {
            self.written_path.into()
        } else {
            encode(&self.path, IN_PATH)
        }
    }

    fn to_value(&self) -> Value {
        let (name, port) = self
            .host
            .rsplit_once(':')
            .filter(|(_, port)| is_port(port))
            .unwrap_or((&self.host, ""));
        let is_as_expected = encode(&self.path, IN_PATH) == self.written_path;
        let parts = [
            ("scheme", self.scheme.as_str()),
            (
                "hostname",
                name.strip_prefix('[').and_then(|name| name.strip_suffix(']')).unwrap_or(name),
            ),
            ("port", port),
            ("path", &self.path),
            ("raw_path", if is_as_expected { &self.path } else { self.written_path }),
            ("raw_query", self.query),
            ("fragment", &self.fragment),
        ];
        Value::object(parts.into_iter().filter(|(_, part)| !part.is_empty()))
    }
}

fn is_scheme(text: &str) -> bool {
    text.starts_with(|letter: char| letter.is_ascii_alphabetic())
        && text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"+-.".contains(&byte))
}

fn is_port(text: &str) -> bool {
    text.bytes().all(|byte| byte.is_ascii_digit())
}

fn is_unreserved(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || b"-._~".contains(&byte)
}

fn host(authority: &str) -> Option<String> {
    let (user, host) = authority.rsplit_once('@').unwrap_or(("", authority));
    decode(user).ok()?;
    let is_valid_place = match host.strip_prefix('[') {
        Some(literal) => {
            let (address, port) = literal.rsplit_once(']')?;
            let (address, zone) = address.split_once("%25").unwrap_or((address, "none"));
            address.parse::<Ipv6Addr>().is_ok()
                && !zone.is_empty()
                && (port.is_empty() || port.strip_prefix(':').is_some_and(is_port))
        }
        None => !host.contains('[') && host.rsplit_once(':').is_none_or(|(_, port)| is_port(port)),
    };
    // A host may escape only what is not ASCII, and the `%` before a zone.
    let is_valid = is_valid_place
        && host.split('%').skip(1).all(|escape| escape.starts_with("25") || escape >= "8")
        && host.bytes().all(|byte| {
            is_unreserved(byte) || IN_HOST.contains(&byte) || byte == b'%' || byte >= 0x80
        })
        && user.bytes().all(|byte| is_unreserved(byte) || IN_USER.contains(&byte));
    decode(host).ok().filter(|_| is_valid)
}

fn encode(text: &str, also_plain: &[u8]) -> String {
    let mut encoded = String::new();
    for &byte in bytes::from_text(text).iter() {
        if is_unreserved(byte) || also_plain.contains(&byte) {
            encoded.push(byte.into());
        } else {
            encoded.extend(["%", &hex::encode_upper([byte])]);
        }
    }
    encoded
}

pub fn decode(text: &str) -> Result<String, String> {
    let text = bytes::from_text(text);
    let mut pieces = text.split(|byte| *byte == b'%');
    let mut decoded = pieces.next().unwrap_or_default().to_vec();
    for piece in pieces {
        let byte = piece.get(..2).and_then(|digits| hex::decode(digits).ok());
        decoded.extend(byte.ok_or("a `%` is not followed by two hexadecimal digits")?);
        decoded.extend(&piece[2..]);
    }
    Ok(bytes::to_text(&decoded))
}

fn encode_query(text: &str) -> String {
    encode(text, b" ").replace(' ', "+")
}

fn decode_query(text: &str) -> Result<String, String> {
    decode(&text.replace('+', " "))
}

fn encode_object(args: &[Value]) -> Answer {
    let mut pairs = Vec::new();
    for (key, value) in crate::json::with_string_keys(args.at(0).object()?) {
        let texts = match value.as_str() {
            Some(only) => vec![only],
            None => args.at(0).member(value).strings()?,
        };
        pairs.extend(
            texts.iter().map(|text| format!("{}={}", encode_query(&key), encode_query(text))),
        );
    }
    ok(pairs.join("&"))
}

fn decode_object(query: &str) -> Answer {
    if query.contains(';') {
        return Err("a query's parts are separated by `&`, and it may not hold a `;`".into());
    }
    let mut lists = BTreeMap::<String, Vec<Value>>::new();
    for pair in query.split('&').filter(|pair| !pair.is_empty()) {
        let (key, value) = pair.split_once('=').unwrap_or((pair, ""));
        lists.entry(decode_query(key)?).or_default().push(decode_query(value)?.into());
    }
    ok(Value::object(lists))
}
