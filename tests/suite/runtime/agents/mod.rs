//! Agents' definitions, permissions and trust marks.

pub mod definitions;
pub mod permissions;
mod trust_marks;
