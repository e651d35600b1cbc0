//! The system calls that no crate in use wraps safely. The only other `unsafe` on Linux is in `caller.rs`.
#![allow(unsafe_code)]

use nix::{
    errno::Errno,
    libc,
    sys::signal::{self, SigHandler, SigSet, Signal},
};
use std::{
    io,
    ops::Range,
    os::{
        fd::{AsRawFd, BorrowedFd},
        unix::process::CommandExt,
    },
    path::Path,
    process::Command,
};

fn checked(result: impl Into<i64>) -> io::Result<()> {
    Ok(Errno::result(result.into()).map(drop)?)
}

fn c_path(path: &Path) -> io::Result<std::ffi::CString> {
    Ok(std::ffi::CString::new(path.as_os_str().as_encoded_bytes())?)
}

pub fn swapon(path: &Path, priority: Option<u16>) -> io::Result<()> {
    const SWAP_FLAG_PREFER: i32 = 0x8000;
    let flags = priority.map_or(0, |priority| SWAP_FLAG_PREFER | i32::from(priority & 0x7fff));
    let path = c_path(path)?;
    // SAFETY: `path` is a NUL-terminated string that outlives the call.
    checked(unsafe { libc::swapon(path.as_ptr(), flags) })
}

pub fn swapoff(path: &Path) -> io::Result<()> {
    let path = c_path(path)?;
    // SAFETY: as for `swapon`.
    checked(unsafe { libc::swapoff(path.as_ptr()) })
}

/// The byte of its device at which a file or folder begins.
pub fn place_on_disk(file: BorrowedFd) -> Option<u64> {
    /// `struct fiemap`, and room for one extent.
    #[repr(C)]
    #[derive(Default)]
    struct Map {
        start: u64,
        length: u64,
        flags: u32,
        extents_found: u32,
        extents_wanted: u32,
        reserved: u32,
        logical: u64,
        physical: u64,
        rest_of_extent: [u64; 5],
    }
    const FS_IOC_FIEMAP: libc::Ioctl = 0xC020_660B_u32 as _;
    let mut map = Map { length: 1, extents_wanted: 1, ..Map::default() };
    // SAFETY: the kernel writes the header and at most the one extent that `map` has room for.
    checked(unsafe { libc::ioctl(file.as_raw_fd(), FS_IOC_FIEMAP, &raw mut map) }).ok()?;
    (map.extents_found == 1).then_some(map.physical)
}

/// Lowers the CPU and I/O priority of this thread and of all that it starts from now on.
pub fn lower_priority() {
    lower_priority_of(0);
}

/// As `lower_priority`, for any thread. 0 is this one.
pub fn lower_priority_of(thread: i32) {
    const WHO_PROCESS: libc::c_long = 1;
    // The lowest best-effort level. The idle class could starve outright on a busy disk.
    const BEST_EFFORT_7: libc::c_long = 2 << 13 | 7;
    let _ = rustix::process::setpriority_process(rustix::process::Pid::from_raw(thread), 19);
    // SAFETY: ioprio_set takes three integers and touches no memory.
    unsafe { libc::syscall(libc::SYS_ioprio_set, WHO_PROCESS, thread, BEST_EFFORT_7) };
}

/// Has the kernel send SIGCONT to `pid` when the other end of `pipe` closes. A `pid` of 0 turns that off.
pub fn continue_on_hangup(pipe: BorrowedFd, pid: i32) -> io::Result<()> {
    const F_SETSIG: i32 = 10;
    for (request, value) in [(libc::F_SETOWN, pid), (F_SETSIG, libc::SIGCONT), (libc::F_SETFL, libc::O_ASYNC)]
    {
        // SAFETY: the descriptor is borrowed, so open, and these requests take a plain integer.
        checked(unsafe { libc::fcntl(pipe.as_raw_fd(), request, value) })?;
    }
    Ok(())
}

/// Moves part of another process's memory to swap. Needs CAP_SYS_NICE.
pub fn page_out(pidfd: BorrowedFd, range: &Range<u64>) -> io::Result<()> {
    let span = libc::iovec { iov_base: range.start as *mut _, iov_len: (range.end - range.start) as usize };
    // SAFETY: the kernel reads one iovec, which lives through the call. The addresses in it are
    // the other process's, and this advice leaves the contents of memory as they are.
    checked(unsafe {
        libc::syscall(libc::SYS_process_madvise, pidfd.as_raw_fd(), &raw const span, 1, libc::MADV_PAGEOUT, 0)
    })
}

/// Starts the child with `mask` as its blocked signals. With `nice`, only the child's priority is lowered,
/// because a governor that had to queue behind the compilers would act too late.
pub fn before_build(command: &mut Command, mask: SigSet, nice: bool) {
    let prepare = move || {
        if nice {
            lower_priority();
        }
        Ok(mask.thread_set_mask()?)
    };
    // SAFETY: the closure makes only async-signal-safe calls and allocates nothing.
    unsafe { command.pre_exec(prepare) };
}

/// A shell's background job inherits an ignored SIGINT, and Python then sets no handler that could release its locks.
pub fn let_be_interrupted(command: &mut Command) {
    let prepare = || {
        restore_default_action(Signal::SIGINT);
        Ok(())
    };
    // SAFETY: the closure makes only async-signal-safe calls and allocates nothing.
    unsafe { command.pre_exec(prepare) };
}

/// Starts the child in a session of its own, with no descriptor but the standard three: a CI
/// runner waits for every holder of a step's pipes.
pub fn detached(command: &mut Command) {
    let detach = || {
        nix::unistd::setsid()?;
        for descriptor in 3..1024 {
            // SAFETY: marking a descriptor close-on-exec is harmless whether or not it is open.
            unsafe { libc::fcntl(descriptor, libc::F_SETFD, libc::FD_CLOEXEC) };
        }
        Ok(())
    };
    // SAFETY: the closure makes only async-signal-safe calls and allocates nothing.
    unsafe { command.pre_exec(detach) };
}

/// Whether this process was started with `signal` ignored, as `nohup` does for SIGHUP.
pub fn is_ignored(signal: Signal) -> bool {
    let mut action = std::mem::MaybeUninit::<libc::sigaction>::zeroed();
    // SAFETY: with no new action this only fills `action`, for which zeroes are valid too.
    unsafe {
        libc::sigaction(signal as i32, std::ptr::null(), action.as_mut_ptr());
        action.assume_init().sa_sigaction == libc::SIG_IGN
    }
}

/// Gives `signal` its default action, which Rust changes for SIGPIPE and a parent may for any.
pub fn restore_default_action(signal: Signal) {
    // SAFETY: the default action runs none of our code.
    let _ = unsafe { signal::signal(signal, SigHandler::SigDfl) };
}
