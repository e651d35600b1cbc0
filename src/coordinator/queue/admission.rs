//! Starts the waiting compiles that may start, in their order, and says why each of the others waits.

use super::{Compile, Queue, State, deadline::Schedule};
use crate::compiler::protocol::Ticket;
use std::{collections::HashMap, fmt, mem::discriminant};

/// A lifted builder starts its compiles in a burst. They wait this long after the latest, so that the first to come are not
/// simply the first to start, but never longer than the second figure.
pub(super) const SETTLING_SECS: f64 = 0.15;
const LONGEST_SETTLING_SECS: f64 = 2.0;

#[derive(Clone, Copy)]
pub enum Wait {
    OtherShard,
    FullPool {
        jobs: u32,
    },
    /// What has not begun can still go to another shard, or be judged by better timings.
    NoCpu {
        cpus: u32,
    },
    NoTime {
        work_secs: f64,
    },
}

impl fmt::Display for Wait {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::OtherShard => write!(f, "another shard has it"),
            Self::FullPool { jobs } => write!(f, "its builder has all of its {jobs} jobs at work"),
            Self::NoCpu { cpus } => write!(f, "each of the {cpus} CPUs has a kernel"),
            Self::NoTime { work_secs } => {
                write!(f, "its {work_secs:.0} s of work would not end before the deadline")
            }
        }
    }
}

/// What the admitted compiles take up.
struct Load {
    schedule: Option<Schedule>,
    in_pools: HashMap<u64, u32>,
    kernels: u32,
}

impl Load {
    fn count(&mut self, compile: &Compile) {
        if let Some(pool) = compile.ticket.builder() {
            *self.in_pools.entry(pool.id).or_default() += 1;
        }
        self.kernels += u32::from(compile.can_be_left());
    }
}

impl Compile {
    fn tell(&mut self, wait: Wait) {
        if self.told_wait.replace(wait).is_none_or(|told| discriminant(&told) != discriminant(&wait)) {
            tracing::debug!("{} waits, since {wait}", crate::text::printable(&self.ticket.name));
        }
    }
}

impl Queue {
    /// A file that was never timed counts as the quickest of its kind, so that it waits only if even that would not fit.
    pub(super) fn least_secs(&self, compile: &Compile) -> Option<f64> {
        let (now_secs, before_secs) = self.pace_secs;
        let slowness = if before_secs > 0.0 { now_secs / before_secs } else { 1.0 };
        let of_others = || {
            self.lengths
                .shortest_secs(&compile.short_name)
                .filter(|_| compile.ticket.is_kernel && self.stored_kernels > 0)
        };
        compile.known_secs.map(|seconds| seconds * slowness).or_else(of_others)
    }

    fn schedule(&self) -> Option<Schedule> {
        let left_secs = |compile: &Compile| match compile.state {
            State::Running { worked_secs } => Some((self.least_secs(compile)? - worked_secs).max(0.0)),
            State::Waiting => None,
        };
        let running = self.compiles.values().filter_map(left_secs);
        Some(Schedule::new(self.rules.cpus, self.rules.deadline_at? - self.now, running))
    }

    /// The compiles that this run wants, in the order in which they should start: host files, its own kernels, others'.
    fn candidates(&self) -> Vec<u64> {
        let is_settled = |compile: &Compile| {
            !self.is_lifted(compile)
                || self.now - self.last_arrival_at >= SETTLING_SECS
                || self.now - compile.arrived_at >= LONGEST_SETTLING_SECS
        };
        let is_candidate =
            |compile: &Compile| compile.is_waiting() && is_settled(compile) && self.is_for_this_run(compile);
        let waiting: Vec<(&u64, &Compile)> =
            self.compiles.iter().filter(|(_, compile)| is_candidate(compile)).collect();
        let names: Vec<&str> = waiting.iter().map(|(_, compile)| compile.short_name.as_str()).collect();
        let running = self.compiles.values().filter(|compile| !compile.is_waiting());
        let mut order = self.lengths.order(&names, running.map(|compile| compile.short_name.as_str()));
        order.sort_by_cached_key(|at| {
            let Ticket { is_kernel, name, .. } = &waiting[*at].1.ticket;
            is_kernel.then(|| !self.files.is_ours(name))
        });
        order.into_iter().map(|at| *waiting[at].0).collect()
    }

    /// Returns whether any compile was admitted.
    pub fn admit(&mut self) -> bool {
        if self.is_stopped {
            return false;
        }
        let mut load = Load { schedule: self.schedule(), in_pools: HashMap::new(), kernels: 0 };
        let mut outcomes = Vec::new();
        for (number, compile) in &self.compiles {
            if !compile.is_waiting() {
                load.count(compile);
            } else if !self.is_for_this_run(compile) {
                outcomes.push((*number, Err(Wait::OtherShard)));
            }
        }
        let may_run_short = (load.schedule.as_ref())
            .is_some_and(|schedule| !schedule.is_ample(self.compiles.len(), self.lengths.longest_secs()));
        for number in self.candidates() {
            outcomes.push((number, self.fit(&self.compiles[&number], &mut load, may_run_short)));
        }
        let has_admitted = outcomes.iter().any(|(_, outcome)| outcome.is_ok());
        for (number, outcome) in outcomes {
            let compile = self.compiles.get_mut(&number).expect("it was just read");
            match outcome {
                Ok(()) => compile.state = State::Running { worked_secs: 0.0 },
                Err(wait) => compile.tell(wait),
            }
        }
        has_admitted
    }

    /// Adds the compile to the load, if there is room for it.
    fn fit(&self, compile: &Compile, load: &mut Load, may_run_short: bool) -> Result<(), Wait> {
        if let Some(pool) = compile.ticket.builder()
            && load.in_pools.get(&pool.id).is_some_and(|jobs| *jobs >= pool.jobs)
        {
            return Err(Wait::FullPool { jobs: pool.jobs });
        }
        if compile.can_be_left() {
            let is_held_back = self.rules.shard.is_some() || (may_run_short && compile.known_secs.is_none());
            let shares_a_cpu = load.kernels >= self.rules.cpus;
            if is_held_back && self.is_lifted(compile) && shares_a_cpu {
                return Err(Wait::NoCpu { cpus: self.rules.cpus });
            }
            if let Some((schedule, work_secs)) = load.schedule.as_mut().zip(self.least_secs(compile)) {
                // Files that share the CPUs end together, so a timing that is too short would lose them all.
                let threads = compile.ticket.threads;
                if !schedule.fits(work_secs, threads) {
                    return Err(Wait::NoTime { work_secs });
                } else if shares_a_cpu && !schedule.fits_on_a_slow_machine(work_secs, threads) {
                    return Err(Wait::NoCpu { cpus: self.rules.cpus });
                }
                schedule.add(work_secs, threads);
            }
        }
        load.count(compile);
        Ok(())
    }
}
