//! One simulated build, from its first compile to its last.

use super::{
    machine::{Build, Machine, engine_settings},
    script::Compile,
    what_if::Setup,
};
use crate::govern::{driver::Driver, events::Event, history::History};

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
    let build = Build::new("", compiles, setup.jobs, setup.memory).coordinated(history);
    followed(Machine::new(vec![build], setup.cpus, setup.memory), history, setup.governed, emit).now
}

fn followed<'a>(
    machine: Machine<'a>,
    history: &mut History,
    governs: bool,
    emit: &mut impl FnMut(Event),
) -> Machine<'a> {
    let mut driver = Driver::new(machine, std::mem::take(history), engine_settings(governs));
    loop {
        let interval = driver.tick(emit);
        if driver.os.is_done() {
            driver.finish(emit);
            *history = driver.engine().history().clone();
            return driver.os;
        }
        driver.os.advance(interval.max(0.001));
        assert!(driver.os.now < LONGEST_BUILD, "the build does not end");
    }
}

/// The seconds that it takes with no governor, or `None` if it goes over the machine's memory.
pub fn ungoverned(mut machine: Machine) -> Option<f64> {
    while !machine.is_done() && machine.peak <= machine.memory {
        machine.advance(1.0);
    }
    (machine.peak <= machine.memory).then_some(machine.now)
}
