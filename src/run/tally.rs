//! Counts what became of the compiles, from the wrappers' events.

use crate::{
    compiler::events::WrapperEvent,
    report::{CacheFigures, Status, clock},
    text::count,
};
use std::{collections::BTreeMap, path::PathBuf};

#[derive(Default)]
pub struct Tally {
    pub figures: CacheFigures,
    called: u32,
    host_calls: u32,
    pub failed: u32,
    pub repeated: u32,
    pub for_other_shards: u32,
    /// One item for each compile that the deadline left no time for: its expected seconds, if they are known.
    pub without_time: Vec<Option<f64>>,
    /// The number of CUDA compiles in each folder's ninja file.
    planned: BTreeMap<PathBuf, u32>,
    /// The paths of objects that were left for another run. On Unix each now holds a dangling symlink.
    pub left_out: Vec<PathBuf>,
    pub not_stored: u32,
}

impl Tally {
    pub fn add(&mut self, what: WrapperEvent) {
        match what {
            WrapperEvent::Called { .. } => self.called += 1,
            WrapperEvent::Hit => self.figures.hits += 1,
            WrapperEvent::HostCalled => self.host_calls += 1,
            WrapperEvent::Missed(miss) => {
                self.figures.misses += 1;
                *self.figures.miss_reasons.entry(miss.reason).or_default() += 1;
                *self.figures.miss_details.entry(miss.detail).or_default() += 1;
            }
            WrapperEvent::Bypassed(bypass) => {
                self.figures.bypassed += 1;
                *self.figures.bypass_reasons.entry(bypass.reason).or_default() += 1;
                *self.figures.bypass_details.entry(bypass.detail).or_default() += 1;
            }
            WrapperEvent::NotStored(why) => {
                self.not_stored += 1;
                if self.not_stored == 1 {
                    tracing::warn!(
                        "a compile could not be kept in the cache, and will be done again next time: {why}"
                    );
                }
            }
            WrapperEvent::Failed => self.failed += 1,
            WrapperEvent::Repeated(source) => {
                self.repeated += 1;
                tracing::info!("{source} was refused memory, and will be compiled again alone");
            }
            WrapperEvent::OtherShards => self.for_other_shards += 1,
            WrapperEvent::NoTime { expected } => self.without_time.push(expected),
            WrapperEvent::Planned { folder, compiles } => _ = self.planned.insert(folder, compiles),
            WrapperEvent::LeftOut(link) => self.left_out.push(link),
            WrapperEvent::SerialMake
            | WrapperEvent::ScriptCalled { .. }
            | WrapperEvent::Unreached { .. }
            | WrapperEvent::Finished { .. }
            | WrapperEvent::Writes(_)
            | WrapperEvent::InstallerCache(_) => {}
        }
    }

    fn done(&self) -> u32 {
        self.figures.hits + self.figures.misses + self.figures.bypassed
    }

    pub fn in_the_cache(&self) -> u32 {
        self.figures.hits + self.figures.misses - self.not_stored
    }

    pub fn into_figures(self, status: Status) -> CacheFigures {
        let left = if matches!(status, Status::ShareDone | Status::Unfinished) { self.left() } else { 0 };
        CacheFigures { left, ..self.figures }
    }

    fn left(&self) -> u32 {
        (self.called.max(self.planned.values().sum()) + self.host_calls).saturating_sub(self.done())
    }

    pub fn what_is_left(&self) -> String {
        let known: Vec<f64> = self.without_time.iter().flatten().copied().collect();
        let left = self.left().saturating_sub(self.for_other_shards);
        let work = match known.iter().sum::<f64>() / known.len() as f64 * f64::from(left) {
            seconds if seconds > 0.0 => format!(", about {} of CPU time", clock(seconds)),
            _ => String::new(),
        };
        let next = match self.figures.misses.saturating_sub(self.not_stored) {
            0 => "nothing new reached the cache, so the next run needs more time",
            _ => "run the same command again to carry on",
        };
        format!(
            "the deadline came with {} in the cache and {left} known to be left{work}; {next}",
            count(self.in_the_cache(), "compile")
        )
    }
}
