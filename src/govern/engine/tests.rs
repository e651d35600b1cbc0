//! The engine over an OS layer that shows whatever a test puts in it, and does as it is told.

use super::*;
use crate::{
    govern::{
        driver::Driver,
        model::{snapshot::DiskRoom, stage::Identity},
    },
    units::MIB,
};
use anyhow::{Result, bail};
use proptest::prelude::*;

const TICK: f64 = 0.1;

#[derive(Default)]
struct Fake {
    now: f64,
    memory: u64,
    stages: Vec<Observed>,
    orders: Vec<(StageId, Order)>,
    refuses_redo: bool,
    swap: u64,
    may_swap: bool,
    cpus: u32,
    disks: Vec<DiskRoom>,
}

impl Os for Fake {
    fn sample(&mut self) -> Snapshot {
        self.now += TICK;
        let used = self.stages.iter().map(|stage| stage.resident_bytes).sum();
        let budget = Budget {
            limit_bytes: self.memory,
            used_bytes: used,
            cpus: self.cpus,
            swap_free_bytes: self.swap,
            more_swap_helps: self.may_swap,
            ..Budget::default()
        };
        Snapshot {
            now: self.now,
            budgets: vec![budget],
            stages: self.stages.clone(),
            disks: self.disks.clone(),
            has_new_processes: false,
        }
    }

    fn apply(&mut self, id: StageId, order: Order) -> Result<()> {
        self.orders.push((id, order));
        let stage = self.stages.iter_mut().find(|stage| stage.id == id).unwrap();
        stage.state = if order == Order::Run { State::Busy } else { State::Paused };
        if order == Order::Redo && self.refuses_redo {
            stage.allows.redo = false;
            bail!("it holds a lock");
        } else if order == Order::Redo {
            stage.resident_bytes = 0;
        }
        Ok(())
    }
}

/// An engine with one CPU and 1000 MiB, and a stage for each of `sizes`, in MiB.
fn driver_of(sizes: &[u64]) -> Driver<Fake> {
    let stage = |(id, mib): (StageId, &u64)| Observed {
        resident_bytes: mib * MIB,
        ..Observed::running(id, Identity::of("cicc", &[format!("{id}.cu")]).unwrap())
    };
    let stages = (0..).zip(sizes).map(stage).collect();
    let fake = Fake { memory: 1000 * MIB, cpus: 1, stages, ..Fake::default() };
    Driver::new(fake, History::empty(300 * MIB), EngineSettings::usual(true))
}

fn disk(free_bytes: u64, is_being_freed: bool) -> Vec<DiskRoom> {
    vec![DiskRoom { mount: "/".into(), free_bytes, is_being_freed }]
}

/// Returns the orders that were given meanwhile.
fn run_for(driver: &mut Driver<Fake>, seconds: f64) -> Vec<(StageId, Order)> {
    for _ in 0..(seconds / TICK).round() as u32 {
        driver.tick(&mut drop);
    }
    std::mem::take(&mut driver.os.orders)
}

fn events_of_one_step(driver: &mut Driver<Fake>) -> Vec<Event> {
    let mut events = Vec::new();
    driver.tick(&mut |event| events.push(event));
    events.retain(|event| !matches!(event, Event::Working(_) | Event::Decided { .. }));
    events
}

#[test]
fn an_order_is_given_once_and_again_if_somebody_undoes_it() {
    let mut driver = driver_of(&[100, 10]);
    assert_eq!(run_for(&mut driver, 0.5), [(1, Order::Pause)]);
    driver.os.stages[1].state = State::Busy;
    assert_eq!(run_for(&mut driver, 0.5), [(1, Order::Pause)]);
}

#[test]
fn each_change_of_order_is_emitted_once_and_the_reason_stays_at_hand() {
    let mut driver = driver_of(&[100, 10]);
    let decided = |driver: &mut Driver<Fake>| {
        let mut orders = Vec::new();
        for _ in 0..30 {
            driver.tick(&mut |event| {
                if let Event::Decided { stage, decision, .. } = event {
                    orders.push(format!("{} {stage}", decision.order));
                }
            });
        }
        orders
    };
    assert_eq!(decided(&mut driver), ["pause cicc of 1"]);
    assert!(matches!(driver.engine().reason_for(1), Some(Reason::NoCpu { cpus: 1, .. })));
    driver.os.stages.remove(0);
    assert_eq!(decided(&mut driver), ["run cicc of 1"]);
}

#[test]
fn a_stage_that_somebody_else_stopped_gets_no_order_and_gives_up_its_cpu() {
    let mut driver = driver_of(&[100, 10]);
    run_for(&mut driver, 0.5);
    driver.os.stages[0].state = State::Stopped;
    assert_eq!(run_for(&mut driver, 1.0), [(1, Order::Run)]);
}

