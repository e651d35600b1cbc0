//! The engines of one run: one for the build's own processes, and one that only watches the
//! containers that it asks a daemon for. Both feed one report.
//!
//! Nothing links a container to the client that asked for it. So on a machine that others share, the
//! containers count in the totals under aliases, and nothing of them is kept in the profile.

use super::{plan::Plan, refusals::Refusals, remote};
use crate::{
    compiler::CommandLine,
    converge::permissions::Permissions,
    daemon::State,
    docker,
    govern::{
        Engine, History, USUAL_INTERVALS,
        events::{Event, Usage},
        history::profile,
        os::linux::{Capabilities, Node, Scope, Tree, witness::RunInfo},
    },
    report::{Ending, Evidence, Recorder, Report, Use},
    run::command::{Build, BuildObserver},
};
use anyhow::Result;
use std::{collections::HashSet, time::Instant};

const UNOWNED_CONTAINERS: &str = "The figures and the targets built take in every container that began to compile meanwhile. \
    Some may be other users', so their files are not named. `buildprep run` inside the container reports on that build alone.";
/// A container's client exits so when the container's command was killed.
const KILLED: i32 = 137;

pub struct Watch<'a> {
    pub tree: Engine<Tree>,
    pub build: &'a Build,
    plan: &'a Plan,
    epoch: Instant,
    containers: Option<Engine<Node>>,
    tally: Tally<'a>,
    /// The build has handed work to a daemon that no governor reaches.
    has_escaped: bool,
    /// The client of a daemon whose compilers cannot even be seen.
    remote_builder: Option<&'static str>,
}

struct Tally<'a> {
    observer: &'a mut dyn BuildObserver,
    recorder: Recorder,
    refusals: Refusals,
    has_own_stages: bool,
    in_containers: Usage,
    container_cpu_seconds: f64,
    has_unowned_stages: bool,
    /// The names, as shown, of the files with which a build system in a container has tested its compiler.
    probes: HashSet<String>,
}

impl<'a> Watch<'a> {
    pub fn new(
        build: &'a Build,
        plan: &'a Plan,
        run_info: RunInfo,
        observer: &'a mut dyn BuildObserver,
    ) -> Result<Self> {
        let history = profile::history(build.profile.as_deref(), &build.project, build.compile_memory);
        let epoch = Instant::now();
        let tree = Engine::new(
            Tree::new(plan.capabilities, run_info, epoch)?,
            history,
            run_info.governs,
            USUAL_INTERVALS,
        )
        .recorded_if_asked();
        let tally = Tally {
            observer,
            recorder: build.recorder(plan.is_governed_from_above),
            refusals: Refusals::new(),
            has_own_stages: false,
            in_containers: Usage::default(),
            container_cpu_seconds: 0.0,
            has_unowned_stages: false,
            probes: HashSet::new(),
        };
        Ok(Self {
            tree,
            build,
            plan,
            epoch,
            containers: None,
            tally,
            has_escaped: false,
            remote_builder: None,
        })
    }

    /// Returns the seconds until the next tick is due.
    pub fn tick(&mut self) -> f64 {
        if let Some(containers) = &mut self.containers {
            containers.step(&mut |event| self.tally.record_of_container(event));
        }
        self.tree.update_disk_rooms(self.tally.recorder.disk_rooms());
        let interval = self.tree.step(&mut |event| self.tally.record(event));
        for call in self.tree.os.nvcc_calls.drain(..) {
            self.tally.observer.nvcc_started(&call);
        }
        let programs = std::mem::take(&mut self.tree.os.programs);
        let client = programs.iter().find_map(|program| remote::client_named(program));
        if let Some(client) = client.or(self.plan.remote_builder).filter(|_| self.containers.is_none()) {
            self.follow_into_containers(client);
        }
        interval
    }

