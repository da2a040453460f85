//! A run's profile, its budget and its end.

mod budget;
mod ending;
mod profiles;
