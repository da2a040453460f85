//! Talks to a Lockgate server over HTTP, and finds or starts a user's private one.

mod client;
mod error;
mod pages;
pub mod private_server;
pub mod programs;
mod tables;

pub use self::{
    client::{Client, retry_while_busy},
    error::{Error, Result},
    pages::Pages,
    private_server::PrivateServer,
};
