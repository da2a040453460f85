//! The rest of stage 4, for a run that has an agent: what it may hold, and the Rule of Two.

mod bounds;
mod holdings;
mod list;
mod reach;
mod stage;
mod words;

pub use bounds::{
    Access, Answerer, Bounds, IndexMarks, Limit, LoopRef, LoopTerms, MarkOrigin, RunAgent, RunKind,
};
pub use holdings::{Grant, Holdings, Standing};
pub use list::{Mark, Marks, Permission};
pub use reach::Reach;
pub(crate) use stage::authorize;
pub use stage::{NativeAsk, Permitted, Question};
