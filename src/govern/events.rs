//! What the engine tells the reports.

use super::{policy::Order, stages::Identity};
use std::rc::Rc;

#[derive(Debug, Clone)]
pub enum Event {
    /// The root budget, at each look.
    Looked(Usage),
    Ended(StageRecord),
    /// Memory was short, so it was taken from a stage. `failure` says why that did not work.
    MadeWay {
        stage: Rc<Identity>,
        order: Order,
        bytes: u64,
        failure: Option<String>,
    },
    /// It goes on alone, although it has outgrown all the `room` that there is.
    TooLarge {
        stage: Rc<Identity>,
        room: u64,
    },
}

#[derive(Debug, Clone, Copy, Default)]
pub struct Usage {
    pub at: f64,
    pub memory: u64,
    pub budget: u64,
    pub swap: u64,
    pub running: usize,
    pub paused: usize,
    pub cpus: u32,
}

/// The life of one stage. Times are the snapshots' own.
#[derive(Debug, Clone, Default)]
pub struct StageRecord {
    pub file: String,
    pub stage: String,
    pub start: f64,
    pub end: f64,
    pub peak_bytes: u64,
    pub cpu_seconds: f64,
    pub pauses: Vec<(f64, f64)>,
    pub redone: u32,
    pub paged_out: u32,
    pub too_large: bool,
}

impl StageRecord {
    /// Past this many, a pause only lengthens the last one; the picture could not show more.
    const MOST_PAUSES: usize = 24;

    /// Records that it was paused from `since` until `now`.
    pub fn note_pause(&mut self, since: f64, now: f64) {
        let crowded = self.pauses.len() >= Self::MOST_PAUSES;
        match self.pauses.last_mut() {
            Some((_, end)) if crowded || since - *end < 0.2 => *end = now,
            _ => self.pauses.push((since, now)),
        }
    }
}
