//! The database, through crashes and outages, and shared by replicas.

mod crash;
mod outages;
mod replicas;
