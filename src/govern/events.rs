//! What the engine tells the reports.

use super::{
    history::PastBuilds,
    model::{compile::CompileId, curve::Curve, disk::DiskState, snapshot::StageId, stage::Identity},
    os::Origin,
    policy::{Decision, Order},
};
use std::{ops::Range, rc::Rc};

#[derive(Debug, Clone)]
pub enum Event {
    /// The use of the root budget, sent at each tick.
    Tick(Usage),
    CompileStarted {
        compile: Rc<CompileId>,
        /// Its first stage.
        stage: Rc<Identity>,
        origin: Origin,
        /// What was known of earlier builds when this compile's build began.
        past_builds: Rc<PastBuilds>,
    },
    /// Its last stage has ended, and no other has followed.
    CompileFinished(Rc<CompileId>),
    /// Every stage there is, about twice a second.
    Working(Vec<Work>),
    StageEnded(StageRecord),
    /// The stage has another order than before, or stays paused for another reason.
    Decided {
        stage: Rc<Identity>,
        decision: Decision,
        resident_bytes: u64,
    },
    /// Memory was short, so it was taken from a stage. `failure` says why that did not work.
    MemoryReclaimed {
        id: StageId,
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
        /// The swap that there is on disks.
        swap_bytes: u64,
    },
    /// A disk as it has just been read.
    DiskRead(DiskState),
    /// A CPU is idle at this tick, because the disk has no room for another compile.
    IdleForDisk {
        mount: Rc<str>,
    },
}

/// How far one stage has come.
#[derive(Debug, Clone)]
pub struct Work {
    pub compile: Rc<CompileId>,
    /// Seconds of CPU time since it began, or was started again.
    pub worked_secs: f64,
    pub size_bytes: u64,
    /// The seconds that such a stage and those after it usually take, if that is known.
    pub usual_rest_secs: Option<f64>,
    pub is_paused: bool,
    /// The number of CPUs that the stage's build has.
    pub cpus: u32,
}

#[derive(Debug, Clone, Copy, Default)]
pub struct Usage {
    pub at: f64,
    pub used_bytes: u64,
    pub budget_bytes: u64,
    pub swapped_bytes: u64,
    pub running: usize,
    pub paused: usize,
    /// How many of the paused stages are waiting for room on a disk.
    pub awaiting_disk: usize,
    pub cpus: u32,
}

/// The life of one stage. Times are the snapshots' own.
#[derive(Debug, Clone)]
pub struct StageRecord {
    pub stage: Rc<Identity>,
    pub compile: Rc<CompileId>,
    /// Counts the compiles as they start, and so tells two of one source apart.
    pub compile_number: u64,
    /// The memory and the CPUs that its build had when it began.
    pub budget_bytes: u64,
    pub cpus: u32,
    /// The profile already held this stage's duration when the stage began.
    pub was_known: bool,
    pub curve: Curve,
    pub started_at: f64,
    pub ended_at: f64,
    pub peak_bytes: u64,
    pub cpu_secs: f64,
    pub pauses: Vec<Range<f64>>,
    pub redone: u32,
    pub too_large: bool,
}

impl StageRecord {
    /// Past this many pauses, a new one only lengthens the last; the report's timeline could not show more.
    const MOST_PAUSES: usize = 24;

    /// Records that it was paused from `since` until `now`.
    pub fn note_pause(&mut self, since: f64, now: f64) {
        let crowded = self.pauses.len() >= Self::MOST_PAUSES;
        match self.pauses.last_mut() {
            Some(last) if crowded || since - last.end < 0.2 => last.end = now,
            _ => self.pauses.push(since..now),
        }
    }
}
