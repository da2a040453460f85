//! The host's side of the `lockgate:policy` world.

wasmtime::component::bindgen!({
    path: "../../wit",
    world: "policy",
    imports: { default: trappable },
});

pub use self::lockgate::policy::{context, types};
