//! Counts what became of the compiles, from the wrappers' events.

use crate::{
    compiler::events::WrapperEvent,
    coordinator::Left,
    report::{CacheFigures, clock},
    text::count,
};

#[derive(Default)]
pub struct Tally {
    pub figures: CacheFigures,
    pub repeated: u32,
    pub not_stored: u32,
}

impl Tally {
    pub fn add(&mut self, what: WrapperEvent) {
        match what {
            WrapperEvent::Hit => self.figures.hits += 1,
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
            WrapperEvent::Repeated(source) => {
                self.repeated += 1;
                tracing::info!("{source} was refused memory, and will be compiled again alone");
            }
            _ => {}
        }
    }

    pub fn in_the_cache(&self) -> u32 {
        (self.figures.hits + self.figures.misses).saturating_sub(self.not_stored)
    }

    pub fn what_is_left(&self, left: &Left) -> String {
        let work = left
            .work_secs
            .map(|seconds| format!(", about {} of CPU time", clock(seconds)))
            .unwrap_or_default();
        let left = left.own;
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
