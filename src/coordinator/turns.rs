//! Keeps each waiting wrapper until the queue admits it. In a shard it also looks at what other shards do in the cache.

use super::{
    queue::{Queue, Rules},
    stores::{Stores, Watched},
};
use crate::{
    cache::{Key, Shard},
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
/// How often a remote store is asked about a compile that another shard has claimed.
const REMOTE_POLL: Duration = Duration::from_secs(5);

pub struct Turns {
    queue: Mutex<Queue>,
    admitted: Condvar,
    epoch: Instant,
    stores: Option<Stores>,
    shard: Option<Shard>,
    claims: Mutex<HashSet<Key>>,
}

/// One wrapper's place in the queue. Dropping it gives the place up.
pub struct Place<'a> {
    turns: &'a Turns,
    number: u64,
    /// For a shard's kernel.
    watched: Option<Watched>,
    looked_at: Instant,
}

impl Turns {
    pub fn new(
        cpus: u32,
        deadline: Option<SystemTime>,
        shard: Option<Shard>,
        stores: Option<Stores>,
        timings: Timings,
    ) -> Self {
        let deadline_at =
            deadline.map(|at| at.duration_since(SystemTime::now()).unwrap_or_default().as_secs_f64());
        let mut queue = Queue::new(Rules { cpus, deadline_at, shard }, timings);
        queue.is_cache_shared = stores.as_ref().is_some_and(|stores| stores.remote.is_some());
        Self {
            queue: queue.into(),
            admitted: Condvar::new(),
            epoch: Instant::now(),
            stores,
            shard,
            claims: Mutex::default(),
        }
    }

    fn lock(&self) -> MutexGuard<'_, Queue> {
        let mut queue = self.queue.lock().expect("a panic ends the process");
        queue.advance_to(self.epoch.elapsed().as_secs_f64());
        queue
    }

    fn claims(&self) -> MutexGuard<'_, HashSet<Key>> {
        self.claims.lock().expect("a panic ends the process")
    }

    fn sharding(&self) -> Option<(Shard, &Stores)> {
        self.shard.zip(self.stores.as_ref())
    }

    pub(super) fn stores(&self) -> Option<&Stores> {
        self.stores.as_ref()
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

    pub(super) fn note(&self, number: u64, event: &WrapperEvent) {
        if matches!(event, WrapperEvent::Ended { .. }) {
            self.change(|queue| queue.note(number, event));
        } else {
            self.lock().note(number, event);
        }
    }

    pub(super) fn place(&self, number: u64) -> Place<'_> {
        Place { turns: self, number, watched: None, looked_at: Instant::now() }
    }

    pub(super) fn interval_of_renewals(&self) -> Option<Duration> {
        self.sharding().map(|(_, stores)| stores.lease() / 3)
    }

    pub(super) fn renew_claims(&self) {
        if let Some((shard, stores)) = self.sharding() {
            for key in self.claims().iter() {
                stores.claim(*key, shard);
            }
        }
    }
}

impl Place<'_> {
    pub fn arrive(&mut self, ticket: Ticket) -> Turn {
        let key = ticket.key.as_ref().filter(|_| ticket.is_kernel).and_then(|key| key.parse::<Key>().ok());
        self.release_claim();
        self.watched =
            self.turns.sharding().zip(key).map(|((_, stores), key)| stores.watch(key, ticket.variant));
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
    fn look(&mut self) -> Option<Turn> {
        let (is_admitted, was_claimed) = self
            .turns
            .read(|queue| (queue.is_admitted(self.number), queue.is_claimed_elsewhere(self.number)));
        let Some(((shard, stores), watched)) = self.turns.sharding().zip(self.watched.as_ref()) else {
            return is_admitted.then_some(Turn::Start);
        };
        if stores.remote.is_some() && !is_admitted && !(was_claimed && self.looked_at.elapsed() > REMOTE_POLL)
        {
            return None;
        }
        self.looked_at = Instant::now();
        // A shard stores a compile before it gives up its claim, so these two are read in the other order.
        let is_claimed = stores.is_claimed_by_another(watched.key, shard);
        if stores.is_stored_since(watched) {
            self.turns.change(|queue| {
                queue.is_cache_shared = true;
                queue.remove(self.number);
            });
            return Some(Turn::LookAgain);
        }
        if was_claimed != is_claimed {
            self.turns.change(|queue| queue.set_claimed_elsewhere(self.number, is_claimed));
        }
        (is_admitted && !is_claimed).then(|| {
            self.turns.claims().insert(watched.key);
            stores.claim(watched.key, shard);
            Turn::Start
        })
    }

    fn release_claim(&self) {
        if let Some(((_, stores), watched)) = self.turns.sharding().zip(self.watched.as_ref())
            && self.turns.claims().remove(&watched.key)
        {
            stores.release(watched.key);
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
