//! Tables: loading them, and what policies are told of them.

mod commands;
mod loading;
mod lookups;

use lockgate_api::{Error, Named, Table};
use lockgate_engine::Bundle;
use lockgate_gate::Name;
use lockgate_runtime::identity::Caller;
use lockgate_server::{App, Config};
use lockgate_tables::Format;
use serde_json::{Value, json};

use crate::support::{Fixture, Run, brief, guest, refund, typed};

const TABLE: &str = "blocked";
const ALLOWED: &str = "allow policy allowed";
const BLOCKED: &str = "deny policy blocked";

fn name(text: &str) -> Name {
    text.parse().unwrap()
}

/// A policy for refunds of 1, which denies a customer who is in the table. Then it takes the row's
/// value, which must be a string, as the next key, and denies only if it finds `depth` rows so.
fn policy(depth: u32) -> Vec<u8> {
    let before_the_customer = r#"{"amount":1,"customer":""#.len();
    let module = wat::parse_str(format!(
        r#"(module
          (import "lockgate:policy/context@1.0.0" "lookup" (func $lookup (param i32 i32 i32 i32 i32)))
          (memory (export "memory") 4)
          (global $heap (mut i32) (i32.const 4096))
          (data (i32.const 64) "\01\00\00\00\00\02\00\00\07")
          (data (i32.const 512) "{TABLE}")
          (func (export "cabi_realloc") (param i32 i32 i32 i32) (result i32)
            (global.get $heap)
            (global.set $heap (i32.add (global.get $heap) (local.get 3))))
          (func (export "configure") (param i32 i32) (result i32) (i32.const 0))
          (func (export "evaluate") (param i32 i32) (param $key i32) (param $length i32) (result i32)
            (local $found i32)
            (local.set $key (i32.add (local.get $key) (i32.const {before_the_customer})))
            (local.set $length (i32.sub (local.get $length) (i32.const {before_the_customer})))
            (loop $next
              (call $lookup (i32.const 512) (i32.const 7)
                (local.get $key) (i32.sub (local.get $length) (i32.const 2)) (i32.const 256))
              (if (i32.eqz (i32.load8_u (i32.const 256))) (then (return (i32.const 0))))
              (local.set $key (i32.add (i32.load (i32.const 260)) (i32.const 1)))
              (local.set $length (i32.load (i32.const 264)))
              (local.set $found (i32.add (local.get $found) (i32.const 1)))
              (br_if $next (i32.lt_u (local.get $found) (i32.const {depth}))))
            (i32.const 64)))"#
    ));
    guest::plain_component(module.unwrap())
}

fn bundle(depth: u32) -> Bundle {
    guest::bundle("test", [policy(depth)]).with_tables(vec![name(TABLE)]).unwrap()
}

/// A gate whose table has these rows, and a run whose policy reads it.
async fn gate_with(rows: Value, depth: u32, adjust: impl FnOnce(&mut Config)) -> (Fixture, Run) {
    let fixture = Fixture::configured(guest::bundle_of(&[guest::ALLOW]), adjust).await;
    put(&fixture.gate, rows).await;
    fixture.gate.runtime.bundles.publish(&fixture.admin, bundle(depth)).await.unwrap();
    let run = fixture.run(json!({})).await;
    (fixture, run)
}

async fn put(gate: &App, rows: Value) -> Table {
    let load = json!({"allow_empty": true, "any_shape": true});
    put_file(gate, TABLE, rows.to_string(), Format::Json, load).await.unwrap().value
}

async fn put_file(
    gate: &App,
    table: &str,
    text: impl Into<Vec<u8>>,
    format: Format,
    load: Value,
) -> Result<Named<Table>, Error> {
    let file = std::io::Cursor::new(text.into());
    gate.tables.put(&Caller::admin(), &name(table), file, format, typed(load)).await
}

async fn patch(gate: &App, patch: Value) -> Result<Table, Error> {
    Ok(gate.tables.patch(&Caller::admin(), &name(TABLE), typed(patch)).await?.value)
}

async fn verdict(run: &Run, customer: &str) -> String {
    brief(&run.ask("refund", refund(customer, 1)).await)
}
