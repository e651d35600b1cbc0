//! Lets only as many compiles begin as the disks have room for.
//!
//! A compile keeps its temporary files until it ends, so those under way must all be able to
//! finish. Nothing tells who wrote what: each fall in free space is shared among those that ran.

use super::compiles::LONGEST_HANDOVER;
use crate::{
    govern::os::DiskRoom,
    units::{GIB, MIB},
};
use std::{
    collections::{BTreeMap, VecDeque},
    rc::Rc,
};

/// What a compile is taken to write until some have been seen. CUTLASS kernels write about this.
const FIRST_GUESS: u64 = 128 * MIB;
/// The most that one compile is taken to write. A larger fall in free space has another cause, such as an image pull.
const MOST_WRITTEN: u64 = 2 * GIB;
/// A compile that wrote less than this says little about others, since builds begin with tiny tests of the compiler.
const NOTABLE: u64 = MIB;
/// nvcc writes from its first seconds, so a disk that got nothing in this many does not hold its temporary files.
const QUIET_SECONDS: f64 = 3.0;
/// How many finished compiles the estimate rests on.
const REMEMBERED: usize = 8;

/// A build, and a source in it.
pub type CompileName = (Rc<str>, String);

/// One stage, in the terms that matter here.
pub struct Writer {
    pub compile: CompileName,
    pub is_running: bool,
    /// Its compile has begun, or cannot be kept from beginning.
    pub has_begun: bool,
    /// It waits for something else, which may be a compile that has not begun.
    pub is_waiting: bool,
}

#[derive(Default)]
struct Disk {
    room: DiskRoom,
    fallen: u64,
    /// What each compile in sight has written, and each of the last few that finished.
    written: BTreeMap<CompileName, u64>,
    finished: VecDeque<u64>,
}

#[derive(Default)]
struct Compile {
    has_begun: bool,
    is_running: bool,
    is_waiting: bool,
    worked: f64,
    last_seen: f64,
}

#[derive(Default)]
pub struct Disks {
    disks: Vec<Disk>,
    compiles: BTreeMap<CompileName, Compile>,
    longest_work: f64,
    last_tick: f64,
}

impl Disks {
    /// Takes in each disk's free space. A disk must keep its index from call to call, and more may be added at the end.
    pub fn measure(&mut self, rooms: impl IntoIterator<Item = DiskRoom>) {
        for (at, room) in rooms.into_iter().enumerate() {
            if at == self.disks.len() {
                self.disks.push(Disk { room, ..Disk::default() });
            }
            let disk = &mut self.disks[at];
            disk.fallen += std::mem::replace(&mut disk.room, room).free.saturating_sub(room.free);
        }
    }

    pub fn free_bytes(&self, disk: usize) -> u64 {
        self.disks[disk].room.free
    }

    /// Whether every disk has room for that many stages at `MOST_WRITTEN` each, so that `holds` need not be asked.
    pub fn are_roomy(&mut self, stages: usize) -> bool {
        let are_roomy = self.disks.iter().all(|disk| disk.room.free / MOST_WRITTEN > stages as u64);
        if are_roomy {
            for disk in &mut self.disks {
                disk.fallen = 0;
            }
        }
        are_roomy
    }

