//! Whole projects, with their files' real names and in their real order.

use super::{
    machine::{Build, Machine},
    run::governed,
    script::Compile,
    workload::{FLASH_ATTN, MAMBA, project},
};
use crate::{
    cache::{Piece, Shard},
    govern::history::History,
    sizing::JOBS_A_CPU,
    units::{GIB, MIB},
};

const FLASH_ATTENTION: (&str, u64) = (FLASH_ATTN, 6656 * MIB);
const MAMBA_SSM: (&str, u64) = (MAMBA, 3 * GIB);

#[derive(Debug)]
struct Outcome {
    of_the_limit: f64,
    /// The share of the work that is in finished files at three quarters of the build's time.
    finished_share: f64,
}

/// A first build and a second.
fn build_twice((set, project_peak): (&str, u64), cpus: u32, gib: u64, seed: u64) -> [Outcome; 2] {
    let compiles = project(set, seed);
    let seconds = |compile: &Compile| compile.iter().map(|script| script.seconds).sum::<f64>();
    let work_secs: f64 = compiles.iter().map(seconds).sum();
    let held = compiles.iter().flatten().map(|script| {
        script.sizes.iter().sum::<f64>() * script.seconds / script.sizes.len() as f64 / (gib * GIB) as f64
    });
    let limit =
        compiles.iter().map(seconds).chain([work_secs / f64::from(cpus), held.sum()]).fold(0.0, f64::max);

    let mut history = History::empty(project_peak);
    [(); 2].map(|()| {
        let build = Build::new("", &compiles, (cpus * JOBS_A_CPU) as usize, u64::MAX).coordinated(&history);
        let machine = governed(Machine::new(vec![build], cpus, gib * GIB), &mut history);
        assert!(machine.peak <= gib * GIB, "over budget");
        let early = machine.builds[0].finished.iter().filter(|(at, _)| *at <= machine.now * 0.75);
        Outcome {
            of_the_limit: limit / machine.now,
            finished_share: early.map(|(_, work_secs)| work_secs).sum::<f64>() / work_secs,
        }
    })
}

#[test]
fn flash_attention_on_16_cpus_comes_near_the_limit_and_finishes_its_files_as_it_goes() {
    let [first, second] = build_twice(FLASH_ATTENTION, 16, 32, 0);
    assert!(first.of_the_limit >= 0.92 && second.of_the_limit >= 0.94, "{first:?} {second:?}");
    assert!(first.finished_share.min(second.finished_share) >= 0.55, "{first:?} {second:?}");
}

#[test]
#[ignore = "a benchmark"]
fn benchmarked_simulator_in_real_order() {
    let seeds = std::env::var("ORDERS").map_or(20, |orders| orders.parse().unwrap());
    println!(
        "| Project | CPUs | GiB | Of the limit, first | Of the limit, second | Finished, first | Finished, second |"
    );
    let flash = [(4, 16), (8, 15), (16, 32), (16, 64), (32, 64)]
        .map(|size| ("flash-attention", FLASH_ATTENTION, size));
    let mamba = [(2, 4), (4, 16)].map(|size| ("mamba-ssm", MAMBA_SSM, size));
    for (name, project, (cpus, gib)) in flash.into_iter().chain(mamba) {
        let runs: Vec<[Outcome; 2]> = (0..seeds).map(|seed| build_twice(project, cpus, gib, seed)).collect();
        let figures: [fn(&[Outcome; 2]) -> f64; 4] = [
            |run| run[0].of_the_limit,
            |run| run[1].of_the_limit,
            |run| run[0].finished_share,
            |run| run[1].finished_share,
        ];
        let cells = figures.map(|figure| {
            let worst = runs.iter().map(figure).fold(f64::MAX, f64::min);
            format!("{worst:.2} ({:.3})", runs.iter().map(figure).sum::<f64>() / seeds as f64)
        });
        println!("| {name} | {cpus} | {gib} | {} |", cells.join(" | "));
    }
}

/// The slowest shard's work, as a multiple of the larger of a quarter of all the work and the longest file.
fn slowest_of_four_shards(set: &str) -> f64 {
    let piece = |compile: &Compile| Piece {
        name: compile[0].source().into(),
        seconds: Some(compile.iter().map(|script| script.seconds).sum()),
        bytes: 0,
    };
    let pieces: Vec<Piece> = project(set, 0).iter().map(piece).collect();
    let lengths = || pieces.iter().filter_map(|piece| piece.seconds);
    let work_of = |number| {
        let share = format!("{number}/4").parse::<Shard>().unwrap().share_of(&pieces);
        lengths().zip(share).filter(|(_, is_its)| *is_its).map(|(seconds, _)| seconds).sum::<f64>()
    };
    (1..=4).map(work_of).fold(0.0, f64::max) / lengths().fold(lengths().sum::<f64>() / 4.0, f64::max)
}

#[test]
fn four_shards_come_within_a_tenth_of_an_even_split() {
    let ratios = [FLASH_ATTN, MAMBA].map(slowest_of_four_shards);
    println!("{ratios:.3?}");
    assert!(ratios.iter().all(|ratio| *ratio <= 1.1), "{ratios:?}");
}
