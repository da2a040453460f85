//! OPA's built-in functions, and Lockgate's own.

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

    /// Answers `lockgate.total` and `lockgate.match_paths`.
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

const UNSUPPORTED: &[&str] = &[];

const TABLES: &[&[Builtin]] = &[];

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

/// For each call in a policy, at load, with those of its arguments that are constants. Compiles
/// patterns, so that no evaluation has to, and refuses a constant with which the call always fails.
pub fn prepare(_name: &str, _constants: &[Option<Value>]) -> Result<(), String> {
    Ok(())
}

fn all() -> impl Iterator<Item = &'static Builtin> {
    TABLES.iter().copied().flatten()
}
