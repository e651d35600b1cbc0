//! When a build's time is up.

use crate::{failure::usage, host::caller};
use anyhow::Result;
use std::{
    str::FromStr,
    time::{Duration, SystemTime},
};

/// The most time that is kept back from a deadline, for the build to stop and the cache and reports to be written.
const LONGEST_MARGIN: Duration = Duration::from_secs(15);

/// What a deadline counts from.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Start {
    Now,
    Job,
    At(SystemTime),
}

impl FromStr for Start {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let text = text.trim().to_uppercase();
        let since_1970 = || {
            SystemTime::UNIX_EPOCH
                .checked_add(Duration::from_secs(text.trim_start_matches('@').parse().ok()?))
        };
        match text.as_str() {
            "NOW" => Ok(Self::Now),
            "JOB" => Ok(Self::Job),
            _ => since_1970()
                .or_else(|| humantime::parse_rfc3339_weak(&text).ok())
                .map(Self::At)
                .ok_or("write now, job, seconds since 1970, or a time in UTC like 2026-01-31T08:00:00Z"),
        }
    }
}

/// The moment at which the build must be stopped, for `run` to have ended within `limit`.
pub fn end(start: Start, limit: Duration) -> Result<SystemTime> {
    if limit.is_zero() {
        usage!("--deadline 0 leaves no time to build; write it like 5h30m");
    }
    let start = match (start, job_start()) {
        (Start::Now, _) => SystemTime::now(),
        (Start::At(time), _) | (Start::Job, Some(time)) => time.min(SystemTime::now()),
        (Start::Job, None) => usage!(
            "cannot tell when this job started, which GitHub Actions and GitLab CI show; save `date +%s` in its first step, and give that to --deadline-from"
        ),
    };
    Ok(start + limit - LONGEST_MARGIN.min(limit / 20))
}

fn job_start() -> Option<SystemTime> {
    let of_gitlab = || humantime::parse_rfc3339_weak(&caller::var("CI_JOB_STARTED_AT")?).ok();
    // GitHub's runner empties its temporary folder for each job, and creates the event file's folder in
    // it before the first step. That folder's creation time is therefore the job's start.
    let of_github = || caller::path("GITHUB_EVENT_PATH")?.parent()?.metadata().ok()?.created().ok();
    of_gitlab().or_else(of_github)
}
