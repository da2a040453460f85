//! `lockgate hook` as a program of its own, without the engine and the server.
//!
//! Loading `lockgate` takes longer than answering a call does. So `init` points the link that hooks
//! run at this program, which takes the same arguments and passes other commands to `lockgate`.

#[path = "../hook.rs"]
mod hook;
#[path = "../terminal.rs"]
#[expect(dead_code, reason = "only `lockgate` prints reports of several lines")]
mod terminal;

use std::{
    convert::Infallible,
    env,
    os::unix::process::CommandExt,
    process::{Command, ExitCode},
};

use anyhow::{Context, Result};
use lockgate_client::programs;
use lockgate_hook::partner::{BUILD_ID, BUILD_ID_SUBCOMMAND};

fn main() -> ExitCode {
    let result = match env::args_os().nth(1) {
        Some(name) if name == hook::SUBCOMMAND => return hook::main(),
        Some(name) if name == BUILD_ID_SUBCOMMAND => terminal::line(BUILD_ID),
        _ => become_main_program().map(drop),
    };
    let Err(error) = result else { return ExitCode::SUCCESS };
    terminal::report("error", format_args!("{error:#}"));
    hook::EXIT_BLOCK.into()
}

fn become_main_program() -> Result<Infallible> {
    // Not `programs::main`: a renamed copy of this program would start itself for ever.
    let own = env::current_exe()?;
    anyhow::ensure!(own.ends_with(programs::HOOK), "this program must be named {}", programs::HOOK);
    let main = own.with_file_name(programs::MAIN);
    Err(Command::new(&main).args(env::args_os().skip(1)).exec())
        .with_context(|| format!("cannot start {}", main.display()))
}
