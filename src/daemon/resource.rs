//! Whether the node's governor is running, as something to converge.

use super::{
    jobs,
    request::Request,
    state::{self, State, Terms},
};
use crate::{
    converge::{Ledger, Plan, Privilege, Resource},
    failure::refuse,
    host::{self, files, processes},
};
use anyhow::{Result, bail, ensure};
use rustix::process::{Pid, PidfdFlags, Signal, kill_process_group, pidfd_open, pidfd_send_signal};
use std::{
    fmt,
    fs::{self, File},
    process::{Command, Stdio},
    thread,
    time::{Duration, Instant},
};

/// A slow disk can hold the governor up for this long, as it starts or as it saves its profile.
const LONGEST_WAIT: Duration = Duration::from_secs(60);
const POLL: Duration = Duration::from_millis(5);

pub enum Goal {
    Running {
        terms: Terms,
        /// Otherwise a governor that a CI job starts ends with the last job, even if that one never asks it to.
        outlasts_job: bool,
        /// Nobody asked for the governor, so failing to start it is only a warning.
        is_optional: bool,
    },
    /// Its reports are up to date.
    Reported,
    /// It stops as soon as nothing but the caller's own job relies on it.
    Released,
    Stopped,
}

pub struct Governor {
    goal: Goal,
    /// A request leaves no mark that a plan could tell from an earlier one's.
    has_asked: bool,
    failure: Option<String>,
}

pub enum Step {
    Start(Terms),
    Keep(State),
    Report(State),
    Release(State),
    Stop(State),
}

impl fmt::Display for Step {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(match self {
            Self::Start(_) => "start the node's governor",
            Self::Keep(_) => "keep the node's governor running",
            Self::Report(_) => "get a report from the node's governor",
            Self::Release(_) => "stop the node's governor, once no other job relies on it",
            Self::Stop(_) => "stop the node's governor",
        })
    }
}

impl Governor {
    pub fn new(goal: Goal) -> Self {
        Self { goal, has_asked: false, failure: None }
    }

    fn ends_with_jobs(&self) -> bool {
        matches!(self.goal, Goal::Running { outlasts_job: false, .. }) && jobs::own().is_some()
    }

    fn is_optional(&self) -> bool {
        matches!(self.goal, Goal::Running { is_optional: true, .. })
    }

    fn plan_for_running(&self, terms: &Terms, state: State) -> Plan<Step> {
        let mut plan = Plan::default();
        if *terms != state.terms {
            plan.notes.push(
                "it is running with other settings; to change them, run `buildprep govern stop` first".into(),
            );
        }
        plan.notes.extend(state.limits.iter().cloned());
        if state
            .pending_stop
            .as_ref()
            .is_some_and(|stop| !(self.ends_with_jobs() && stop.waits_for_own_job()))
        {
            plan.steps.push(Step::Keep(state));
        }
        plan
    }

    /// Has the governor last for as long as the goal says.
    fn keep(&self, state: &State) -> Result<()> {
        let own_job = jobs::own();
        ask(state, |request| {
            request.stop = self.ends_with_jobs();
            request.released_by.retain(|job| Some(*job) != own_job);
        })
    }
}

impl Resource for Governor {
    type Step = Step;
    const NAME: &'static str = State::RESOURCE;

    fn plan(&self, _: &Ledger) -> Result<Plan<Step>> {
        Ok(match (&self.goal, State::read(), &self.failure) {
            (_, None, Some(failure)) => Plan::nothing(format!("not started: {failure}")),
            (Goal::Running { terms, .. }, None, _) => Plan::of([Step::Start(terms.clone())]),
            (Goal::Running { terms, .. }, Some(state), _) => self.plan_for_running(terms, state),
            (Goal::Released | Goal::Reported, Some(State { answered: None, .. }), _) => refuse!(
                "the node's governor is of an earlier release, and can neither report while it runs nor wait for other jobs; \
                 when no build needs it, end it with `buildprep govern stop --force`, and start it again"
            ),
            // What an earlier governor left must not pass for a report on this job.
            (Goal::Reported, None, _) if !self.has_asked => refuse!(
                "cannot report on the node's governor: it is not running; `buildprep govern stop --report FILE` writes the report that it left"
            ),
            (Goal::Released, Some(State { pending_stop: Some(stop), .. }), _) if self.has_asked => {
                Plan::nothing(stop.to_string())
            }
            (Goal::Released, state, _) => Plan::of(state.map(Step::Release)),
            (Goal::Reported, state, _) => Plan::of(state.filter(|_| !self.has_asked).map(Step::Report)),
            (Goal::Stopped, state, _) => Plan::of(state.map(Step::Stop)),
        })
    }