#[test]
fn a_stage_gives_up_its_cpu_whether_it_sleeps_polls_or_spins() {
    for (state, cpu_share, patience) in
        [(State::Asleep, 0.0, 0.2), (State::Busy, 0.01, 6.0), (State::Busy, 1.0, 61.0)]
    {
        let mut driver = driver_of(&[100, 10]);
        run_for(&mut driver, 0.1);
        driver.os.stages[0].state = state;
        let resumed_after = (1..1000).find(|_| {
            driver.os.stages[0].cpu_secs += cpu_share * TICK;
            run_for(&mut driver, TICK).contains(&(1, Order::Run))
        });
        let seconds = f64::from(resumed_after.unwrap()) * TICK;
        assert!(seconds <= patience && seconds >= patience / 2.0, "{state:?} at {cpu_share}: {seconds}");
    }
}

#[test]
fn a_redo_that_fails_is_reported_and_the_build_goes_on() {
    let mut driver = driver_of(&[700, 10]);
    run_for(&mut driver, 1.0);
    driver.os.stages[1].resident_bytes = 250 * MIB;
    driver.os.refuses_redo = true;
    let events = events_of_one_step(&mut driver);
    assert!(
        matches!(&events[1], Event::MemoryReclaimed { failure: Some(why), .. } if why == "it holds a lock"),
        "{events:?}"
    );
    assert_eq!(run_for(&mut driver, 0.1).last(), Some(&(0, Order::Run)));
}

#[test]
fn memory_that_others_took_is_waited_for_but_not_for_ever() {
    let mut driver = driver_of(&[500]);
    run_for(&mut driver, 1.0);
    driver.os.memory = 520 * MIB;
    assert_eq!(run_for(&mut driver, 100.0), [(0, Order::Pause)]);
    assert_eq!(run_for(&mut driver, 30.0), [(0, Order::Run)]);
}

#[test]
fn a_stage_that_ends_is_reported_and_learned() {
    let mut driver = driver_of(&[200]);
    run_for(&mut driver, 2.1);
    let ended = driver.os.stages.remove(0).identity;
    let events = events_of_one_step(&mut driver);
    assert!(
        matches!(&events[0], Event::StageEnded(record) if record.peak_bytes == 200 * MIB && record.stage.source == "0")
    );
    let learned = driver.engine().history().estimate(&ended).likely;
    assert_eq!((learned.peak_bytes, learned.work_secs.round()), (200 * MIB, 2.0));
}

#[test]
fn swap_is_asked_for_only_when_it_is_lacking_and_would_help() {
    for (mib, swap, may_swap, asks) in
        [(900, 0, true, 1), (700, 0, true, 0), (900, 500, true, 0), (900, 0, false, 0)]
    {
        let mut driver = driver_of(&[mib]);
        driver.os.swap = swap * MIB;
        driver.os.may_swap = may_swap;
        let events = (0..5).flat_map(|_| events_of_one_step(&mut driver));
        assert_eq!(events.filter(|event| matches!(event, Event::ShortOfSwap { .. })).count(), asks);
    }
}

#[test]
fn a_full_disk_that_is_being_freed_pauses_the_build_until_it_has_room() {
    let mut driver = driver_of(&[100]);
    driver.os.disks = disk(MIB, true);
    assert_eq!(run_for(&mut driver, 1.0), [(0, Order::Pause)]);
    driver.os.disks = disk(500 * MIB, true);
    assert_eq!(run_for(&mut driver, 1.0), [(0, Order::Run)]);
}

#[test]
fn an_engine_that_only_watches_gives_no_order() {
    let mut driver =
        Driver::new(driver_of(&[900, 900]).os, History::empty(MIB), EngineSettings::usual(false));
    driver.pause_all(&mut drop);
    assert_eq!(run_for(&mut driver, 1.0), []);
}

#[test]
fn a_compile_starts_with_its_first_stage_and_finishes_a_moment_after_its_last() {
    let mut driver = driver_of(&[10]);
    let events_for = |driver: &mut Driver<Fake>, ticks| {
        let events = (0..ticks).flat_map(|_| events_of_one_step(driver));
        let told = events.filter_map(|event| match event {
            Event::CompileStarted { compile, .. } => Some(format!("start {}", compile.source.display())),
            Event::CompileFinished(compile) => Some(format!("finish {}", compile.source.display())),
            _ => None,
        });
        told.collect::<Vec<_>>()
    };
    assert_eq!(events_for(&mut driver, 3), ["start 0.cu"]);
    let first = driver.os.stages.remove(0);
    assert_eq!(events_for(&mut driver, 5), [""; 0]);
    driver.os.stages.push(Observed { id: 1, ..first });
    assert_eq!(events_for(&mut driver, 30), [""; 0]);
    driver.os.stages.clear();
    assert_eq!(events_for(&mut driver, 15), ["finish 0.cu"]);
}

