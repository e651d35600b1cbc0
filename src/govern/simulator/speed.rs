//! Compares the governor with every fixed job count, and with the limit that no schedule can beat.

use super::{
    machine::{Build, Machine},
    run::{governed, ungoverned},
    script::Compile,
    workload::{EPYC, MAMBA, XEON, shuffled},
};
use crate::{
    govern::history::History,
    sizing::JOBS_A_CPU,
    units::{GIB, MIB},
};

const FLASH_ATTENTION: (&[&str], u64) = (&[EPYC, XEON], 6656 * MIB);
const MAMBA_SSM: (&[&str], u64) = (&[MAMBA], 3 * GIB);

/// The results for one order of the compiles. `first` and `second` are the seconds of two governed builds in a row.
struct Comparison {
    first: f64,
    second: f64,
    best_fixed: f64,
    most_jobs_that_fit: usize,
    limit: f64,
    redone: u32,
    /// The work that redos threw away, as a share of the build's.
    wasted_share: f64,
}

fn compare(compiles: &[Compile], project_peak: u64, cpus: u32, memory: u64) -> Comparison {
    let machine = |jobs| Machine::new(vec![Build::new("", compiles, jobs, memory)], cpus, memory);
    let mut history = History::empty(project_peak);
    let [first, second] = [(); 2].map(|()| governed(machine((cpus * JOBS_A_CPU) as usize), &mut history));
    assert!(first.peak.max(second.peak) <= memory, "over budget");
    assert!(first.most_running.max(second.most_running) <= cpus as usize, "more stages than CPUs");

    let fixed: Vec<(usize, f64)> =
        (1..=cpus as usize).filter_map(|jobs| Some((jobs, ungoverned(machine(jobs))?))).collect();
    let sizes = || compiles.iter().flatten().flat_map(|script| &script.sizes);
    let seconds = |compile: &Compile| compile.iter().map(|script| script.sizes.len()).sum::<usize>() as f64;
    let bounds = [sizes().count() as f64 / f64::from(cpus), sizes().sum::<f64>() / memory as f64];
    Comparison {
        first: first.now,
        second: second.now,
        best_fixed: fixed.iter().map(|(_, seconds)| *seconds).fold(f64::MAX, f64::min),
        most_jobs_that_fit: fixed.last().map_or(0, |(jobs, _)| *jobs),
        limit: compiles.iter().map(seconds).chain(bounds).fold(0.0, f64::max),
        redone: first.redone,
        wasted_share: first.redone_secs / sizes().count() as f64,
    }
}

/// Prints one row of the table, and returns its least gain over the best fixed count.
fn row((sets, project_peak): (&[&str], u64), cpus: u32, gib: u64, orders: u64) -> f64 {
    let compiles = |seed| shuffled(sets, (cpus as usize * 3).max(72), seed, 0.1);
    let runs: Vec<Comparison> =
        (0..orders).map(|seed| compare(&compiles(seed), project_peak, cpus, gib * GIB)).collect();
    let ratios: [fn(&Comparison) -> f64; 4] = [
        |run| run.best_fixed / run.first,
        |run| run.best_fixed / run.second,
        |run| run.limit / run.first,
        |run| run.limit / run.second,
    ];
    let worst = ratios.map(|ratio| runs.iter().map(ratio).fold(f64::MAX, f64::min));
    let mean = ratios.map(|ratio| runs.iter().map(ratio).sum::<f64>() / orders as f64);
    let cells = worst.iter().zip(mean).map(|(worst, mean)| format!("{worst:.3} ({mean:.2})"));
    let counts = || runs.iter().map(|run| run.most_jobs_that_fit);
    println!(
        "| {cpus} | {gib} | {} to {} | {} | {} | {:.1}% |",
        counts().min().unwrap(),
        counts().max().unwrap(),
        crate::text::join(cells, " | "),
        runs.iter().map(|run| run.redone).max().unwrap(),
        100.0 * runs.iter().map(|run| run.wasted_share).fold(0.0, f64::max),
    );
    worst[0].min(worst[1])
}

#[test]
fn it_stays_in_budget_and_beats_the_best_fixed_count() {
    for (project, cpus, gib, least_gain) in [
        (FLASH_ATTENTION, 2, 10, 1.0),
        (FLASH_ATTENTION, 8, 15, 1.7),
        // Where every CPU can have a job, a first build can lose a little to a lucky order.
        (FLASH_ATTENTION, 8, 32, 0.98),
        (FLASH_ATTENTION, 32, 64, 1.4),
        (MAMBA_SSM, 8, 8, 0.98),
    ] {
        assert!(row(project, cpus, gib, 2) >= least_gain, "{cpus} CPUs in {gib} GiB");
    }
}

#[test]
fn compiles_of_twice_their_estimate_cost_only_time() {
    for seed in 0..10 {
        let compiles = shuffled(FLASH_ATTENTION.0, 24, seed, 0.5);
        let machine = Machine::new(vec![Build::new("", &compiles, 24, u64::MAX)], 8, 12 * GIB);
        let machine = governed(machine, &mut History::empty(FLASH_ATTENTION.1 / 2));
        assert!(machine.peak <= 12 * GIB, "seed {seed}");
    }
}

#[test]
#[ignore = "a benchmark"]
fn benchmarked_simulator() {
    let orders = std::env::var("ORDERS").map_or(60, |orders| orders.parse().unwrap());
    println!(
        "| CPUs | GiB | Jobs that fit | Gain, first | Gain, second | Of the limit, first | Of the limit, second | Redone | Work lost |"
    );
    let small = [(2, 8), (2, 10), (4, 8), (4, 16), (8, 15), (8, 32)];
    let large = [(16, 32), (16, 64), (32, 64), (64, 128), (96, 192), (96, 880)];
    for (cpus, gib) in small.into_iter().chain(large) {
        row(FLASH_ATTENTION, cpus, gib, orders);
    }
    for (cpus, gib) in [(2, 4), (8, 8), (16, 12), (32, 64)] {
        row(MAMBA_SSM, cpus, gib, orders);
    }
}
