//! What `policy test`, `policy bench` and `check --explain` are told about each evaluation.

use std::{fmt, sync::Arc, time::Duration};

use lockgate_gate::{Answer, Name};
use wasmtime::{FrameInfo, WasmBacktrace};

pub const FRAMES_MAX: usize = 32;

/// What happened in one execution of a policy, for debugging and profiling.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Report {
    /// The policy's name within its bundle.
    pub policy: Name,
    /// `None` for `configure`.
    pub answer: Option<Answer>,
    /// How long the execution took.
    pub time: Duration,
    /// How large the module's memory had grown.
    pub memory_bytes: usize,
    /// What the guest printed. It may hold the call's arguments.
    pub output: String,
    /// Where it trapped, innermost first.
    pub stack: Vec<String>,
    /// Which of its description's branches it reached, by index.
    pub reached: Vec<u32>,
}

/// With one of these, the engine keeps guests' output and stacks. A server has none.
#[derive(Clone)]
pub struct Reporter(pub Arc<dyn Fn(Report) + Send + Sync>);

impl fmt::Debug for Reporter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Reporter")
    }
}

pub fn stack_of(error: &wasmtime::Error) -> Vec<String> {
    let name = |frame: &FrameInfo| match frame.func_name() {
        Some(name) => format!("{:#}", rustc_demangle::demangle(name)),
        None => format!("function {}", frame.func_index()),
    };
    let frames = error.downcast_ref::<WasmBacktrace>().map_or(&[][..], WasmBacktrace::frames);
    frames.iter().map(name).collect()
}