    /// Returns, for each of `writers`, the index of the disk that it must wait for, if any. They come oldest first.
    pub fn holds(&mut self, writers: &[Writer], now: f64) -> Vec<Option<usize>> {
        self.follow(writers, now);
        let costs: Vec<u64> = self.disks.iter().map(|disk| disk.cost(self.longest_work)).collect();
        let disks = || self.disks.iter().zip(&costs);
        if let Some(full) =
            disks().position(|(disk, cost)| disk.room.is_being_freed && disk.room.free < *cost)
        {
            return vec![Some(full); writers.len()];
        }
        let begun = || self.compiles.iter().filter(|(_, compile)| compile.has_begun);
        let spare = |(disk, cost): (&Disk, &u64)| {
            let to_come = |name| cost.saturating_sub(disk.written.get(name).copied().unwrap_or(0));
            let promised: u64 = begun().map(|(name, _)| to_come(name)).sum();
            disk.room.free.saturating_sub(promised).checked_div(*cost).unwrap_or(u64::MAX)
        };
        let (mut places, tightest) = disks().map(spare).zip(0..).min().unwrap_or((u64::MAX, 0));
        // With nothing under way that could make room, trying is better than waiting for ever.
        if begun().all(|(_, compile)| compile.is_waiting) {
            places = places.max(1);
        }
        let mut admitted: BTreeMap<&CompileName, bool> = begun().map(|(name, _)| (name, true)).collect();
        let hold = writers.iter().map(|writer| {
            let is_admitted = *admitted.entry(&writer.compile).or_insert_with(|| {
                let has_a_place = places > 0;
                places = places.saturating_sub(1);
                has_a_place
            });
            (!is_admitted).then_some(tightest)
        });
        hold.collect()
    }

    fn follow(&mut self, writers: &[Writer], now: f64) {
        let elapsed = now - std::mem::replace(&mut self.last_tick, now);
        // A compile that has no stage in sight is between two stages, and counts as running too.
        self.compiles
            .values_mut()
            .for_each(|compile| (compile.is_running, compile.is_waiting) = (true, false));
        for writer in writers {
            let compile = self.compiles.entry(writer.compile.clone()).or_default();
            if std::mem::replace(&mut compile.last_seen, now) != now {
                (compile.is_running, compile.is_waiting) = (false, true);
            }
            compile.has_begun |= writer.has_begun;
            compile.is_running |= writer.is_running;
            compile.is_waiting &= writer.is_waiting;
        }
        for compile in self.compiles.values_mut().filter(|compile| compile.is_running) {
            self.longest_work = self.longest_work.max(compile.worked);
            compile.worked += elapsed.min(1.0);
        }
        self.share_out_falls();
        let is_over = |_: &CompileName, compile: &mut Compile| now - compile.last_seen > LONGEST_HANDOVER;
        for (name, _) in self.compiles.extract_if(.., is_over) {
            for disk in &mut self.disks {
                disk.finished.push_front(disk.written.remove(&name).unwrap_or(0));
                disk.finished.truncate(REMEMBERED);
            }
        }
    }

    /// A stage sleeps while a disk or a helper works for it, and the disk is read a tick late. So when no
    /// compile is seen to run, a fall belongs to those that have begun.
    fn share_out_falls(&mut self) {
        let any_runs = self.compiles.values().any(|compile| compile.is_running);
        let wrote = |compile: &Compile| if any_runs { compile.is_running } else { compile.has_begun };
        let authors: Vec<_> = self.compiles.iter().filter(|(_, compile)| wrote(compile)).collect();
        for disk in &mut self.disks {
            let fallen = std::mem::take(&mut disk.fallen);
            for (name, _) in &authors {
                *disk.written.entry((*name).clone()).or_default() += fallen / authors.len() as u64;
            }
        }
    }
}

