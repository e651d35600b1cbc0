//! Windows' two limits, put as one budget with swap.
//!
//! Past the commit limit an allocation fails, so commit decides what is safe. Past the RAM Windows
//! pages, so RAM decides what is fast. Stages may hold the lesser of the two. Commit beyond the RAM
//! is the budget's swap: a stage can be trimmed into it, which frees its RAM and none of its commit.

use crate::{
    govern::model::snapshot::Budget,
    host::{Memory, handle::Footprint},
};

/// What a build's processes hold together.
#[derive(Default)]
pub struct Holdings {
    counted: u64,
    in_ram: u64,
    trimmed: u64,
}

impl Holdings {
    /// A stage soon touches all that it commits, unless it was trimmed.
    pub fn add_stage(&mut self, footprint: Footprint, trimmed: u64) {
        self.counted += footprint.committed - trimmed;
        self.in_ram += footprint.in_ram();
        self.trimmed += trimmed;
    }

    /// A helper may not touch all that it commits: Python commits gigabytes when it imports torch, which takes no RAM.
    pub fn add_helper(&mut self, footprint: Footprint) {
        self.counted += footprint.in_ram();
        self.in_ram += footprint.in_ram();
    }

    pub fn budget(&self, memory: &Memory, cap: u64, cpus: u32) -> Budget {
        let ram = self.in_ram + memory.available_bytes;
        let commit = memory.commit_available_bytes.map_or(u64::MAX, |left| self.counted + left);
        Budget {
            limit_bytes: ram.min(commit).min(cap),
            used_bytes: self.counted,
            swapped_bytes: self.trimmed,
            swap_free_bytes: memory.swap_available_bytes,
            cpus,
            ..Budget::default()
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::units::GIB;

    /// The budget and its use, in GiB, for a stage of 4 GiB beside a Python that has touched 1 GiB of 3.
    fn budget(trimmed: u64, ram_left: u64, commit_left: u64) -> (u64, u64) {
        let mut holdings = Holdings::default();
        holdings.add_stage(Footprint { committed: 4 * GIB, working_set: (4 - trimmed) * GIB }, trimmed * GIB);
        holdings.add_helper(Footprint { committed: 3 * GIB, working_set: GIB });
        let memory = Memory {
            available_bytes: ram_left * GIB,
            commit_available_bytes: Some(commit_left * GIB),
            ..Memory::default()
        };
        let budget = holdings.budget(&memory, u64::MAX, 4);
        (budget.limit_bytes / GIB, budget.used_bytes / GIB)
    }

    #[test]
    fn the_lesser_of_ram_and_commit_is_the_budget() {
        assert_eq!(budget(0, 10, 30), (15, 5));
        assert_eq!(budget(0, 10, 2), (7, 5));
    }

    #[test]
    fn trimming_makes_room_in_ram_and_none_in_commit() {
        let room = |(memory, used)| memory - used;
        assert_eq!((room(budget(0, 1, 30)), room(budget(4, 5, 30))), (1, 5));
        assert_eq!((room(budget(0, 10, 2)), room(budget(4, 14, 2))), (2, 2));
    }
}
