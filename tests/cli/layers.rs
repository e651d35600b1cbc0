//! What the governor must do over either system's OS layer, shown on real processes.

use crate::{
    sandbox::{eventually, ran},
    stand_in::*,
};

#[test]
fn ungoverned_a_build_passes_its_budget() {
    let _turn = heavy_turn();
    let sandbox = with_jobs(&three_jobs("cicc", "1t 190 lock"));
    let lock = hold_lock(&sandbox);
    let buildprep = start(&mut make(&sandbox, &format!("{TIGHT} --no-govern")));
    eventually(|| peak_mib(&sandbox) == 3 * 190);
    drop(lock);
    assert_eq!(outlast(buildprep), Some(0));
    let report = report(&sandbox);
    assert!(report["governed"] == false && report["paused_seconds"] == 0.0, "{report}");
}

#[test]
fn governed_it_stays_inside_its_budget_and_is_learned() {
    let _turn = heavy_turn();
    let sandbox = with_jobs(&three_jobs("cicc", HUMP));
    sandbox.write("cache/buildprep/profile.json", "{ damaged");
    ran(&mut make(&sandbox, TIGHT)).ok();
    let report = report(&sandbox);
    assert!((190..=350).contains(&peak_mib(&sandbox)), "{}: {report}", peak_mib(&sandbox));
    assert!(report["governed"] == true && report["paused_seconds"].as_f64() > Some(0.0), "{report}");
    let mut files: Vec<_> =
        report["heaviest_files"].as_array().unwrap().iter().map(|heavy| &heavy["file"]).collect();
    files.sort_by_key(|file| file.as_str());
    assert_eq!(files, SOURCES);
    let profile = sandbox.read("cache/buildprep/profile.json");
    assert!(profile.contains(r#""cicc":{"a":[19"#), "{profile}");
}

#[test]
fn stages_that_cannot_be_redone_stay_in_budget_at_twice_their_estimate() {
    let _turn = heavy_turn();
    let sandbox = with_jobs(&three_jobs("cl", "3t 50 100 150 200 250"));
    ran(&mut make(&sandbox, "--memory 450M --job-memory 125M --cpus 3")).ok();
    assert!((250..=450).contains(&peak_mib(&sandbox)), "{}", peak_mib(&sandbox));
}

#[test]
fn a_stage_that_sleeps_gives_up_its_cpu() {
    let sandbox =
        with_jobs("cicc a.cu -o a.log 1t 30 40 lock\nafter a.log && cicc b.cu -o b.log 1t 4 6 8 10 12 14");
    let lock = hold_lock(&sandbox);
    let buildprep = start(&mut make(&sandbox, "--cpus 1 --job-memory 50M"));
    eventually(|| is_done(&sandbox, "b"));
    assert!(!is_done(&sandbox, "a"));
    drop(lock);
    assert_eq!(outlast(buildprep), Some(0));
}

#[test]
fn one_cpu_runs_one_stage_at_a_time() {
    let sandbox = with_jobs(&three_jobs("cicc", &format!("1t {}", "4 8 ".repeat(500))));
    let mut buildprep = start(&mut make(&sandbox, "--cpus 1 --job-memory 50M"));
    await_stages_seen(&sandbox, 3);
    await_ticks(&sandbox, 8);
    for stages in snapshots(&sandbox).iter().skip_while(|stages| stages.len() < 3).skip(1) {
        assert_eq!(stages.iter().filter(|stage| stage["state"] == "Paused").count(), 2, "{stages:?}");
    }
    // That is the governor's word. By the stages' own log, at most one moves in a tick.
    let ticks_before = snapshots(&sandbox).len();
    let moves_before = moves(&sandbox).len();
    eventually(|| moves(&sandbox).len() >= moves_before + 8);
    assert!(snapshots(&sandbox).len() - ticks_before >= 6);
    #[cfg(unix)]
    crate::governor::support::signal(&buildprep, nix::sys::signal::Signal::SIGTERM);
    #[cfg(windows)]
    buildprep.kill().unwrap();
    buildprep.wait().unwrap();
}

#[test]
fn killing_buildprep_leaves_no_stage_frozen() {
    // Each works for as long as the file `go` is missing. It must not wait for a tick, since none comes after the kill.
    let sandbox = with_jobs(&three_jobs("cicc", "20 4 until-go"));
    let mut buildprep = start(&mut make(&sandbox, "--cpus 1 --job-memory 50M"));
    let paused = || {
        snapshots(&sandbox)
            .pop()
            .unwrap_or_default()
            .iter()
            .filter(|stage| stage["state"] == "Paused")
            .count()
    };
    eventually(|| paused() == 2);
    buildprep.kill().unwrap();
    buildprep.wait().unwrap();
    sandbox.write("go", "");
    outlast(buildprep);
    // Linux lets them go on. Windows ends them, and `outlast` has shown that.
    assert!(cfg!(windows) || SOURCES.iter().all(|source| is_done(&sandbox, source)));
}

#[test]
fn compiles_that_outlive_the_command_are_governed_to_their_end() {
    let _turn = heavy_turn();
    let sandbox =
        with_jobs(&(three_jobs("cicc", &HUMP.replace("3t", "3t until-go")) + "after leave && exit 0"));
    let buildprep = start(&mut make(&sandbox, TIGHT));
    await_stages_seen(&sandbox, 3);
    sandbox.write("leave", "now");
    eventually(|| sandbox.has("left"));
    sandbox.write("go", "");
    assert_eq!(outlast(buildprep), Some(0));
    assert!(SOURCES.iter().all(|source| is_done(&sandbox, source)));
    assert!((190..=350).contains(&peak_mib(&sandbox)), "{}", peak_mib(&sandbox));
}

#[test]
fn compiles_that_a_failed_command_leaves_are_ended() {
    let failing = "after a.log && after b.log && after c.log && exit 7";
    let sandbox = with_jobs(&(three_jobs("cicc", &endless()) + failing));
    assert_eq!(outlast(start(&mut make(&sandbox, "--cpus 3 --job-memory 50M"))), Some(7));
    assert!(SOURCES.iter().all(|source| has_started(&sandbox, source) && !is_done(&sandbox, source)));
}
