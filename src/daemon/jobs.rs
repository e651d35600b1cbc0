//! The CI jobs that are running on this machine.
//!
//! A job is known by the process that its runner keeps for it. So a job needs no privilege to be counted,
//! and one that dies leaves nothing behind that could hold the governor.

use super::process_id::ProcessId;
use crate::host::processes;
use procfs::process::{Process, Stat};

fn parent_of(stat: &Stat) -> Option<Stat> {
    Process::new(stat.ppid).ok()?.stat().ok()
}

fn as_job(stat: &Stat) -> Option<ProcessId> {
    let is_child_of = |runner: &str| parent_of(stat).is_some_and(|parent| parent.comm == runner);
    let is_job = match stat.comm.as_str() {
        "Runner.Worker" => true,
        "su" | "bash" | "sh" => is_child_of("gitlab-runner"),
        "buildkite-agent" => is_child_of("buildkite-agent"),
        _ => false,
    };
    (is_job && stat.state != 'Z').then_some(ProcessId { pid: stat.pid as u32, start: stat.starttime })
}

pub(super) fn all() -> Vec<ProcessId> {
    processes::others().filter_map(|process| as_job(&process.stat().ok()?)).collect()
}

/// The job that this process is a part of.
pub(super) fn own() -> Option<ProcessId> {
    let myself = Process::myself().and_then(|process| process.stat()).ok();
    std::iter::successors(myself, parent_of).find_map(|stat| as_job(&stat))
}

/// Names a job to a process that is about to leave its tree.
pub const VARIABLE: &str = "BUILDPREP_JOB";

pub fn own_in_words() -> String {
    serde_json::to_string(&own()).unwrap_or_default()
}

/// True also where no job is named.
pub fn is_named_one_alive() -> bool {
    let named = std::env::var(VARIABLE).ok().and_then(|text| serde_json::from_str::<ProcessId>(&text).ok());
    named.is_none_or(|job| job.is_alive())
}
