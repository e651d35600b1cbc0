//! Memory and CPUs.

use super::support::*;
use crate::sandbox::{Sandbox, eventually, ran};
use nix::sys::signal::Signal;

#[test]
fn peaks_are_kept_apart_and_learned() {
    with_and_without_ptrace(|sandbox, run| {
        sandbox.write("cache/buildprep/profile.json", "{ damaged");
        ran(&mut run(TIGHT, &three("200 50 100 150 190 190 30"))).ok();
        let report = report(sandbox);
        assert!(report["peak_memory_bytes"].as_u64().unwrap() <= 300 << 20, "{report}");
        assert!(report["paused_seconds"].as_f64().unwrap() > 0.0);
        assert_eq!(report["heaviest_files"].as_array().unwrap().len(), 3);
        assert!(sandbox.read("cache/buildprep/profile.json").contains("cicc"));
    });
}

#[test]
fn a_wrong_estimate_costs_a_compile_and_not_the_build() {
    let sandbox = with_compiler();
    // A held process is told even of signals that it ignores, as when a terminal is resized.
    let resizing = "while kill -WINCH 0; do sleep 0.05; [ -s c.log -a ! -e pids ] && break; done &";
    let script = format!("echo once >>runs; {resizing} {}", three("300 40 80 120 160 200 200 200"));
    ran(&mut run(&sandbox, "--memory 300M --job-memory 60M --cpus 3", &script)).ok();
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
fn stages_that_cannot_be_redone_stay_in_budget_at_twice_their_estimate() {
    let sandbox = with_compiler();
    sandbox.compile("replay.c", "clang", &["-O2"]);
    let script = three("300 50 100 150 200 250 250").replace("./cicc", "./clang");
    ran(&mut run(&sandbox, "--memory 400M --job-memory 125M --cpus 3", &script)).ok();
    assert!(mib(&report(&sandbox), "peak_memory_bytes") <= 400, "{}", report(&sandbox));
}

#[test]
fn a_stage_that_reads_a_pipe_is_never_redone() {
    let sandbox = with_compiler();
    let script = "mkfifo a.cu b.cu c.cu; ".to_owned() + &three("300 40 80 120 160 200 200");
    ran(&mut run(&sandbox, "--memory 300M --job-memory 60M --cpus 3", &script)).ok();
    assert_eq!(["a.log", "b.log", "c.log"].map(|log| sandbox.read(log)), ["start\ndone\n"; 3]);
}

#[test]
fn no_more_stages_run_than_there_are_cpus() {
    let sandbox = with_compiler();
    let script = three(&endless());
    let mut governor = run(&sandbox, "--cpus 1 --job-memory 50M", &script).spawn().unwrap();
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
    sandbox.compile("replay.c", "helper", &["-O2"]);
    ran(&mut run(&sandbox, "", "./helper a -o log 500 100 fork fork fork 100 100 100 100")).ok();
    let peak = mib(&report(&sandbox), "peak_memory_bytes");
    assert!((95..150).contains(&peak), "{peak}");
}

#[test]
fn a_run_inside_a_run_keeps_to_the_lower_of_their_budgets() {
    for (outer, inner) in [("300M", "2G"), ("2G", "300M")] {
        let sandbox = with_compiler();
        sandbox.write("build", three("200 50 100 150 190 190 30"));
        let script =
            format!("$BUILDPREP run --cuda 12.8 --cpus 3 --memory {inner} --report inner.json -- bash build");
        ran(&mut run(&sandbox, &format!("--memory {outer} --job-memory 200M --cpus 3"), &script)).ok();
        assert!(mib(&report(&sandbox), "peak_memory_bytes") <= 300, "{}", report(&sandbox));
        assert!(sandbox.read("inner.json").contains("\"governed\": true"));
    }
}

#[test]
fn small_compiles_are_learned() {
    let sandbox = with_compiler();
    ran(&mut run(&sandbox, "", "./cicc tiny.cu -o log 300 4 4 4")).ok();
    assert!(sandbox.read("cache/buildprep/profile.json").contains("tiny"));
}

#[test]
fn a_governed_build_gets_jobs_to_choose_among_and_the_users_own_count_is_kept() {
    let sandbox = Sandbox::with(&[]);
    let jobs = |options: &str| run(&sandbox, &format!("--cpus 2 --arch 8.0 {options}"), "echo $MAX_JOBS");
    assert_eq!(ran(&mut jobs(&format!("{TIGHT} --no-govern"))).ok().out, "1\n");
    assert_eq!(ran(jobs(TIGHT).env("MAX_JOBS", "3")).ok().out, "3\n");
    assert_eq!(ran(&mut jobs("--job-memory 100M")).ok().out, "6\n");
}

#[test]
fn the_lower_of_two_caps_counts() {
    let sandbox = Sandbox::with(&[]);
    let mut env = sandbox.command("env --json --for torch --cuda 12.8 --arch 8.0 --cpus 16 --memory 64G");
    assert_eq!(ran(env.env("BUILDPREP_MEMORY", "8G")).json()["MAX_JOBS"], "2");
}

#[test]
fn only_a_call_of_docker_costs_the_job_count_and_the_rest_is_still_governed() {
    let sandbox = with_compiler();
    for (line, is_a_call) in [("echo 'try docker run x'", false), ("false && docker run x", true)] {
        let script = format!("{line}\n./cicc a.cu -o log 200 10 10; echo $MAX_JOBS");
        let out = ran(&mut run(&sandbox, "--cpus 2 --arch 8.0 --job-memory 100M", &script)).ok().out;
        assert_eq!(out.lines().last(), Some(if is_a_call { "2" } else { "6" }));
        assert_eq!(report(&sandbox)["governed"], true);
    }
}
