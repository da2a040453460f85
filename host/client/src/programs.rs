//! Where Lockgate's two programs are. They are installed side by side.
//!
//! `lockgate` does everything. `lockgate-hook` only answers hooks, and so starts in a third of the time.

use std::{env, io, path::PathBuf};

pub const MAIN: &str = "lockgate";
pub const HOOK: &str = "lockgate-hook";

/// The program that serves and confines: this one, unless this is `lockgate-hook`.
pub fn main() -> io::Result<PathBuf> {
    let own = env::current_exe()?;
    Ok(if own.ends_with(HOOK) { own.with_file_name(MAIN) } else { own })
}

/// It need not exist.
pub fn hook() -> io::Result<PathBuf> {
    Ok(env::current_exe()?.with_file_name(HOOK))
}
