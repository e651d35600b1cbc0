//! `cicc SOURCE MILLISECONDS MIB..` moves through the sizes, taking MILLISECONDS over each. Time
//! advances only while it runs, so a pause really pauses it. In place of a size, `lock` waits for a
//! lock on the file of that name.
//!
//! At each tick it appends the time in microseconds and its size to SOURCE.log, and at its end a size of 0.

use anyhow::{Result, bail};
use std::{
    fs::File,
    io::Write,
    process::ExitCode,
    thread,
    time::{Duration, Instant, UNIX_EPOCH},
};

const MIB: usize = 1 << 20;
const PAGE: usize = 4096;
const TICK_MILLISECONDS: u32 = 25;

pub fn main(arguments: &[String]) -> Result<ExitCode> {
    let [source, milliseconds, sizes @ ..] = arguments else { bail!("give a source, a time and sizes") };
    let milliseconds: u32 = milliseconds.parse()?;
    let ticks = (milliseconds / TICK_MILLISECONDS).max(1);
    let tick = Duration::from_millis(milliseconds.into()) / ticks;
    let mut log = File::options().create(true).append(true).open(format!("{source}.log"))?;
    let mut note = |mib: usize| -> Result<()> {
        Ok(log.write_all(format!("{} {mib}\n", UNIX_EPOCH.elapsed()?.as_micros()).as_bytes())?)
    };

    let (mut held, mut due) = (Vec::new(), Instant::now());
    for size in sizes {
        if size == "lock" {
            File::open("lock")?.lock()?;
            continue;
        }
        let (from, to) = (held.len() as f64, size.parse::<f64>()?);
        for done in 1..=ticks {
            held.resize_with(
                (from + (to - from) * f64::from(done) / f64::from(ticks)).max(1.0) as usize,
                touched,
            );
            note(held.len())?;
            // Time lost to a pause is never made up.
            due = if due.elapsed() > 2 * tick { Instant::now() } else { due + tick };
            thread::sleep(due.saturating_duration_since(Instant::now()));
        }
    }
    note(0)?;
    Ok(ExitCode::SUCCESS)
}

/// At this size, an allocator maps each piece by itself and gives it back when it is freed.
fn touched() -> Vec<u8> {
    let mut piece = vec![0; MIB];
    for byte in piece.iter_mut().step_by(PAGE) {
        *byte = 1;
    }
    std::hint::black_box(piece)
}
