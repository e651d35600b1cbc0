//! Makes a held process carry out one system call.
//!
//! A compile that is killed fails its build. One that is made to `execve` itself drops all its
//! memory and starts again under the same pid, and its parent never knows.
//!
//! The call is made by a few instructions that are written into the process, and that go on to
//! put its registers back themselves. So the process is sound at every instant, and it does not
//! matter when buildprep dies or gives up waiting.

use super::{
    pause::{self, HARMLESS, intercepted_signal},
    repeatable,
};
use crate::host::proc;
use anyhow::{Context, Result, bail, ensure};
use nix::{
    libc::{self, user_regs_struct},
    sys::{ptrace, signal::Signal},
    unistd::Pid,
};
use procfs::process::Process;
use std::{
    ffi::{CStr, OsStr},
    fs::File,
    os::unix::{
        ffi::OsStrExt,
        fs::{FileExt, MetadataExt},
    },
    thread,
    time::{Duration, Instant},
};

const WORD: u64 = 8;
/// The longest wait for each stop of the process. Freeing many GiB, or writing to slow swap, takes seconds.
const LONGEST_WAIT: Duration = Duration::from_secs(20);

/// Whether the process can go on afterwards, which a call other than `execve` needs.
pub const CAN_RETURN: bool = cfg!(target_arch = "x86_64");

#[cfg(target_arch = "x86_64")]
mod cpu {
    use super::user_regs_struct as Registers;

    /// The registers with which it would next run. The kernel would have repeated a system call
    /// that the pause interrupted, and will not once another has been made.
    pub fn resumed(mut registers: Registers) -> Registers {
        const ASKS_FOR_A_RESTART: [i64; 4] = [-512, -513, -514, -516];
        if registers.orig_rax as i64 >= 0 && ASKS_FOR_A_RESTART.contains(&(registers.rax as i64)) {
            registers.rax = registers.orig_rax;
            registers.rip -= 2;
        }
        Registers { orig_rax: u64::MAX, ..registers }
    }

    /// `syscall`, a `movabs` for each register that it disturbs, and `jmp *0(%rip)`. None of them
    /// changes the flags or the stack.
    pub fn code(back: &Registers) -> Vec<u8> {
        let loads = [
            ([0x48, 0xb8], back.rax),
            ([0x48, 0xb9], back.rcx),
            ([0x48, 0xba], back.rdx),
            ([0x48, 0xbe], back.rsi),
            ([0x48, 0xbf], back.rdi),
            ([0x49, 0xbb], back.r11),
        ];
        let mut code = vec![0x0f, 0x05];
        code.extend(
            loads.iter().flat_map(|(opcode, value)| opcode.iter().copied().chain(value.to_ne_bytes())),
        );
        code.extend([0xff, 0x25, 0, 0, 0, 0].into_iter().chain(back.rip.to_ne_bytes()));
        code
    }

    pub fn call(base: Registers, at: u64, number: u64, [rdi, rsi, rdx]: [u64; 3]) -> Registers {
        Registers { rip: at, rax: number, rdi, rsi, rdx, ..base }
    }

    pub fn place_and_result(registers: &Registers) -> (u64, i64) {
        (registers.rip, registers.rax as i64)
    }
}

#[cfg(target_arch = "aarch64")]
mod cpu {
    use super::user_regs_struct as Registers;

    pub fn resumed(registers: Registers) -> Registers {
        registers
    }

    /// `svc #0` and `udf #0`. No jump here can go far without spoiling a register, so a process
    /// whose `execve` fails just as buildprep dies ends with SIGILL rather than run on wrongly.
    pub fn code(_: &Registers) -> Vec<u8> {
        vec![0x01, 0x00, 0x00, 0xd4, 0, 0, 0, 0]
    }

    pub fn call(mut base: Registers, at: u64, number: u64, arguments: [u64; 3]) -> Registers {
        base.regs[..3].copy_from_slice(&arguments);
        base.regs[8] = number;
        base.pc = at;
        base
    }

    pub fn place_and_result(registers: &Registers) -> (u64, i64) {
        (registers.pc, registers.regs[0] as i64)
    }
}

