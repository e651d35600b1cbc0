//! What the policy answers: an order for each stage, and the reason for it.

use crate::{text::count, units::Size};
use std::fmt;

#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Decision {
    pub order: Order,
    pub reason: Reason,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Order {
    Run,
    Pause,
    /// Pause it, and move its memory to swap.
    PageOut,
    /// Start it again from the beginning, paused.
    Redo,
}

/// Any user may read a reason in `govern status`, so none names a file.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Reason {
    Fits {
        peak_bytes: u64,
        work_left_secs: f64,
    },
    Blocked,
    Unpausable,
    /// Every stage was refused, so one runs in spite of the estimates.
    Stalemate,
    NoCpu {
        cpus: u32,
        work_left_secs: f64,
    },
    NoMemory {
        growth_bytes: u64,
        free_bytes: u64,
    },
    Reserved {
        growth_bytes: u64,
        free_bytes: u64,
        reserved_bytes: u64,
    },
    PeakUnlikelyToFit {
        peak_bytes: u64,
        missing_bytes: u64,
    },
    OtherBuildStalled,
    /// `disk` is an index into the disks that the policy was given.
    NoDiskSpace {
        disk: usize,
        free_bytes: u64,
    },
    /// It was redone for another stage twice, and waits for that one to end.
    RedoneTwice,
    /// `stage` is the index of the one that gets its memory.
    MemoryNeededBy {
        stage: usize,
        missing_bytes: u64,
    },
}

impl Order {
    pub fn reclaims_memory(self) -> bool {
        matches!(self, Self::PageOut | Self::Redo)
    }
}

impl Reason {
    /// The disk that the stage waits for.
    pub fn disk(self) -> Option<usize> {
        if let Self::NoDiskSpace { disk, .. } = self { Some(disk) } else { None }
    }
}

impl Decision {
    pub fn run(reason: Reason) -> Self {
        Self { order: Order::Run, reason }
    }

    pub fn pause(reason: Reason) -> Self {
        Self { order: Order::Pause, reason }
    }
}

impl fmt::Display for Order {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(match self {
            Self::Run => "run",
            Self::Pause => "pause",
            Self::PageOut => "page out",
            Self::Redo => "redo",
        })
    }
}

impl fmt::Display for Reason {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match *self {
            Self::Fits { peak_bytes, work_left_secs } => write!(
                f,
                "there is a CPU, and memory for it to grow; it may reach {}, and its file has about {work_left_secs:.0} s left",
                Size(peak_bytes)
            ),
            Self::Blocked => write!(f, "it is blocked, as on a child, a pipe or a lock"),
            Self::Unpausable => write!(f, "it cannot be paused"),
            Self::Stalemate => write!(f, "no other stage can run, so it runs in spite of the estimates"),
            Self::NoCpu { cpus, work_left_secs } => write!(
                f,
                "stages ahead of it have the {}; its file has about {work_left_secs:.0} s left",
                count(cpus, "CPU")
            ),
            Self::NoMemory { growth_bytes, free_bytes } => write!(
                f,
                "it could grow by {} before the next tick, and {} is free",
                Size(growth_bytes),
                Size(free_bytes)
            ),
            Self::Reserved { growth_bytes, free_bytes, reserved_bytes } => write!(
                f,
                "it could grow by {} before the next tick, and of the {} that is free, stages nearer their peaks need {}",
                Size(growth_bytes),
                Size(free_bytes),
                Size(reserved_bytes)
            ),
            Self::PeakUnlikelyToFit { peak_bytes, missing_bytes } => write!(
                f,
                "it is likely to reach {}, which is {} more than others will leave it",
                Size(peak_bytes),
                Size(missing_bytes)
            ),
            Self::OtherBuildStalled => write!(f, "a stalled build has the first claim to memory"),
            Self::NoDiskSpace { free_bytes, .. } => {
                write!(f, "a disk has {} free, which is too little for another compile", Size(free_bytes))
            }
            Self::RedoneTwice => {
                write!(f, "it was redone twice, and waits for the stage that got its memory")
            }
            Self::MemoryNeededBy { missing_bytes, .. } => {
                write!(f, "an older stage lacks {}", Size(missing_bytes))
            }
        }
    }
}
