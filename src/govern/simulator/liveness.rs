//! Builds whose stages wait for each other, and builds that share a machine.

use super::{
    machine::{Build, Machine},
    run::governed,
    script::{Compile, Dependency, Manner, Script},
    workload::{EPYC, shuffled},
};
use crate::{
    govern::history::History,
    units::{GIB, MIB},
};
use proptest::prelude::*;

const HIGHEST_PEAK: u64 = 1000;

fn climb(program: &str, source: &str, mib: u64, seconds: usize) -> Script {
    let size = |second: usize| (mib * MIB) as f64 * second as f64 / seconds as f64;
    Script::new(program, source, (1..=seconds).map(size).collect())
}

fn dependencies() -> impl Strategy<Value = Option<Dependency>> {
    let manners = prop::sample::select(&[Manner::Sleeps, Manner::Polls, Manner::Spins][..]);
    let child = |(mib, seconds)| {
        Dependency::Child(Box::new(Script { can_redo: false, ..climb("lto1", "child", mib, seconds) }))
    };
    prop::option::of(prop_oneof![
        (1..HIGHEST_PEAK, 4..9usize).prop_map(child),
        (0..2usize, manners).prop_map(|(lock, manner)| Dependency::Lock(lock, manner)),
    ])
}

fn compiles() -> impl Strategy<Value = Vec<Compile>> {
    let stage = (1..HIGHEST_PEAK, 1..9usize, any::<bool>(), 0..4usize, dependencies());
    prop::collection::vec(prop::collection::vec(stage, 1..3), 1..7).prop_map(|files| {
        let script =
            |file: usize, program, (mib, seconds, can_redo, second, dependency): (_, _, _, _, Option<_>)| {
                Script {
                    can_redo,
                    dependency: dependency.map(|dependency| (second, dependency)),
                    ..climb(program, &file.to_string(), mib, seconds)
                }
            };
        let compile = |(file, stages): (usize, Vec<_>)| {
            ["cc1plus", "ld"]
                .into_iter()
                .zip(stages)
                .map(|(program, stage)| script(file, program, stage))
                .collect()
        };
        files.into_iter().enumerate().map(compile).collect()
    })
}

proptest! {
    #![proptest_config(crate::testing::seeded())]

    /// A build must end whatever the budgets are, even ones that no schedule could keep to.
    #[test]
    fn every_build_ends(
        builds in prop::collection::vec((compiles(), 1..8usize, 100..4000u64), 1..4),
        cpus in 1..4u32, memory in 100..4000u64, project_peak in 1..5000u64,
    ) {
        let named = builds.iter().zip(["a", "b", "c"]);
        let started = named.map(|((compiles, jobs, limit), name)| Build::new(name, compiles, *jobs, limit * MIB));
        let machine = governed(Machine::new(started.collect(), cpus, memory * MIB), &mut History::empty(project_peak * MIB));
        prop_assert!(machine.builds.iter().all(|build| build.ended_at > 0.0));
    }

    /// Guards against endless redos. After a burst, the oldest stage is expected to grow more in a tick
    /// than there is room for, while a redone stage is not, and so could overtake it again and again.
    #[test]
    fn no_stage_is_redone_over_and_over_for_the_same_one(
        bursts in prop::collection::vec((1..6usize, 100..1500u64), 2..5), cpus in 1..5u32, memory in 1600..3000u64,
    ) {
        let compile = |(file, (calm, mib)): (usize, &(usize, u64))| {
            let sizes = std::iter::repeat_n(50, *calm).chain([*mib; 3]).map(|mib| (mib * MIB) as f64);
            vec![Script::new("cicc", &file.to_string(), sizes.collect())]
        };
        let compiles: Vec<Compile> = bursts.iter().enumerate().map(compile).collect();
        let machine = Machine::new(vec![Build::new("", &compiles, compiles.len(), u64::MAX)], cpus, memory * MIB);
        let redone = governed(machine, &mut History::empty(100 * MIB)).redone;
        prop_assert!(redone as usize <= compiles.len().pow(2), "{redone}");
    }

    #[test]
    fn stages_that_cannot_be_redone_stay_in_budget_at_twice_the_projects_figure(
        peaks in prop::collection::vec(20..HIGHEST_PEAK, 2..20), cpus in 2..9u32, memory in 1500..5000u64,
    ) {
        let compile = |(file, mib): (usize, &u64)| vec![Script { can_redo: false, ..climb("clang", &file.to_string(), *mib, 10) }];
        let compiles: Vec<Compile> = peaks.iter().enumerate().map(compile).collect();
        let machine = Machine::new(vec![Build::new("", &compiles, 3 * cpus as usize, u64::MAX)], cpus, memory * MIB);
        prop_assert!(governed(machine, &mut History::empty(HIGHEST_PEAK / 2 * MIB)).peak <= memory * MIB);
    }
}

#[test]
fn builds_in_containers_keep_to_their_limits_and_to_the_machines_and_take_fair_turns() {
    let heavy = shuffled(&[EPYC], 12, 1, 0.1);
    let light = (0..400).map(|file| vec![climb("cc1plus", &format!("small{file}"), 900, 30)]);
    let light: Vec<Compile> = light.collect();
    let builds = vec![
        Build::new("first", &heavy, 12, 8 * GIB),
        Build::new("second", &heavy, 12, 8 * GIB),
        Build::new("many small files", &light, 64, u64::MAX),
    ];
    let machine = governed(Machine::new(builds, 6, 14 * GIB), &mut History::empty(6 * GIB));
    let [first, second, small] = &machine.builds[..] else { unreachable!() };
    assert!(first.peak.max(second.peak) <= 8 * GIB && machine.peak <= 14 * GIB);
    // The heavy builds have a quarter of the small one's work each, so neither may have waited for it.
    assert!(
        first.ended_at.max(second.ended_at) < small.ended_at * 0.9,
        "{} {} {}",
        first.ended_at,
        second.ended_at,
        small.ended_at
    );
    assert!((first.ended_at / second.ended_at - 1.0).abs() < 0.25, "{} {}", first.ended_at, second.ended_at);
}