/// Starts the process again, and leaves it held at its first instruction.
pub fn restart(pid: i32) -> Result<()> {
    let process = Process::new(pid)?;
    let memory = process.mem()?;
    // The kernel left the path, the arguments and the environment on the stack at the first start.
    let path = process.auxv()?.get(&libc::AT_EXECFN).copied().context("its path is unknown")?;
    let stack = process.stat()?.startstack;
    let mut bytes = vec![0; libc::PATH_MAX as usize];
    memory.read_at(&mut bytes, path)?;
    let named = OsStr::from_bytes(CStr::from_bytes_until_nul(&bytes)?.to_bytes());
    let named = repeatable::find(pid, named.as_ref())?;
    let running = std::fs::metadata(format!("/proc/{pid}/exe"))?;
    ensure!(
        (named.dev(), named.ino()) == (running.dev(), running.ino()),
        "its path now names another program"
    );

    let count = read_word(&memory, stack)?;
    let words = proc::words(pid, "cmdline").map_or(0, |words| words.len());
    ensure!(words as u64 == count, "it has rewritten its arguments");
    block_pipes(&process)?;
    call(&process, libc::SYS_execve, [path, stack + WORD, stack + WORD * (count + 2)]).map(drop)
}

/// A source that includes a pipe would find it empty the second time, and compile to a wrong object. So each
/// such descriptor becomes one of epoll, which no path can open, and that compile fails instead.
fn block_pipes(process: &Process) -> Result<()> {
    let pipes = repeatable::includable_pipes(process.pid);
    if pipes.is_empty() {
        return Ok(());
    }
    ensure!(CAN_RETURN, "its source may include a pipe");
    let unopenable = call(process, libc::SYS_epoll_create1, [libc::EPOLL_CLOEXEC as u64, 0, 0])?;
    for pipe in pipes {
        call(process, libc::SYS_dup3, [unopenable, pipe as u64, 0])?;
    }
    Ok(())
}

fn read_word(memory: &File, address: u64) -> Result<u64> {
    let mut word = [0; WORD as usize];
    memory.read_exact_at(&mut word, address)?;
    Ok(u64::from_ne_bytes(word))
}

/// Points the process at the call. Returns the registers that it is to go on with afterwards.
fn prepare(process: &Process, number: libc::c_long, arguments: [u64; 3]) -> Result<user_regs_struct> {
    let pid = Pid::from_raw(process.pid);
    let saved = cpu::resumed(next_stop(pid)?);
    ensure_undisturbed(pid)?;
    let code = cpu::code(&saved);
    let at = spare_code_space(process, code.len())?;
    let code_range = at..at + code.len() as u64;
    ensure!(!code_range.contains(&cpu::place_and_result(&saved).0), "an earlier call is not over");
    for (address, bytes) in code_range.step_by(WORD as usize).zip(code.chunks(WORD as usize)) {
        let word = std::array::from_fn(|byte| bytes.get(byte).copied().unwrap_or(0));
        ptrace::write(pid, address as ptrace::AddressType, libc::c_long::from_ne_bytes(word))?;
    }
    ptrace::setregs(pid, cpu::call(saved, at, number as u64, arguments))?;
    Ok(saved)
}

fn call(process: &Process, number: libc::c_long, arguments: [u64; 3]) -> Result<u64> {
    let pid = Pid::from_raw(process.pid);
    let saved = prepare(process, number, arguments)?;
    let result = run_through_the_call(pid);
    let is_new_program = number == libc::SYS_execve && matches!(result, Ok(0));
    if !is_new_program {
        // This fails if the process is still running, and then the injected code puts the registers back itself.
        let _ = ptrace::setregs(pid, saved);
    }
    let result = result?;
    ensure!(result >= 0, std::io::Error::from_raw_os_error(-result as i32));
    Ok(result as u64)
}

/// Returns an address for the injected code: the section headers of the vDSO. Every process has a vDSO, it
/// is executable, and its section headers are never read at run time.
fn spare_code_space(process: &Process, length: usize) -> Result<u64> {
    const SECTION_HEADERS_AT: u64 = 0x28;
    const HEADER_SIZES_AT: u64 = 0x38;
    let vdso = process.auxv()?.get(&libc::AT_SYSINFO_EHDR).copied().context("it has no vDSO")?;
    let memory = process.mem()?;
    ensure!(
        read_word(&memory, vdso)?.to_ne_bytes().starts_with(b"\x7fELF\x02"),
        "it is not a 64-bit program"
    );
    let sizes = read_word(&memory, vdso + HEADER_SIZES_AT)?;
    let each = sizes >> 16 & 0xffff;
    let count = sizes >> 32 & 0xffff;
    ensure!(each * count >= length as u64 + WORD, "its vDSO has no section headers");
    Ok(vdso.wrapping_add(read_word(&memory, vdso + SECTION_HEADERS_AT)?))
}

/// Returns the call's result, with the process stopped on its way out of the kernel.
fn run_through_the_call(pid: Pid) -> Result<i64> {
    const SYSTEM_CALL_STOP: i32 = Signal::SIGTRAP as i32 | 0x80;
    let mut stops = 0;
    // A few other stops may come first, for signals that come to nothing.
    for _ in 0..20 {
        ptrace::syscall(pid, None)?;
        let registers = next_stop(pid)?;
        ensure_undisturbed(pid)?;
        stops += u32::from(ptrace::getsiginfo(pid)?.si_code == SYSTEM_CALL_STOP);
        if stops == 2 {
            return Ok(cpu::place_and_result(&registers).1);
        }
    }
    bail!("it keeps being stopped")
}