    fn follow_into_containers(&mut self, client: &'static str) {
        let owns_machine = Permissions::decide(None, false).claim_every_compile
            || State::read().is_some_and(|state| state.terms.single_job);
        if self.build.nice && !owns_machine {
            tracing::info!("{client}'s containers keep their priority, since some may be other users'");
        }
        let scope = Scope { only_new_containers: true, owns_machine, ..Scope::default() };
        let node = Node::new(Capabilities::default(), scope, self.epoch).ok();
        let history =
            profile::history(self.build.profile.as_deref(), &self.build.project, self.build.compile_memory);
        self.containers = node.map(|node| Engine::new(node, history, false, USUAL_INTERVALS));
        if client.starts_with("docker") && !docker::shares_this_kernel() {
            self.remote_builder = Some(client);
        } else if client.starts_with("docker") {
            let roots = docker::configured_roots().into_iter().filter(|root| root.exists());
            for root in roots {
                self.tally.recorder.watch_disk(Use::Docker, root);
            }
        }
        if let Some(reason) = remote::why_ungoverned(client) {
            self.has_escaped = true;
            if self.plan.reason_for_fixed_count.is_none() {
                tracing::warn!("{reason}; until then, use --no-govern if it takes MAX_JOBS from here");
            }
        }
    }

    /// Pauses every stage and takes the progress display off the terminal, before buildprep stops for Ctrl-Z.
    pub fn prepare_to_stop(&mut self) {
        self.tree.pause_all(&mut |event| self.tally.record(event));
        self.tally.recorder.leave_the_terminal();
    }

    pub fn finish(mut self, mut ending: Ending) -> Report {
        let (mut histories, mut has_unowned_kill) = (Vec::new(), false);
        if let Some(containers) = self.containers {
            let (history, node) = containers.finish(&mut |event| self.tally.record_of_container(event));
            if self.tally.has_unowned_stages && ending.exit_code != Some(KILLED) {
                has_unowned_kill = node.has_lost_a_stage();
            } else {
                ending.out_of_memory |= node.has_lost_a_stage();
            }
            if !self.tally.has_unowned_stages {
                histories.push(history);
            }
        }
        let (history, mut tree) = self.tree.finish(&mut |event| self.tally.record(event));
        let (ceiling, remote_builder) = (tree.ceilings.0.take(), self.remote_builder);
        // Dropping the tree resumes any paused stage. That comes before the profile and the report,
        // which wait on disks.
        drop(tree);
        ending.evidence =
            Evidence { ceiling, remote_builder, has_unowned_kill, ..self.tally.refusals.evidence() };
        histories.push(history);
        if ending.exit_code != Some(0) {
            histories.iter_mut().for_each(History::distrust_this_run);
        }
        let learned = histories.iter().flat_map(History::learned);
        if let Some(Err(error)) =
            self.build.profile.as_ref().map(|path| profile::save(path, &self.build.project, learned))
        {
            tracing::warn!("cannot save what was learned: {error:#}");
        }
        let has_governor = self.plan.capabilities.allows.pause || self.plan.is_governed_from_above;
        ending.governed = has_governor && (self.tally.has_own_stages || !self.has_escaped);
        ending.cpu_seconds += self.tally.container_cpu_seconds;
        let mut report = self.tally.recorder.finish(ending);
        if self.tally.has_unowned_stages {
            report.advice.push(UNOWNED_CONTAINERS.into());
        }
        report
    }
}

impl Tally<'_> {
    fn record(&mut self, mut event: Event) {
        self.has_own_stages |= matches!(event, Event::Ended(_));
        if let Event::Tick(usage) = &mut event {
            let more = self.in_containers;
            usage.memory += more.memory;
            usage.budget = usage.budget.max(more.budget);
            usage.swap += more.swap;
            usage.running += more.running;
            usage.paused += more.paused;
            self.refusals.note(usage);
        }
        self.observer.event(&event);
        self.recorder.record(event);
    }

    fn record_of_container(&mut self, event: Event) {
        match &event {
            Event::Tick(usage) => return self.in_containers = *usage,
            Event::Began { stage, .. } => {
                self.has_unowned_stages |= stage.alias.is_some();
                if CommandLine::is_probe_file(&stage.path) {
                    self.probes.insert(stage.shown_source().into());
                }
            }
            Event::Ended(stage) => self.container_cpu_seconds += stage.cpu_seconds,
            _ => {}
        }
        // Behind an alias, the observer could not tell a probe, whose targets are not the build's.
        if !matches!(&event, Event::Ended(stage) if self.probes.contains(&stage.file)) {
            self.observer.event(&event);
        }
        self.recorder.record(event);
    }
}
