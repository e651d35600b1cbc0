//! Stops a build so that its locks are released, and tells whether it is still at work.

use super::half_written::HalfWritten;
use crate::{
    govern::os::{Activity, linux::witness::RunInfos},
    host::proc::{self, Fields, Stat},
};
use nix::{
    sys::signal::{Signal::*, kill},
    unistd::Pid,
};
use procfs::process::Process;
use std::collections::{BTreeSet, HashMap, HashSet};

const MOST_ROUNDS: usize = 20;

/// Sends SIGINT to every process of the build, as Ctrl-C would. They are stopped meanwhile, so that none begins a file unseen.
/// Those that are `to_terminate` get SIGTERM.
pub fn interrupt(half_written: &mut HalfWritten, to_terminate: &[i32]) {
    let mut stopped = BTreeSet::new();
    for _ in 0..MOST_ROUNDS {
        let new: Vec<i32> = descendants(&[std::process::id() as i32])
            .into_iter()
            .filter(|pid| stopped.insert(*pid))
            .collect();
        if new.is_empty() {
            break;
        }
        for pid in new {
            let _ = kill(Pid::from_raw(pid), SIGSTOP);
        }
    }
    half_written.note(stopped.iter().copied());
    for pid in &stopped {
        // A script's background jobs ignore SIGINT, and would go on to their next step.
        let ignores_it = Fields::of(*pid, "status")
            .is_some_and(|status| status.signals("SigIgn") >> (SIGINT as u32 - 1) & 1 == 1);
        let _ = kill(
            Pid::from_raw(*pid),
            if ignores_it || to_terminate.contains(pid) { SIGTERM } else { SIGINT },
        );
    }
    for pid in stopped {
        let _ = kill(Pid::from_raw(pid), SIGCONT);
    }
}

/// As they are at this moment, unlike the governor's list.
fn descendants(roots: &[i32]) -> Vec<i32> {
    let mut children = HashMap::<i32, Vec<i32>>::new();
    for (pid, stat) in proc::numbered("/proc").filter_map(|pid| Some((pid, Stat::of(pid)?))) {
        if !RunInfos::is_witness(&stat.name) {
            children.entry(stat.parent).or_default().push(pid);
        }
    }
    let mut found =
        roots.iter().flat_map(|root| children.remove(root).unwrap_or_default()).collect::<Vec<_>>();
    let mut next = 0;
    while let Some(pid) = found.get(next) {
        found.extend(children.remove(pid).unwrap_or_default());
        next += 1;
    }
    found
}

/// The process outside a container that has started it, or has added `pid` to it.
fn above_container(pid: i32) -> Option<i32> {
    let depth = |pid: i32| Some(Fields::of(pid, "status")?.container_depth());
    // A job's client connects as a container does, and is in none.
    let own = depth(pid).filter(|own| Some(*own) > depth(std::process::id() as i32))?;
    proc::lineage(pid, 0).find(|above| depth(*above).is_none_or(|outer| outer < own))
}

/// That of this process's descendants, or if any compile waits in a container, that of those containers.
pub fn activity(in_containers: &[i32]) -> Activity {
    let mut roots: Vec<i32> = in_containers.iter().filter_map(|pid| above_container(*pid)).collect();
    if roots.is_empty() {
        roots.push(std::process::id() as i32);
    }
    let stats: Vec<_> =
        descendants(&roots).into_iter().filter_map(|pid| Process::new(pid).ok()?.stat().ok()).collect();
    let parents: HashSet<i32> = stats.iter().map(|stat| stat.ppid).collect();
    let ticks =
        stats.iter().map(|stat| (stat.utime + stat.stime) as f64 + (stat.cutime + stat.cstime) as f64);
    Activity {
        cpu_secs: ticks.sum::<f64>() / procfs::ticks_per_second() as f64,
        leaves: stats.iter().filter(|stat| stat.state != 'Z' && !parents.contains(&stat.pid)).count(),
        is_any_at_work: stats.iter().any(|stat| matches!(stat.state, 'R' | 'D' | 't')),
    }
}
