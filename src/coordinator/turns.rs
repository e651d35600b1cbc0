//! Keeps each waiting wrapper until the queue admits it. In a shard it also looks at what other shards do in the cache.

use super::queue::{Queue, Rules};
use crate::{
    cache::{self, Key, Shard, Store},
    compiler::{
        events::WrapperEvent,
        protocol::{MOST_WAITING, Ticket, Turn},
    },
    govern::history::Timings,
};
use anyhow::{Result, ensure};
use std::{
    collections::HashSet,
    sync::{Condvar, Mutex, MutexGuard},
    time::{Duration, Instant, SystemTime},
};

const POLL: Duration = Duration::from_millis(500);

pub struct Turns {
    queue: Mutex<Queue>,
    admitted: Condvar,
    epoch: Instant,
    sharding: Option<Sharding>,
}

struct Sharding {
    shard: Shard,
    store: Store,
    claims: Mutex<HashSet<Key>>,
}

/// One wrapper's place in the queue. Dropping it gives the place up.
pub struct Place<'a> {
    turns: &'a Turns,
    number: u64,
    /// A shard's kernel: its key, and the entries that the cache had for it when it came.
    kernel: Option<(Key, cache::Slots)>,
}

impl Turns {
    pub fn new(
        cpus: u32,
        deadline: Option<SystemTime>,
        shard: Option<(Shard, Store)>,
        timings: Timings,
    ) -> Self {
        let deadline_at =
            deadline.map(|at| at.duration_since(SystemTime::now()).unwrap_or_default().as_secs_f64());
        let rules = Rules { cpus, deadline_at, shard: shard.as_ref().map(|(shard, _)| *shard) };
        Self {
            queue: Queue::new(rules, timings).into(),
            admitted: Condvar::new(),
            epoch: Instant::now(),
            sharding: shard.map(|(shard, store)| Sharding { shard, store, claims: Mutex::default() }),
        }
    }

    fn lock(&self) -> MutexGuard<'_, Queue> {
        let mut queue = self.queue.lock().expect("a panic ends the process");
        queue.advance_to(self.epoch.elapsed().as_secs_f64());
        queue
    }

    pub fn read<T>(&self, read: impl FnOnce(&Queue) -> T) -> T {
        read(&self.lock())
    }

    /// Afterwards, starts whatever may start.
    pub fn change<T>(&self, change: impl FnOnce(&mut Queue) -> T) -> T {
        let mut queue = self.lock();
        let waiting = queue.waiting();
        let result = change(&mut queue);
        if queue.admit() || queue.waiting() < waiting {
            self.admitted.notify_all();
        }
        result
    }

    pub fn note(&self, number: u64, event: &WrapperEvent) {
        if matches!(event, WrapperEvent::Ended { .. }) {
            self.change(|queue| queue.note(number, event));
        } else {
            self.lock().note(number, event);
        }
    }

    pub fn place(&self, number: u64) -> Place<'_> {
        Place { turns: self, number, kernel: None }
    }

    pub fn renew_claims(&self) {
        if let Some(Sharding { shard, store, claims }) = &self.sharding {
            for key in claims.lock().expect("a panic ends the process").iter() {
                store.claim(*key, *shard);
            }
        }
    }
}

impl Place<'_> {
    pub fn arrive(&mut self, ticket: Ticket) -> Turn {
        let key = ticket.key.as_ref().filter(|_| ticket.is_kernel).and_then(|key| key.parse::<Key>().ok());
        self.release_claim();
        self.kernel =
            self.turns.sharding.as_ref().zip(key).map(|(sharding, key)| (key, sharding.store.slots(key)));
        self.turns.change(|queue| queue.arrive(self.number, ticket));
        let may_lend_its_slot = self.turns.read(Queue::waiting) <= MOST_WAITING;
        self.look().unwrap_or(Turn::Wait { may_lend_its_slot })
    }

    pub fn wait(&mut self, is_wanted: impl Fn() -> bool) -> Result<Turn> {
        loop {
            let waits = |queue: &mut Queue| !queue.is_admitted(self.number);
            drop(self.turns.admitted.wait_timeout_while(self.turns.lock(), POLL, waits));
            ensure!(is_wanted(), "it has gone, or the run is over");
            if let Some(turn) = self.look() {
                return Ok(turn);
            }
        }
    }

    /// `None` if it has to wait.
    fn look(&self) -> Option<Turn> {
        let is_admitted = || self.turns.read(|queue| queue.is_admitted(self.number));
        let Some((Sharding { shard, store, claims }, (key, slots))) =
            self.turns.sharding.as_ref().zip(self.kernel.as_ref())
        else {
            return is_admitted().then_some(Turn::Start);
        };
        // A shard stores a compile before it gives up its claim, so these two are read in the other order.
        let is_claimed = store.is_claimed_by_another(*key, *shard);
        if store.slots(*key) != *slots {
            self.turns.change(|queue| {
                queue.is_cache_shared = true;
                queue.remove(self.number);
            });
            return Some(Turn::LookAgain);
        }
        if self.turns.read(|queue| queue.is_claimed_elsewhere(self.number)) != is_claimed {
            self.turns.change(|queue| queue.set_claimed_elsewhere(self.number, is_claimed));
        }
        is_admitted().then(|| {
            claims.lock().expect("a panic ends the process").insert(*key);
            store.claim(*key, *shard);
            Turn::Start
        })
    }

    fn release_claim(&self) {
        if let Some((Sharding { store, claims, .. }, (key, _))) =
            self.turns.sharding.as_ref().zip(self.kernel.as_ref())
            && claims.lock().expect("a panic ends the process").remove(key)
        {
            store.release(*key);
        }
    }
}

impl Drop for Place<'_> {
    fn drop(&mut self) {
        self.release_claim();
        if self.turns.read(|queue| queue.has(self.number)) {
            self.turns.change(|queue| queue.remove(self.number));
        }
    }
}
