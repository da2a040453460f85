//! A tenant's tables: reading a file into rows, and replacing, patching and deleting a table.
//!
//! Policies read tables through `lockgate_runtime::tables`. This crate is Lockgate's own, and may
//! change in any release.

mod file;
mod limits;
mod patch;
mod replace;
mod service;
mod spool;
mod version;

pub use file::{Format, Keying, Layout, Rows, read_bytes, read_file, read_file_for, read_text};
pub use limits::{FILE_BYTES_MAX, PATCH_BYTES_MAX, checked_row};
pub use service::DataTables;
