//! The audit log, exports, replay and erasure.

pub mod claims;
mod erasure;
pub mod exports;
