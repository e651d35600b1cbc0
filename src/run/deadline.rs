//! When a build's time is up.

use crate::{
    failure::usage,
    host::{caller, slurm},
};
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
                .or_else(|| time_in(&text))
                .map(Self::At)
                .ok_or("write now, job, seconds since 1970, or a time like 2026-01-31T08:00:00Z"),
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
            "cannot tell when this job started, which GitHub Actions, GitLab CI and Slurm show; save `date +%s` in its first step, and give that to --deadline-from"
        ),
    };
    let limit = slurm::end().map_or(limit, |end| limit.min(end.duration_since(start).unwrap_or_default()));
    Ok(start + limit - LONGEST_MARGIN.min(limit / 20))
}

/// A time with no zone offset is in UTC.
fn time_in(text: &str) -> Option<SystemTime> {
    let text = text.trim();
    text.parse::<jiff::Timestamp>()
        .map(SystemTime::from)
        .ok()
        .or_else(|| humantime::parse_rfc3339_weak(text).ok())
}

fn job_start() -> Option<SystemTime> {
    let of_gitlab = || time_in(&caller::var("CI_JOB_STARTED_AT")?);
    // GitHub's runner empties its temporary folder for each job, and creates the event file's folder in
    // it before the first step. That folder's creation time is therefore the job's start.
    let of_github = || caller::path("GITHUB_EVENT_PATH")?.parent()?.metadata().ok()?.created().ok();
    of_gitlab().or_else(of_github).or_else(slurm::start)
}

#[cfg(test)]
#[test]
fn a_start_may_have_a_zone_offset() {
    let starts = [
        "2026-01-31T08:00:00Z",
        "2026-01-31T09:00:00+01:00",
        "2026-01-31 02:30:00-0530",
        "2026-01-31 08:00:00",
    ];
    assert_eq!(starts.map(str::parse), ["1769846400".parse::<Start>(); 4]);
}
