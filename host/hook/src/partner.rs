//! `lockgate-hook` works only beside a `lockgate` of the same build. Each asks the other for its id.

use std::{
    env,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
    process::{Command, Stdio},
};

use lockgate_client::programs;

use crate::{Error, Result};

pub const BUILD_ID: &str = concat!(env!("CARGO_PKG_VERSION"), "+", env!("LOCKGATE_BUILD_ID"));
/// The hidden subcommand by which either program prints [`BUILD_ID`].
pub const BUILD_ID_SUBCOMMAND: &str = "build-id";

/// The `lockgate-hook` that may answer in this program's place, or why there is none.
pub fn usable_hook() -> Result<PathBuf> {
    let (main, hook) = (programs::main()?, programs::hook()?);
    let found = hook.symlink_metadata().map_err(|cause| Error::file(&hook, cause))?;
    // It finds this program by name, beside its own file. In a shared directory, anyone may have put it there.
    if !main.ends_with(programs::MAIN) || !found.is_file() || found.uid() != main.metadata()?.uid()
    {
        return Err(Error::Partner(format!(
            "{} must be a plain file, beside a `{}` that has the same owner",
            hook.display(),
            programs::MAIN
        )));
    }
    check_build(&hook)?;
    Ok(hook)
}

/// Fails if this is `lockgate-hook`, and the `lockgate` beside it is missing or of another build.
pub(crate) fn check_main() -> Result<()> {
    let main = programs::main()?;
    if main == env::current_exe()? {
        return Ok(());
    }
    check_build(&main).map_err(|cause| {
        Error::Partner(format!(
            "{cause}; install `{}` and `{}` together, and run `lockgate init` again",
            programs::MAIN,
            programs::HOOK
        ))
    })
}

fn check_build(program: &Path) -> Result<()> {
    let output = Command::new(program).arg(BUILD_ID_SUBCOMMAND).stdin(Stdio::null()).output();
    let output = output.map_err(|cause| Error::file(program, cause))?;
    if output.stdout.trim_ascii_end() != BUILD_ID.as_bytes() {
        return Err(Error::Partner(format!("{} is from another build", program.display())));
    }
    Ok(())
}
