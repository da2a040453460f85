//! The limits on one guest, and what it means when a guest stops.

use std::time::Duration;

use lockgate_gate::{Answer, GuestLimits, Name, Reason};
use wasmtime::{PoolConcurrencyLimitError, ResourceLimiter, Store, Trap};

use crate::{
    Engine, Report,
    context::CallContext,
    ticker::{EPOCH_TICK, Ticking},
    wasi::Wasi,
};

pub const TABLE_ELEMENTS_MAX: usize = 100_000;

/// Bounds what one call into or out of the guest makes the host copy.
const COPIED_BYTES_MAX: usize = 8 << 20;

/// The data of a guest's store.
pub struct Guest {
    /// Absent while the guest starts and is configured.
    pub context: Option<CallContext>,
    /// It is describing itself or running its own tests, on which no verdict rests.
    pub is_inspected: bool,
    pub wasi: Wasi,
    /// Where it trapped, if the engine has a reporter.
    pub stack: Vec<String>,
    /// The branches that it reached, if the engine has a reporter.
    pub reached: Vec<u32>,
    memory_bytes: usize,
    memory_bytes_max: usize,
    _ticking: Ticking,
}

/// The host could not give a guest memory that was within its limits.
#[derive(Debug, thiserror::Error)]
#[error("its memory cannot grow: {0}")]
struct NoMemory(String);

/// A rule that the host enforces on a guest, beyond Wasm's own traps.
#[derive(Debug, thiserror::Error)]
pub enum Violation {
    #[error("passed the memory limit of {0} bytes")]
    Memory(usize),
    #[error("passed the limit of {TABLE_ELEMENTS_MAX} table elements")]
    Table,
    #[error("called `context` before there was a call to evaluate")]
    NoCall,
    #[error("passed the limit of {0} {1} in one evaluation")]
    Context(usize, &'static str),
    #[error("added to a counter what is not a number of 0 or more")]
    Amount,
    #[error("asked for something that was not recorded")]
    Unrecorded,
    #[error("{0}")]
    Misuse(String),
    /// A table or the run's history has no answer.
    #[error("{}", .0.message)]
    Unanswered(Reason),
    #[error("asked for facts that take more than a quick evaluation")]
    TooSlow,
    #[error("called WASI's `{0}`, which a policy cannot use")]
    Unavailable(String),
}

pub enum Stop {
    /// It ran out of fuel, memory or time.
    Exhausted(Reason),
    Failed(Reason),
    /// The host failed, and not the guest.
    HostFault(String),
    /// wasmtime gives no type to a value that cannot be lifted, nor to a failed `mmap`. Which it
    /// was follows from whether the guest had been running.
    Other(String),
}

/// A new store for each call keeps one agent's arguments from reaching the next.
pub fn new_store(engine: &Engine, limits: &GuestLimits) -> wasmtime::Result<Store<Guest>> {
    let mut wasi = Wasi::default();
    wasi.output = engine.reporter.as_ref().map(|_| Vec::new());
    let guest = Guest {
        context: None,
        is_inspected: false,
        wasi,
        stack: Vec::new(),
        reached: Vec::new(),
        memory_bytes: 0,
        memory_bytes_max: limits.memory_bytes,
        _ticking: engine.ticker.keep_ticking(),
    };
    let mut store = Store::new(&engine.wasmtime, guest);
    store.limiter(|guest| guest);
    store.set_hostcall_fuel(COPIED_BYTES_MAX);
    refill(&mut store, limits)?;
    Ok(store)
}

pub fn refill(store: &mut Store<Guest>, limits: &GuestLimits) -> wasmtime::Result<()> {
    // One more, because the first tick may come at once.
    store.set_epoch_deadline(limits.deadline_ms.div_ceil(EPOCH_TICK.as_millis() as u64) + 1);
    store.set_fuel(limits.fuel)
}

impl Guest {
    /// Lowers the memory limit to at most this much more than is in use.
    pub fn limit_growth(&mut self, bytes: usize) {
        self.memory_bytes_max = self.memory_bytes_max.min(self.memory_bytes.saturating_add(bytes));
    }

