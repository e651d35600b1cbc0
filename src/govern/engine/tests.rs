//! The engine over an OS layer that shows whatever a test puts in it, and does as it is told.

use super::*;
use crate::{
    govern::{model::stage::Identity, os::Allows},
    units::MIB,
};
use anyhow::{Result, bail};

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
}

impl Os for Fake {
    fn sample(&mut self) -> Snapshot {
        self.now += TICK;
        let used = self.stages.iter().map(|stage| stage.resident).sum();
        let budget = Budget {
            memory: self.memory,
            used,
            cpus: 1,
            swap_free: self.swap,
            more_swap_helps: self.may_swap,
            ..Budget::default()
        };
        Snapshot {
            now: self.now,
            budgets: vec![budget],
            stages: self.stages.clone(),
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
            stage.resident = 0;
        }
        Ok(())
    }
}

/// An engine with one CPU and 1000 MiB, and a stage for each of `sizes`, in MiB.
fn engine(sizes: &[u64]) -> Engine<Fake> {
    let stage = |(id, mib): (StageId, &u64)| Observed {
        id,
        identity: Rc::new(Identity::of("cicc", &[format!("{id}.cu")]).unwrap()),
        build: "".into(),
        budget: 0,
        resident: mib * MIB,
        swapped: 0,
        cpu_seconds: 0.0,
        state: State::Busy,
        allows: Allows { pause: true, page_out: false, redo: true },
    };
    let fake = Fake { memory: 1000 * MIB, stages: (0..).zip(sizes).map(stage).collect(), ..Fake::default() };
    Engine::new(fake, History::new(300 * MIB, []), true, USUAL_INTERVALS)
}

/// Returns the orders that were given meanwhile.
fn run_for(engine: &mut Engine<Fake>, seconds: f64) -> Vec<(StageId, Order)> {
    for _ in 0..(seconds / TICK).round() as u32 {
        engine.step(&mut drop);
    }
    std::mem::take(&mut engine.os.orders)
}

fn events_of_one_step(engine: &mut Engine<Fake>) -> Vec<Event> {
    let mut events = Vec::new();
    engine.step(&mut |event| events.push(event));
    events.retain(|event| !matches!(event, Event::Working(_) | Event::Decided { .. }));
    events
}

#[test]
fn an_order_is_given_once_and_again_if_somebody_undoes_it() {
    let mut engine = engine(&[100, 10]);
    assert_eq!(run_for(&mut engine, 0.5), [(1, Order::Pause)]);
    engine.os.stages[1].state = State::Busy;
    assert_eq!(run_for(&mut engine, 0.5), [(1, Order::Pause)]);
}

#[test]
fn each_change_of_order_is_emitted_once_and_the_reason_stays_at_hand() {
    let mut engine = engine(&[100, 10]);
    let decided = |engine: &mut Engine<Fake>| {
        let mut orders = Vec::new();
        for _ in 0..30 {
            engine.step(&mut |event| {
                if let Event::Decided { stage, decision, .. } = event {
                    orders.push(format!("{} {stage}", decision.order));
                }
            });
        }
        orders
    };
    assert_eq!(decided(&mut engine), ["pause cicc of 1"]);
    assert!(matches!(engine.reason_for(1), Some(Reason::NoCpu { cpus: 1, .. })));
    engine.os.stages.remove(0);
    assert_eq!(decided(&mut engine), ["run cicc of 1"]);
}

#[test]
fn a_stage_that_somebody_else_stopped_gets_no_order_and_gives_up_its_cpu() {
    let mut engine = engine(&[100, 10]);
    run_for(&mut engine, 0.5);
    engine.os.stages[0].state = State::Stopped;
    assert_eq!(run_for(&mut engine, 1.0), [(1, Order::Run)]);
}

#[test]
fn a_stage_gives_up_its_cpu_whether_it_sleeps_polls_or_spins() {
    for (state, cpu_share, patience) in
        [(State::Asleep, 0.0, 0.2), (State::Busy, 0.01, 6.0), (State::Busy, 1.0, 61.0)]
    {
        let mut engine = engine(&[100, 10]);
        run_for(&mut engine, 0.1);
        engine.os.stages[0].state = state;
        let resumed_after = (1..1000).find(|_| {
            engine.os.stages[0].cpu_seconds += cpu_share * TICK;
            run_for(&mut engine, TICK).contains(&(1, Order::Run))
        });
        let seconds = f64::from(resumed_after.unwrap()) * TICK;
        assert!(seconds <= patience && seconds >= patience / 2.0, "{state:?} at {cpu_share}: {seconds}");
    }
}

#[test]
fn a_redo_that_fails_is_reported_and_the_build_goes_on() {
    let mut engine = engine(&[700, 10]);
    run_for(&mut engine, 1.0);
    (engine.os.stages[1].resident, engine.os.refuses_redo) = (250 * MIB, true);
    let events = events_of_one_step(&mut engine);
    assert!(
        matches!(&events[1], Event::MemoryReclaimed { failure: Some(why), .. } if why == "it holds a lock"),
        "{events:?}"
    );
    assert_eq!(run_for(&mut engine, 0.1).last(), Some(&(0, Order::Run)));
}

#[test]
fn memory_that_others_took_is_waited_for_but_not_for_ever() {
    let mut engine = engine(&[500]);
    run_for(&mut engine, 1.0);
    engine.os.memory = 520 * MIB;
    assert_eq!(run_for(&mut engine, 100.0), [(0, Order::Pause)]);
    assert_eq!(run_for(&mut engine, 30.0), [(0, Order::Run)]);
}

#[test]
fn a_stage_that_ends_is_reported_and_learned() {
    let mut engine = engine(&[200]);
    run_for(&mut engine, 2.1);
    let ended = engine.os.stages.remove(0).identity;
    let events = events_of_one_step(&mut engine);
    assert!(
        matches!(&events[0], Event::Ended(record) if record.peak_bytes == 200 * MIB && record.file == "0")
    );
    let learned = engine.history.estimate(&ended).likely;
    assert_eq!((learned.peak, learned.seconds.round()), (200 * MIB, 2.0));
}

#[test]
fn swap_is_asked_for_only_when_it_is_lacking_and_would_help() {
    for (mib, swap, may_swap, asks) in
        [(900, 0, true, 1), (700, 0, true, 0), (900, 500, true, 0), (900, 0, false, 0)]
    {
        let mut engine = engine(&[mib]);
        (engine.os.swap, engine.os.may_swap) = (swap * MIB, may_swap);
        let events = (0..5).flat_map(|_| events_of_one_step(&mut engine));
        assert_eq!(events.filter(|event| matches!(event, Event::ShortOfSwap { .. })).count(), asks);
    }
}

#[test]
fn a_full_disk_that_is_being_freed_pauses_the_build_until_it_has_room() {
    let mut engine = engine(&[100]);
    engine.update_disk_rooms([DiskRoom { free: MIB, is_being_freed: true }]);
    assert_eq!(run_for(&mut engine, 1.0), [(0, Order::Pause)]);
    engine.update_disk_rooms([DiskRoom { free: 500 * MIB, is_being_freed: true }]);
    assert_eq!(run_for(&mut engine, 1.0), [(0, Order::Run)]);
}

#[test]
fn an_engine_that_only_watches_gives_no_order() {
    let mut engine = Engine { governs: false, ..engine(&[900, 900]) };
    engine.pause_all(&mut drop);
    assert_eq!(run_for(&mut engine, 1.0), []);
}
