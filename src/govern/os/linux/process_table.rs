//! Knows every process's name and parent, for as little CPU as can be.
//!
//! Process numbers are handed out in order, so only the numbers since the last tick are tried. A
//! process can start another program at any time, so each is read again, ever more rarely.

use crate::host::proc::{self, Stat};
use std::{
    collections::{HashMap, HashSet},
    fs::File,
};

/// Seconds between listings of /proc, which find what has ended and whatever else was missed.
const LISTING_INTERVAL_SECS: f64 = 10.0;
/// For more new numbers than this, a listing is quicker than trying each.
const MOST_TRIED: i32 = 400;
/// The most seconds between two reads of a process.
const LONGEST_INTERVAL_SECS: f64 = 60.0;
const FOLLOWED_INTERVAL_SECS: f64 = 2.0;
/// Between `fork` and `exec` a process has its parent's name and memory. One that has not called `exec`
/// after this many seconds is taken to be a lasting fork.
const FORK_TO_EXEC_SECS: f64 = 0.3;

struct Entry {
    stat: Stat,
    found: f64,
    due: f64,
    is_followed: bool,
    is_announced: bool,
}

pub struct ProcessTable {
    entries: HashMap<i32, Entry>,
    loadavg: Option<File>,
    /// The newest number at the last two ticks. A number is taken a moment before its process
    /// shows in /proc, so each is tried twice.
    newest: [i32; 2],
    next_listing: f64,
    is_first_tick: bool,
    expected: Vec<i32>,
}

impl ProcessTable {
    pub fn new() -> Self {
        let loadavg = File::open("/proc/loadavg").ok();
        Self {
            entries: HashMap::new(),
            loadavg,
            newest: [0; 2],
            next_listing: 0.0,
            is_first_tick: true,
            expected: Vec::new(),
        }
    }

    pub fn get(&self, pid: i32) -> Option<&Stat> {
        self.entries.get(&pid).map(|entry| &entry.stat)
    }

    pub fn all(&self) -> impl Iterator<Item = (i32, &Stat)> {
        self.entries.iter().map(|(pid, entry)| (*pid, &entry.stat))
    }

    /// The process's parent, that one's parent, and so on.
    pub fn ancestors(&self, pid: i32) -> impl Iterator<Item = i32> {
        std::iter::successors(Some(pid), |pid| Some(self.get(*pid)?.parent)).skip(1).take(proc::DEEPEST_TREE)
    }

    /// Marks the process to be read more often than others are.
    pub fn follow(&mut self, pid: i32) {
        self.entries.entry(pid).and_modify(|entry| entry.is_followed = true);
    }

    /// Has the next refresh read the process.
    pub fn expect(&mut self, pid: i32) {
        self.expected.push(pid);
    }

    /// Returns the processes that are new, or have a new program or parent.
    pub fn refresh(&mut self, now: f64) -> Vec<i32> {
        let newest = self.read_newest().unwrap_or(0);
        let [earlier, last] = std::mem::replace(&mut self.newest, [0, newest]);
        self.newest[0] = last;
        let mut to_read: HashSet<i32> =
            if now < self.next_listing && newest > 0 && (0..MOST_TRIED).contains(&(newest - earlier)) {
                (earlier + 1..=newest).filter(|pid| *pid > last || !self.entries.contains_key(pid)).collect()
            } else {
                self.next_listing = now + LISTING_INTERVAL_SECS;
                let mut present: HashSet<i32> = proc::numbered("/proc").collect();
                self.entries.retain(|pid, _| present.remove(pid));
                present
            };
        to_read.extend(self.entries.iter().filter(|(_, entry)| entry.due <= now).map(|(pid, _)| *pid));
        to_read.extend(self.expected.drain(..));
        let mut changed: Vec<i32> = to_read.iter().copied().filter(|pid| self.read(*pid, now)).collect();
        // A child is judged by the programs above it, and its parent may have become another since its last read.
        let parents = changed.iter().filter_map(|pid| Some(self.get(*pid)?.parent));
        let unread: HashSet<i32> =
            parents.filter(|pid| self.entries.contains_key(pid) && !to_read.contains(pid)).collect();
        changed.extend(unread.into_iter().filter(|pid| self.read(*pid, now)));
        self.is_first_tick = false;
        changed.sort_unstable();
        changed
    }

