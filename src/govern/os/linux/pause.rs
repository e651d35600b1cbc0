//! Two ways to pause a process, neither of which can outlast buildprep.
//!
//! A `Hold` uses ptrace. No parent, shell or terminal notices it, and nobody else's SIGCONT ends
//! it. A `Stop` uses SIGSTOP, for where ptrace may not be used.

use super::{ninja, process_table::ProcessTable};
use crate::host::{
    proc::{self, Fields, Stat},
    sys,
};
use nix::{
    errno::Errno,
    libc,
    sys::{
        ptrace::{self, Options},
        signal::Signal,
    },
    unistd::Pid,
};
use rustix::process::pidfd_send_signal;
use std::{
    io::{self, PipeReader, PipeWriter},
    os::fd::{AsFd, BorrowedFd},
};

pub const STOPPING: [Signal; 4] = [Signal::SIGSTOP, Signal::SIGTSTP, Signal::SIGTTIN, Signal::SIGTTOU];

/// These signals do nothing to a process that has no handler for them.
pub const HARMLESS: [Signal; 4] = [Signal::SIGCONT, Signal::SIGCHLD, Signal::SIGWINCH, Signal::SIGURG];

pub fn bits(signals: &[Signal]) -> u64 {
    signals.iter().map(|signal| 1 << (*signal as i32 - 1)).sum()
}

/// A pause through ptrace. The kernel lets every held thread go when its tracer ends, however that happens.
///
/// A held thread that is killed stays a zombie until this process waits for it, so whoever owns
/// the engine must reap on SIGCHLD.
#[derive(Default)]
pub struct Hold {
    threads: Vec<Pid>,
}

impl Hold {
    /// Holds every thread of the process. A later call also holds the threads that have started since.
    pub fn take(&mut self, pid: i32) -> io::Result<()> {
        for thread in proc::numbered(&format!("/proc/{pid}/task")).map(Pid::from_raw) {
            if !self.threads.contains(&thread) {
                match ptrace::seize(thread, Options::PTRACE_O_TRACESYSGOOD) {
                    Ok(()) => self.threads.push(thread),
                    Err(_) if thread.as_raw() != pid => continue,
                    Err(error) => return Err(error.into()),
                }
                let _ = ptrace::interrupt(thread);
            }
        }
        Ok(())
    }

    pub fn is_empty(&self) -> bool {
        self.threads.is_empty()
    }

    /// Lets go of every thread but `kept`. One that has not come to a stop yet cannot be let go,
    /// and needs another call.
    pub fn release(&mut self, kept: Option<Pid>) {
        self.threads.retain(|thread| {
            Some(*thread) == kept
                || (ptrace::detach(*thread, intercepted_signal(*thread)) == Err(Errno::ESRCH)
                    && is_ours(*thread))
        });
    }
}

impl Drop for Hold {
    fn drop(&mut self) {
        self.release(None);
    }
}

/// A signal that the thread was just taking when it stopped, and that must be handed back to it.
pub fn intercepted_signal(thread: Pid) -> Option<Signal> {
    let stop = ptrace::getsiginfo(thread).ok()?;
    let is_for_the_tracer = stop.si_code >> 8 == libc::PTRACE_EVENT_STOP || stop.si_signo == libc::SIGTRAP;
    Signal::try_from(stop.si_signo).ok().filter(|_| !is_for_the_tracer)
}

fn is_ours(thread: Pid) -> bool {
    let tracer = Fields::of(thread.as_raw(), "status").and_then(|status| status.number("TracerPid"));
    tracer == Some(std::process::id().into())
}

/// A pause by SIGSTOP, with a pipe whose closing makes the kernel send SIGCONT. That needs no code of
/// buildprep's to run, so it works after SIGKILL too. Dropping this value is what continues the process.
pub struct Stop {
    pid: i32,
    tripwire: (PipeReader, PipeWriter),
}

impl Stop {
    pub fn new(pid: i32, pidfd: BorrowedFd) -> io::Result<Self> {
        let stop = Self { pid, tripwire: io::pipe()? };
        // Either end may be the first to close.
        stop.ends().into_iter().try_for_each(|end| sys::continue_on_hangup(end, pid))?;
        pidfd_send_signal(pidfd, rustix::process::Signal::STOP)?;
        Ok(stop)
    }

    fn ends(&self) -> [BorrowedFd<'_>; 2] {
        [self.tripwire.0.as_fd(), self.tripwire.1.as_fd()]
    }

    /// Stops the process again if somebody else has continued it. It checks first, because a second SIGSTOP
    /// to a stopped process would stay pending, and be taken for somebody else's.
    pub fn renew(&self, pidfd: BorrowedFd) {
        // Pending signals are read before the state, since a pending stop can take effect between the two reads.
        let is_on_its_way = Fields::of(self.pid, "status")
            .is_none_or(|status| status.pending_signals() & bits(&[Signal::SIGSTOP]) != 0);
        if !is_on_its_way && Stat::of(self.pid).is_some_and(|stat| !stat.is_stopped()) {
            let _ = pidfd_send_signal(pidfd, rustix::process::Signal::STOP);
        }
    }
}

impl Drop for Stop {
    /// A stop that somebody sent while the process was paused is still pending, and must stand.
    fn drop(&mut self) {
        let stopped_again = Fields::of(self.pid, "status").is_some_and(|status| {
            status.words("State").next() == Some("T") && status.pending_signals() & bits(&STOPPING) != 0
        });
        if stopped_again {
            for end in self.ends() {
                let _ = sys::continue_on_hangup(end, 0);
            }
        }
    }
}

/// Whether the parent would take a SIGSTOP for the end of a job, or stop itself in sympathy.
pub fn parent_minds_a_stop(stage: &Stat, parent: &Stat) -> bool {
    const SHELLS: &[&str] = &["sh", "bash", "dash", "ash", "zsh", "fish", "ksh", "csh", "tcsh"];
    const RELAYS: &[&str] = &["sudo", "su", "runuser", "script", "nsenter", "unshare"];
    // A shell that runs a script bears the script's name, and has its own only in its arguments.
    let is_shell = || {
        let words = proc::words(stage.parent, "cmdline").unwrap_or_default();
        let program = words.first().and_then(|word| word.to_str()?.rsplit(['/', '-']).next());
        program.is_some_and(|program| SHELLS.contains(&program))
    };
    // A shell gives a job a process group of its own only when it does job control.
    (stage.group != parent.group && is_shell()) || RELAYS.contains(&parent.name.as_str())
}

/// Whether a SIGSTOP could get the stage's whole process group killed. The kernel hangs up a group with a
/// stopped member when it is orphaned, as a background job is when its shell exits. That cannot befall a
/// session's own group, which is an orphan from the start, or the groups that ninja makes and waits for.
pub fn risks_a_hangup(stage: &Stat, process_table: &ProcessTable) -> bool {
    let maker = process_table.get(stage.group).and_then(|leader| process_table.get(leader.parent));
    stage.group != stage.session && !maker.is_some_and(ninja::is_ninja)
}
