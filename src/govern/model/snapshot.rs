//! A machine at one moment, which is all that the engine knows of it.

use super::stage::Identity;
use serde::{Deserialize, Serialize};
use std::rc::Rc;

/// Identifies a stage. Unlike a pid, it is never used twice.
pub type StageId = u64;

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Snapshot {
    /// Seconds since any fixed moment.
    pub now: f64,
    /// A tree, in which a parent comes before its children. The first is the root.
    pub budgets: Vec<Budget>,
    pub stages: Vec<Observed>,
    /// The disks that compiles write to. The driver adds them.
    pub disks: Vec<DiskRoom>,
    /// Stages may be about to start, under a limit that is not in `budgets` yet.
    pub has_new_processes: bool,
}

/// A limit that the stages below it share: the machine, a cgroup, or a cap that the user gave.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Budget {
    /// Identifies the budget, and stays the same from one tick to the next.
    pub name: Rc<str>,
    pub parent: Option<usize>,
    /// The limit in bytes: used plus available.
    pub limit_bytes: u64,
    /// The memory held by the stages, and by whatever else is counted as the builds' own.
    pub used_bytes: u64,
    pub swapped_bytes: u64,
    pub swap_free_bytes: u64,
    /// Adding swap would help: the limit is not merely a user's cap, and no cgroup would forbid using more swap.
    pub more_swap_helps: bool,
    pub cpus: u32,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Observed {
    pub id: StageId,
    pub identity: Rc<Identity>,
    /// The name of the stage's build. Builds take fair turns.
    pub build: Rc<str>,
    /// The index of the innermost budget above it.
    pub budget: usize,
    pub resident_bytes: u64,
    pub swapped_bytes: u64,
    pub cpu_secs: f64,
    /// It works in bursts and sleeps between them, so its CPU time does not tell how far it has come.
    pub naps: bool,
    pub state: State,
    pub allows: Allows,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum State {
    /// It has had a CPU since the last tick, or is in line for one.
    Busy,
    Asleep,
    /// This governor has paused it.
    Paused,
    /// Somebody else has stopped it, and only they may continue it.
    Stopped,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct DiskRoom {
    pub mount: Rc<str>,
    pub free_bytes: u64,
    /// A deletion is under way on it, so room is worth waiting for.
    pub is_being_freed: bool,
}

/// What may be done to a stage.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub struct Allows {
    pub pause: bool,
    pub page_out: bool,
    pub redo: bool,
}

#[cfg(test)]
impl Observed {
    /// A stage that has just begun, and that may be paused and redone.
    pub fn running(id: StageId, identity: Identity) -> Self {
        Self {
            id,
            identity: Rc::new(identity),
            build: "".into(),
            budget: 0,
            resident_bytes: 0,
            swapped_bytes: 0,
            cpu_secs: 0.0,
            naps: true,
            state: State::Busy,
            allows: Allows { pause: true, page_out: false, redo: true },
        }
    }
}
