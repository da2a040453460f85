//! Stands between the agent and its command: passes output and signals on, and keeps the output's end.

use std::{
    fs::File,
    io::{self, ErrorKind, Write},
    os::{
        fd::{AsFd, OwnedFd},
        unix::process::ExitStatusExt,
    },
    process::{Command, Stdio},
    time::Duration,
};

use rustix::process::{Signal, pidfd_send_signal};
use tokio::{
    net::unix::pipe::Receiver,
    signal::unix::{SignalKind, signal},
    time::{Instant, sleep, sleep_until},
};

use super::child_pid;

const KEPT_BYTES: usize = 64 << 10;
/// How long bubblewrap may take to end after a signal to the whole process group.
const SIGNAL_DELAY: Duration = Duration::from_millis(50);

pub struct Ended {
    pub code: u8,
    /// The end of what it printed.
    pub output: String,
}

struct Stream {
    /// Absent once either side has closed.
    from: Option<Receiver>,
    to: File,
    kept: Vec<u8>,
}

pub fn run(command: Command, info: &File) -> io::Result<Ended> {
    tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()?
        .block_on(relay(command, info))
}

async fn relay(mut command: Command, info: &File) -> io::Result<Ended> {
    let (mut out, out_end) = Stream::to(io::stdout())?;
    let (mut err, err_end) = Stream::to(io::stderr())?;
    // One pipe keeps their order, where the agent reads both as one.
    let identity =
        |stream: &Stream| rustix::fs::fstat(&stream.to).map(|file| (file.st_dev, file.st_ino));
    let err_end = if identity(&out)? == identity(&err)? {
        drop(err_end);
        out_end.try_clone()?
    } else {
        err_end
    };
    command.stdout(out_end).stderr(err_end);
    let mut hangup = signal(SignalKind::hangup())?;
    let mut interrupt = signal(SignalKind::interrupt())?;
    let mut terminate = signal(SignalKind::terminate())?;
    let mut bubblewrap = tokio::process::Command::from(command).spawn()?;

    let shell = || File::open(format!("/proc/{}", child_pid(info)?)).ok();
    let (mut pending, mut due) = (None, Instant::now());
    let status = loop {
        let received = tokio::select! {
            status = bubblewrap.wait() => break status?,
            () = out.pass_on() => None,
            () = err.pass_on() => None,
            _ = hangup.recv() => Some(Signal::HUP),
            _ = interrupt.recv() => Some(Signal::INT),
            _ = terminate.recv() => Some(Signal::TERM),
            () = sleep_until(due), if pending.is_some() => {
                // It fails only if the shell has ended meanwhile.
                pending.take().zip(shell()).map(|(signal, shell)| pidfd_send_signal(shell, signal));
                None
            }
        };
        if received.is_some() {
            (pending, due) = (received, Instant::now() + SIGNAL_DELAY);
        }
    };
    // Bubblewrap does not outlive a signal, but the shell may, to clean up.
    while status.signal().is_some() && shell().is_some() {
        tokio::select! {
            () = out.pass_on() => {}
            () = err.pass_on() => {}
            () = sleep(SIGNAL_DELAY) => {}
        }
    }
    let output = [out.finish()?, err.finish()?].join(&b'\n');
    let code = status.code().or(status.signal().map(|signal| 128 + signal));
    Ok(Ended { code: code.unwrap_or(1) as u8, output: String::from_utf8_lossy(&output).into() })
}

impl Stream {
    fn to(target: impl AsFd) -> io::Result<(Self, OwnedFd)> {
        let (reader, writer) = io::pipe()?;
        let (from, to) =
            (Receiver::from_owned_fd(reader.into())?, target.as_fd().try_clone_to_owned()?);
        Ok((Self { from: Some(from), to: to.into(), kept: Vec::new() }, writer.into()))
    }

    async fn pass_on(&mut self) {
        let Some(from) = &self.from else { return std::future::pending().await };
        let ready = from.readable().await;
        let mut buffer = [0; 16 << 10];
        let read = ready.and_then(|()| from.try_read(&mut buffer));
        self.take(read, &buffer);
    }

    /// Whether there may be more to read at once.
    fn take(&mut self, read: io::Result<usize>, buffer: &[u8]) -> bool {
        match read {
            Err(error) if error.kind() == ErrorKind::WouldBlock => return false,
            Ok(length @ 1..) if write_all(&self.to, &buffer[..length]).is_ok() => {
                if self.kept.len() > 2 * KEPT_BYTES {
                    self.kept.drain(..KEPT_BYTES);
                }
                self.kept.extend(&buffer[..length]);
            }
            _ => self.from = None,
        }
        self.from.is_some()
    }

    fn finish(mut self) -> io::Result<Vec<u8>> {
        let mut buffer = vec![0; 1 << 20];
        // The first read empties the pipe, and the second finds whether it has ended.
        for _ in 0..2 {
            let Some(from) = &self.from else { break };
            let read = rustix::io::read(from, &mut buffer[..]).map_err(Into::into);
            self.take(read, &buffer);
        }
        // A process in the background goes on writing, and would die of a closed pipe.
        if let Some(from) = self.from {
            let mut rest = Command::new("/bin/sh");
            rest.args(["-c", "command -p cat"]).env_clear().stderr(Stdio::null());
            rest.stdin(from.into_blocking_fd()?).stdout(self.to).spawn()?;
        }
        Ok(self.kept)
    }
}

/// The agent may have made its end non-blocking.
fn write_all(mut to: &File, mut bytes: &[u8]) -> io::Result<()> {
    while !bytes.is_empty() {
        match to.write(bytes) {
            Ok(length) => bytes = &bytes[length..],
            Err(error)
                if matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::Interrupted) =>
            {
                std::thread::sleep(Duration::from_millis(1));
            }
            Err(error) => return Err(error),
        }
    }
    Ok(())
}
