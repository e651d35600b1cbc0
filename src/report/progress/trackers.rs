//! Hands each event to the tracker of its build.

use super::{standing::Standing, tracker::Tracker};
use crate::govern::{
    events::Event,
    model::compile::{BUILD_OVER_SECS, CompileId},
};
use std::collections::BTreeMap;

pub struct Trackers {
    /// Otherwise there is one tracker, whose name is empty. To a `run`, its inner runs and containers are one build.
    is_by_build: bool,
    by_name: BTreeMap<String, Tracker>,
    now: f64,
}

impl Trackers {
    pub fn as_one() -> Self {
        Self { is_by_build: false, by_name: BTreeMap::new(), now: 0.0 }
    }

    #[cfg(target_os = "linux")]
    pub fn by_build() -> Self {
        Self { is_by_build: true, ..Self::as_one() }
    }

    /// `None` until the build's first compile.
    pub fn standing(&mut self, build: &str) -> Option<Standing> {
        self.by_name.get_mut(build)?.standing()
    }

    pub fn record(&mut self, event: &Event) {
        let now = self.now;
        match event {
            Event::Tick(usage) => {
                self.now = usage.at;
                if self.is_by_build {
                    self.by_name.retain(|_, tracker| tracker.idle_secs(now) < BUILD_OVER_SECS);
                }
            }
            Event::CompileStarted { compile, stage, origin, past_builds } => {
                self.of(compile).started(compile, stage, origin, past_builds);
            }
            Event::Working(stages) => {
                for (name, tracker) in &mut self.by_name {
                    tracker.working(
                        stages.iter().filter(|work| !self.is_by_build || *work.compile.build == **name),
                        now,
                    );
                }
            }
            Event::StageEnded(record) => self.of(&record.compile).stage_ended(record),
            Event::CompileFinished(compile) => self.of(compile).finished(compile, now),
            _ => {}
        }
    }

    fn of(&mut self, compile: &CompileId) -> &mut Tracker {
        self.by_name
            .entry(if self.is_by_build { compile.build.to_string() } else { String::new() })
            .or_default()
    }
}
