//! Deciding a call, and the totals that are committed with it.

mod counters;
mod history;
mod money_and_time;
mod random_observations;
mod random_operations;
