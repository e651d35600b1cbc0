//! `run` over processes that are named as nvcc's stages and hold real memory.

use crate::sandbox::{BUILDPREP, Sandbox, eventually, ran};
use nix::{
    sys::signal::{Signal, kill},
    unistd::Pid,
};
use serde_json::Value;
use std::{
    os::unix::process::ExitStatusExt,
    process::{Child, Command},
};

/// Room for one of these compiles at a time.
const TIGHT: &str = "--memory 300M --job-memory 200M";

fn with_compiler() -> Sandbox {
    let sandbox = Sandbox::with(&[]);
    sandbox.compile("replay.c", "cicc", &["-O2"]);
    sandbox
}

fn run(sandbox: &Sandbox, options: &str, script: &str) -> Command {
    let mut command = sandbox.command(&format!("run -q --cuda 12.8 --report report.json {options} -- sh -c"));
    command.arg(script);
    command
}

/// Three compiles at once; the script fails if any does.
fn three(trace: &str) -> String {
    format!(
        "for f in a b c; do ./cicc $f.cu -o $f.log {trace} & echo $! >>pids; done; for p in $(cat pids); do wait $p || exit; done; rm pids"
    )
}

fn report(sandbox: &Sandbox) -> Value {
    serde_json::from_str(&sandbox.read("report.json")).unwrap()
}

fn state(pid: &str) -> Option<char> {
    Some(procfs::process::Process::new(pid.parse().ok()?).ok()?.stat().ok()?.state)
        .filter(|state| *state != 'Z')
}

fn states(sandbox: &Sandbox) -> Vec<char> {
    sandbox.read("pids").lines().filter_map(state).collect()
}

fn paused(sandbox: &Sandbox) -> usize {
    states(sandbox).into_iter().filter(|state| matches!(state, 'T' | 't')).count()
}

fn signal(child: &Child, signal: Signal) {
    kill(Pid::from_raw(child.id() as i32), signal).unwrap();
}

#[test]
fn peaks_are_kept_apart_and_learned() {
    let sandbox = with_compiler();
    sandbox.write("cache/buildprep/profile.json", "{ damaged");
    ran(&mut run(&sandbox, TIGHT, &three("200 50 100 150 190 190 30"))).ok();
    let report = report(&sandbox);
    assert!(report["peak_memory_bytes"].as_u64().unwrap() <= 300 << 20, "{report}");
    assert!(report["paused_seconds"].as_f64().unwrap() > 0.0);
    assert_eq!(report["heaviest_files"].as_array().unwrap().len(), 3);
    assert!(sandbox.read("cache/buildprep/profile.json").contains("cicc"));
}

#[test]
fn a_wrong_estimate_costs_a_compile_and_not_the_build() {
    let sandbox = with_compiler();
    let script = format!("echo once >>runs; {}", three("300 40 80 120 160 200 200 200"));
    ran(&mut run(&sandbox, "--memory 300M --job-memory 60M", &script)).ok();
    let report = report(&sandbox);
    assert!(report["redone"].as_u64().unwrap() + report["paged_out"].as_u64().unwrap() > 0, "{report}");
    assert!(["a.log", "b.log", "c.log"].iter().all(|log| sandbox.read(log).ends_with("done\n")));
    assert_eq!(sandbox.read("runs"), "once\n");
}

#[test]
fn no_govern_pauses_nothing() {
    let sandbox = with_compiler();
    ran(&mut run(&sandbox, &format!("{TIGHT} --no-govern"), &three("200 150 150"))).ok();
    assert_eq!(
        (&report(&sandbox)["governed"], &report(&sandbox)["paused_seconds"]),
        (&false.into(), &0.0.into())
    );
}

#[test]
fn nothing_stays_paused_however_buildprep_ends_and_no_stranger_is_touched() {
    for ending in [Signal::SIGKILL, Signal::SIGTERM] {
        let sandbox = with_compiler();
        let mut stranger =
            sandbox.program("./cicc").args("x.cu -o x.log 100000 10".split(' ')).spawn().unwrap();
        let mut governor = run(&sandbox, TIGHT, &three("1000 100 150 150")).spawn().unwrap();
        eventually(|| paused(&sandbox) == 2);
        assert!(matches!(state(&stranger.id().to_string()), Some('R' | 'S' | 'D')));
        signal(&governor, ending);
        assert_eq!(governor.wait().unwrap().signal(), Some(ending as i32));
        eventually(|| states(&sandbox).is_empty());
        stranger.kill().and_then(|()| stranger.wait()).unwrap();
    }
}

#[test]
fn signals_reach_the_build_and_its_status_comes_back() {
    let sandbox = Sandbox::with(&[]);
    let script = "trap 'exit 42' TERM; touch ready; while :; do sleep 0.05; done";
    let mut governor = run(&sandbox, "", script).spawn().unwrap();
    eventually(|| sandbox.has("ready"));
    signal(&governor, Signal::SIGTERM);
    assert_eq!(governor.wait().unwrap().code(), Some(42));
    assert_eq!(run(&sandbox, "", "kill -USR1 $$").status().unwrap().signal(), Some(Signal::SIGUSR1 as i32));
}

#[test]
fn the_build_gets_stdin_its_signal_mask_and_with_nice_a_lower_priority() {
    let sandbox = Sandbox::with(&[]);
    let script = r#"echo piped | "$0" run -q --cuda 12.8 --nice -- sh -c 'cat; nice; exec grep SigBlk /proc/self/status'"#;
    let out = ran(sandbox.program("sh").args(["-c", script, BUILDPREP])).ok().out;
    let [piped, nice, mask] = out.lines().collect::<Vec<_>>()[..] else { panic!("{out}") };
    assert_eq!((piped, mask), ("piped", "SigBlk:\t0000000000000000"));
    assert!(nice.parse::<i32>().unwrap() >= 10);
}

#[test]
fn a_governed_build_gets_every_cpu_and_the_users_own_count_is_kept() {
    let sandbox = Sandbox::with(&[]);
    let jobs =
        |options: &str| run(&sandbox, &format!("{TIGHT} --cpus 8 --arch 8.0 {options}"), "echo $MAX_JOBS");
    assert_eq!(ran(&mut jobs("--no-govern")).ok().out, "1\n");
    assert_eq!(ran(jobs("").env("MAX_JOBS", "3")).ok().out, "3\n");
    assert_eq!(
        ran(&mut run(&sandbox, "--cpus 4 --arch 8.0 --job-memory 100M", "echo $MAX_JOBS")).ok().out,
        "4\n"
    );
}
