//! The estimate, against whole builds in the simulator.

use super::{tracker::Tracker, trackers::Trackers};
use crate::{
    govern::{
        events::Event,
        history::History,
        model::compile::CompileId,
        os::{Ninja, Origin},
        simulator::{
            run::run_with_events,
            what_if::Setup,
            workload::{EPYC, MAMBA, XEON, shuffled},
        },
    },
    testing::folder_with,
    units::{GIB, MIB},
};

/// For a first and a second build: the time left that was shown at a quarter of the way, over the true one.
fn ratios(sets: &[&str], files: usize, cpus: u32, gib: u64, seed: u64) -> [f64; 2] {
    let compiles = shuffled(sets, files, seed, 0.1);
    let setup = Setup { memory: gib * GIB, cpus, jobs: 3 * cpus as usize, governed: true };
    let mut history = History::empty(if sets == [MAMBA] { 3 * GIB } else { 6656 * MIB });
    [false, true].map(|is_second| {
        let mut events = Vec::new();
        let earlier = history.clone();
        let seconds = run_with_events(&compiles, setup, &mut history, &mut |event| events.push(event));
        // A real first build gets its total from ninja. Here a file list without any times stands in for that.
        let mut past_builds = if is_second { earlier.past_builds() } else { history.past_builds() };
        past_builds.costs.retain(|_, _| is_second);
        let known: std::rc::Rc<_> = past_builds.into();
        let mut trackers = Trackers::as_one();
        let mut now = 0.0;
        for mut event in events {
            match &mut event {
                Event::Tick(usage) if usage.at >= seconds / 4.0 => break,
                Event::Tick(usage) => now = usage.at,
                Event::CompileStarted { past_builds, .. } => *past_builds = known.clone(),
                _ => {}
            }
            trackers.record(&event);
        }
        trackers.standing("").unwrap().seconds_left.map_or(f64::NAN, |left| left as f64 / (seconds - now))
    })
}

#[test]
fn at_a_quarter_of_the_way_it_is_within_25_percent_and_on_a_second_build_within_10() {
    for (sets, cpus, gib) in [(&[EPYC, XEON][..], 8, 15), (&[MAMBA], 4, 16)] {
        let [first, second] = ratios(sets, 72, cpus, gib, 0);
        assert!((first - 1.0).abs() <= 0.25 && (second - 1.0).abs() <= 0.1, "{first} {second}");
    }
}

#[test]
fn ninjas_outputs_count_although_no_compile_of_them_was_seen() {
    let rules =
        "build a.o: cuda a.cu\nbuild b.o: cuda b.cu\nbuild old.o: cxx old.cpp\nbuild x.so: link a.o\n";
    let folder = folder_with(&[("build.ninja", rules), ("old.cpp", ""), ("old.o", "")]);
    for name in ["old.cpp", "old.o"] {
        let file = std::fs::File::options().write(true).open(folder.path().join(name)).unwrap();
        file.set_modified(std::time::UNIX_EPOCH).unwrap();
    }
    let ninja =
        Ninja { pid: std::process::id(), folder: folder.path().into(), root: "/".into(), has_targets: false };
    let mut tracker = Tracker::default();
    let stage = crate::govern::model::stage::Identity::of("cicc", &["a.cu".into()]);
    tracker.started(
        &CompileId { build: "".into(), source: "a.cu".into() }.into(),
        &stage.unwrap(),
        &Origin { ninja: Some(ninja), ..Origin::default() },
        &Default::default(),
    );
    let mut comes_to = |wanted: &str| {
        let is_so = |_| {
            std::thread::sleep(std::time::Duration::from_millis(10));
            tracker.standing().unwrap().files() == wanted
        };
        assert!((0..6000).any(is_so), "it never came to {wanted}");
    };
    comes_to("1 of 3 files");
    std::fs::write(folder.path().join("b.o"), "from a cache").unwrap();
    comes_to("2 of 3 files");
    std::fs::write(folder.path().join("old.o"), "a header has changed").unwrap();
    comes_to("2 files done of an unknown total");
}

#[test]
#[ignore = "a benchmark"]
fn benchmarked_estimates() {
    let orders = std::env::var("ORDERS").map_or(20, |orders| orders.parse().unwrap());
    let (flash, mamba): (&[&str], &[&str]) = (&[EPYC, XEON], &[MAMBA]);
    println!("| Traces | Files | CPUs | GiB | First: mean error, worst, in goal | Second |");
    for (sets, files, cpus, gib) in [
        (flash, 72, 2, 8),
        (flash, 72, 4, 8),
        (flash, 72, 4, 16),
        (flash, 72, 8, 15),
        (flash, 72, 16, 64),
        (flash, 96, 32, 64),
        (mamba, 72, 8, 8),
        (mamba, 10, 2, 4),
    ] {
        let runs: Vec<[f64; 2]> = (0..orders).map(|seed| ratios(sets, files, cpus, gib, seed)).collect();
        let cell = |build: usize, goal: f64| {
            let errors: Vec<f64> =
                runs.iter().map(|run| run[build] - 1.0).filter(|error| !error.is_nan()).collect();
            let mean = errors.iter().sum::<f64>() / errors.len() as f64;
            let worst = errors.iter().copied().max_by(|a, b| a.abs().total_cmp(&b.abs())).unwrap_or(f64::NAN);
            let met = errors.iter().filter(|error| error.abs() <= goal).count();
            format!(
                "{:+.0}%, {:+.0}%, {met} of {orders} ({} had an estimate)",
                mean * 100.0,
                worst * 100.0,
                errors.len()
            )
        };
        let name = if sets.len() == 1 { "mamba-ssm" } else { "flash-attention" };
        println!("| {name} | {files} | {cpus} | {gib} | {} | {} |", cell(0, 0.25), cell(1, 0.1));
    }
}
