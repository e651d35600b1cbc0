//! What happens when the build can do nothing more until a waiting compile has run: one is let go, or the build stops.

use super::{Compile, Queue, State, files::short_name};

/// After this many of other shards' files, each of which the build needed in order to go on, it is taken to need them all.
const BLOCKING_FILES: u32 = 3;

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Stop {
    NoTime,
    ShareDone,
    /// A compile ended with this status, and the builder now waits for the compiles that wait.
    Failed(i32),
}

/// The compiles that a stopped build leaves for another run.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Left {
    pub own: u32,
    pub for_other_shards: u32,
    /// The work in `own`, if anything tells.
    pub work_secs: Option<f64>,
}

impl Queue {
    pub fn is_stalled(&self) -> bool {
        !self.compiles.is_empty() && self.compiles.values().all(Compile::is_waiting)
    }

    pub fn waiting(&self) -> usize {
        self.compiles.values().filter(|compile| compile.is_waiting()).count()
    }

    /// Call this once nothing else in the build is at work. With `None` the build goes on.
    pub fn resolve_stall(&mut self) -> Option<Stop> {
        if !self.is_stalled() {
            return None;
        }
        if let Some(code) = self.failure() {
            return Some(Stop::Failed(code));
        }
        if let Some(shortest) = self.shortest(|compile| self.is_for_this_run(compile)) {
            // Every run makes progress, whatever the timings say.
            return if self.stored_kernels == 0 { self.let_go(shortest) } else { Some(Stop::NoTime) };
        }
        // A share is not stored while another shard is still at work on a part of it.
        if self.compiles.values().any(|compile| self.files.is_ours(&compile.ticket.name)) {
            return None;
        }
        if let Some(blocker) = self.likely_blocker() {
            self.blockers += 1;
            if self.blockers >= BLOCKING_FILES && !self.has_met_a_lifted_kernel {
                self.takes_unlifted_kernels = true;
                self.say_that_shards_cannot_help();
            }
            return self.let_go(blocker);
        }
        if !self.has_more_behind() {
            return Some(Stop::ShareDone);
        }
        for compile in self.compiles.values_mut() {
            compile.is_taken_over = true;
        }
        None
    }

    fn let_go(&mut self, number: u64) -> Option<Stop> {
        self.compiles.get_mut(&number)?.state = State::Running { worked_secs: 0.0 };
        None
    }

    fn shortest(&self, is_wanted: impl Fn(&Compile) -> bool) -> Option<u64> {
        let length = |compile: &Compile| self.least_secs(compile).unwrap_or(0.0);
        let wanted = self.compiles.iter().filter(|(_, compile)| is_wanted(compile));
        wanted.min_by(|a, b| length(a.1).total_cmp(&length(b.1))).map(|(number, _)| *number)
    }

    /// A compile that came after the last one ended may be a feature test, or may fill the last of the builder's slots.
    /// Had the builder no more to start, an end would have come last.
    fn likely_blocker(&self) -> Option<u64> {
        let may_block = |compile: &Compile| {
            let is_one_of_many =
                compile.ticket.make.is_some() && self.compiles.len() > 1 && self.has_met_its_share;
            !self.files.is_listed(&compile.ticket.name) && !is_one_of_many && !compile.is_claimed_elsewhere
        };
        self.shortest(may_block).filter(|_| self.has_new_arrivals)
    }

    /// Whether other shards' files stand before work that is worth getting to, as in a setup.py with several extensions.
    fn has_more_behind(&self) -> bool {
        let usual_secs = self.lengths.longest_secs().unwrap_or(1.0);
        let length = |name: &str| self.lengths.expected_secs(name).unwrap_or(usual_secs);
        let behind_secs: f64 = self.files.foreseen().map(length).sum();
        let unclaimed = self.compiles.values().filter(|compile| !compile.is_claimed_elsewhere);
        let in_the_way_secs: f64 = unclaimed.map(|compile| length(&compile.short_name)).sum();
        let shards = self.rules.shard.map_or(1.0, |shard| shard.count() as f64);
        self.files.due().any(|(_, is_ours)| is_ours)
            || (behind_secs > 0.0 && in_the_way_secs + behind_secs / shards <= behind_secs)
    }

    fn say_that_shards_cannot_help(&mut self) {
        if !std::mem::replace(&mut self.has_said_that_shards_cannot_help, true) {
            tracing::warn!(
                "shards cannot help this build, since it starts no other compile while one waits; give make a -j, or build with ninja"
            );
        }
    }

    /// For a shard whose build has run to its end.
    pub fn note_whole_build(&mut self) {
        if self.blockers > 0 && !self.has_met_a_lifted_kernel {
            self.say_that_shards_cannot_help();
        }
    }

    pub fn left(&self) -> Left {
        let present = self.compiles.values().map(|compile| {
            (compile.ticket.name.as_str(), self.is_for_this_run(compile) || !compile.is_waiting())
        });
        let (own, others): (Vec<_>, Vec<_>) =
            present.chain(self.files.due()).partition(|(_, is_ours)| *is_ours);
        let lengths: Vec<f64> =
            own.iter().filter_map(|(name, _)| self.lengths.expected_secs(&short_name(name))).collect();
        let mean_secs = lengths.iter().sum::<f64>() / lengths.len() as f64;
        Left {
            own: own.len() as u32,
            for_other_shards: others.len() as u32,
            work_secs: (!lengths.is_empty()).then_some(mean_secs * own.len() as f64),
        }
    }
}
