//! Watches the containers that a build asks a daemon for, so that they count in its report. It governs nothing.
//!
//! Nothing links a container to the client that asked for it. So on a machine that others share, the
//! containers count in the totals under aliases, and nothing of them is kept in the profile.

use super::powers;
use crate::{
    build_tools::clients::Client,
    converge::permissions::Permissions,
    daemon::State,
    govern::{
        Driver, EngineSettings,
        events::{Event, Usage},
        history::History,
        os::linux::{Capabilities, Node, Scope},
    },
    run::{os::ending::Ending, plan::RunPlan},
};
use anyhow::Result;
use std::time::Instant;

const UNOWNED: &str = "The figures and the targets built take in every container that began to compile meanwhile. \
    Some may be other users', so their files are not named. `buildprep run` inside the container reports on that build alone.";

pub struct Containers {
    driver: Driver<Node>,
    client: Client,
    totals: Totals,
    /// No governor reaches them.
    pub are_ungoverned: bool,
}

#[derive(Default)]
struct Totals {
    usage: Usage,
    cpu_secs: f64,
    has_unowned_stages: bool,
}

impl Containers {
    pub fn watch(client: Client, plan: &RunPlan, history: History, epoch: Instant) -> Result<Self> {
        let owns_machine = Permissions::decide(None, false).claim_every_compile
            || State::read().is_some_and(|state| state.terms.single_job);
        if plan.nice && !owns_machine {
            tracing::info!(
                "{}'s containers keep their priority, since some may be other users'",
                client.name
            );
        }
        let why_ungoverned = powers::why_out_of_reach(client);
        if let Some(reason) = &why_ungoverned {
            tracing::info!("{reason}");
        }
        let scope = Scope { only_new_containers: true, owns_machine, ..Scope::default() };
        let driver = Driver::new(
            Node::new(Capabilities::default(), scope, epoch)?,
            history,
            EngineSettings::usual(false),
        );
        Ok(Self { driver, client, totals: Totals::default(), are_ungoverned: why_ungoverned.is_some() })
    }

    pub fn tick(&mut self, emit: &mut impl FnMut(Event)) {
        self.driver.tick(&mut |event| self.totals.pass_on(event, emit));
    }

    /// A report has one series of ticks, so the containers' use is added to that of the build's own processes.
    pub fn add_usage_to(&self, usage: &mut Usage) {
        let more = self.totals.usage;
        usage.used_bytes += more.used_bytes;
        usage.budget_bytes = usage.budget_bytes.max(more.budget_bytes);
        usage.swapped_bytes += more.swapped_bytes;
        usage.running += more.running;
        usage.paused += more.paused;
    }

    /// `was_killed` says that the client ended as it does when its container's command is killed.
    pub fn finish(mut self, was_killed: bool, ending: &mut Ending, emit: &mut impl FnMut(Event)) {
        self.driver.finish(&mut |event| self.totals.pass_on(event, emit));
        let has_lost_a_stage = self.driver.os.has_lost_a_stage();
        if self.totals.has_unowned_stages && !was_killed {
            ending.evidence.has_unowned_kill = has_lost_a_stage;
        } else {
            ending.evidence.ran_out_of_memory |= has_lost_a_stage;
        }
        if powers::is_on_another_kernel(self.client) {
            ending.evidence.remote_builder = Some(self.client.name);
        }
        ending.cpu_secs += self.totals.cpu_secs;
        if self.totals.has_unowned_stages {
            ending.notes.push(UNOWNED.into());
        } else {
            ending.histories.push(self.driver.release());
        }
    }
}

impl Totals {
    fn pass_on(&mut self, event: Event, emit: &mut impl FnMut(Event)) {
        match &event {
            Event::Tick(usage) => {
                self.usage = *usage;
                return;
            }
            Event::CompileStarted { stage, .. } => self.has_unowned_stages |= stage.alias.is_some(),
            Event::StageEnded(record) => self.cpu_secs += record.cpu_secs,
            _ => {}
        }
        emit(event);
    }
}