    fn read_newest(&self) -> Option<i32> {
        let mut buffer = [0; 96];
        str::from_utf8(proc::read_into(self.loadavg.as_ref()?, &mut buffer)?)
            .ok()?
            .trim()
            .rsplit(' ')
            .next()?
            .parse()
            .ok()
    }

    /// Reads the process again. Returns whether to announce it, as new or as having a new program or parent.
    fn read(&mut self, pid: i32, now: f64) -> bool {
        let Some(stat) = Stat::of(pid) else {
            self.entries.remove(&pid);
            return false;
        };
        let known = self.entries.remove(&pid).filter(|entry| entry.stat.started == stat.started);
        // Processes that were already there at the first tick are taken to be old, and so are read rarely.
        let age = if self.is_first_tick { LONGEST_INTERVAL_SECS * 4.0 } else { 0.0 };
        let mut entry = known.unwrap_or_else(|| Entry {
            stat: stat.clone(),
            found: now - age,
            due: now,
            is_followed: false,
            is_announced: false,
        });
        let essence = |stat: &Stat| (stat.name.clone(), stat.parent, stat.is_fork);
        entry.is_announced &= essence(&entry.stat) == essence(&stat);
        let is_ready = !stat.is_thread && (!stat.is_fork || now - entry.found >= FORK_TO_EXEC_SECS);
        let is_news = is_ready && !entry.is_announced && !stat.is_loading(pid);
        entry.is_announced |= is_news;
        let rarest = if entry.is_followed { FOLLOWED_INTERVAL_SECS } else { LONGEST_INTERVAL_SECS };
        let wait = if self.is_first_tick {
            // Spread out, so that they do not all fall due in one tick.
            LONGEST_INTERVAL_SECS * f64::from(pid % 97 + 1) / 97.0
        } else {
            ((now - entry.found) / 4.0).min(rarest)
        };
        entry.due = if stat.is_thread { f64::INFINITY } else { now + wait };
        entry.stat = stat;
        self.entries.insert(pid, entry);
        is_news
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::{
        io::Write,
        process::{Command, Stdio},
    };

    /// A shell becomes its last command, and a container's first process begins as the runtime.
    #[test]
    fn a_parents_new_program_is_known_as_soon_as_its_child_is() {
        let mut shell = Command::new("sh");
        shell.args(["-c", "read line; exec timeout 60 cat"]).stdin(Stdio::piped());
        let mut shell = shell.spawn().unwrap();
        let mut process_table = ProcessTable::new();
        let pid = shell.id() as i32;
        // The time stands still, so the shell is never due to be read again.
        process_table.refresh(0.0);
        writeln!(shell.stdin.as_ref().unwrap()).unwrap();
        let is_child = |process_table: &ProcessTable, new: &i32| {
            process_table.get(*new).is_some_and(|stat| stat.parent == pid)
        };
        while !process_table.refresh(0.0).iter().any(|new| is_child(&process_table, new)) {
            assert_eq!(shell.try_wait().unwrap(), None, "its child was never announced");
        }
        shell.wait().unwrap();
        assert_eq!(process_table.get(pid).unwrap().name, "timeout");
    }

    /// `spawn` returns while the kernel is still loading the program.
    #[test]
    fn a_process_is_announced_only_once_its_command_line_can_be_read() {
        let mut process_table = ProcessTable::new();
        for _ in 0..300 {
            let mut child = Command::new("sleep").arg("60").spawn().unwrap();
            let pid = child.id() as i32;
            while !process_table.read(pid, 0.0) {}
            let words = proc::words(pid, "cmdline");
            child.kill().unwrap();
            child.wait().unwrap();
            assert_eq!(words, Some(vec!["sleep".into(), "60".into()]));
        }
    }
}
