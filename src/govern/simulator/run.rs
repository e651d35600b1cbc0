//! One simulated build, from its first compile to its last.

use super::{
    machine::{Build, Machine},
    script::Compile,
    what_if::Setup,
};
use crate::govern::{engine::Engine, events::Event, history::History};

/// Seconds between ticks. A real governor ticks up to five times as often.
const STEP: f64 = 0.25;
const LONGEST_BUILD: f64 = 1e5;

/// Returns the machine as the builds left it. `history` keeps what was learned.
pub fn governed<'a>(machine: Machine<'a>, history: &mut History) -> Machine<'a> {
    followed(machine, history, true, &mut drop)
}

/// Runs one build and passes its events to `emit`, for tests of the reports. Returns the seconds that it takes.
pub fn run_with_events(
    compiles: &[Compile],
    setup: Setup,
    history: &mut History,
    emit: &mut impl FnMut(Event),
) -> f64 {
    let build = Build::new("", compiles, setup.jobs, setup.memory);
    followed(Machine::new(vec![build], setup.cpus, setup.memory), history, setup.governed, emit).now
}

fn followed<'a>(
    machine: Machine<'a>,
    history: &mut History,
    governs: bool,
    emit: &mut impl FnMut(Event),
) -> Machine<'a> {
    let mut engine = Engine::new(machine, std::mem::take(history), governs, STEP..=STEP);
    loop {
        let interval = engine.step(emit);
        if engine.os.is_done() {
            let (learned, machine) = engine.finish(emit);
            *history = learned;
            return machine;
        }
        engine.os.advance(interval.max(0.001));
        assert!(engine.os.now < LONGEST_BUILD, "the build does not end");
    }
}

/// The seconds that it takes with no governor, or `None` if it goes over the machine's memory.
pub fn ungoverned(mut machine: Machine) -> Option<f64> {
    while !machine.is_done() && machine.peak <= machine.memory {
        machine.advance(1.0);
    }
    (machine.peak <= machine.memory).then_some(machine.now)
}
