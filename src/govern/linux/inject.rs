//! Makes a paused process carry out one system call, through ptrace, which a process may use on
//! its descendants without privilege.
//!
//! A compile that is killed fails its build. One that is made to `execve` itself drops all its
//! memory and starts again under the same pid, and its parent never knows.

use anyhow::{Context, Result, bail, ensure};
use nix::{
    libc::{self, user_regs_struct},
    sys::{
        ptrace::{self, Options},
        signal::{Signal, kill},
        wait::{WaitPidFlag, WaitStatus, waitpid},
    },
    unistd::Pid,
};
use procfs::process::Process;
use std::{
    ffi::{CStr, OsStr},
    ops::Range,
    os::unix::{
        ffi::OsStrExt,
        fs::{FileExt, MetadataExt},
    },
};

const WORD: u64 = 8;

#[cfg(target_arch = "x86_64")]
mod cpu {
    pub const SYSCALL: &[u8] = &[0x0f, 0x05];
    pub const ALIGNMENT: usize = 1;

    pub fn call(
        base: super::user_regs_struct,
        at: u64,
        number: u64,
        [rdi, rsi, rdx]: [u64; 3],
    ) -> super::user_regs_struct {
        // Without a system call number in orig_rax, the kernel will not restart an interrupted one.
        super::user_regs_struct { rip: at, rax: number, orig_rax: u64::MAX, rdi, rsi, rdx, ..base }
    }

    pub fn result(registers: &super::user_regs_struct) -> i64 {
        registers.rax as i64
    }
}

#[cfg(target_arch = "aarch64")]
mod cpu {
    pub const SYSCALL: &[u8] = &[0x01, 0x00, 0x00, 0xd4];
    pub const ALIGNMENT: usize = 4;

    pub fn call(
        mut base: super::user_regs_struct,
        at: u64,
        number: u64,
        arguments: [u64; 3],
    ) -> super::user_regs_struct {
        base.regs[..3].copy_from_slice(&arguments);
        (base.regs[8], base.pc) = (number, at);
        base
    }

    pub fn result(registers: &super::user_regs_struct) -> i64 {
        registers.regs[0] as i64
    }
}

/// Starts the process again, and leaves it paused at its first instruction.
pub fn restart(pid: i32) -> Result<()> {
    let process = Process::new(pid)?;
    let memory = process.mem()?;
    // The kernel left the path, the arguments and the environment on the stack at the first start.
    let (path, stack) = (
        process.auxv()?.get(&libc::AT_EXECFN).copied().context("its path is unknown")?,
        process.stat()?.startstack,
    );
    let mut bytes = vec![0; libc::PATH_MAX as usize];
    memory.read_at(&mut bytes, path)?;
    let named = std::fs::metadata(
        format!("/proc/{pid}/cwd")
            .parse::<std::path::PathBuf>()?
            .join(OsStr::from_bytes(CStr::from_bytes_until_nul(&bytes)?.to_bytes())),
    )?;
    let running = std::fs::metadata(format!("/proc/{pid}/exe"))?;
    ensure!(
        (named.dev(), named.ino()) == (running.dev(), running.ino()),
        "its path now names another program"
    );

    let mut count = [0; WORD as usize];
    memory.read_exact_at(&mut count, stack)?;
    let count = u64::from_ne_bytes(count);
    let words = std::fs::read(format!("/proc/{pid}/cmdline"))?.iter().filter(|byte| **byte == 0).count();
    ensure!(words as u64 == count, "it has rewritten its arguments");
    call(&process, libc::SYS_execve, &[[path, stack + WORD, stack + WORD * (count + 2)]])
}

/// What `process_madvise` does, without the privilege that it needs.
pub fn page_out(pid: i32, ranges: &[Range<u64>]) -> Result<()> {
    let calls: Vec<_> = ranges
        .iter()
        .map(|range| [range.start, range.end - range.start, libc::MADV_PAGEOUT as u64])
        .collect();
    call(&Process::new(pid)?, libc::SYS_madvise, &calls)
}

fn call(process: &Process, number: libc::c_long, calls: &[[u64; 3]]) -> Result<()> {
    // The vDSO has a system call instruction, so no code needs to be written into the process.
    let vdso = process.auxv()?.get(&libc::AT_SYSINFO_EHDR).copied().context("it has no vDSO")?;
    let mut code = vec![0; 2 * rustix::param::page_size()];
    process.mem()?.read_at(&mut code, vdso)?;
    let offset = (0..code.len())
        .step_by(cpu::ALIGNMENT)
        .find(|at| code[*at..].starts_with(cpu::SYSCALL))
        .context("its vDSO makes no system call")?;

    let mut tracee = Tracee::seize(Pid::from_raw(process.pid))?;
    let saved = ptrace::getregs(tracee.pid)?;
    let mut failure = 0;
    for arguments in calls {
        ptrace::setregs(tracee.pid, cpu::call(saved, vdso + offset as u64, number as u64, *arguments))?;
        tracee.next_system_call_stop()?;
        tracee.next_system_call_stop()?;
        failure = cpu::result(&ptrace::getregs(tracee.pid)?);
        if number == libc::SYS_execve && failure == 0 {
            return Ok(());
        }
    }
    ptrace::setregs(tracee.pid, saved)?;
    ensure!(failure >= 0, std::io::Error::from_raw_os_error(-failure as i32));
    Ok(())
}

/// Dropping it leaves the process paused, with any signal that came meanwhile still to be taken.
struct Tracee {
    pid: Pid,
    held_back: Vec<Signal>,
}

impl Tracee {
    fn seize(pid: Pid) -> Result<Self> {
        ptrace::seize(pid, Options::PTRACE_O_TRACESYSGOOD | Options::PTRACE_O_TRACEEXEC)
            .context("ptrace is not allowed")?;
        let mut tracee = Self { pid, held_back: Vec::new() };
        ptrace::interrupt(pid)?;
        tracee.next_stop()?;
        Ok(tracee)
    }

    fn next_stop(&mut self) -> Result<WaitStatus> {
        let status = waitpid(self.pid, Some(WaitPidFlag::__WALL))?;
        match status {
            WaitStatus::Exited(..) | WaitStatus::Signaled(..) => bail!("it has ended"),
            WaitStatus::Stopped(_, signal) => self.held_back.push(signal),
            _ => {}
        }
        Ok(status)
    }

    fn next_system_call_stop(&mut self) -> Result<()> {
        loop {
            ptrace::syscall(self.pid, None)?;
            if matches!(self.next_stop()?, WaitStatus::PtraceSyscall(_)) {
                return Ok(());
            }
        }
    }
}

impl Drop for Tracee {
    fn drop(&mut self) {
        // A traced process keeps its number until it is let go; one that has ended answers nothing.
        if ptrace::getregs(self.pid).is_ok() {
            for signal in self.held_back.iter().chain([&Signal::SIGSTOP]) {
                let _ = kill(self.pid, *signal);
            }
            let _ = ptrace::detach(self.pid, None);
        }
    }
}
