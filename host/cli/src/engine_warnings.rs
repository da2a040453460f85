//! Commands that keep no log still say when the compile cache is damaged or cannot be written.

use std::fmt::Debug;

use tracing::{Event, Level, Subscriber, field::Field};
use tracing_subscriber::{Layer, filter::Targets, layer::Context, prelude::*};

use crate::terminal;

struct Warnings;

/// Prints the engine's warnings on standard error from now on.
pub fn show() {
    let of_the_cache = Targets::new().with_target("lockgate_engine::cache", Level::WARN);
    drop(tracing_subscriber::registry().with(of_the_cache).with(Warnings).try_init());
}

impl<S: Subscriber> Layer<S> for Warnings {
    fn on_event(&self, event: &Event<'_>, _: Context<'_, S>) {
        event.record(&mut |_: &Field, message: &dyn Debug| {
            terminal::report("warning", format_args!("{message:?}"));
        });
    }
}
