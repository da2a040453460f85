//! Policies written in WAT, to do what no SDK would.

use lockgate_engine::{Bundle, PolicyFiles};
use wit_component::{ComponentEncoder, StringEncoding, embed_component_metadata};

/// Each of these is the body of `evaluate`, and leaves the address of a verdict.
pub const ALLOW: &str = "(i32.const 0)";
pub const DENY: &str = "(call $verdict (i32.const 1) (i32.const 512) (i32.const 4))";
pub const ASK: &str = "(call $verdict (i32.const 2) (i32.const 516) (i32.const 4))";
pub const ASK_OTHER: &str = "(call $verdict (i32.const 2) (i32.const 520) (i32.const 5))";
pub const ASK_OR_ALLOW: &str = "(i32.store8 (i32.const 100) (i32.const 1)) (call $verdict (i32.const 2) (i32.const 516) (i32.const 4))";
/// Asks, and offers the arguments' text as the rule to remember.
pub const OFFER: &str =
    "(i32.store (i32.const 200) (local.get 2)) (i32.store (i32.const 204) (local.get 3))
    (call $remember_as (i32.const 200) (i32.const 1))
    (call $verdict (i32.const 2) (i32.const 516) (i32.const 4))";
pub const LOOP: &str = "(loop $again (br $again)) (i32.const 0)";

/// Runs `body` only for `refund`, whose name has six bytes, and allows any other tool.
pub fn on_refund(body: &str) -> String {
    format!("(if (result i32) (i32.eq (local.get 1) (i32.const 6)) (then {body}) (else {ALLOW}))")
}

pub fn guest(evaluate: &str) -> Vec<u8> {
    guest_with("", "", evaluate)
}

pub fn guest_with(items: &str, configure: &str, evaluate: &str) -> Vec<u8> {
    let module = wat::parse_str(format!(
        r#"(module
          (import "lockgate:policy/context@1.0.0" "now" (func $now (result i64)))
          (import "lockgate:policy/context@1.0.0" "total" (func $total (param i32 i32 i32) (result i64)))
          (import "lockgate:policy/context@1.0.0" "add" (func $add (param i32 i32 i32 i64 i32 i64)))
          (import "lockgate:policy/context@1.0.0" "attribute" (func $attribute (param i32 i32 i32)))
          (import "lockgate:policy/context@1.0.0" "trust-tier" (func $tier (param i32)))
          (import "lockgate:policy/context@1.0.0" "autonomous" (func $autonomous (result i32)))
          (import "lockgate:policy/context@1.0.0" "tool-is-read-only" (func $reads_only (result i32)))
          (import "lockgate:policy/context@1.0.0" "print" (func $print (param i32 i32)))
          (import "lockgate:policy/context@1.0.0" "remember-as" (func $remember_as (param i32 i32)))
          (memory (export "memory") 2)
          (global $heap (mut i32) (i32.const 4096))
          (global $state (mut i32) (i32.const 0))
          (data (i32.const 512) "nopeaskdother")
          (func (export "cabi_realloc") (param i32 i32 i32 i32) (result i32)
            (global.get $heap)
            (global.set $heap (i32.add (global.get $heap) (local.get 3))))
          ;; A verdict is laid out from 64: its case, its code, its message at 76, its fallback at 100.
          (func $verdict (param $case i32) (param $code i32) (param $length i32) (result i32)
            (i32.store8 (i32.const 64) (local.get $case))
            (i32.store (i32.const 68) (local.get $code))
            (i32.store (i32.const 72) (local.get $length))
            (i32.const 64))
          {items}
          (func (export "configure") (param i32 i32) (result i32) {configure} (i32.const 0))
          (func (export "evaluate") (param i32 i32 i32 i32) (result i32) (local $count i32) {evaluate}))"#
    ))
    .unwrap();
    plain_component(module)
}

/// Makes a policy of a core module that exports only `configure` and `evaluate`.
pub fn plain_component(module: Vec<u8>) -> Vec<u8> {
    component(
        module,
        "package lockgate:tests; world plain { include lockgate:policy/policy@1.0.0; }",
    )
}

/// A policy that reports what WASI lets it find out. prying.wat describes it.
pub fn prying() -> Vec<u8> {
    component(wat::parse_str(include_str!("prying.wat")).unwrap(), include_str!("prying.wit"))
}

/// `wit` is a package with one world, which may use the policy's package.
fn component(mut module: Vec<u8>, wit: &str) -> Vec<u8> {
    let mut resolve = wit_parser::Resolve::default();
    resolve.push_str("policy.wit", include_str!("../../../wit/policy.wit")).unwrap();
    let package = resolve.push_str("guest.wit", wit).unwrap();
    let world = resolve.select_world(&[package], None).unwrap();
    embed_component_metadata(&mut module, &resolve, world, StringEncoding::UTF8).unwrap();
    ComponentEncoder::default().validate(true).module(&module).unwrap().encode().unwrap()
}

/// A bundle whose policies are named `p0`, `p1` and so on.
pub fn bundle(name: &str, modules: impl IntoIterator<Item = Vec<u8>>) -> Bundle {
    let policy = |(index, module)| PolicyFiles {
        name: format!("p{index}").parse().unwrap(),
        module,
        settings: Vec::new(),
    };
    Bundle::new(name.parse().unwrap(), modules.into_iter().enumerate().map(policy).collect())
        .unwrap()
}

pub fn bundle_of(bodies: &[&str]) -> Bundle {
    bundle("test", bodies.iter().map(|body| guest(body)))
}
