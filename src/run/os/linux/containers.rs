//! Watches the containers that a build asks a daemon for, so that they count in its report. It governs nothing.
//!
//! They are those that its claim has, or on a machine of one job all that begin to compile meanwhile.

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
        let scope = Scope { only_own_containers: true, owns_machine, ..Scope::default() };
        let driver = Driver::new(
            Node::new(Capabilities::default(), scope, epoch)?,
            history,
            EngineSettings::usual(false),
        );
        Ok(Self { driver, client, totals: Totals::default(), are_ungoverned: why_ungoverned.is_some() })
    }

    pub fn tick(&mut self, claimed: Vec<String>, emit: &mut impl FnMut(Event)) {
        self.driver.os.claimed = claimed;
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

    pub fn finish(mut self, ending: &mut Ending, emit: &mut impl FnMut(Event)) {
        self.driver.finish(&mut |event| self.totals.pass_on(event, emit));
        ending.evidence.ran_out_of_memory |= self.driver.os.has_lost_a_stage();
        if powers::is_on_another_kernel(self.client) {
            ending.evidence.remote_builder = Some(self.client.name);
        }
        ending.cpu_secs += self.totals.cpu_secs;
        ending.histories.push(self.driver.release());
    }
}

impl Totals {
    fn pass_on(&mut self, event: Event, emit: &mut impl FnMut(Event)) {
        match &event {
            Event::Tick(usage) => {
                self.usage = *usage;
                return;
            }

            Event::StageEnded(record) => self.cpu_secs += record.cpu_secs,
            _ => {}
        }
        emit(event);
    }
}
