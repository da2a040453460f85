//! The two models that Lockgate consults: the judge of calls, and the reader of untrusted results.

mod adapter;
mod consult;
mod cost;
mod gather;
mod meter;
mod model;
mod model_api;
mod qualify;
mod question;
mod reader;
mod results;

pub use adapter::HttpModel;
pub use consult::ModelJudge;
pub use cost::{charge, max_charge};
pub use meter::{Meter, PartialUsage};
pub use model::{Advisor, Completion, Failure, Model, Prompt};
pub use model_api::ModelApi;
pub use qualify::{JudgeCase, Trial};
pub use reader::Reader;
