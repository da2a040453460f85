//! Runs one confined command.

mod environment;
mod mounts;
mod namespaces;
mod placeholders;
mod plan;
mod relay;
mod repositories;
mod symptoms;

use std::{
    env,
    ffi::OsString,
    fs::{self, File},
    io::{Seek, Write},
    os::{
        fd::AsRawFd,
        unix::ffi::{OsStrExt, OsStringExt},
    },
    path::{Path, PathBuf},
    process::Command,
};

use rustix::fs::{MemfdFlags, memfd_create};

pub use self::namespaces::keep_namespaces;
use self::{mounts::Mount, namespaces::Namespaces, placeholders::Placeholders};
use crate::confinement::{At, Error, Level, Result, Ticket};

const FUNCTIONS: &str = "/run/lockgate/functions";
const DIRECTORY: &str = "/run/lockgate/directory";

pub fn run(ticket: &Ticket, functions: &Path, directory_file: &Path) -> Result<u8> {
    let (layout, is_online) = (&ticket.layout, ticket.level == Level::Online);
    let bubblewrap = layout.trusted_program("bwrap").ok_or_else(|| {
        Error::Unavailable("bubblewrap (`bwrap`) is not installed, or is not on PATH".into())
    })?;
    let (shell, start) = (ticket.shell(), env::current_dir().at("the working directory")?);
    let placeholders = Placeholders::hold(&layout.state)?;
    let namespaces = Namespaces::open(&layout.state, &bubblewrap)?;
    // The command itself will say if a file is missing.
    drop(layout.state.take_temporary_files());
    let mut plan = plan::plan(layout, &placeholders)?;

    let mut script = String::new();
    if functions.exists() {
        plan.mounts.set(FUNCTIONS, Mount::Replaced(functions.into()));
        script += &format!(". {FUNCTIONS} >/dev/null 2>&1; ");
    }
    script += "eval \"shift; $1\"";
    if directory_file.exists() {
        plan.mounts.set(DIRECTORY, Mount::Private(directory_file.into()));
        script += &format!(" && builtin pwd -P >|{DIRECTORY}");
    }
    let (options, info) = (inherited_file("options")?, inherited_file("info")?);
    let fixed = ["--unshare-user", "--cap-drop", "ALL", "--info-fd"].map(OsString::from);
    let mut words = [&fixed[..], &[info.as_raw_fd().to_string().into()]].concat();
    words.extend(plan.mounts.options());
    if !plan.mounts.shows(&start) {
        words.extend(["--dir".into(), start.clone().into()]);
    }
    words.extend(plan.mounts.sealing_options());
    words.extend(["--chdir".into(), start.clone().into()]);
    write_words(&options, &words).at("bubblewrap's options")?;

    let mut command = Command::new(bubblewrap);
    command.arg("--args").arg(options.as_raw_fd().to_string());
    command.arg(&shell).arg("-c").arg(script).arg(&shell).arg(&ticket.command);
    let removed = environment::restrict(&mut command, &plan.masked, is_online);
    namespaces.enter(is_online)?;
    let ended = relay::run(command, &info).at("bubblewrap")?;
    placeholders.release();

    if directory_file.exists() {
        let last = fs::read(directory_file).at(directory_file)?;
        let last = PathBuf::from(OsString::from_vec(last.trim_ascii_end().into()));
        if last.is_absolute() && !last.is_dir() {
            tell(&format!(
                "Lockgate: only confined commands have {}, so the shell is back in {}. Start each command \
                 that needs it with `cd`.",
                last.display(),
                start.display()
            ));
        }
        let next = if last.is_absolute() && last.is_dir() { last } else { start.clone() };
        fs::write(directory_file, next.as_os_str().as_bytes()).at(directory_file)?;
    }
    let clues = symptoms::Clues {
        command: &ticket.command,
        plan: &plan,
        removed: &removed,
        directory: &start,
        is_online,
    };
    if let Some(note) = symptoms::explain(&ended.output, ended.code != 0, &clues) {
        tell(&note);
    }
    Ok(ended.code)
}

fn tell(note: &str) {
    // With standard error gone, there is nobody to tell.
    drop(writeln!(std::io::stderr(), "\n{note}"));
}

/// A file in memory that bubblewrap inherits.
fn inherited_file(name: &str) -> Result<File> {
    Ok(memfd_create(name, MemfdFlags::empty()).at(name)?.into())
}

fn write_words(mut file: &File, words: &[OsString]) -> std::io::Result<()> {
    let bytes: Vec<u8> = words.iter().flat_map(|word| [word.as_bytes(), b"\0"].concat()).collect();
    file.write_all(&bytes)?;
    file.rewind()
}

/// The process that bubblewrap started, as its `--info-fd` tells.
fn child_pid(mut info: &File) -> Option<i32> {
    info.rewind().ok()?;
    let told: serde_json::Value = serde_json::from_reader(info).ok()?;
    told["child-pid"].as_i64()?.try_into().ok()
}
