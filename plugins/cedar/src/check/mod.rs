//! The mistakes that show whatever the tools are.

mod context;
mod entities;
mod questions;
pub mod ranges;
pub mod unmapped;

use crate::{project::Project, source::refuse};

pub fn all(project: &Project) -> Result<(), String> {
    // What a missing mapping causes would only hide it.
    refuse(unmapped::problems(project))?;
    let checks = [context::problems, questions::problems, entities::problems];
    refuse(checks.map(|check| check(project)).concat())?;
    refuse(questions::unread(project))?;
    refuse(ranges::problems(project))
}

/// Names that differ in a digit, as `team1` and `team2` do, are rarely a slip.
pub fn is_near_slip(name: &str, other: &str) -> bool {
    let digits = |text: &str| text.chars().filter(char::is_ascii_digit).collect::<String>();
    name.len().abs_diff(other.len()) <= 2
        && digits(name) == digits(other)
        && lockgate_yaml::is_slip(name, other)
}
