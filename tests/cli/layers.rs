//! What the engine must do over either system's OS layer, shown on real processes.

use crate::{
    sandbox::{Sandbox, eventually, ran},
    stand_in::*,
};
use std::{fs::File, thread, time::Duration};

const HUMP: &str = "200 50 100 150 190 190 190 190 30";

#[test]
fn a_build_that_passes_its_budget_ungoverned_stays_inside_it() {
    let sandbox = with_jobs(&three("cicc", HUMP));
    ran(&mut make(&sandbox, &format!("{TIGHT} --no-govern"))).ok();
    assert!(peak(&sandbox) > 350, "{}", peak(&sandbox));
    assert_eq!(
        (&report(&sandbox)["governed"], &report(&sandbox)["paused_seconds"]),
        (&false.into(), &0.0.into())
    );

    let sandbox = with_jobs(&three("cicc", HUMP));
    ran(&mut make(&sandbox, TIGHT)).ok();
    let report = report(&sandbox);
    assert!(peak(&sandbox) <= 350, "{}: {report}", peak(&sandbox));
    assert!(report["governed"] == true && report["paused_seconds"].as_f64() > Some(0.0), "{report}");
    let mut files: Vec<_> =
        report["heaviest_files"].as_array().unwrap().iter().map(|heavy| &heavy["file"]).collect();
    files.sort_by_key(|file| file.as_str());
    assert_eq!(files, ["a", "b", "c"]);
    let profile = sandbox.read("cache/buildprep/profile.json");
    assert!(profile.contains(r#""cicc":{"a":[19"#), "{profile}");
}

#[test]
fn stages_that_cannot_be_redone_stay_in_budget_at_twice_their_estimate() {
    let sandbox = with_jobs(&three("cl", "300 50 100 150 200 250 250"));
    ran(&mut make(&sandbox, "--memory 450M --job-memory 125M --cpus 3")).ok();
    assert!(peak(&sandbox) <= 450, "{}", peak(&sandbox));
}

#[test]
fn a_stage_that_sleeps_gives_up_its_cpu() {
    let sandbox = with_jobs("cicc a.cu 300 30 40 lock 40\nafter a.cu.log && cicc b.cu 300 4 5 6 7 8 9 10");
    let lock = File::create(sandbox.path("lock")).unwrap();
    lock.lock().unwrap();
    let buildprep = start(&mut make(&sandbox, "--cpus 1 --job-memory 50M"));
    eventually(|| is_done(&sandbox, "b.cu"));
    assert!(!is_done(&sandbox, "a.cu"));
    drop(lock);
    assert_eq!(outlast(buildprep), Some(0));
}

/// How many of the compiles get on with their work in the next while.
fn advancing(sandbox: &Sandbox) -> usize {
    let before = SOURCES.map(|source| log(sandbox, source));
    thread::sleep(Duration::from_millis(700));
    SOURCES.iter().zip(before).filter(|(source, before)| log(sandbox, source) != *before).count()
}

#[test]
fn one_cpu_runs_one_stage_and_killing_buildprep_leaves_none_frozen() {
    let sandbox = with_jobs(&three("cicc", "1000 10 20 30 20 10 20 30"));
    let mut buildprep = start(&mut make(&sandbox, "--cpus 1 --job-memory 50M"));
    eventually(|| advancing(&sandbox) > 0);
    eventually(|| (0..2).all(|_| advancing(&sandbox) == 1));
    assert!(!SOURCES.iter().any(|source| is_done(&sandbox, source)));
    buildprep.kill().unwrap();
    outlast(buildprep);
    // Linux lets them go on, and Windows ends them.
    assert_eq!(SOURCES.map(|source| is_done(&sandbox, source)), [cfg!(target_os = "linux"); 3]);
}

#[test]
fn compiles_that_outlive_the_command_are_governed_to_their_end() {
    let leaving = "cicc first.cu 1000 1 && after a.cu.log && exit 0";
    let sandbox = with_jobs(&(three("cicc", HUMP) + leaving));
    assert_eq!(outlast(start(&mut make(&sandbox, &TIGHT.replace("--cpus 3", "--cpus 4")))), Some(0));
    assert!(SOURCES.iter().all(|source| is_done(&sandbox, source)));
    assert!(peak(&sandbox) <= 350, "{}", peak(&sandbox));
}

#[test]
fn compiles_that_a_failed_command_leaves_are_ended() {
    let failing = "after a.cu.log && after b.cu.log && after c.cu.log && exit 7";
    let sandbox = with_jobs(&(three("cicc", &endless()) + failing));
    assert_eq!(outlast(start(&mut make(&sandbox, "--cpus 3 --job-memory 50M"))), Some(7));
    assert!(!SOURCES.iter().any(|source| is_done(&sandbox, source)));
}
