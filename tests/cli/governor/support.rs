pub use crate::stand_in::*;

use crate::sandbox::{BUILDPREP, Sandbox};
use nix::{
    sys::signal::{Signal, kill},
    unistd::Pid,
};
use serde_json::Value;
use std::{
    os::unix::process::CommandExt,
    process::{Child, Command},
};

pub fn with_compiler() -> Sandbox {
    let sandbox = Sandbox::with(&[]);
    install(&sandbox, "cicc");
    sandbox
}

pub fn run(sandbox: &Sandbox, options: &str, script: &str) -> Command {
    let mut command =
        sandbox.command(&format!("run -q --cuda 12.8 --report report.json {options} -- bash -c"));
    observe(sandbox, &mut command).arg(script).env("BUILDPREP", BUILDPREP).process_group(0);
    command
}

/// Both ways of pausing: through ptrace, and by signal where ptrace is forbidden.
pub fn with_and_without_ptrace(test: impl Fn(&Sandbox, &dyn Fn(&str, &str) -> Command)) {
    let sandbox = with_compiler();
    test(&sandbox, &|options, script| run(&sandbox, options, script));
    let sandbox = with_compiler();
    test(&sandbox, &|options, script| run_without_ptrace(&sandbox, options, script));
}

pub fn run_without_ptrace(sandbox: &Sandbox, options: &str, script: &str) -> Command {
    sandbox.compile("no_ptrace.c", "no-ptrace", &[]);
    let governed = run(sandbox, options, script);
    let mut confined = sandbox.program("./no-ptrace");
    observe(sandbox, &mut confined).arg(governed.get_program()).args(governed.get_args()).process_group(0);
    confined
}

pub fn mib(report: &Value, key: &str) -> u64 {
    report[key].as_u64().unwrap() >> 20
}

pub fn pids(sandbox: &Sandbox) -> Vec<String> {
    sandbox.read("pids").lines().map(str::to_owned).collect()
}

pub fn is_paused(pid: &str) -> bool {
    matches!(state(pid), Some('T' | 't'))
}

pub fn signal_pid(pid: &str, signal: Signal) {
    kill(Pid::from_raw(pid.parse().unwrap()), signal).unwrap();
}

/// Three compiles at once; the script fails if any does.
pub fn three(trace: &str) -> String {
    format!(
        "for f in a b c; do ./cicc $f.cu -o $f.log {trace} & echo $! >>pids; done; for p in $(cat pids); do wait $p || exit; done; rm pids"
    )
}

pub fn state(pid: &str) -> Option<char> {
    Some(procfs::process::Process::new(pid.parse().ok()?).ok()?.stat().ok()?.state)
        .filter(|state| *state != 'Z')
}

pub fn states(sandbox: &Sandbox) -> Vec<char> {
    sandbox.read("pids").lines().filter_map(state).collect()
}

pub fn paused(sandbox: &Sandbox) -> usize {
    pids(sandbox).iter().filter(|pid| is_paused(pid)).count()
}

pub fn signal(child: &Child, signal: Signal) {
    signal_pid(&child.id().to_string(), signal);
}
