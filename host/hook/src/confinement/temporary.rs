//! Confined commands have a `/tmp` of their own, while an agent's file tools use the machine's. This
//! copies between the two the files that a call was let use on the machine, and no others.

use std::{
    ffi::OsString,
    fs::{self, File},
    io::{self, Write},
    os::unix::ffi::{OsStrExt, OsStringExt},
    path::{Path, PathBuf},
    time::{SystemTime, UNIX_EPOCH},
};

use cap_std::{
    ambient_authority,
    fs::{Dir, Metadata, MetadataExt},
};

use crate::confinement::{State, state::name_for};

/// Each file in it holds a shared path, and has the time of the version that was last taken in.
pub(crate) const MARKS: &str = "shared";

impl State {
    /// For a call that is not confined: brings the machine's file up to date, and shares it from now on.
    pub fn share_temporary_file(&self, path: &Path) -> io::Result<()> {
        let Ok(relative) = path.strip_prefix("/tmp") else { return Ok(()) };
        let marks = self.directory(MARKS).map_err(io::Error::other)?;
        let mut mark = File::create(marks.join(name_for(path)))?;
        mark.write_all(relative.as_os_str().as_bytes())?;
        mark.set_modified(UNIX_EPOCH)?;
        let (own, machine) = self.temporary_directories()?;
        copy_if_newer(relative, &own, &machine)
    }

    /// For a confined command. Each version comes in once, so that a command can remove it for good.
    pub(crate) fn take_temporary_files(&self) -> io::Result<()> {
        let (own, machine) = self.temporary_directories()?;
        let take = |mark: &Path| -> io::Result<()> {
            let relative = PathBuf::from(OsString::from_vec(fs::read(mark)?));
            let version = modified(&machine.symlink_metadata(&relative)?)?;
            if version != mark.metadata()?.modified()? {
                copy_if_newer(&relative, &machine, &own)?;
                File::open(mark)?.set_modified(version)?;
            }
            Ok(())
        };
        for mark in fs::read_dir(self.0.join(MARKS))?.flatten() {
            // A call may name a file that it never makes.
            drop(take(&mark.path()));
        }
        Ok(())
    }

    /// Opens the workspace's and the machine's `/tmp`. The handles follow no link that leads out.
    fn temporary_directories(&self) -> io::Result<(Dir, Dir)> {
        let own = self.directory("tmp").map_err(io::Error::other)?;
        let open = |path: &Path| Dir::open_ambient_dir(path, ambient_authority());
        Ok((open(&own)?, open("/tmp".as_ref())?))
    }
}

fn modified(file: &Metadata) -> io::Result<SystemTime> {
    Ok(file.modified()?.into_std())
}

fn copy_if_newer(relative: &Path, from: &Dir, to: &Dir) -> io::Result<()> {
    let is_own_file =
        |found: &Metadata| found.is_file() && found.uid() == rustix::process::geteuid().as_raw();
    let Some(source) = from.symlink_metadata(relative).ok().filter(is_own_file) else {
        return Ok(());
    };
    let version = modified(&source)?;
    if let Ok(target) = to.symlink_metadata(relative)
        && (!is_own_file(&target) || modified(&target)? >= version)
    {
        return Ok(());
    }
    to.create_dir_all(relative.parent().unwrap_or(relative))?;
    from.copy(relative, to, relative)?;
    to.open(relative)?.into_std().set_modified(version)
}
