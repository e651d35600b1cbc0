//! The governor's own process.

use super::state::{self, BuildState, StageState, State, Terms};
use crate::{
    converge::Lock,
    failure::refuse,
    govern::{
        Engine, Order, USUAL_INTERVALS,
        events::Event,
        os::{
            self,
            linux::{Node, Reach, Scope, Wakeups},
        },
        profile,
    },
    host::{self, files, processes},
    report::{Ending, Format, Recorder},
};
use anyhow::{Context, Result};
use nix::sys::{
    mman::{MlockAllFlags, mlockall},
    resource::{Resource, getrlimit, setrlimit},
    signal::Signal::*,
};
use std::{
    collections::BTreeMap,
    path::Path,
    time::{Duration, Instant, SystemTime},
};

/// Builds on a node are of any project, so they share one part of the profile.
const PROJECT: &str = "node";
const TELLS_EVERY: Duration = Duration::from_millis(500);

/// Governs until it is told to stop.
pub fn serve(terms: Terms) -> Result<()> {
    if !host::is_root() {
        refuse!(
            "the node's governor needs root; run it with sudo, or use `buildprep run` for one build of your own"
        );
    }
    let Some(_only_one) = Lock::try_take(&state::runtime_file("govern.lock"))? else {
        refuse!("the node's governor is already running; see `buildprep govern status`");
    };
    Format::ALL.into_iter().try_for_each(|format| files::remove_if_present(&state::report_file(format)))?;
    let reach = Reach::rehearse(terms.redo).context("this kernel cannot pause processes safely")?;
    let wakeups = Wakeups::on([SIGTERM, SIGINT, SIGHUP, SIGCHLD].into_iter().collect())?;
    let scope = Scope { only: terms.only.clone(), except: terms.except.clone(), only_new_containers: false };
    let state = first_state(terms, reach);
    state.limits.iter().for_each(|limit| tracing::warn!("{limit}"));

    let profile_file = host::state_folder().join("profile.json");
    let mut history = profile::history(Some(&profile_file), PROJECT, state.terms.job_memory_bytes);
    history.keeps_peaks = true;
    let mut engine = Engine::new(Node::new(reach, scope, Instant::now())?, history, true, USUAL_INTERVALS);
    let recorder = Recorder::start(Vec::new(), PROJECT, &[], vec![host::system_root()]);
    let mut telling = Telling { state, recorder, cpu_seconds: 0.0, told: None, told_at: Instant::now() };
    protect_itself();
    loop {
        let interval = engine.step(&mut |event| telling.record(event));
        telling.publish(&engine);
        let signals = wakeups.wait(interval, &engine.os.endings())?;
        if signals.iter().any(|signal| signal != SIGCHLD) {
            break;
        } else if signals.contains(SIGCHLD) {
            Wakeups::reap().for_each(drop);
        }
    }

    let (history, node) = engine.finish(&mut |event| telling.record(event));
    // Every stage goes on before any disk is waited for.
    drop(node);
    if let Err(error) = profile::save(&profile_file, PROJECT, history.learned()) {
        tracing::warn!("cannot save what was learned: {error:#}");
    }
    let ending =
        Ending { exit_code: Some(0), governed: true, cpu_seconds: telling.cpu_seconds, ..Ending::default() };
    let report = telling.recorder.finish(ending);
    tracing::info!("{}", report.headline());
    for format in Format::ALL {
        files::write_atomically(&state::report_file(format), &report.text(format)?)?;
    }
    files::remove_if_present(&state::state_file())
}

fn first_state(terms: Terms, reach: Reach) -> State {
    let sees_kernel_threads = std::fs::read("/proc/2/comm").is_ok_and(|name| name == b"kthreadd\n");
    let sees_whole_machine = sees_kernel_threads || host::container().is_none();
    let sees_all_cgroups = || {
        Path::new("/proc/1/ns/cgroup").read_link().ok() == Path::new("/proc/self/ns/cgroup").read_link().ok()
    };
    let limits = [
        (
            !sees_kernel_threads,
            "it is in a PID namespace of its own, as in a container, and sees only the compilers in there; for the whole machine, run it on the host or with the host's PID namespace",
        ),
        (
            sees_kernel_threads && !sees_all_cgroups(),
            "it cannot see other containers' memory limits, and keeps only to the machine's; give it the host's cgroup namespace",
        ),
        (!reach.allows.page_out, "it may not move compiles to swap; give it CAP_SYS_NICE"),
        (terms.redo && !reach.allows.redo, "ptrace is forbidden, so no compile can be redone"),
    ];
    State {
        pid: std::process::id(),
        process_start: processes::start_time(std::process::id()).unwrap_or(0),
        since: humantime::format_rfc3339_seconds(SystemTime::now()).to_string(),
        terms,
        sees_whole_machine,
        limits: limits.into_iter().filter(|(applies, _)| *applies).map(|(_, text)| text.into()).collect(),
        ..State::default()
    }
}

/// It has to act just when memory is shortest and every CPU is taken. Each of these may be refused
/// in a container, and it then does without.
fn protect_itself() {
    let _ = std::fs::write("/proc/self/oom_score_adj", "-900");
    let _ = rustix::process::setpriority_process(None, -10);
    // Only the pages in use: locking future ones would make allocations fail at RLIMIT_MEMLOCK.
    let _ = mlockall(MlockAllFlags::MCL_CURRENT);
    if let Ok((_, most)) = getrlimit(Resource::RLIMIT_NOFILE) {
        let _ = setrlimit(Resource::RLIMIT_NOFILE, most, most);
    }
}

/// Takes events to the report and to the state file.
struct Telling {
    state: State,
    recorder: Recorder,
    cpu_seconds: f64,
    told: Option<State>,
    told_at: Instant,
}

impl Telling {
    fn record(&mut self, event: Event) {
        match &event {
            Event::Ended(stage) => self.cpu_seconds += stage.cpu_seconds,
            Event::MadeWay { failure: None, order: Order::Redo, .. } => self.state.redone += 1,
            Event::MadeWay { failure: None, .. } => self.state.paged_out += 1,
            _ => {}
        }
        self.recorder.record(event);
    }

    fn publish(&mut self, engine: &Engine<Node>) {
        if self.told.is_some() && self.told_at.elapsed() < TELLS_EVERY {
            return;
        }
        self.told_at = Instant::now();
        self.state.builds = builds(engine);
        if self.told.as_ref() != Some(&self.state) {
            // Governing matters more than telling, and /run may be full.
            let text = serde_json::to_string(&self.state).unwrap_or_default();
            let written = files::write_atomically(&state::state_file(), &text);
            self.told = Some(written.map_or_else(|_| State::default(), |()| self.state.clone()));
        }
    }
}

fn builds(engine: &Engine<Node>) -> Vec<BuildState> {
    let mut builds = BTreeMap::new();
    for stage in engine.stages() {
        let budget = &engine.budgets()[stage.budget];
        let build = builds.entry(&stage.build).or_insert_with(|| BuildState {
            name: stage.build.to_string(),
            memory_bytes: budget.used,
            budget_bytes: budget.memory,
            cpus: budget.cpus,
            ..BuildState::default()
        });
        let list = if stage.state == os::State::Busy { &mut build.running } else { &mut build.waiting };
        let (program, source) = (stage.identity.program.clone(), stage.identity.source.clone());
        list.push(StageState { stage: program, file: source, memory_bytes: stage.resident });
    }
    builds.into_values().collect()
}
