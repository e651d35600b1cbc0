//! Runs the policy against recorded compiles, on machines of any size.
//!
//! `benches/run simulator` prints the table in docs/benchmarks.md.

use super::*;
use serde_json::Value;

const STEP: f64 = 0.5;
const PRIOR: u64 = 6656 * MIB;
/// flash-attn's own formula: half the CPUs, and 9 GiB a job.
const FORMULA_MEMORY: u64 = 9 * GIB;

/// Each stage's name, and its size second by second.
type Compile = Vec<(String, Vec<f64>)>;

fn recorded(sets: &[&str]) -> Vec<Compile> {
    let stage = |stage: &Value| {
        let sizes = stage["rss_mib"].as_array().unwrap().iter().map(|mib| mib.as_f64().unwrap() * MIB as f64);
        (stage["stage"].as_str().unwrap().to_owned(), sizes.collect())
    };
    let traces =
        |text: &&str| serde_json::from_str::<Value>(text).unwrap()["traces"].as_object().unwrap().clone();
    sets.iter()
        .flat_map(traces)
        .map(|(_, stages)| stages.as_array().unwrap().iter().map(stage).collect())
        .collect()
}

const EPYC: &str = include_str!("../../../tests/fixtures/traces/epyc.json");
const XEON: &str = include_str!("../../../tests/fixtures/traces/xeon.json");

/// `count` compiles in a seeded order, each scaled in size by a factor within `spread` of 1.
fn workload(traces: &[Compile], count: usize, mut seed: u64, spread: f64) -> Vec<Compile> {
    let mut random = || {
        seed = seed.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1_442_695_040_888_963_407);
        (seed >> 33) as f64 / (1u64 << 31) as f64
    };
    let mut compiles: Vec<(f64, Compile)> =
        (0..count).map(|at| (random(), traces[at % traces.len()].clone())).collect();
    compiles.sort_by(|a, b| a.0.total_cmp(&b.0));
    for (_, compile) in &mut compiles {
        let factor = 1.0 + spread * (2.0 * random() - 1.0);
        compile.iter_mut().flat_map(|(_, sizes)| sizes).for_each(|size| *size *= factor);
    }
    compiles.into_iter().map(|(_, compile)| compile).collect()
}

struct Slot {
    file: usize,
    stage: usize,
    at: f64,
    forecast: Forecast,
    running: bool,
}

#[derive(Debug, Default, Clone, Copy)]
struct Result {
    seconds: f64,
    peak: u64,
    redone: u32,
}

/// Without a profile nothing is governed, and the run ends as soon as it is over budget.
fn simulate(compiles: &[Compile], jobs: usize, budget: u64, mut profile: Option<&mut Profile>) -> Result {
    let (mut slots, mut next, mut result) = (Vec::<Slot>::new(), 0, Result::default());
    let key =
        |slot: &Slot| Key { stage: compiles[slot.file][slot.stage].0.clone(), file: slot.file.to_string() };
    while next < compiles.len() || !slots.is_empty() {
        while slots.len() < jobs && next < compiles.len() {
            slots.push(Slot { file: next, stage: 0, at: 0.0, forecast: Forecast::new(), running: true });
            next += 1;
        }
        if let Some(profile) = &profile {
            let stages: Vec<Stage> = slots
                .iter()
                .map(|slot| slot.forecast.stage(profile.estimate(&key(slot)), STEP / 2.0, true))
                .collect();
            for (slot, order) in slots
                .iter_mut()
                .zip(decide(&stages, Room { memory: budget - margin(budget), ..Room::default() }))
            {
                slot.running = order == Order::Run;
                if order == Order::Redo {
                    slot.forecast.restart();
                    slot.at = 0.0;
                    result.redone += 1;
                }
            }
        }
        for slot in slots.iter_mut().filter(|slot| slot.running) {
            let sizes = &compiles[slot.file][slot.stage].1;
            slot.at += STEP;
            let (second, had_peaked) = (slot.at.ceil() as usize - 1, slot.forecast.has_peaked());
            let before = if second == 0 { 0.0 } else { sizes[second - 1] };
            slot.forecast.observe(
                (before + (sizes[second] - before) * (slot.at - second as f64)) as u64,
                0,
                STEP,
            );
            let ended = slot.at >= sizes.len() as f64;
            if let Some(profile) =
                profile.as_mut().filter(|_| ended || slot.forecast.has_peaked() != had_peaked)
            {
                profile.learn(&key(slot), slot.forecast.highest);
            }
        }
        result.seconds += STEP;
        result.peak = result.peak.max(slots.iter().map(|slot| slot.forecast.resident).sum());
        if profile.is_none() && result.peak > budget {
            break;
        }
        for slot in slots.iter_mut().filter(|slot| slot.at >= compiles[slot.file][slot.stage].1.len() as f64)
        {
            *slot = Slot { stage: slot.stage + 1, at: 0.0, forecast: Forecast::new(), ..*slot };
        }
        slots.retain(|slot| slot.stage < compiles[slot.file].len());
        assert!(result.seconds < 1e6, "the build does not end");
    }
    result
}

