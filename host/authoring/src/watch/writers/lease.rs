//! Asks the kernel whether a file has a writer: it refuses a read lease on one that has.

use std::{
    fs::File,
    io,
    os::{fd::AsRawFd, unix::fs::OpenOptionsExt},
    path::Path,
};

use libc::c_int;

use super::WRITER_TIMEOUT;

/// From Linux's `fcntl.h`. The `libc` crate lacks it.
const F_SETSIG: c_int = 10;
/// NFS, CIFS and SMB2, by their `statfs` types. They refuse leases on files with no writer too.
const NETWORK_FILE_SYSTEMS: [u32; 3] = [0x6969, 0xff53_4d42, 0xfe53_4d42];

/// Whether the file was written lately and is open for writing. False if the kernel will not say.
pub fn has_writer(path: &Path) -> bool {
    is_lease_refused(path).unwrap_or(false)
}

fn is_lease_refused(path: &Path) -> io::Result<bool> {
    let metadata = path.metadata()?;
    let is_old = metadata.modified()?.elapsed().is_ok_and(|age| age >= WRITER_TIMEOUT);
    if is_old || !metadata.is_file() {
        return Ok(false);
    }
    let file = File::options().read(true).custom_flags(libc::O_NONBLOCK).open(path)?;
    if NETWORK_FILE_SYSTEMS.contains(&(rustix::fs::fstatfs(&file)?.f_type as u32)) {
        return Ok(false);
    }
    // A writer that comes before the lease ends with `file` raises a signal here. By default that
    // is SIGIO, which would end the server, whereas SIGURG is ignored.
    fcntl(&file, F_SETSIG, libc::SIGURG)?;
    let lease = fcntl(&file, libc::F_SETLEASE, libc::F_RDLCK);
    Ok(lease.is_err_and(|error| error.kind() == io::ErrorKind::WouldBlock))
}

#[expect(unsafe_code, reason = "neither the standard library nor rustix wraps leases")]
fn fcntl(file: &File, command: c_int, argument: c_int) -> io::Result<()> {
    // SAFETY: `file` keeps the descriptor open, and both commands used here take an integer.
    match unsafe { libc::fcntl(file.as_raw_fd(), command, argument) } {
        -1 => Err(io::Error::last_os_error()),
        _ => Ok(()),
    }
}

#[cfg(test)]
mod tests {
    use std::{fs::File, time::SystemTime};

    use super::{WRITER_TIMEOUT, has_writer};

    #[test]
    fn only_a_recent_writer_counts() {
        let dir = tempfile::tempdir().unwrap();
        let (open, closed) = (dir.path().join("open"), dir.path().join("closed"));
        let writer = File::create(&open).unwrap();
        // `mknod` makes a file without a descriptor that another test's child could inherit.
        let (kind, mode) = (rustix::fs::FileType::RegularFile, rustix::fs::Mode::RUSR);
        rustix::fs::mknodat(rustix::fs::CWD, &closed, kind, mode, 0).unwrap();
        let _reader = File::open(&closed).unwrap();
        assert_eq!((has_writer(&open), has_writer(&closed)), (true, false));
        writer.set_modified(SystemTime::now() - WRITER_TIMEOUT).unwrap();
        assert!(!has_writer(&open));
    }
}
