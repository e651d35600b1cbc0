//! What the node's governor tells everybody else. Any user can read it, so on a machine that lasts it names
//! no file and no container.

use super::process_id::ProcessId;
use crate::{
    host::{self, files},
    report::{Format, Standing},
    text::{count, join},
    units::{MIB, Size},
};
use anyhow::Result;
use serde::{Deserialize, Serialize};
use std::{fmt, path::PathBuf};

/// The settings that the node's governor runs with, every default filled in.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Terms {
    pub only: Vec<String>,
    pub except: Vec<String>,
    pub redo: bool,
    pub add_swap: bool,
    pub job_memory_bytes: u64,
    /// The machine serves one job, which may see the name of every file and container.
    pub single_job: bool,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct State {
    pub pid: u32,
    /// When the process started. With `pid`, this tells it from a later process of the same number.
    pub process_start: u64,
    /// The process that starts the governor again if it crashes, after `govern start`.
    pub supervisor: Option<ProcessId>,
    /// The number of the last request that it has answered. A governor of release 0.1 takes none.
    pub answered: Option<u64>,
    pub pending_stop: Option<PendingStop>,
    pub since: String,
    #[serde(flatten)]
    pub terms: Terms,
    /// False in a container that has a PID namespace of its own.
    pub sees_whole_machine: bool,
    /// Without ptrace, some stages cannot be paused safely.
    pub lacks_ptrace: bool,
    /// What the governor cannot see or do on this machine.
    pub limits: Vec<String>,
    /// The governor's latest warnings about disks and swap.
    pub notes: Vec<String>,
    pub builds: Vec<BuildState>,
    pub redone: u32,
    pub paged_out: u32,
}

/// The governor will stop once these have ended.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct PendingStop {
    pub ci_jobs: usize,
    pub runs: usize,
    pub builds: usize,
    /// The CI jobs that it does not wait for.
    pub released_by: Vec<ProcessId>,
}

/// One user's stages in one cgroup.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct BuildState {
    pub name: String,
    pub memory_bytes: u64,
    /// The most that stages could hold under its tightest limit, which other builds may share.
    pub budget_bytes: u64,
    pub cpus: u32,
    #[serde(flatten)]
    pub standing: Standing,
    pub running: Vec<StageState>,
    pub waiting: Vec<StageState>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct StageState {
    pub pid: i32,
    pub stage: String,
    pub file: String,
    pub memory_bytes: u64,
    /// Why it waits. Empty for a stage that runs.
    pub reason: String,
}

pub(super) fn runtime_file(name: &str) -> PathBuf {
    host::runtime_folder().join(name)
}

pub(super) fn state_file() -> PathBuf {
    runtime_file("govern.json")
}

pub(super) fn report_file(format: Format) -> PathBuf {
    runtime_file(match format {
        Format::Json => "govern-report.json",
        Format::Html => "govern-report.html",
        Format::Markdown => "govern-report.md",
    })
}

/// The report that the governor wrote when it was last asked for one, or was stopped.
pub fn last_report(format: Format) -> Result<Option<String>> {
    files::read_text(&report_file(format), 64 * MIB)
}

impl State {
    /// The name of the governor among the resources.
    pub const RESOURCE: &str = "governor";

    /// Returns `None` unless the governor is running.
    pub fn read() -> Option<Self> {
        let state: Self = serde_json::from_str(&files::read_text(&state_file(), 16 * MIB).ok()??).ok()?;
        state.is_alive().then_some(state)
    }

    /// The governor's processes, the supervisor first.
    pub(super) fn processes(&self) -> impl Iterator<Item = ProcessId> {
        self.supervisor.into_iter().chain([ProcessId { pid: self.pid, start: self.process_start }])
    }

    /// The process that lasts from the governor's start to its stop.
    pub(super) fn leader(&self) -> ProcessId {
        self.processes().next().unwrap_or_default()
    }

    pub(super) fn is_alive(&self) -> bool {
        self.processes().any(|process| process.is_alive())
    }

    /// Whether a job count may rely on the governor. With `only` or `except`, a build may well be out of its reach.
    pub fn covers_every_build(&self) -> bool {
        let reaches_all = self.terms.only.is_empty() && self.terms.except.is_empty() && !self.lacks_ptrace;
        reaches_all && self.pending_stop.as_ref().is_none_or(PendingStop::waits_for_own_job)
    }

    /// Whether the job count of a build that Docker runs may rely on the governor.
    pub fn covers_every_container(&self) -> bool {
        self.covers_every_build() && self.sees_whole_machine
    }

    /// Puts the real names in place of the aliases, for the stages that this user may see.
    #[cfg(target_os = "linux")]
    pub fn with_real_names(mut self) -> Self {
        for build in &mut self.builds {
            for stage in build.running.iter_mut().chain(&mut build.waiting) {
                if let Some(names) = crate::govern::os::linux::RealNames::of(stage.pid, &stage.stage) {
                    build.name = names.build;
                    stage.file = names.source;
                }
            }
        }
        self
    }

    pub fn running(&self) -> usize {
        self.builds.iter().map(|build| build.running.len()).sum()
    }

    pub fn waiting(&self) -> usize {
        self.builds.iter().map(|build| build.waiting.len()).sum()
    }
}

impl PendingStop {
    /// Whether this process is part of a CI job that the governor will outlast.
    pub(super) fn waits_for_own_job(&self) -> bool {
        #[cfg(target_os = "linux")]
        return super::jobs::own().is_some_and(|job| !self.released_by.contains(&job));
        #[cfg(windows)]
        false
    }
}

impl fmt::Display for PendingStop {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let kinds = [(self.ci_jobs, "CI job"), (self.runs, "`run` command"), (self.builds, "build")];
        let present = kinds.into_iter().filter(|(number, _)| *number > 0);
        write!(
            f,
            "it goes on for {}, and then stops by itself; `buildprep govern stop --force` stops it now",
            join(present.map(|(number, noun)| count(number, noun)), " and ")
        )
    }
}

impl fmt::Display for State {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(
            f,
            "running since {} as pid {}, with {} in sight",
            self.since,
            self.pid,
            count(self.builds.len(), "build")
        )
    }
}

impl fmt::Display for BuildState {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let held = Size(self.memory_bytes);
        let budget = Size(self.budget_bytes);
        write!(f, "{}: {}; {held} of {budget}, {}", self.name, self.standing, count(self.cpus, "CPU"))
    }
}
