//! How many jobs, of how many threads, fit in memory with every compile at its peak.

use crate::units::GIB;

/// The memory kept back for the build's own Python and linker, and to keep the machine answering. flash-attention's
/// formula once planned 98.8% of 880 GB and hung the host, so on large machines the reserve is a share.
pub fn reserve(memory: u64) -> u64 {
    (memory / 20).max(GIB)
}

pub fn compiles_that_fit(memory: u64, per_compile: u64) -> u32 {
    (memory.saturating_sub(reserve(memory)) / per_compile.max(1)).try_into().unwrap_or(u32::MAX)
}

#[derive(Debug, Clone, Copy)]
pub struct Shape {
    /// The number of architectures in a file. nvcc compiles each in a thread of its own, if it has that many.
    pub archs: u32,
    /// A fixed count of nvcc threads, or `None` where buildprep may choose.
    pub threads: Option<u32>,
    /// The thread count to choose when it is no worse than any other, since it needs no flag.
    pub preferred_threads: u32,
    pub files: u32,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Jobs {
    pub jobs: u32,
    pub threads: u32,
}

impl Shape {
    pub fn width(&self, threads: u32) -> u32 {
        threads.min(self.archs).max(1)
    }

    pub fn compiles(&self, jobs: Jobs) -> u32 {
        jobs.jobs.min(self.files).saturating_mul(self.width(jobs.threads))
    }

    /// As many compiles as `slots` allows, and always at least one job. Among equals the fewest
    /// threads win: nvcc's threads idle through each file's serial stages, and jobs do not.
    pub fn fill(&self, slots: u32) -> Jobs {
        let with = |threads| Jobs { jobs: (slots / self.width(threads)).max(1), threads };
        if let Some(threads) = self.threads {
            return with(threads);
        }
        let options = (1..=self.archs.max(1)).rev().chain([self.preferred_threads]).map(with);
        options
            .filter(|option| self.width(option.threads) <= slots.max(1))
            .max_by_key(|option| self.compiles(*option))
            .unwrap_or(with(1))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;

    fn shapes() -> impl Strategy<Value = Shape> {
        (1..13u32, 1..33u32, 1..200u32).prop_map(|(archs, preferred_threads, files)| Shape {
            archs,
            threads: None,
            preferred_threads,
            files,
        })
    }

    proptest! {
        #![proptest_config(crate::testing::seeded())]

        #[test]
        fn the_plan_fits_and_more_memory_never_means_fewer_compiles(
            shape in shapes(), cpus in 1..200u32, memory in 0..1000 * GIB, extra in 0..50 * GIB, cost in GIB..13 * GIB,
        ) {
            let plan = |memory| shape.fill(cpus.min(compiles_that_fit(memory, cost)));
            let started = plan(memory).jobs * shape.width(plan(memory).threads);
            prop_assert!(started <= cpus);
            match compiles_that_fit(memory, cost) {
                0 => prop_assert_eq!(started, 1),
                _ => prop_assert!(u64::from(started) * cost + reserve(memory) <= memory),
            }
            prop_assert!(shape.compiles(plan(memory + extra)) >= shape.compiles(plan(memory)));
        }

        #[test]
        fn every_slot_is_used_while_there_are_files(shape in shapes(), slots in 1..200u32) {
            prop_assert!(shape.compiles(shape.fill(slots)) >= slots.min(shape.files));
        }
    }
}
