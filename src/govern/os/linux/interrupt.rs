//! Stops a build so that running it again is safe: its locks are released, and no half-written file passes for a whole one.

use crate::{
    govern::{
        model::stage::Kind,
        os::{Activity, linux::witness::RunInfos},
    },
    host::{
        files,
        proc::{self, Fields, Stat},
    },
};
use nix::{
    sys::signal::{Signal::*, kill},
    unistd::Pid,
};
use procfs::process::{FDPermissions, FDTarget, Process};
use std::{
    collections::{BTreeMap, BTreeSet, HashMap, HashSet},
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
    time::{Duration, SystemTime},
};

/// Beside the stages, these write a build's products in place.
const WRITERS: &[&str] = &["as", "ar", "ranlib", "strip", "objcopy", "fatbinary", "patchelf"];
/// A file of one of these kinds is a product, whatever writes it.
const PRODUCTS: &[&str] = &["o", "so", "a", "whl", "cubin", "fatbin", "ptx"];
const COARSEST_FILE_CLOCK: Duration = Duration::from_secs(2);
const MOST_ROUNDS: usize = 20;

/// The products that processes were writing when they were told to end, with their inodes.
pub struct HalfWritten {
    inodes: BTreeMap<PathBuf, u64>,
    /// A file that is older than this was opened, and not written.
    since: SystemTime,
}

impl Default for HalfWritten {
    fn default() -> Self {
        Self { inodes: BTreeMap::new(), since: SystemTime::now() - COARSEST_FILE_CLOCK }
    }
}

impl HalfWritten {
    pub fn note(&mut self, pids: impl IntoIterator<Item = i32>) {
        for process in pids.into_iter().filter_map(|pid| Process::new(pid).ok()) {
            // A script goes by its own name, and a link by its program's.
            let names = [proc::program_name(process.pid), Stat::of(process.pid).map(|stat| stat.name)];
            let is_a_tool = (names.iter().flatten())
                .any(|name| Kind::of(name).is_some() || name.split('-').any(|word| WRITERS.contains(&word)));
            // A tool inherits its parent's logs and locks.
            let parent = process.stat().and_then(|stat| Process::new(stat.ppid));
            let inherited = parent.map(|parent| written_by(&parent)).unwrap_or_default();
            for path in written_by(&process) {
                if is_a_product(&path) || (is_a_tool && !inherited.contains(&path)) {
                    let seen_from_here = Path::new(&format!("/proc/{}/root", process.pid))
                        .join(path.strip_prefix("/").unwrap_or(&path));
                    self.inodes.extend(inode_of(&seen_from_here).map(|inode| (path, inode)));
                }
            }
        }
    }

    pub fn remove(&mut self) {
        for (path, inode) in std::mem::take(&mut self.inodes) {
            if inode_of(&path) == Some(inode)
                && files::modified(&path) >= Some(self.since)
                && std::fs::remove_file(&path).is_ok()
            {
                tracing::debug!("removed {}, which was half written", path.display());
            }
        }
    }
}

/// A library's version may follow its kind, as in libx.so.1.
fn is_a_product(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    let unversioned = name.trim_end_matches(|letter: char| letter.is_ascii_digit() || letter == '.');
    let kind = if unversioned.ends_with(".so") { unversioned } else { &name }.rsplit_once('.');
    kind.is_some_and(|(_, kind)| PRODUCTS.contains(&kind))
}

fn inode_of(path: &Path) -> Option<u64> {
    Some(path.symlink_metadata().ok().filter(|about| about.is_file())?.ino())
}

fn written_by(process: &Process) -> Vec<PathBuf> {
    let written =
        process.fd().into_iter().flatten().flatten().filter(|fd| fd.mode().contains(FDPermissions::WRITE));
    written.filter_map(|fd| if let FDTarget::Path(path) = fd.target { Some(path) } else { None }).collect()
}

/// Sends SIGINT to every process of the build, as Ctrl-C would. They are stopped meanwhile, so that none begins a file unseen.
pub fn interrupt(half_written: &mut HalfWritten) {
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
        let _ = kill(Pid::from_raw(*pid), if ignores_it { SIGTERM } else { SIGINT });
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
