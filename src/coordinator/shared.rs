//! What the coordinator's threads have in common.

use super::{listener, turns::Turns};
use crate::compiler::{events::WrapperEvent, protocol::Stream};
use std::{
    collections::HashMap,
    sync::{
        Arc, Mutex, MutexGuard, OnceLock,
        atomic::{AtomicBool, Ordering},
    },
    time::{Duration, Instant},
};

/// The guards in containers get this long to tidy up, before the containers are ended.
const TIME_TO_TIDY_UP: Duration = Duration::from_secs(4);

pub struct Shared {
    pub turns: Turns,
    is_closed: AtomicBool,
    events: Mutex<Vec<WrapperEvent>>,
    /// The process at the other end of each connection from a container.
    container_peers: Mutex<HashMap<u64, i32>>,
    /// Each guard holds a copy.
    guards: Arc<()>,
    stopped_at: OnceLock<Instant>,
}

pub struct Peer<'a>(&'a Shared, u64);

impl Drop for Peer<'_> {
    fn drop(&mut self) {
        self.0.container_peers().remove(&self.1);
    }
}

impl Shared {
    pub fn new(turns: Turns) -> Self {
        Self {
            turns,
            is_closed: false.into(),
            events: Mutex::default(),
            container_peers: Mutex::default(),
            guards: Arc::default(),
            stopped_at: OnceLock::new(),
        }
    }

    pub fn events(&self) -> MutexGuard<'_, Vec<WrapperEvent>> {
        self.events.lock().expect("a panic ends the process")
    }

    pub fn container_peers(&self) -> MutexGuard<'_, HashMap<u64, i32>> {
        self.container_peers.lock().expect("a panic ends the process")
    }

    pub fn note_container_peer(&self, number: u64, stream: &Stream) -> Peer<'_> {
        self.container_peers().extend(listener::peer_of(stream).ok().map(|pid| (number, pid)));
        Peer(self, number)
    }

    pub fn is_closed(&self) -> bool {
        self.is_closed.load(Ordering::Relaxed)
    }

    pub fn close(&self) {
        self.is_closed.store(true, Ordering::Relaxed);
    }

    pub fn count_a_guard(&self) -> Arc<()> {
        self.guards.clone()
    }

    pub fn stop(&self) {
        self.stopped_at.get_or_init(Instant::now);
    }

    /// A client's end has its containers killed, so clients come after the guards.
    pub fn is_stop_due(&self, is_a_client: bool) -> bool {
        let have_guards_ended =
            |at: &Instant| Arc::strong_count(&self.guards) == 1 || at.elapsed() > TIME_TO_TIDY_UP;
        self.stopped_at.get().is_some_and(|at| !is_a_client || have_guards_ended(at))
    }
}
