//! The database, through crashes and outages, and shared by replicas.

mod busy_counters;
mod crash;
mod idle;
mod outages;
mod replicas;
