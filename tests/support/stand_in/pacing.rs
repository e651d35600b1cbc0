//! How fast a stage moves from one size to the next. Time that a pause takes is never made up.
//!
//! - `300` takes that many milliseconds. With `REPLAY_ON_TIME` set it makes up for slow page faults, which would
//!   otherwise stretch a benchmark the more, the more jobs it has.
//! - `5t` takes that many of the governor's ticks, which it counts in the recording in the folder `STAND_IN_CLOCK`.
//!   However busy the machine is, the stage then never outruns the governor.

use super::Result;
use std::{
    env, fs,
    path::{Path, PathBuf},
    thread,
    time::{Duration, Instant},
};

const MOVE_MILLISECONDS: u32 = 20;

pub struct Pacing {
    /// Into how many moves each step is split.
    pub moves: u32,
    clock: Clock,
}

enum Clock {
    Governor(PathBuf),
    Wall { period: Duration, due: Instant },
    OnTime { period: Duration, due: Instant, started: Instant, idle: Duration },
}

impl Pacing {
    pub fn new(time: &str) -> Result<Self> {
        if let Some(ticks) = time.strip_suffix('t') {
            let folder = env::var_os("STAND_IN_CLOCK").ok_or("set STAND_IN_CLOCK")?;
            return Ok(Self { moves: ticks.parse()?, clock: Clock::Governor(folder.into()) });
        }
        let milliseconds: u32 = time.parse()?;
        let moves = (milliseconds / MOVE_MILLISECONDS).max(1);
        let period = Duration::from_millis(milliseconds.into()) / moves;
        let due = Instant::now();
        let clock = match env::var_os("REPLAY_ON_TIME") {
            Some(_) => Clock::OnTime { period, due, started: due - busy_time(), idle: Duration::ZERO },
            None => Clock::Wall { period, due },
        };
        Ok(Self { moves, clock })
    }

    /// Waits until the next move is due.
    pub fn wait(&mut self) {
        let due = match &mut self.clock {
            Clock::Governor(folder) => {
                let before = recorded_bytes(folder);
                while recorded_bytes(folder) == before {
                    thread::sleep(Duration::from_millis(2));
                }
                return;
            }
            Clock::Wall { period, due } => {
                *due = if due.elapsed() > 2 * *period { Instant::now() } else { *due + *period };
                *due
            }
            Clock::OnTime { period, due, started, idle } => {
                let before = std::mem::replace(idle, started.elapsed().saturating_sub(busy_time()));
                let slept = idle.saturating_sub(before);
                *due += if slept > 2 * *period { slept } else { *period };
                *due
            }
        };
        thread::sleep(due.saturating_duration_since(Instant::now()));
    }
}

fn recorded_bytes(folder: &Path) -> u64 {
    // On Windows a folder's listing has stale sizes, so each file is asked.
    let files = fs::read_dir(folder).into_iter().flatten().flatten();
    files.filter_map(|file| fs::metadata(file.path()).ok()).map(|about| about.len()).sum()
}

/// The time that this process has spent on a CPU or in line for one. The rest was sleep, or a pause.
fn busy_time() -> Duration {
    let figures = fs::read_to_string("/proc/self/schedstat").unwrap_or_default();
    Duration::from_nanos(figures.split(' ').take(2).filter_map(|figure| figure.parse::<u64>().ok()).sum())
}
