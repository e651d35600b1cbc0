//! One simulated build, from its first compile to its last.

use super::machine::Machine;
use crate::govern::{engine::Engine, history::History};

/// Seconds between looks. A real governor looks up to five times as often.
const STEP: f64 = 0.25;
const LONGEST_BUILD: f64 = 1e5;

/// Returns the machine as the builds left it. `history` keeps what was learned.
pub fn governed<'a>(machine: Machine<'a>, history: &mut History) -> Machine<'a> {
    let mut engine = Engine::new(machine, std::mem::take(history), true, STEP..=STEP);
    loop {
        let interval = engine.step(&mut drop);
        if engine.os.is_done() {
            let (learned, machine) = engine.finish(&mut drop);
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
