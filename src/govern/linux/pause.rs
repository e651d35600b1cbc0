//! Pauses one process in a way that cannot outlast buildprep.

use crate::host::sys;
use rustix::process::{Pid, PidfdFlags, Signal, pidfd_open, pidfd_send_signal};
use std::{
    io::{self, PipeReader, PipeWriter},
    os::fd::{AsFd, BorrowedFd, OwnedFd},
};

/// Signals go through a pidfd, so they cannot reach a later process with the same number.
pub struct Handle {
    pid: i32,
    pidfd: OwnedFd,
    /// While the process is paused, a pipe whose closing makes the kernel send it SIGCONT. That
    /// needs no code of ours to run, so it holds after SIGKILL too.
    tripwire: Option<(PipeReader, PipeWriter)>,
}

impl Handle {
    pub fn open(pid: i32) -> io::Result<Self> {
        let pidfd = pidfd_open(Pid::from_raw(pid).ok_or(io::ErrorKind::InvalidInput)?, PidfdFlags::empty())?;
        Ok(Self { pid, pidfd, tripwire: None })
    }

    pub fn pidfd(&self) -> BorrowedFd<'_> {
        self.pidfd.as_fd()
    }

    pub fn is_paused(&self) -> bool {
        self.tripwire.is_some()
    }

    /// Also stops it again if somebody, such as the shell's `fg`, has continued it.
    pub fn pause(&mut self) -> io::Result<()> {
        if self.tripwire.is_none() {
            let (reader, writer) = io::pipe()?;
            // Either end may be the first to close.
            sys::continue_on_hangup(reader.as_fd(), self.pid)?;
            sys::continue_on_hangup(writer.as_fd(), self.pid)?;
            self.tripwire = Some((reader, writer));
        }
        pidfd_send_signal(&self.pidfd, Signal::STOP).inspect_err(|_| self.tripwire = None).map_err(Into::into)
    }

    pub fn resume(&mut self) {
        self.tripwire = None;
    }
}
