//! Decides which of the waiting compiles may start. It reads no clock and no file.
//!
//! A compile that is another shard's, or cannot finish before the `deadline`, just waits for `admission`. `stall` decides what happens
//! when nothing else is left.

mod admission;
mod deadline;
mod files;
mod stall;
#[cfg(test)]
mod tests;

pub use stall::{Left, Stop};

use crate::{
    cache::Shard,
    compiler::{events::WrapperEvent, protocol::Ticket},
    govern::history::{Lengths, Timings},
};
use admission::Wait;
use files::{Files, short_name};
use std::collections::BTreeMap;

pub struct Rules {
    pub cpus: u32,
    /// On the clock that the queue is told.
    pub deadline_at: Option<f64>,
    pub shard: Option<Shard>,
}

pub struct Queue {
    rules: Rules,
    files: Files,
    lengths: Lengths,
    /// By the number of each compile's connection.
    compiles: BTreeMap<u64, Compile>,
    now: f64,
    last_arrival_at: f64,
    /// A compile has come since the last one ended.
    has_new_arrivals: bool,
    /// What the timed files have taken in this run, and what they took before.
    pace_secs: (f64, f64),
    stored_kernels: u32,
    failure: Option<Failure>,
    newest_number: u64,
    is_stopped: bool,
    /// Other shards use this very cache.
    pub is_cache_shared: bool,
    has_met_its_share: bool,
    has_met_a_lifted_kernel: bool,
    /// How many of other shards' files were compiled only so that the build could go on.
    blockers: u32,
    takes_unlifted_kernels: bool,
    has_said_that_shards_cannot_help: bool,
}

struct Compile {
    ticket: Ticket,
    short_name: String,
    known_secs: Option<f64>,
    arrived_at: f64,
    state: State,
    has_had_company: bool,
    is_claimed_elsewhere: bool,
    /// It is another shard's, and this one needs it in order to go on.
    is_taken_over: bool,
    /// What the log last said of it.
    told_wait: Option<Wait>,
}

#[derive(Clone, Copy, PartialEq)]
enum State {
    Waiting,
    Running { worked_secs: f64 },
}

#[derive(Clone, Copy)]
struct Failure {
    exit_code: i32,
    /// It ran alone. If the build then goes on, it was a test of what the compiler can do.
    may_be_a_test: bool,
    /// The newest wrapper that there was then. Only a later one shows that the build went on.
    newest_number: u64,
}

impl Compile {
    fn is_waiting(&self) -> bool {
        self.state == State::Waiting
    }

    /// Only what the cache can keep is worth leaving to another run.
    fn can_be_left(&self) -> bool {
        self.ticket.is_kernel && self.ticket.key.is_some() && !self.ticket.has_a_time_limit
    }
}

impl Queue {
    pub fn new(rules: Rules, timings: Timings) -> Self {
        let files = Files::new(rules.shard, timings);
        let mut lengths = Lengths::default();
        for (name, seconds) in files.timed() {
            lengths.add(name, seconds);
        }
        Self {
            rules,
            files,
            lengths,
            compiles: BTreeMap::new(),
            now: 0.0,
            last_arrival_at: 0.0,
            has_new_arrivals: false,
            pace_secs: (0.0, 0.0),
            stored_kernels: 0,
            failure: None,
            newest_number: 0,
            is_stopped: false,
            is_cache_shared: false,
            has_met_its_share: false,
            has_met_a_lifted_kernel: false,
            blockers: 0,
            takes_unlifted_kernels: false,
            has_said_that_shards_cannot_help: false,
        }
    }

    /// The CPUs are taken to be shared evenly among the running compiles.
    pub fn advance_to(&mut self, now: f64) {
        let passed_secs = now - std::mem::replace(&mut self.now, now);
        let running = self.compiles.len() - self.waiting();
        let share = f64::from(self.rules.cpus) / running as f64;
        for compile in self.compiles.values_mut() {
            if let State::Running { worked_secs } = &mut compile.state {
                *worked_secs += passed_secs * share.min(compile.ticket.threads.max(1).into());
            }
        }
    }

    /// A compile that asks again, as after finding that it has to bypass the cache, keeps its turn.
    pub fn arrive(&mut self, number: u64, ticket: Ticket) {
        if self.is_admitted(number) {
            return;
        }
        self.compiles.remove(&number);
        self.note_wrapper(number);
        self.last_arrival_at = self.now;
        self.has_new_arrivals = true;
        let short_name = short_name(&ticket.name);
        // After the interrupt, such a caller first works off what it has queued, and only then releases its locks.
        let is_let_through = self.is_stopped && ticket.threaded_caller.is_some();
        let compile = Compile {
            known_secs: self.files.known_secs(&short_name, &ticket.archs),
            short_name,
            ticket,
            arrived_at: self.now,
            state: if is_let_through { State::Running { worked_secs: 0.0 } } else { State::Waiting },
            has_had_company: !self.compiles.is_empty(),
            is_claimed_elsewhere: false,
            is_taken_over: false,
            told_wait: None,
        };
        self.has_met_a_lifted_kernel |= self.is_lifted(&compile);
        self.compiles.insert(number, compile);
    }