    fn apply(&mut self, step: &Step, _: &mut Ledger) -> Result<()> {
        self.has_asked = true;
        match step {
            Step::Start(terms) => match start(terms) {
                Ok(state) if self.ends_with_jobs() => self.keep(&state),
                Ok(_) => Ok(()),
                Err(error) if self.is_optional() => {
                    tracing::warn!("cannot {step}: {error:#}");
                    self.failure = Some(format!("{error:#}"));
                    Ok(())
                }
                Err(error) => Err(error),
            },
            Step::Keep(state) => self.keep(state),
            Step::Report(state) => ask(state, |request| request.is_for_a_report = true),
            Step::Release(state) => ask(state, |request| {
                request.stop = true;
                request.released_by.extend(jobs::own());
            }),
            Step::Stop(state) => {
                stop(state);
                Ok(())
            }
        }
    }

    fn privilege(&self) -> Privilege {
        if self.is_optional() { Privilege::Preferred } else { Privilege::Required }
    }
}

fn start(terms: &Terms) -> Result<State> {
    ensure!(host::is_root(), "it needs root, and sudo is missing or said no");
    let log = state::runtime_file("govern.log");
    files::write_atomically(&log, "")?;
    let mut command = Command::new(processes::own_program());
    // Every setting is given, so no config is read. With no environment variables, a CI runner does not
    // take the governor for a leftover of the step.
    command.env_clear().args(["govern", "supervise", "--"]);
    command.args(["govern", "serve", "--quiet", "--config=/dev/null"]);
    command.arg(format!("--redo={}", terms.redo)).arg(format!("--job-memory={}B", terms.job_memory_bytes));
    command.arg(format!("--add-swap={}", terms.add_swap));
    command.args(terms.single_job.then_some("--disposable"));
    command.args(terms.only.iter().map(|cgroup| format!("--only={cgroup}")));
    command.args(terms.except.iter().map(|cgroup| format!("--except={cgroup}")));
    command.current_dir(host::system_root()).stdin(Stdio::null()).stdout(Stdio::null());
    host::sys::detached(command.stderr(File::options().append(true).open(&log)?));
    let mut child = command.spawn()?;
    let started = Instant::now();
    loop {
        if let Some(state) = State::read() {
            return Ok(state);
        } else if child.try_wait()?.is_some() {
            bail!("it ended at once: {}", fs::read_to_string(&log)?.trim().replace("buildprep: error: ", ""));
        } else if started.elapsed() > LONGEST_WAIT {
            kill_process_group(Pid::from_child(&child), Signal::KILL)?;
            bail!(
                "it did not come up in {} s; is {} full?",
                LONGEST_WAIT.as_secs(),
                host::runtime_folder().display()
            );
        }
        thread::sleep(POLL);
    }
}

/// Sends a request, and waits until the governor has answered it or has ended.
fn ask(state: &State, change: impl FnOnce(&mut Request)) -> Result<()> {
    let number = Request::send(state, change)?;
    signal(state, Signal::CONT);
    ensure!(
        wait_until(|| !state.is_alive() || State::read().is_some_and(|now| now.answered >= Some(number))),
        "pid {} has not answered in {} s; `buildprep govern stop --force` ends it",
        state.pid,
        LONGEST_WAIT.as_secs()
    );
    Ok(())
}

fn stop(state: &State) {
    signal(state, Signal::TERM);
    signal(state, Signal::CONT);
    if !wait_until(|| !state.is_alive()) {
        // Killing it loses only its report: the kernel lets every stage go on.
        signal(state, Signal::KILL);
        wait_until(|| !state.is_alive());
    }
}

fn signal(state: &State, signal: Signal) {
    for process in state.processes() {
        let pidfd =
            Pid::from_raw(process.pid as i32).and_then(|pid| pidfd_open(pid, PidfdFlags::empty()).ok());
        // The process is checked after its pidfd is opened, so that the pidfd cannot be that of a later process.
        if let Some(pidfd) = pidfd
            && process.is_alive()
        {
            let _ = pidfd_send_signal(&pidfd, signal);
        }
    }
}

/// Returns whether it came true in time.
fn wait_until(is_so: impl Fn() -> bool) -> bool {
    let started = Instant::now();
    while !is_so() {
        if started.elapsed() > LONGEST_WAIT {
            return false;
        }
        thread::sleep(POLL);
    }
    true
}