    pub fn report(
        &mut self,
        engine: &Engine,
        policy: &Name,
        answer: Option<&Answer>,
        time: Duration,
    ) {
        let Some(reporter) = &engine.reporter else { return };
        reporter.0(Report {
            policy: policy.clone(),
            answer: answer.cloned(),
            time,
            memory_bytes: self.memory_bytes,
            output: String::from_utf8_lossy(&self.wasi.output.take().unwrap_or_default()).into(),
            stack: std::mem::take(&mut self.stack),
            reached: std::mem::take(&mut self.reached),
        });
    }
}

impl Stop {
    pub fn of(error: &wasmtime::Error, limits: &GuestLimits) -> Self {
        if error.is::<PoolConcurrencyLimitError>()
            || error.is::<wasmtime::OutOfMemory>()
            || error.is::<NoMemory>()
        {
            return Self::HostFault(format!("no room to run a policy: {error:#}"));
        }
        match (error.downcast_ref::<Trap>(), error.downcast_ref::<Violation>()) {
            (Some(Trap::OutOfFuel), _) => Self::Exhausted(Reason::new(
                "out_of_fuel",
                format!("passed the fuel limit of {}", limits.fuel),
            )),
            (Some(Trap::Interrupt), _) => Self::Exhausted(Reason::new(
                "deadline",
                format!("passed the deadline of {} ms", limits.deadline_ms),
            )),
            (Some(Trap::StackOverflow), _) => {
                Self::Failed(Reason::new("stack_overflow", "overflowed its stack"))
            }
            (Some(trap), _) => Self::Failed(Reason::new("trap", format!("stopped with a {trap}"))),
            (_, Some(violation @ (Violation::Memory(_) | Violation::Table))) => {
                Self::Exhausted(Reason::new("out_of_memory", violation.to_string()))
            }
            (_, Some(violation @ Violation::TooSlow)) => {
                Self::Exhausted(Reason::new("deadline", violation.to_string()))
            }
            (_, Some(violation @ Violation::Unavailable(_))) => {
                Self::Failed(Reason::new("trap", violation.to_string()))
            }
            (_, Some(Violation::Unanswered(why))) => Self::Failed(why.clone()),
            (_, Some(violation)) => {
                Self::Failed(Reason::new("context_misuse", violation.to_string()))
            }
            (None, None) => Self::Other(format!("{error:#}")),
        }
    }
}

/// Growth past a limit traps instead of failing, so that a guest cannot answer differently for it.
impl ResourceLimiter for Guest {
    fn memory_growing(
        &mut self,
        current: usize,
        desired: usize,
        _: Option<usize>,
    ) -> wasmtime::Result<bool> {
        self.memory_bytes = self.memory_bytes.saturating_add(desired.saturating_sub(current));
        if self.memory_bytes > self.memory_bytes_max {
            return Err(Violation::Memory(self.memory_bytes_max).into());
        }
        Ok(true)
    }

    /// The system's refusal is no answer of the policy's. Growth past the memory's own declared
    /// maximum fails in the same way on every host, so the guest is told of that.
    fn memory_grow_failed(&mut self, error: wasmtime::Error) -> wasmtime::Result<()> {
        if error.is::<rustix::io::Errno>() || error.is::<wasmtime::OutOfMemory>() {
            return Err(NoMemory(format!("{error:#}")).into());
        }
        Ok(())
    }

    fn table_growing(
        &mut self,
        _: usize,
        desired: usize,
        _: Option<usize>,
    ) -> wasmtime::Result<bool> {
        if desired > TABLE_ELEMENTS_MAX {
            return Err(Violation::Table.into());
        }
        Ok(true)
    }
}
