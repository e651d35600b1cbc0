//! Shows that long work is moving: a bar on a terminal, plain lines anywhere else.

use std::{
    io::{IsTerminal, stderr},
    sync::{
        atomic::{AtomicU64, Ordering::Relaxed},
        mpsc::{self, RecvTimeoutError},
    },
    thread,
    time::{Duration, Instant},
};

const BAR_WIDTH: u64 = 24;

pub enum Unit {
    Entries,
    /// Bytes, out of this many.
    #[cfg_attr(windows, allow(dead_code))]
    Bytes(u64),
}

/// Runs `work`, calling `tick` from another thread each `interval` until it is done.
pub fn watch<T>(interval: Duration, mut tick: impl FnMut() + Send, work: impl FnOnce() -> T) -> T {
    let (finished, waiting) = mpsc::channel::<()>();
    thread::scope(|scope| {
        // Where no thread can be had, the work goes on unwatched.
        let _ = thread::Builder::new().spawn_scoped(scope, move || {
            while waiting.recv_timeout(interval) == Err(RecvTimeoutError::Timeout) {
                tick();
            }
        });
        let result = work();
        drop(finished);
        result
    })
}

/// Runs `work`, which counts what it has done in the counter that it is given.
pub fn show<T>(action: &str, unit: Unit, work: impl FnOnce(&AtomicU64) -> T) -> T {
    let terminal = stderr().is_terminal() && tracing::enabled!(tracing::Level::INFO);
    let (done, started, mut frame) = (AtomicU64::new(0), Instant::now(), 0);
    let draw = || {
        frame += 1;
        let (filled, figures) = unit.describe(done.load(Relaxed), frame);
        let line = format!("{figures}, {} s", started.elapsed().as_secs());
        if terminal {
            let bar: String = (0..BAR_WIDTH).map(|at| if filled.contains(&at) { '=' } else { ' ' }).collect();
            eprint!("\r[{bar}] {line}\x1b[K");
        } else {
            tracing::info!("{}: {line}", action.split(" (").next().unwrap_or(action));
        }
    };
    let result = watch(Duration::from_millis(if terminal { 200 } else { 5000 }), draw, || work(&done));
    if terminal && frame > 0 {
        eprint!("\r\x1b[K");
    }
    result
}

impl Unit {
    fn describe(&self, done: u64, frame: u64) -> (std::ops::Range<u64>, String) {
        use crate::units::Size;
        match *self {
            Self::Entries => (frame % BAR_WIDTH..frame % BAR_WIDTH + 4, format!("{done} entries")),
            Self::Bytes(total) => {
                (0..done * BAR_WIDTH / total.max(1), format!("{} of {}", Size(done), Size(total)))
            }
        }
    }
}
