//! What the engine tells the reports.

use super::{
    history::past_builds::PastBuilds,
    model::{curve::Curve, stage::Identity},
    os::Origin,
    policy::{Decision, Order},
};
use std::rc::Rc;

#[derive(Debug, Clone)]
pub enum Event {
    /// The use of the root budget, sent at each tick.
    Tick(Usage),
    Began {
        stage: Rc<Identity>,
        build: Rc<str>,
        origin: Origin,
        /// What was known of earlier builds when this stage's build began.
        past_builds: Rc<PastBuilds>,
    },
    /// Every stage there is, about twice a second.
    Working(Vec<Work>),
    Ended(StageRecord),
    /// The stage has another order than before, or stays paused for another reason.
    Decided {
        stage: Rc<Identity>,
        decision: Decision,
        resident_bytes: u64,
    },
    /// Memory was short, so it was taken from a stage. `failure` says why that did not work.
    MemoryReclaimed {
        stage: Rc<Identity>,
        order: Order,
        bytes: u64,
        failure: Option<String>,
    },
    /// The stage runs on alone, although it has outgrown `room`, the most memory that it could have.
    TooLarge {
        stage: Rc<Identity>,
        room: u64,
    },
    /// Even alone, the stage is about to outgrow memory and swap together, and more swap would save it.
    ShortOfSwap {
        stage: Rc<Identity>,
        size: u64,
    },
    /// CPUs are idle because a disk has no room for more compiles. The number is its index in `Engine::update_disk_rooms`'s list.
    HeldForDisk(usize),
}

/// How far one stage has come.
#[derive(Debug, Clone)]
pub struct Work {
    pub stage: Rc<Identity>,
    pub build: Rc<str>,
    /// Seconds in which it was neither paused nor waiting.
    pub worked: f64,
    pub size: u64,
    /// The seconds that such a stage and those after it usually take.
    pub usual_rest_of_file: f64,
    pub is_paused: bool,
    /// The number of CPUs that the stage's build has.
    pub cpus: u32,
}

#[derive(Debug, Clone, Copy, Default)]
pub struct Usage {
    pub at: f64,
    pub memory: u64,
    pub budget: u64,
    pub swap: u64,
    pub running: usize,
    pub paused: usize,
    /// How many of the paused stages are waiting for room on a disk.
    pub held: usize,
    pub cpus: u32,
}

/// The life of one stage. Times are the snapshots' own.
#[derive(Debug, Clone, Default)]
pub struct StageRecord {
    /// The source's name, or its alias if it may be another user's.
    pub file: String,
    pub stage: String,
    /// The architecture that a cicc or a ptxas compiles for, as nvcc numbers it, such as `90a`.
    pub arch: Option<String>,
    pub has_source: bool,
    pub build: Rc<str>,
    /// The memory and the CPUs that its build had when it began.
    pub budget_bytes: u64,
    pub cpus: u32,
    /// The profile already held this stage's duration when the stage began.
    pub was_known: bool,
    pub curve: Curve,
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
    /// Past this many pauses, a new one only lengthens the last; the report's timeline could not show more.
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
