//! The memory that one process holds, mostly at the cost of one read from a file that stays open.

use crate::{
    govern::model::snapshot::Budget,
    host::proc::{self, Fields},
    units::MIB,
};
use std::{fs::File, time::Instant};

/// Less than this is not worth a closer look.
const NOTABLE_BYTES: u64 = 16 * MIB;

pub struct Gauge {
    pid: i32,
    /// Reads fail once the process has gone, even if its number is used again.
    statm: File,
    /// Its own pages, and its share of those that it shares. Pages of files are left out, since
    /// the kernel can drop them.
    pub resident_bytes: u64,
    pub swapped_bytes: u64,
    /// It shares memory with a fork of itself, or through a shared mapping.
    pub shares_memory: bool,
    mapped_when_checked: u64,
    /// What sharing adds to its own pages or takes from them, and when to measure that again.
    correction: i64,
    correction_due: f64,
    /// The sizes of its address space and its data. Once it is large, `limits` has what `ulimit` allows of each.
    mappings: [u64; 2],
    limits: Option<[Option<u64>; 2]>,
}

struct Sizes {
    /// Resident bytes: the anonymous ones, and those of files and shared mappings.
    own: u64,
    mapped: u64,
    mappings: [u64; 2],
}

impl Gauge {
    pub fn open(pid: i32, shares_memory: bool) -> Option<Self> {
        let statm = proc::open(pid, "statm")?;
        Some(Self {
            pid,
            statm,
            resident_bytes: 0,
            swapped_bytes: 0,
            shares_memory,
            mapped_when_checked: 0,
            correction: 0,
            correction_due: 0.0,
            mappings: [0; 2],
            limits: None,
        })
    }

    /// Updates the figures. Returns `None` once the process has ended.
    pub fn read(&mut self, now: f64, swap_exists: bool) -> Option<()> {
        let Sizes { own, mapped, mappings } = self.sizes()?;
        self.mappings = mappings;
        if self.limits.is_none() && own >= NOTABLE_BYTES {
            self.limits = Some(proc::soft_limits(self.pid, ["Max address space", "Max data size"]));
        }
        if mapped.abs_diff(self.mapped_when_checked) >= NOTABLE_BYTES {
            self.mapped_when_checked = mapped;
            self.shares_memory |= Fields::of(self.pid, "status")?.bytes("RssShmem") >= Some(MIB);
        }
        if self.shares_memory && own + mapped >= NOTABLE_BYTES && now >= self.correction_due {
            let started = Instant::now();
            self.correction = self.proportional().map_or(0, |share| share as i64 - own as i64);
            // The kernel walks every page for this, so it is spaced out to take at most a 200th of the time.
            self.correction_due = now + (started.elapsed().as_secs_f64() * 200.0).max(0.1);
        }
        let before = std::mem::replace(&mut self.resident_bytes, own.saturating_add_signed(self.correction));
        // Pages that went to swap must not be taken for a fall from the peak.
        if (swap_exists && self.resident_bytes < before)
            || (self.swapped_bytes > 0 && self.resident_bytes != before)
        {
            self.swapped_bytes = Fields::of(self.pid, "status")?.bytes("VmSwap").unwrap_or(0);
        }
        Some(())
    }

    /// Adds the process's memory to the budget at `innermost`, and to every one above that.
    pub fn charge(&self, budgets: &mut [Budget], innermost: usize) {
        let mut next = Some(innermost);
        while let Some(budget) = next.map(|at| &mut budgets[at]) {
            budget.used_bytes += self.resident_bytes;
            budget.swapped_bytes += self.swapped_bytes;
            next = budget.parent;
        }
    }

    /// Each limit that it has: the flag of `ulimit`, the bytes allowed and the bytes in use.
    pub fn limits(&self) -> impl Iterator<Item = (&'static str, u64, u64)> {
        let limits = ["-v", "-d"].into_iter().zip(self.limits.unwrap_or_default()).zip(self.mappings);
        limits.filter_map(|((flag, limit), used)| Some((flag, limit?, used)))
    }

    pub fn is_alive(&self) -> bool {
        self.sizes().is_some()
    }

    fn sizes(&self) -> Option<Sizes> {
        let mut buffer = [0; 96];
        let text = str::from_utf8(proc::read_into(&self.statm, &mut buffer)?).ok()?;
        let mut sizes = text.split(' ').map_while(|pages| pages.parse::<u64>().ok());
        let virtual_size = sizes.next()?;
        let resident = sizes.next()?;
        let mapped = sizes.next()?;
        let data = sizes.nth(2).unwrap_or(0);
        let page = rustix::param::page_size() as u64;
        // A zombie has no address space.
        (virtual_size > 0).then(|| Sizes {
            own: resident.saturating_sub(mapped) * page,
            mapped: mapped * page,
            mappings: [virtual_size * page, data * page],
        })
    }

    fn proportional(&self) -> Option<u64> {
        let rollup = Fields::of(self.pid, "smaps_rollup")?;
        Some(rollup.bytes("Pss_Anon")? + rollup.bytes("Pss_Shmem")?)
    }
}
