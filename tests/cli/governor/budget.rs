//! Memory and CPUs.

use super::support::*;
use crate::sandbox::{Sandbox, eventually, ran};
use nix::sys::signal::Signal;

/// Far more than the estimate. Each stage waits at 50 MiB, so that all three are under way when that shows.
const OUTGROWING: &str = "2t 25 50 until-go 80 110 140 170 200";

fn outgrow_the_estimate(sandbox: &Sandbox, script: &str) {
    let governor = start(&mut run(sandbox, "--memory 330M --job-memory 60M --cpus 3", script));
    eventually(|| peak_mib(sandbox) == 150);
    sandbox.write("go", "");
    assert_eq!(outlast(governor), Some(0));
}

#[test]
fn without_ptrace_peaks_are_kept_apart_too() {
    let _turn = heavy_turn();
    let sandbox = with_compiler();
    ran(&mut run_without_ptrace(&sandbox, TIGHT, &three(HUMP))).exits(0, "ptrace is forbidden");
    assert!((190..=350).contains(&peak_mib(&sandbox)), "{}", peak_mib(&sandbox));
}

#[test]
fn a_wrong_estimate_costs_a_compile_and_not_the_build() {
    let _turn = heavy_turn();
    let sandbox = with_compiler();
    // A held process is told even of signals that it ignores, as when a terminal is resized.
    let resizing = "while kill -WINCH 0; do sleep 0.05; [ -s c.log -a ! -e pids ] && break; done &";
    let script = format!("echo once >>runs; {resizing} {}", three(OUTGROWING));
    outgrow_the_estimate(&sandbox, &script);
    let report = report(&sandbox);
    assert!(report["redone"].as_u64().unwrap() + report["paged_out"].as_u64().unwrap() > 0, "{report}");
    assert!(["a.log", "b.log", "c.log"].iter().all(|log| sandbox.read(log).ends_with("done\n")));
    assert_eq!(sandbox.read("runs"), "once\n");
}

#[test]
fn a_stage_that_reads_a_pipe_is_never_redone() {
    let _turn = heavy_turn();
    let sandbox = with_compiler();
    let script = "mkfifo a.cu b.cu c.cu; ".to_owned() + &three(OUTGROWING);
    outgrow_the_estimate(&sandbox, &script);
    assert_eq!(["a.log", "b.log", "c.log"].map(|log| sandbox.read(log)), ["start\ndone\n"; 3]);
}

#[test]
fn no_more_stages_run_than_there_are_cpus() {
    let sandbox = with_compiler();
    let script = three(&endless());
    let mut governor = start(&mut run(&sandbox, "--cpus 1 --job-memory 50M", &script));
    eventually(|| paused(&sandbox) == 2);
    let running = pids(&sandbox).into_iter().find(|pid| !is_paused(pid)).unwrap();
    signal_pid(&running, Signal::SIGSTOP);
    eventually(|| {
        pids(&sandbox).iter().any(|pid| *pid != running && !is_paused(pid)) && paused(&sandbox) == 2
    });
    signal(&governor, Signal::SIGTERM);
    governor.wait().unwrap();
}

#[test]
fn memory_that_forks_share_counts_once() {
    let sandbox = with_compiler();
    install(&sandbox, "helper");
    let lock = hold_lock(&sandbox);
    let governor = start(&mut run(&sandbox, "", "./helper a -o log 1t 100 fork fork fork 101 lock"));
    eventually(|| peak_mib(&sandbox) == 101);
    // A fork is counted once it has outlived the moment in which it might call exec.
    await_ticks(&sandbox, 8);
    drop(lock);
    assert_eq!(outlast(governor), Some(0));
    let peak = mib(&report(&sandbox), "peak_memory_bytes");
    assert!((95..200).contains(&peak), "{peak}");
}

#[test]
fn a_run_inside_a_run_keeps_to_the_lower_of_their_budgets() {
    let _turn = heavy_turn();
    for (outer, inner) in [("300M", "2G"), ("2G", "300M")] {
        let sandbox = with_compiler();
        sandbox.write("build", three(HUMP));
        let script = format!(
            "BUILDPREP_RECORD= $BUILDPREP run --cuda 12.8 --cpus 3 --memory {inner} --report inner.json -- bash build"
        );
        ran(&mut run(&sandbox, &format!("--memory {outer} --job-memory 200M --cpus 3"), &script)).ok();
        assert!((190..=300).contains(&peak_mib(&sandbox)), "{}", peak_mib(&sandbox));
        assert!(sandbox.read("inner.json").contains("\"governed\": true"));
    }
}

#[test]
fn small_compiles_are_learned() {
    let sandbox = with_compiler();
    ran(&mut run(&sandbox, "", "./cicc tiny.cu -o log 3t 4")).ok();
    assert!(sandbox.read("cache/buildprep/profile.json").contains("tiny"));
}

#[test]
fn the_lower_of_two_caps_counts() {
    let sandbox = Sandbox::with(&[]);
    let mut env = sandbox.command("env --json --for torch --cuda 12.8 --arch 8.0 --cpus 16 --memory 64G");
    assert_eq!(ran(env.env("BUILDPREP_MEMORY", "8G")).json()["MAX_JOBS"], "2");
}
