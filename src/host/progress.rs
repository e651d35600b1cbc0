//! Shows that long work is moving: a bar on a terminal, plain lines anywhere else.

use crate::units::Size;
use indicatif::{ProgressBar, ProgressStyle};
use std::{
    io::{IsTerminal, stderr},
    sync::{
        atomic::{AtomicU64, Ordering::Relaxed},
        mpsc::{self, RecvTimeoutError},
    },
    thread,
    time::{Duration, Instant},
};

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
    let is_terminal = stderr().is_terminal() && tracing::enabled!(tracing::Level::INFO);
    let bar = if is_terminal { unit.bar() } else { ProgressBar::hidden() };
    let done = AtomicU64::new(0);
    let started = Instant::now();
    let draw = || {
        let done = done.load(Relaxed);
        let line = format!("{}, {} s", unit.describe(done), started.elapsed().as_secs());
        if is_terminal {
            bar.set_message(line);
            bar.set_position(done);
        } else {
            tracing::info!("{}: {line}", action.split(" (").next().unwrap_or(action));
        }
    };
    let result = watch(Duration::from_millis(if is_terminal { 200 } else { 5000 }), draw, || work(&done));
    bar.finish_and_clear();
    result
}

impl Unit {
    fn describe(&self, done: u64) -> String {
        match *self {
            Self::Entries => format!("{done} entries"),
            Self::Bytes(total) => format!("{} of {}", Size(done), Size(total)),
        }
    }

    fn bar(&self) -> ProgressBar {
        let (bar, template) = match *self {
            Self::Entries => (ProgressBar::no_length(), "[{spinner}] {msg}"),
            Self::Bytes(total) => (ProgressBar::new(total), "[{bar:24}] {msg}"),
        };
        let style = ProgressStyle::with_template(template).expect("the templates are fixed");
        bar.with_style(style.progress_chars("= ").tick_chars(r"-\|/ "))
    }
}