impl Disk {
    /// The most that one compile is expected to write.
    fn cost(&self, longest_work: f64) -> u64 {
        let finished = self.finished.iter().copied().max().unwrap_or(0);
        let unfinished = self.written.values().copied().max().unwrap_or(0);
        let most = finished.max(unfinished);
        let is_known = finished >= NOTABLE
            || (most < NOTABLE && (self.finished.len() == REMEMBERED || longest_work >= QUIET_SECONDS));
        if is_known { most + most / 2 } else { FIRST_GUESS.max(2 * most) }.min(MOST_WRITTEN)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;

    const TICKS: u64 = 10;

    /// Runs compiles that each write `mib` evenly, and delete it at their end. All that are not held run.
    /// They seem to be asleep at each tick whose bit is set in `naps`, which repeats.
    /// Returns the least that was free, which is negative if the disk filled, and the most that ran at once.
    fn build(compiles: usize, mib: u64, free_mib: u64, naps: u8) -> (i64, usize) {
        let (mut disks, mut ticks) = (Disks::default(), vec![0; compiles]);
        let (mut least, mut most_running, mut running) = (i64::MAX, 0, vec![false; compiles]);
        for tick in 1.. {
            let live: Vec<usize> = (0..compiles).filter(|at| ticks[*at] <= TICKS).collect();
            if live.is_empty() {
                break;
            }
            assert!(tick < 10_000, "the build does not end");
            let used: u64 = live.iter().map(|at| ticks[*at] * mib * MIB / TICKS).sum();
            let free = (free_mib * MIB) as i64 - used as i64;
            least = least.min(free);
            disks.measure([DiskRoom { free: free.max(0) as u64, is_being_freed: false }]);
            let writer = |at: &usize| Writer {
                compile: ("".into(), at.to_string()),
                is_running: running[*at] && naps.rotate_right(tick) & 1 == 0,
                has_begun: ticks[*at] > 0,
                is_waiting: false,
            };
            let holds = disks.holds(&live.iter().map(writer).collect::<Vec<_>>(), f64::from(tick) / 10.0);
            most_running = most_running.max(holds.iter().filter(|hold| hold.is_none()).count());
            for (at, hold) in live.into_iter().zip(holds) {
                running[at] = hold.is_none();
                ticks[at] += u64::from(running[at]);
            }
        }
        (least, most_running)
    }

    proptest! {
        #![proptest_config(crate::testing::seeded())]

        #[test]
        fn a_disk_with_room_for_one_compile_never_fills(
            compiles in 1..20usize, mib in 2..128u64, spare in 0..600u64, naps in prop_oneof![Just(0), any::<u8>()],
        ) {
            prop_assert!(build(compiles, mib, mib + spare, naps).0 >= 0);
        }

        #[test]
        fn the_build_ends_however_small_the_disk(compiles in 1..10usize, mib in 0..5000u64, free in 0..500u64) {
            prop_assert!(build(compiles, mib, free, 0).1 >= 1);
        }
    }

    #[test]
    fn once_compiles_are_known_to_be_small_they_run_together() {
        assert_eq!(build(20, 10, 100, 0).1, 6);
        assert_eq!(build(20, 10, 100_000, 0).1, 20);
    }

    #[test]
    fn what_a_compile_writes_while_it_seems_asleep_counts() {
        assert_eq!([0, 0b0101_0101, u8::MAX].map(|naps| build(6, 20, 70, naps).1), [2; 3]);
    }

    #[test]
    fn a_compile_keeps_its_place_while_it_is_between_two_stages() {
        let writer = |name: &str, has_begun| Writer {
            compile: ("".into(), name.into()),
            is_running: has_begun,
            has_begun,
            is_waiting: false,
        };
        let mut disks = Disks::default();
        disks.measure([DiskRoom { free: 70 * MIB, is_being_freed: false }]);
        assert_eq!(disks.holds(&[writer("a", true), writer("b", false)], 1.0), [None, Some(0)]);
        assert_eq!(disks.holds(&[writer("b", false)], 1.9), [Some(0)]);
        assert_eq!(disks.holds(&[writer("b", false)], 2.1), [None]);
    }

    #[test]
    fn a_deletion_is_waited_for_and_a_blocked_compile_is_not() {
        let writer = |name: &str, has_begun| Writer {
            compile: ("".into(), name.into()),
            is_running: false,
            has_begun,
            is_waiting: has_begun,
        };
        let (mut disks, writers) =
            (Disks::default(), [writer("a", true), writer("b", false), writer("c", false)]);
        disks.measure([
            DiskRoom { free: GIB, is_being_freed: true },
            DiskRoom { free: MIB, is_being_freed: true },
        ]);
        assert_eq!(disks.holds(&writers, 1.0), [Some(1); 3]);
        disks.measure([
            DiskRoom { free: GIB, is_being_freed: true },
            DiskRoom { free: MIB, is_being_freed: false },
        ]);
        assert_eq!(disks.holds(&writers, 1.1), [None, None, Some(1)]);
    }
}