/// Fails if the process has stopped for a signal that it would act on, which it must be left to take with
/// its own registers. A traced process also stops for signals that it ignores, such as a terminal's
/// SIGWINCH.
fn ensure_undisturbed(pid: Pid) -> Result<()> {
    let Some(signal) = intercepted_signal(pid) else { return Ok(()) };
    let status = proc::Fields::of(pid.as_raw(), "status").context("it has ended")?;
    let ignored = status.signals("SigIgn") | (pause::bits(&HARMLESS) & !status.signals("SigCgt"));
    ensure!(ignored & pause::bits(&[signal]) != 0, "{signal} has just come for it");
    Ok(())
}

/// Returns the registers once the process has stopped. Polling, unlike `waitpid`, keeps the wait bounded
/// and leaves an exit status for the reaper.
fn next_stop(pid: Pid) -> Result<user_regs_struct> {
    let started = Instant::now();
    loop {
        if let Ok(registers) = ptrace::getregs(pid) {
            return Ok(registers);
        }
        ensure!(proc::Stat::of(pid.as_raw()).is_some_and(|stat| stat.state != b'Z'), "it has ended");
        ensure!(started.elapsed() < LONGEST_WAIT, "it did not answer in {} s", LONGEST_WAIT.as_secs());
        thread::sleep(Duration::from_micros(100).max(started.elapsed() / 20));
    }
}

#[cfg(all(test, target_arch = "x86_64"))]
mod tests {
    use super::*;
    use crate::govern::os::linux::pause::Hold;
    use std::{
        io::{BufRead, BufReader, Write},
        process::{Command, Stdio},
    };

    /// Leaves an injected call unfinished after `steps` stops, by ending the tracer's thread. To the traced
    /// process, that is the same as a tracer that was killed.
    fn abandon_a_call(pid: i32, number: libc::c_long, steps: u32) {
        let tracer = thread::spawn(move || {
            let mut hold = Hold::default();
            hold.take(pid).unwrap();
            // These arguments make the call fail, which is the harder case for `execve`.
            prepare(&Process::new(pid).unwrap(), number, [1, 1, 1]).unwrap();
            for _ in 0..steps {
                ptrace::syscall(Pid::from_raw(pid), None).unwrap();
                next_stop(Pid::from_raw(pid)).unwrap();
            }
            std::mem::forget(hold);
        });
        tracer.join().unwrap();
        while proc::Fields::of(pid, "status").unwrap().number("TracerPid") != Some(0) {
            thread::yield_now();
        }
    }

    #[test]
    fn a_restarted_preprocessor_cannot_take_a_drained_pipe_for_an_empty_file() {
        let folder = crate::testing::folder_with(&[]);
        let program = folder.path().join("cc1plus");
        std::os::unix::fs::symlink("/bin/sh", &program).unwrap();
        let script = "exec 3<&0; true </dev/stdin && echo opens || echo fails; while :; do :; done";
        let mut command = Command::new(program);
        command.args(["-c", script]).stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null());
        let mut stage = command.spawn().unwrap();
        let mut said = BufReader::new(stage.stdout.take().unwrap()).lines().map(Result::unwrap);
        let first = said.next();
        let mut hold = Hold::default();
        hold.take(stage.id() as i32).unwrap();
        let restarted = restart(stage.id() as i32);
        drop(hold);
        let second = restarted.map(|()| said.next());
        let may_be_redone_again = repeatable::check(stage.id() as i32, std::process::id() as i32);
        stage.kill().unwrap();
        stage.wait().unwrap();
        assert_eq!([first.unwrap(), second.unwrap().unwrap()], ["opens", "fails"]);
        may_be_redone_again.unwrap();
    }

    #[test]
    fn a_process_is_sound_wherever_its_tracer_dies() {
        let digest = |disturb: &dyn Fn(i32, u32)| {
            let mut summer =
                Command::new("sha1sum").stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
            for round in 0..60 {
                // After this write, sha1sum is either still summing or blocked in `read`.
                summer.stdin.as_ref().unwrap().write_all(&[round as u8; 200_000]).unwrap();
                disturb(summer.id() as i32, round);
            }
            drop(summer.stdin.take());
            summer.wait_with_output().unwrap()
        };
        let calls = [libc::SYS_madvise, libc::SYS_execve];
        assert_eq!(
            digest(&|pid, round| abandon_a_call(pid, calls[round as usize % 2], round % 3)),
            digest(&|_, _| {})
        );
    }
}
