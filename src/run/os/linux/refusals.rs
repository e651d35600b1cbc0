//! Gathers the signs that a build may have been refused memory, or killed by others than the kernel.

use crate::{
    govern::events::Usage,
    host::{self, limits},
    report::Evidence,
};

pub struct Refusals {
    least_commit: Option<u64>,
    was_nearly_full: bool,
    highest_use: u64,
}

impl Refusals {
    pub fn new() -> Self {
        let least_commit = limits::commit_is_strict().then(host::commit_left).flatten();
        Self { least_commit, was_nearly_full: false, highest_use: 0 }
    }

    pub fn note(&mut self, usage: &Usage) {
        self.least_commit = self.least_commit.map(|least| host::commit_left().unwrap_or(least).min(least));
        if usage.used_bytes > self.highest_use && !self.was_nearly_full {
            self.highest_use = usage.used_bytes + usage.used_bytes / 100;
            // earlyoom starts killing processes when only a tenth of the memory is left.
            let is_low = |memory: host::Memory| {
                memory.available_bytes + memory.swap_available_bytes < memory.total_bytes / 10
            };
            self.was_nearly_full = host::machine_memory().is_ok_and(is_low);
        }
    }

    pub fn evidence(&self) -> Evidence {
        let Self { least_commit, was_nearly_full, .. } = *self;
        Evidence { limits: limits::inherited(), least_commit, was_nearly_full, ..Evidence::default() }
    }
}
