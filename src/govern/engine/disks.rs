//! Estimates how much a compile writes to each disk, for `policy::deferral`.
//!
//! Nothing tells who wrote what, so each fall in free space is shared among the compiles that ran.

use crate::{
    govern::{
        model::{compile::CompileId, snapshot::DiskRoom},
        policy,
    },
    units::{GIB, MIB},
};
use std::{
    collections::{BTreeMap, VecDeque},
    rc::Rc,
};

/// What a compile is taken to write until some have been seen. CUTLASS kernels write about this.
const FIRST_GUESS_BYTES: u64 = 128 * MIB;
/// The most that one compile is taken to write. A larger fall in free space has another cause, such as an image pull.
const MOST_WRITTEN_BYTES: u64 = 2 * GIB;
/// A compile that wrote less than this says little about others, since builds begin with tiny tests of the compiler.
const NOTABLE_BYTES: u64 = MIB;
/// nvcc writes from its first seconds, so a disk that got nothing for this long does not hold its temporary files.
const QUIET_SECS: f64 = 3.0;
/// How many finished compiles the estimate rests on.
const REMEMBERED: usize = 8;

/// One compile, in the terms that matter here.
pub struct Writer {
    pub compile: Rc<CompileId>,
    /// One of its stages runs, or it is between two stages.
    pub is_running: bool,
    /// It has begun to work, or cannot be kept from that.
    pub has_begun: bool,
    /// All of its stages are blocked, perhaps on a compile that has not begun.
    pub is_blocked: bool,
}

#[derive(Default)]
struct Disk {
    free_bytes: u64,
    /// What each live compile has written, and each of the last few that finished.
    written_bytes: BTreeMap<Rc<CompileId>, u64>,
    finished_bytes: VecDeque<u64>,
}

#[derive(Default)]
pub struct DiskEstimates {
    by_mount: BTreeMap<Rc<str>, Disk>,
    /// For how long each live compile has been seen to run while a disk was short.
    watched_secs: BTreeMap<Rc<CompileId>, f64>,
    longest_watched_secs: f64,
    last_tick_at: f64,
}

impl DiskEstimates {
    /// Takes in a tick, and returns the disks in the policy's terms. While every disk has room for any `stages`
    /// compiles there is nothing to decide, so it returns none, and `writers` is not called.
    pub fn update(
        &mut self,
        rooms: &[DiskRoom],
        stages: usize,
        now: f64,
        writers: impl FnOnce() -> Vec<Writer>,
    ) -> policy::Disks {
        let elapsed_secs = (now - std::mem::replace(&mut self.last_tick_at, now)).min(1.0);
        let are_roomy = rooms.iter().all(|room| room.free_bytes / MOST_WRITTEN_BYTES > stages as u64);
        let writers = if are_roomy { Vec::new() } else { writers() };
        for writer in &writers {
            let watched_secs = self.watched_secs.entry(writer.compile.clone()).or_default();
            if writer.is_running {
                self.longest_watched_secs = self.longest_watched_secs.max(*watched_secs);
                *watched_secs += elapsed_secs;
            }
        }
        let mut disks = policy::Disks {
            all: Vec::new(),
            has_compile_at_work: writers.iter().any(|writer| writer.has_begun && !writer.is_blocked),
        };
        for room in rooms {
            let disk = self.by_mount.entry(room.mount.clone()).or_default();
            disk.note_free(room.free_bytes, &writers);
            if !are_roomy {
                disks.all.push(disk.describe(room, &writers, self.longest_watched_secs));
            }
        }
        disks
    }

    pub fn compile_finished(&mut self, compile: &CompileId) {
        if self.watched_secs.remove(compile).is_none() {
            return;
        }
        for disk in self.by_mount.values_mut() {
            disk.finished_bytes.push_front(disk.written_bytes.remove(compile).unwrap_or(0));
            disk.finished_bytes.truncate(REMEMBERED);
        }
    }
}

impl Disk {
    /// A stage sleeps while a disk or a helper works for it. So when no compile is seen to run, a fall
    /// belongs to those that have begun.
    fn note_free(&mut self, free_bytes: u64, writers: &[Writer]) {
        let fall_bytes = std::mem::replace(&mut self.free_bytes, free_bytes).saturating_sub(free_bytes);
        let any_runs = writers.iter().any(|writer| writer.is_running);
        let wrote = |writer: &&Writer| if any_runs { writer.is_running } else { writer.has_begun };
        let authors: Vec<&Writer> = writers.iter().filter(wrote).collect();
        for author in &authors {
            *self.written_bytes.entry(author.compile.clone()).or_default() +=
                fall_bytes / authors.len() as u64;
        }
    }

    fn describe(&self, room: &DiskRoom, writers: &[Writer], longest_watched_secs: f64) -> policy::Disk {
        let bytes_per_compile = self.bytes_per_compile(longest_watched_secs);
        let still_to_write = |writer: &Writer| {
            bytes_per_compile.saturating_sub(self.written_bytes.get(&writer.compile).copied().unwrap_or(0))
        };
        policy::Disk {
            free_bytes: room.free_bytes,
            is_being_freed: room.is_being_freed,
            bytes_per_compile,
            promised_bytes: writers.iter().filter(|writer| writer.has_begun).map(still_to_write).sum(),
        }
    }

    fn bytes_per_compile(&self, longest_watched_secs: f64) -> u64 {
        let finished = self.finished_bytes.iter().copied().max().unwrap_or(0);
        let most = finished.max(self.written_bytes.values().copied().max().unwrap_or(0));
        let has_seen_enough = self.finished_bytes.len() == REMEMBERED || longest_watched_secs >= QUIET_SECS;
        let is_known = finished >= NOTABLE_BYTES || (most < NOTABLE_BYTES && has_seen_enough);
        let estimate = if is_known { most + most / 2 } else { FIRST_GUESS_BYTES.max(2 * most) };
        estimate.min(MOST_WRITTEN_BYTES)
    }
}
