//! Whether the node's governor is running, as something to converge.

use super::state::{self, State, Terms};
use crate::{
    converge::{Ledger, Plan, Privilege, Resource},
    host::{self, files},
};
use anyhow::{Context, Result, bail};
use rustix::process::{Pid, PidfdFlags, Signal, pidfd_open, pidfd_send_signal};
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

pub struct Governor {
    /// The settings to run the governor with, or `None` to stop it.
    wanted: Option<Terms>,
    /// Nobody asked for the governor, so failing to start it is only a warning.
    is_optional: bool,
    failure: Option<String>,
}

pub enum Step {
    Start(Terms),
    Stop(State),
}

impl fmt::Display for Step {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Start(_) => write!(f, "start the node's governor"),
            Self::Stop(_) => write!(f, "stop the node's governor"),
        }
    }
}

impl Governor {
    pub fn running(terms: Terms, is_optional: bool) -> Self {
        Self { wanted: Some(terms), is_optional, failure: None }
    }

    pub fn stopped() -> Self {
        Self { wanted: None, is_optional: false, failure: None }
    }
}

impl Resource for Governor {
    type Step = Step;
    const NAME: &'static str = "governor";

    fn plan(&self, _: &Ledger) -> Result<Plan<Step>> {
        Ok(match (&self.wanted, State::read(), &self.failure) {
            (_, None, Some(failure)) => {
                Plan::nothing(format!("not started, so the job count is the safe one: {failure}"))
            }
            (Some(terms), None, _) => Plan::of([Step::Start(terms.clone())]),
            (Some(terms), Some(state), _) => {
                let differs = (*terms != state.terms).then(|| {
                    "it is running with other settings; to change them, run `buildprep govern stop` first"
                        .to_owned()
                });
                Plan { notes: differs.into_iter().chain(state.limits).collect(), ..Plan::default() }
            }
            (None, state, _) => Plan::of(state.map(Step::Stop)),
        })
    }

    fn apply(&mut self, step: &Step, _: &mut Ledger) -> Result<()> {
        match step {
            Step::Stop(state) => stop(state),
            Step::Start(terms) => start(terms).or_else(|error| {
                if !self.is_optional {
                    return Err(error);
                }
                tracing::warn!("cannot {step}: {error:#}");
                self.failure = Some(format!("{error:#}"));
                Ok(())
            }),
        }
    }

    fn privilege(&self) -> Privilege {
        if self.is_optional { Privilege::Preferred } else { Privilege::Required }
    }
}

fn start(terms: &Terms) -> Result<()> {
    anyhow::ensure!(host::is_root(), "it needs root, and sudo is missing or said no");
    let log = state::runtime_file("govern.log");
    files::write_atomically(&log, "")?;
    let mut command = Command::new(std::env::current_exe()?);
    // Every setting is given, so no config is read. With no environment variables, a CI runner does not
    // take the governor for a leftover of the step.
    command.env_clear().args(["govern", "serve", "--quiet", "--config=/dev/null"]);
    command.arg(format!("--redo={}", terms.redo)).arg(format!("--job-memory={}B", terms.job_memory_bytes));
    command.arg(format!("--add-swap={}", terms.add_swap));
    command.args(terms.single_job.then_some("--disposable"));
    command.args(terms.only.iter().map(|cgroup| format!("--only={cgroup}")));
    command.args(terms.except.iter().map(|cgroup| format!("--except={cgroup}")));
    command.current_dir(host::system_root()).stdin(Stdio::null()).stdout(Stdio::null());
    host::sys::detached(command.stderr(File::options().append(true).open(&log)?));
    let (mut child, started) = (command.spawn()?, Instant::now());
    while State::read().is_none() {
        if child.try_wait()?.is_some() {
            bail!(
                "it ended at once: {}",
                fs::read_to_string(&log)?.trim().trim_start_matches("buildprep: error: ")
            );
        } else if started.elapsed() > LONGEST_WAIT {
            child.kill()?;
            bail!(
                "it did not come up in {} s; is {} full?",
                LONGEST_WAIT.as_secs(),
                host::runtime_folder().display()
            );
        }
        thread::sleep(POLL);
    }
    Ok(())
}

fn stop(state: &State) -> Result<()> {
    let pid = Pid::from_raw(state.pid as i32).context("its number is not known")?;
    // The process is checked after its pidfd is opened, so that the pidfd cannot be that of a later process.
    let Some(pidfd) = pidfd_open(pid, PidfdFlags::empty()).ok().filter(|_| state.is_alive()) else {
        return Ok(());
    };
    // Killing it loses only its report: the kernel lets every stage go on.
    for signals in [[Signal::TERM, Signal::CONT], [Signal::KILL; 2]] {
        signals.into_iter().for_each(|signal| _ = pidfd_send_signal(&pidfd, signal));
        let started = Instant::now();
        while state.is_alive() && started.elapsed() < LONGEST_WAIT {
            thread::sleep(POLL);
        }
    }
    Ok(())
}
