//! Keeps track of the build's processes for as little CPU as can be.
//!
//! /proc is listed only when a process has started somewhere, and each process's size is one
//! read from a file that stays open.

use crate::units::KIB;
use std::{
    collections::{BTreeMap, HashSet},
    fs::{self, File},
    os::unix::fs::FileExt,
    time::{Duration, Instant},
};

/// Between `fork` and `exec` a process still has its parent's name, so it is read again for this long.
const YOUTH: Duration = Duration::from_millis(300);
/// How often everything is read, whether or not it seems to have changed.
const FULL_LOOK: Duration = Duration::from_secs(3);

pub struct Watched<T> {
    pub name: String,
    /// Its own pages. Those of files are shared, and the kernel can drop them.
    pub resident: u64,
    pub swapped: u64,
    /// The caller's own record, once it is a stage.
    pub stage: Option<T>,
    statm: File,
    found: Instant,
    /// Set when its name has changed, until the caller has looked at it.
    pub is_new: bool,
}

pub struct Tree<T> {
    pub processes: BTreeMap<i32, Watched<T>>,
    /// Paused stages do not change, so are read only now and then, or when this is set.
    pub read_paused_too: bool,
    strangers: HashSet<i32>,
    loadavg: Option<File>,
    newest_pid: Option<u32>,
    last_full_look: Instant,
}

impl<T> Tree<T> {
    /// Call before the build starts: all that exists now is somebody else's.
    pub fn new() -> Self {
        let loadavg = File::open("/proc/loadavg").ok();
        Self {
            processes: BTreeMap::new(),
            read_paused_too: false,
            strangers: all_pids().collect(),
            loadavg,
            newest_pid: None,
            last_full_look: Instant::now(),
        }
    }

    /// Brings every process up to date, and returns the stages that have ended.
    pub fn refresh(&mut self, is_paused: impl Fn(&T) -> bool, swap_exists: bool) -> Vec<T> {
        let now = Instant::now();
        let full = now - self.last_full_look >= FULL_LOOK;
        let newest = self
            .loadavg
            .as_ref()
            .and_then(|file| read(file, &mut [0; 96])?.trim().rsplit(' ').next()?.parse().ok());
        let started = newest.is_none() || newest != self.newest_pid;
        self.newest_pid = newest;
        if full {
            self.last_full_look = now;
        }
        if full || started {
            self.discover(now);
        }

        let (mut ended, read_paused) =
            (Vec::new(), std::mem::take(&mut self.read_paused_too) || full || swap_exists);
        self.processes.retain(|pid, process| {
            let alive = (!read_paused && process.stage.as_ref().is_some_and(&is_paused))
                || process.refresh(*pid, full, swap_exists, now).is_some();
            if !alive || process.is_new {
                ended.extend(process.stage.take());
            }
            alive
        });
        ended
    }

    fn discover(&mut self, now: Instant) {
        let present: HashSet<i32> = all_pids().collect();
        self.strangers.retain(|pid| present.contains(pid));
        let fresh = present
            .into_iter()
            .filter(|pid| !self.strangers.contains(pid) && !self.processes.contains_key(pid));
        // The size file is opened first: if it still reads later, all that was read between was
        // this process's and not a successor's.
        let mut fresh: Vec<_> = fresh
            .filter_map(|pid| {
                Some((pid, File::open(format!("/proc/{pid}/statm")).ok()?, name_and_parent(pid)?))
            })
            .collect();
        let own = std::process::id() as i32;
        while let Some(at) =
            fresh.iter().position(|(_, _, (_, parent))| *parent == own || self.processes.contains_key(parent))
        {
            let (pid, statm, (name, _)) = fresh.swap_remove(at);
            self.processes.insert(
                pid,
                Watched { name, resident: 0, swapped: 0, stage: None, statm, found: now, is_new: true },
            );
        }
        // One whose parent has just ended is looked at again, when it has been handed on.
        fresh.sort_by_key(|(pid, ..)| *pid);
        for (pid, _, (_, parent)) in fresh {
            if parent == 0 || self.strangers.contains(&parent) {
                self.strangers.insert(pid);
            }
        }
    }
}

impl<T> Watched<T> {
    /// `None` once it has ended.
    fn refresh(&mut self, pid: i32, full: bool, swap_exists: bool, now: Instant) -> Option<()> {
        let before = self.resident;
        self.resident = self.read_resident()?;
        let changed = self.resident.abs_diff(before) > before / 8;
        if (self.stage.is_none() && (changed || full)) || now - self.found < YOUTH {
            let (name, _) = name_and_parent(pid)?;
            self.is_new |= name != self.name;
            self.name = name;
        }
        // Pages that went to swap must not be taken for a fall from the peak.
        if swap_exists && (self.resident < before || self.swapped > 0) {
            let status = fs::read_to_string(format!("/proc/{pid}/status")).ok()?;
            let kib = status
                .lines()
                .find_map(|line| line.strip_prefix("VmSwap:")?.split_whitespace().next()?.parse().ok());
            self.swapped = kib.unwrap_or(0) * KIB;
        }
        Some(())
    }

    pub fn read_resident(&self) -> Option<u64> {
        let mut buffer = [0; 96];
        let mut pages =
            read(&self.statm, &mut buffer)?.split(' ').map_while(|number| number.parse::<u64>().ok());
        let (mapped, resident, shared) = (pages.next()?, pages.next()?, pages.next()?);
        // A zombie has nothing mapped.
        (mapped > 0).then(|| resident.saturating_sub(shared) * rustix::param::page_size() as u64)
    }
}

fn read<'a>(file: &File, buffer: &'a mut [u8]) -> Option<&'a str> {
    let length = file.read_at(buffer, 0).ok()?;
    str::from_utf8(&buffer[..length]).ok()
}

fn all_pids() -> impl Iterator<Item = i32> {
    fs::read_dir("/proc")
        .into_iter()
        .flatten()
        .filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok())
}

fn name_and_parent(pid: i32) -> Option<(String, i32)> {
    let mut buffer = [0; 128];
    let length = File::open(format!("/proc/{pid}/stat")).ok()?.read_at(&mut buffer, 0).ok()?;
    let text = String::from_utf8_lossy(&buffer[..length]);
    let (name, rest) = text.split_once('(')?.1.rsplit_once(") ")?;
    Some((name.into(), rest.split(' ').nth(1)?.parse().ok()?))
}
