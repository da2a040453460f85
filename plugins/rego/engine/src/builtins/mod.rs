//! OPA's built-in functions, and Lockgate's own.

mod aws;
mod cidr;
mod collections;
mod crypto;
mod encoding;
mod glob;
mod json_paths;
mod jwt;
mod numbers;
mod objects;
mod operands;
mod prepare;
mod regex;
mod schema;
mod semver;
mod sprintf;
mod strings;
mod time;
mod types;
mod units;
mod url;
mod uuid;

use operands::{Operand, Operands};
pub use prepare::prepare;

use crate::Value;

/// What a built-in may ask of the world outside the policy.
pub trait Host {
    fn now_ns(&mut self) -> Result<i64, String>;

    /// Seconds east of UTC and the abbreviation, or `None` if there is no such zone.
    fn zone_offset(
        &mut self,
        zone: &str,
        unix_seconds: i64,
    ) -> Result<Option<(i32, String)>, String>;

    fn print(&mut self, line: &str) -> Result<(), String>;

    /// Answers the `lockgate` functions, such as `lockgate.total`.
    fn call(&mut self, name: &str, args: &[Value]) -> Result<Option<Value>, String>;
}

/// `None` is undefined. An error does not name the built-in: its caller does.
pub type Answer = Result<Option<Value>, String>;

pub struct Builtin {
    pub name: &'static str,
    pub arity: usize,
    /// Must be given `arity` arguments.
    pub call: fn(&[Value], &mut dyn Host) -> Answer,
}

pub enum Lookup {
    Found(&'static Builtin),
    /// It reaches the network, the process or a source of randomness.
    Impure,
    Unsupported,
    Unknown,
}

/// OPA has these as built-ins, but they need more than their arguments' values, so the compiler
/// and the evaluator provide them, and [`lookup`] does not know them.
pub const PART_OF_THE_LANGUAGE: &[&str] =
    &["assign", "eq", "internal.print", "internal.template_string", "print", "walk"];

const IMPURE: &[&str] = &[
    "http.send",
    "io.jwt.encode_sign",
    "io.jwt.encode_sign_raw",
    "net.lookup_ip_addr",
    "opa.runtime",
    "rand.intn",
    "uuid.rfc4122",
];

const UNSUPPORTED: &[&str] = &[
    "crypto.parse_private_keys",
    "crypto.x509.parse_and_verify_certificates",
    "crypto.x509.parse_and_verify_certificates_with_options",
    "crypto.x509.parse_certificate_request",
    "crypto.x509.parse_certificates",
    "crypto.x509.parse_keypair",
    "crypto.x509.parse_rsa_private_key",
    "graphql.is_valid",
    "graphql.parse",
    "graphql.parse_and_verify",
    "graphql.parse_query",
    "graphql.parse_schema",
    "graphql.schema_is_valid",
    "rego.metadata.chain",
    "rego.metadata.rule",
    "rego.parse_module",
    "strings.render_template",
];

const TABLES: &[&[Builtin]] = &[
    aws::BUILTINS,
    cidr::BUILTINS,
    collections::BUILTINS,
    crypto::BUILTINS,
    encoding::BUILTINS,
    glob::BUILTINS,
    json_paths::BUILTINS,
    jwt::BUILTINS,
    numbers::BUILTINS,
    objects::BUILTINS,
    regex::BUILTINS,
    schema::BUILTINS,
    semver::BUILTINS,
    sprintf::BUILTINS,
    strings::BUILTINS,
    time::BUILTINS,
    types::BUILTINS,
    units::BUILTINS,
    url::BUILTINS,
    uuid::BUILTINS,
    HOSTED,
];

const HOSTED: &[Builtin] = &[
    builtin("lockgate.total", 2, |args, host| host.call("lockgate.total", args)),
    builtin("lockgate.match_paths", 1, |args, host| host.call("lockgate.match_paths", args)),
    builtin("lockgate.lookup", 2, |args, host| host.call("lockgate.lookup", args)),
    builtin("lockgate.in_table", 2, |args, host| host.call("lockgate.in_table", args)),
    builtin("lockgate.history", 1, |args, host| host.call("lockgate.history", args)),
    builtin("lockgate.origin", 1, |args, host| host.call("lockgate.origin", args)),
    builtin("lockgate.origins_in", 1, |args, host| host.call("lockgate.origins_in", args)),
    builtin("lockgate.private_values", 1, |args, host| host.call("lockgate.private_values", args)),
    builtin("lockgate.count_in_result", 1, |args, host| {
        host.call("lockgate.count_in_result", args)
    }),
    builtin("lockgate.redact", 2, |args, host| host.call("lockgate.redact", args)),
    builtin("lockgate.withhold", 2, |args, host| host.call("lockgate.withhold", args)),
    // Given all the values that a term has, it fails if there are none.
    builtin("lockgate.required", 1, |args, _| match args[0].as_array() {
        Some([]) => Err("a redaction or a withholding is undefined".into()),
        _ => ok(&args[0]),
    }),
    // OPA keeps these notes only when it is asked to explain a query.
    builtin("trace", 1, |args, _| args.at(0).string().and_then(|_| ok(true))),
    builtin("internal.test_case", 1, |_, _| ok(true)),
];

pub fn lookup(name: &str) -> Lookup {
    match all().find(|builtin| builtin.name == name) {
        Some(builtin) => Lookup::Found(builtin),
        None if IMPURE.contains(&name) => Lookup::Impure,
        None if UNSUPPORTED.contains(&name) => Lookup::Unsupported,
        None => Lookup::Unknown,
    }
}

/// The names that [`lookup`] finds.
pub fn names() -> impl Iterator<Item = &'static str> {
    all().map(|builtin| builtin.name)
}

fn all() -> impl Iterator<Item = &'static Builtin> {
    TABLES.iter().copied().flatten()
}

/// `pattern` is a regular expression.
pub(crate) fn matches_pattern(pattern: &str, text: &str) -> Result<bool, String> {
    Ok(regex::compile(pattern)?.is_match(text))
}

const fn builtin(
    name: &'static str,
    arity: usize,
    call: fn(&[Value], &mut dyn Host) -> Answer,
) -> Builtin {
    Builtin { name, arity, call }
}

fn ok(value: impl Into<Value>) -> Answer {
    Ok(Some(value.into()))
}
