//! Takes the engine's events to the report and to the state file.

use super::state::{self, BuildState, StageState, State};
use crate::{
    govern::{
        Driver, Reason,
        events::Event,
        model::{snapshot, stage::Identity},
        os::linux::Node,
    },
    host::files,
    report::{Outcome, Recorder, Report, Subject},
};
use std::{collections::BTreeMap, rc::Rc};

/// The time between writes of the state file.
const PUBLISH_INTERVAL_SECS: f64 = 0.5;
const MOST_NOTES: usize = 10;

pub struct Publisher {
    pub state: State,
    pub recorder: Recorder,
    /// The stage that last came short of swap, and its size, until the caller takes it.
    pub short_of_swap: Option<(Rc<Identity>, u64)>,
    published: State,
    publish_at: f64,
}

impl Publisher {
    pub fn new(state: State) -> Self {
        Self {
            state,
            recorder: Recorder::for_the_node(),
            short_of_swap: None,
            published: State::default(),
            publish_at: 0.0,
        }
    }

    pub fn record(&mut self, event: Event) {
        match event {
            Event::ShortOfSwap { stage, size, .. } if self.state.terms.add_swap => {
                self.short_of_swap = Some((stage, size))
            }
            event => self.recorder.record(event),
        }
    }

    pub fn publish(&mut self, driver: &Driver<Node>) {
        if self.recorder.now() < self.publish_at {
            return;
        }
        self.publish_at = self.recorder.now() + PUBLISH_INTERVAL_SECS;
        self.state.builds = self.builds(driver);
        self.state.redone = self.recorder.redone;
        self.state.paged_out = self.recorder.paged_out;
        let notes = self.recorder.notes();
        self.state.notes = notes[notes.len().saturating_sub(MOST_NOTES)..].to_vec();
        if self.published == self.state {
            return;
        }
        // A failed write is only tried again: /run may be full, and governing matters more than the state file.
        let text = serde_json::to_string(&self.state).unwrap_or_default();
        if files::write_atomically(&state::state_file(), &text).is_ok() {
            self.published = self.state.clone();
        }
    }

    /// The report on all that has ended so far.
    pub fn report(&self) -> Report {
        let subject = Subject { is_the_node: true, project: "node".into(), ..Subject::default() };
        let outcome = Outcome {
            exit_code: Some(0),
            governed: true,
            cpu_secs: self.recorder.stage_cpu_secs(),
            // Nobody was reading the governor's log, so its warnings go into the report.
            notes: self.recorder.notes().into(),
            ..Outcome::default()
        };
        Report::new(subject, &self.recorder, outcome)
    }

    fn builds(&mut self, driver: &Driver<Node>) -> Vec<BuildState> {
        let engine = driver.engine();
        let mut builds = BTreeMap::new();
        for stage in engine.stages() {
            let budget = &engine.budgets()[stage.budget];
            let build = builds.entry(&stage.build).or_insert_with(|| BuildState {
                name: stage.build.to_string(),
                memory_bytes: budget.used_bytes,
                budget_bytes: budget.limit_bytes,
                cpus: budget.cpus,
                standing: self.recorder.standing_of(&stage.build).unwrap_or_default(),
                ..BuildState::default()
            });
            let reason = match stage.state {
                snapshot::State::Busy => String::new(),
                snapshot::State::Asleep => Reason::Blocked.to_string(),
                snapshot::State::Stopped => "somebody else has stopped it".into(),
                snapshot::State::Paused => {
                    engine.reason_for(stage.id).map(|reason| reason.to_string()).unwrap_or_default()
                }
            };
            let list =
                if stage.state == snapshot::State::Busy { &mut build.running } else { &mut build.waiting };
            list.push(StageState {
                pid: driver.os.pid_of(stage.id).unwrap_or(0),
                stage: stage.identity.program.clone(),
                file: stage.identity.shown_source().into(),
                memory_bytes: stage.resident_bytes,
                reason,
            });
        }
        builds.into_values().collect()
    }
}
