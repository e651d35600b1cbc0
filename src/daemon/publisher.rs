//! Takes the engine's events to the report and to the state file.

use super::state::{self, BuildState, StageState, State};
use crate::{
    govern::{
        Engine, Order, Reason,
        events::Event,
        model::stage::Identity,
        os::{self, linux::Node},
    },
    host::files,
    report::{Ending, Recorder, Report, Tracker},
};
use std::{collections::BTreeMap, rc::Rc};

/// Seconds between writes of the state file.
const PUBLISHES_EVERY: f64 = 0.5;
/// Seconds without a stage after which a build's count begins anew.
const BUILD_OVER: f64 = 60.0;
const MOST_NOTES: usize = 10;

pub struct Publisher {
    pub state: State,
    pub recorder: Recorder,
    /// The stage that last came short of swap, and its size, until the caller takes it.
    pub short_of_swap: Option<(Rc<Identity>, u64)>,
    /// For each build, its progress tracker and when it last had a stage.
    trackers: BTreeMap<Rc<str>, (Tracker, f64)>,
    cpu_seconds: f64,
    now: f64,
    published: Option<(State, f64)>,
}

impl Publisher {
    pub fn new(state: State, recorder: Recorder) -> Self {
        let trackers = BTreeMap::new();
        Self { state, recorder, short_of_swap: None, trackers, cpu_seconds: 0.0, now: 0.0, published: None }
    }

    pub fn record(&mut self, event: Event) {
        match &event {
            Event::Tick(usage) => self.now = usage.at,
            Event::Began { stage, build, origin, past_builds } => {
                let (tracker, last_seen) = self.trackers.entry(build.clone()).or_default();
                tracker.began(stage, origin, past_builds);
                *last_seen = self.now;
            }
            Event::Working(stages) => {
                for (build, (tracker, _)) in &mut self.trackers {
                    tracker.working(stages.iter().filter(|work| work.build == *build), self.now);
                }
            }
            Event::Ended(stage) => {
                self.cpu_seconds += stage.cpu_seconds;
                self.trackers.entry(stage.build.clone()).and_modify(|(tracker, _)| tracker.ended(stage));
            }
            Event::MemoryReclaimed { failure: None, order: Order::Redo, .. } => self.state.redone += 1,
            Event::MemoryReclaimed { failure: None, .. } => self.state.paged_out += 1,
            Event::ShortOfSwap { stage, size } if self.state.terms.add_swap => {
                return self.short_of_swap = Some((stage.clone(), *size));
            }
            _ => {}
        }
        self.recorder.record(event);
    }

    pub fn publish(&mut self, engine: &Engine<Node>) {
        if self.published.as_ref().is_some_and(|(_, at)| self.now - at < PUBLISHES_EVERY) {
            return;
        }
        self.state.builds = self.builds(engine);
        self.trackers.retain(|_, (_, last_seen)| self.now - *last_seen < BUILD_OVER);
        let notes = self.recorder.notes();
        self.state.notes = notes[notes.len().saturating_sub(MOST_NOTES)..].to_vec();
        let mut published = self.published.take().map(|(state, _)| state).unwrap_or_default();
        if published != self.state {
            // A failed write is ignored: /run may be full, and governing matters more than the state file.
            let text = serde_json::to_string(&self.state).unwrap_or_default();
            published = files::write_atomically(&state::state_file(), &text)
                .map_or(published, |()| self.state.clone());
        }
        self.published = Some((published, self.now));
    }

    /// The report on all that has ended so far.
    pub fn report(&self) -> Report {
        let ending =
            Ending { exit_code: Some(0), governed: true, cpu_seconds: self.cpu_seconds, ..Ending::default() };
        let mut report = self.recorder.report_so_far(ending);
        // Nobody was reading the governor's log, so its warnings go into the report.
        report.advice.extend_from_slice(self.recorder.notes());
        report
    }

    fn builds(&mut self, engine: &Engine<Node>) -> Vec<BuildState> {
        let mut builds = BTreeMap::new();
        for stage in engine.stages() {
            let budget = &engine.budgets()[stage.budget];
            let build = builds.entry(&stage.build).or_insert_with(|| {
                let (tracker, last_seen) = self.trackers.entry(stage.build.clone()).or_default();
                *last_seen = self.now;
                BuildState {
                    name: stage.build.to_string(),
                    memory_bytes: budget.used,
                    budget_bytes: budget.memory,
                    cpus: budget.cpus,
                    standing: tracker.standing(self.now).unwrap_or_default(),
                    ..BuildState::default()
                }
            });
            let reason = match stage.state {
                os::State::Busy => String::new(),
                os::State::Asleep => Reason::Blocked.to_string(),
                os::State::Stopped => "somebody else has stopped it".into(),
                os::State::Paused => {
                    engine.reason_for(stage.id).map(|reason| reason.to_string()).unwrap_or_default()
                }
            };
            let list = if stage.state == os::State::Busy { &mut build.running } else { &mut build.waiting };
            list.push(StageState {
                pid: engine.os.pid_of(stage.id).unwrap_or(0),
                stage: stage.identity.program.clone(),
                file: stage.identity.shown_source().into(),
                memory_bytes: stage.resident,
                reason,
            });
        }
        builds.into_values().collect()
    }
}
