//! All that the engine knows of a machine: a snapshot of it, and a way to give orders.

#[cfg(target_os = "linux")]
pub mod linux;
#[cfg(windows)]
pub mod windows;

use super::{model::stage::Identity, policy::Order};
use anyhow::Result;
use serde::{Deserialize, Serialize};
use std::{path::PathBuf, rc::Rc};

pub trait Os {
    fn sample(&mut self) -> Snapshot;

    /// Called only for an order that changes something. After a failure, later snapshots must say
    /// that the stage does not allow that order.
    fn apply(&mut self, stage: StageId, order: Order) -> Result<()>;

    /// Asked once, after the tick that first showed the stage.
    fn origin(&self, _stage: StageId) -> Origin {
        Origin::default()
    }
}

/// Where a stage comes from, as far as that is known.
#[derive(Debug, Clone, Default)]
pub struct Origin {
    pub is_in_container: bool,
    pub ninja: Option<Ninja>,
}

/// The ninja process that started a stage.
#[derive(Debug, Clone, PartialEq)]
pub struct Ninja {
    pub pid: u32,
    /// The folder that holds its `build.ninja`.
    pub folder: PathBuf,
    /// Where its absolute paths start, which matters in a container.
    pub root: PathBuf,
    /// It was asked for some targets, so it may leave files out.
    pub has_targets: bool,
}

impl Ninja {
    pub fn has_ended(&self) -> bool {
        // On Linux the folder is a link in /proc, which breaks when the process ends.
        #[cfg(target_os = "linux")]
        return !self.folder.exists();
        #[cfg(windows)]
        crate::host::processes::start_time(self.pid).is_none()
    }
}

/// A limit on one process's memory, and how much of it the process came to have.
#[derive(Debug, Clone)]
pub struct Ceiling {
    pub process: String,
    /// The `ulimit` flag that sets this limit, such as `-v`.
    pub flag: &'static str,
    pub limit: u64,
    pub reached: u64,
}

impl Ceiling {
    pub fn share(&self) -> f64 {
        self.reached as f64 / self.limit.max(1) as f64
    }
}

/// Identifies a stage. Unlike a pid, it is never used twice.
pub type StageId = u64;

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Snapshot {
    /// Seconds since any fixed moment.
    pub now: f64,
    /// A tree, in which a parent comes before its children. The first is the root.
    pub budgets: Vec<Budget>,
    pub stages: Vec<Observed>,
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
    pub memory: u64,
    /// The memory held by the stages, and by whatever else is counted as the builds' own.
    pub used: u64,
    pub swapped: u64,
    pub swap_free: u64,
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
    pub resident: u64,
    pub swapped: u64,
    pub cpu_seconds: f64,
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

#[derive(Debug, Clone, Copy, Default, Serialize, Deserialize)]
pub struct DiskRoom {
    pub free: u64,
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