    fn note_wrapper(&mut self, number: u64) {
        self.failure.take_if(|failure| failure.may_be_a_test && number > failure.newest_number);
        self.newest_number = self.newest_number.max(number);
        for other in self.compiles.values_mut() {
            other.has_had_company = true;
        }
    }

    pub fn note(&mut self, number: u64, event: &WrapperEvent) {
        let is_kernel = self.compiles.get(&number).is_some_and(|compile| compile.ticket.is_kernel);
        match event {
            WrapperEvent::Planned(planned) => self.files.add_list(planned),
            WrapperEvent::Foreseen(names) => self.files.foresee(names),
            WrapperEvent::Called { name, .. } => {
                self.note_wrapper(number);
                self.files.note_call(name);
                self.has_met_its_share |= self.files.is_ours(name);
            }
            WrapperEvent::Hit => self.note_wrapper(number),
            WrapperEvent::Missed(_) if is_kernel => self.stored_kernels += 1,
            WrapperEvent::NotStored(_) if is_kernel => {
                self.stored_kernels = self.stored_kernels.saturating_sub(1)
            }
            WrapperEvent::Ended { exit_code, work_secs } => self.end(number, *exit_code, *work_secs),
            _ => {}
        }
    }

    fn end(&mut self, number: u64, exit_code: i32, work_secs: f64) {
        let Some(compile) = self.compiles.remove(&number) else { return };
        self.has_new_arrivals = false;
        if exit_code != 0 && !self.is_stopped && !compile.ticket.is_silenced {
            let may_be_a_test = !compile.has_had_company && compile.ticket.pool.is_none();
            self.failure.get_or_insert(Failure {
                exit_code,
                may_be_a_test,
                newest_number: self.newest_number,
            });
        } else if exit_code == 0 && compile.ticket.is_kernel && work_secs.is_finite() {
            self.lengths.add(&compile.short_name, work_secs.max(0.0));
            if let Some(known_secs) = compile.known_secs {
                self.pace_secs = (self.pace_secs.0 + work_secs, self.pace_secs.1 + known_secs);
            }
        }
    }

    /// For a wrapper that has gone, or will look in the cache again.
    pub fn remove(&mut self, number: u64) {
        self.compiles.remove(&number);
    }

    pub fn set_claimed_elsewhere(&mut self, number: u64, is_claimed: bool) {
        self.is_cache_shared |= is_claimed;
        if let Some(compile) = self.compiles.get_mut(&number) {
            compile.is_claimed_elsewhere = is_claimed;
            if is_claimed {
                compile.state = State::Waiting;
            }
        }
    }

    pub fn is_claimed_elsewhere(&self, number: u64) -> bool {
        self.compiles.get(&number).is_some_and(|compile| compile.is_claimed_elsewhere)
    }

    pub fn has(&self, number: u64) -> bool {
        self.compiles.contains_key(&number)
    }

    pub fn is_admitted(&self, number: u64) -> bool {
        self.compiles.get(&number).is_some_and(|compile| !compile.is_waiting())
    }

    /// `None` if the run is no shard.
    pub fn share_of(&self, names: &[String]) -> Option<Vec<bool>> {
        self.rules.shard.map(|_| names.iter().map(|name| self.files.is_ours(name)).collect())
    }

    /// The status of a compile that failed, and was no test of the compiler.
    pub fn failure(&self) -> Option<i32> {
        Some(self.failure?.exit_code)
    }

    pub fn stop(&mut self) {
        self.is_stopped = true;
    }

    /// Whether its builder starts other compiles while this one waits.
    fn is_lifted(&self, compile: &Compile) -> bool {
        compile.ticket.is_kernel
            && (compile.ticket.make.is_some() || self.files.is_listed(&compile.ticket.name))
    }

    /// Nothing shows that it is a file of the project, and holding it back could give a feature test the wrong answer.
    fn may_be_a_threads_test(&self, compile: &Compile) -> bool {
        compile.ticket.threaded_caller.is_some() && !self.files.is_named_by_the_project(&compile.ticket.name)
    }

    /// The processes that would take an interrupted compile for the answer to a feature test, and might save that.
    pub fn callers_that_await_an_answer(&self) -> Vec<i32> {
        let tests = self.compiles.values().filter(|compile| self.may_be_a_threads_test(compile));
        tests.filter_map(|compile| compile.ticket.threaded_caller).collect()
    }

    pub fn is_empty(&self) -> bool {
        self.compiles.is_empty()
    }

    fn is_for_this_run(&self, compile: &Compile) -> bool {
        let is_wanted = !compile.can_be_left()
            || self.files.is_ours(&compile.ticket.name)
            || compile.is_taken_over
            || self.may_be_a_threads_test(compile)
            || self.is_cache_shared
            || (self.takes_unlifted_kernels && !self.is_lifted(compile));
        is_wanted && !compile.is_claimed_elsewhere
    }
}