struct Comparison {
    governed: Result,
    learned: Result,
    best_fixed: (usize, f64),
    formula: Option<f64>,
    /// No schedule can beat all the work over the CPUs, or all the memory-time over the budget.
    limit: f64,
}

fn compare(compiles: &[Compile], cpus: usize, budget: u64) -> Comparison {
    let fixed = |jobs| {
        Some(simulate(compiles, jobs, budget, None))
            .filter(|result| result.peak <= budget)
            .map(|result| result.seconds)
    };
    let samples = || compiles.iter().flatten().flat_map(|(_, sizes)| sizes);
    let mut profile = Profile::new(PRIOR);
    Comparison {
        governed: simulate(compiles, cpus, budget, Some(&mut profile)),
        learned: simulate(compiles, cpus, budget, Some(&mut profile)),
        best_fixed: (1..=cpus)
            .filter_map(|jobs| Some((jobs, fixed(jobs)?)))
            .min_by(|a, b| a.1.total_cmp(&b.1))
            .unwrap(),
        formula: fixed((cpus / 2).min((budget / FORMULA_MEMORY) as usize).max(1)),
        limit: (samples().count() as f64 / cpus as f64).max(samples().sum::<f64>() / budget as f64),
    }
}

#[test]
fn on_every_machine_it_stays_in_budget_and_keeps_up_with_the_best_fixed_count() {
    let traces = recorded(&[EPYC, XEON]);
    println!(
        "| CPUs | GiB | Best fixed count | Against it | Second build | Against the formula | Share of the limit | Redone |"
    );
    for (cpus, gib) in [
        (2, 8),
        (2, 10),
        (4, 8),
        (4, 16),
        (8, 15),
        (8, 32),
        (16, 32),
        (16, 64),
        (32, 64),
        (64, 128),
        (96, 192),
        (96, 880),
    ] {
        let runs: Vec<Comparison> = (0..3)
            .map(|seed| compare(&workload(&traces, (cpus * 3).max(72), seed, 0.1), cpus, gib * GIB))
            .collect();
        let worst = |figure: &dyn Fn(&Comparison) -> f64| runs.iter().map(figure).fold(f64::MAX, f64::min);
        let (first, second) = (
            worst(&|run| run.best_fixed.1 / run.governed.seconds),
            worst(&|run| run.best_fixed.1 / run.learned.seconds),
        );
        println!(
            "| {cpus} | {gib} | {} | {first:.2} | {second:.2} | {:.2} | {:.2} | {} |",
            runs.iter().map(|run| run.best_fixed.0).max().unwrap(),
            worst(&|run| run.formula.map_or(f64::MAX, |seconds| seconds / run.governed.seconds)),
            worst(&|run| run.limit / run.governed.seconds),
            runs.iter().map(|run| run.governed.redone).max().unwrap(),
        );
        assert!(runs.iter().all(|run| run.governed.peak.max(run.learned.peak) <= gib * GIB));
        assert!(first >= 0.95 && second >= 0.95);
    }
}

#[test]
fn compiles_of_twice_their_estimate_cost_only_time() {
    let traces = recorded(&[EPYC, XEON]);
    for seed in 0..10 {
        let result =
            simulate(&workload(&traces, 24, seed, 0.5), 8, 12 * GIB, Some(&mut Profile::new(PRIOR / 2)));
        assert!(result.peak <= 12 * GIB, "seed {seed}: {result:?}");
    }
}

#[test]
fn eight_slots_in_15_gib_gain_whatever_the_kernels_and_their_order() {
    println!("| Kernels | Best fixed count | Orders | Least gain | Most gain |");
    for (name, sets) in [("first six", &[EPYC][..]), ("other eight", &[XEON]), ("all", &[EPYC, XEON])] {
        let mut gains = std::collections::BTreeMap::<usize, Vec<f64>>::new();
        for run in (0..20).map(|seed| compare(&workload(&recorded(sets), 72, seed, 0.1), 8, 15 * GIB)) {
            assert!(run.governed.peak <= 15 * GIB);
            gains.entry(run.best_fixed.0).or_default().push(run.best_fixed.1 / run.governed.seconds);
        }
        for (jobs, mut gains) in gains {
            gains.sort_by(f64::total_cmp);
            println!(
                "| {name} | {jobs} | {} | {:.2} | {:.2} |",
                gains.len(),
                gains[0],
                gains[gains.len() - 1]
            );
            // Over six of the eight slots are at work on average, ramp and tail included.
            assert!(gains[0] * jobs as f64 > 6.2);
        }
    }
}