#[test]
fn a_compile_keeps_its_place_on_a_disk_between_stages_and_gives_none_to_a_namesake_in_another_build() {
    let mut driver = driver_of(&[10]);
    let first = driver.os.stages[0].clone();
    driver.os.stages.push(Observed { id: 1, build: "other".into(), ..first });
    driver.os.cpus = 2;
    driver.os.disks = disk(70 * MIB, false);
    assert_eq!(run_for(&mut driver, 0.5), [(1, Order::Pause)]);
    driver.os.stages.remove(0);
    assert_eq!(run_for(&mut driver, 0.9), []);
    assert_eq!(run_for(&mut driver, 0.5), [(1, Order::Run)]);
}

struct DiskTrial {
    /// It is negative if the disk filled.
    least_free_bytes: i64,
    most_at_once: usize,
}

/// Runs compiles that each write `mib` evenly, and delete it at their end. They seem to be asleep at each
/// tick whose bit is set in `naps`, which repeats.
fn build_on_a_disk(compiles: usize, mib: u64, free_mib: u64, naps: u8) -> DiskTrial {
    const TICKS: u64 = 10;
    let mut driver = driver_of(&vec![1; compiles]);
    driver.os.memory = u64::MAX / 4;
    driver.os.cpus = compiles as u32;
    let mut worked = vec![0; compiles];
    let mut trial = DiskTrial { least_free_bytes: i64::MAX, most_at_once: 0 };
    for tick in 0..10_000 {
        driver.os.stages.retain(|stage| worked[stage.id as usize] <= TICKS);
        if driver.os.stages.is_empty() {
            return trial;
        }
        let written = driver.os.stages.iter().map(|stage| worked[stage.id as usize] * mib * MIB / TICKS);
        let free_bytes = (free_mib * MIB) as i64 - written.sum::<u64>() as i64;
        trial.least_free_bytes = trial.least_free_bytes.min(free_bytes);
        driver.os.disks = disk(free_bytes.max(0) as u64, false);
        driver.tick(&mut drop);
        let mut at_once = 0;
        for stage in driver.os.stages.iter_mut().filter(|stage| stage.state != State::Paused) {
            worked[stage.id as usize] += 1;
            stage.state = if naps.rotate_right(tick) & 1 == 1 { State::Asleep } else { State::Busy };
            at_once += 1;
        }
        trial.most_at_once = trial.most_at_once.max(at_once);
    }
    panic!("the build does not end");
}

proptest! {
    #![proptest_config(crate::testing::seeded())]

    #[test]
    fn a_disk_with_room_for_one_compile_never_fills(compiles in 1..12usize, mib in 2..128u64, spare in 0..600u64) {
        prop_assert!(build_on_a_disk(compiles, mib, mib + spare, 0).least_free_bytes >= 0);
    }

    #[test]
    fn the_build_ends_however_small_the_disk(compiles in 1..10usize, mib in 0..5000u64, free in 0..500u64, naps: u8) {
        prop_assert!(build_on_a_disk(compiles, mib, free, naps).most_at_once >= 1);
    }
}

#[test]
fn once_compiles_are_known_to_be_small_they_run_together() {
    assert_eq!(build_on_a_disk(20, 10, 100, 0).most_at_once, 6);
    assert_eq!(build_on_a_disk(20, 10, 100_000, 0).most_at_once, 20);
}

#[test]
fn what_a_compile_writes_while_it_seems_asleep_counts() {
    let mut driver = driver_of(&[1]);
    driver.os.cpus = 4;
    driver.os.disks = disk(1000 * MIB, false);
    run_for(&mut driver, 0.1);
    driver.os.stages[0].state = State::Asleep;
    driver.os.disks = disk(600 * MIB, false);
    run_for(&mut driver, 0.1);
    driver.os.stages[0].state = State::Busy;
    driver.os.stages.push(Observed::running(1, Identity::of("cicc", &["1.cu".into()]).unwrap()));
    assert_eq!(run_for(&mut driver, 0.1), [(1, Order::Pause)]);
}

#[test]
fn a_stage_that_shares_its_cpu_is_timed_by_what_it_got() {
    let mut driver = driver_of(&[100]);
    let identity = driver.os.stages[0].identity.clone();
    driver.os.stages[0].naps = false;
    for _ in 0..(4.0 / TICK) as u32 {
        driver.os.stages[0].cpu_secs += TICK / 4.0;
        driver.tick(&mut drop);
    }
    driver.os.stages.clear();
    driver.tick(&mut drop);
    assert_eq!((driver.engine().history().estimate(&identity).likely.work_secs * 10.0).round(), 10.0);
}
