//! What the policy is told.

use super::decision::Reason;
use crate::units::MIB;

/// A stage that has only just started, or is already paged out, holds less than this.
pub const NEGLIGIBLE_BYTES: u64 = 16 * MIB;

/// What is left of a budget for the stages below it.
#[derive(Debug, Clone, Copy, Default)]
pub struct Room {
    /// The index of the room that contains this one, which comes earlier in the list.
    pub parent: Option<usize>,
    pub memory_bytes: u64,
    pub swap_bytes: u64,
    pub cpus: u32,
    /// Memory that others have taken may come back, so a stage that cannot fit should wait.
    pub worth_waiting: bool,
}

/// One build among those that share the machine.
#[derive(Debug, Clone, Copy, Default)]
pub struct Build {
    /// Seconds since one of its stages last ran.
    pub stalled_secs: f64,
    /// No new compiles are coming, so the end is in sight.
    pub is_ending: bool,
}

/// The disks that compiles write to.
#[derive(Debug, Clone, Default)]
pub struct Disks {
    pub all: Vec<Disk>,
    /// A compile has begun and is not blocked, so its end will make room.
    pub has_compile_at_work: bool,
}

#[derive(Debug, Clone, Copy, Default)]
pub struct Disk {
    pub free_bytes: u64,
    /// A deletion is under way on it, so room is worth waiting for.
    pub is_being_freed: bool,
    /// The most that one compile is expected to write.
    pub bytes_per_compile: u64,
    /// What the compiles that have begun are still expected to write.
    pub promised_bytes: u64,
}

#[derive(Debug, Clone, Copy, Default)]
pub struct Stage {
    pub build: usize,
    /// The same number for all the stages of one compile.
    pub compile: u64,
    /// The innermost room that it is in.
    pub room: usize,
    pub outlook: Outlook,
    pub mode: Mode,
    /// Seconds for which it has been paused, or zero if it runs.
    pub paused_secs: f64,
    /// It has been told to run, since it began or was started again.
    pub has_had_a_turn: bool,
    /// Its compile has begun to work, or cannot be kept from that.
    pub compile_has_begun: bool,
    /// Seconds of work in the stages of its compile that have ended.
    pub earlier_work_secs: f64,
    /// The index of the stage that got its memory at its second or a later redo.
    pub redone_twice_for: Option<usize>,
    /// It will end sooner than it could be given a turn, so it is not counted against the CPUs.
    pub is_brief: bool,
    pub can_pause: bool,
    pub can_redo: bool,
    pub can_page_out: bool,
}

#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub enum Mode {
    #[default]
    Ready,
    /// It waits for something else, such as a child, a pipe or a lock. It keeps the memory that it
    /// has, and gets neither a reservation nor a CPU.
    Blocked,
    /// `deferral` keeps it paused whatever the memory and the CPUs allow. It gets neither a reservation nor a CPU.
    Deferred(Reason),
    /// It runs whatever the policy says.
    Unpausable,
}

#[derive(Debug, Clone, Copy, Default)]
pub struct Outlook {
    pub resident_bytes: u64,
    /// The most that the stage may hold from now on. If this is too low, the cost is a redo.
    pub peak_bytes: u64,
    /// How far it could grow before the next decision.
    pub tick_growth_bytes: u64,
    pub expected_usage: ExpectedUsage,
    /// Seconds of work that starting it again would waste.
    pub worked_secs: f64,
    /// Seconds until its file is compiled, later stages included.
    pub work_left_secs: f64,
    /// `work_left_secs` comes from other files, since this file has not been timed.
    pub is_guess: bool,
}

/// What a stage is likely to hold if it runs from now on. Being wrong about this costs only time.
#[derive(Debug, Clone, Copy, Default)]
pub struct ExpectedUsage {
    pub peak_bytes: u64,
    pub climb_left_secs: f64,
    pub bytes_after_peak: u64,
    pub stage_left_secs: f64,
}

/// Why a stage may not run, and the room in which that is so.
#[derive(Debug, Clone, Copy)]
pub struct Refusal {
    pub room: usize,
    pub reason: Reason,
}

impl Stage {
    /// Whether it competes for memory and a CPU.
    pub fn is_runnable(&self) -> bool {
        matches!(self.mode, Mode::Ready | Mode::Unpausable)
    }

    /// The memory that it may still ask for.
    pub fn need(&self) -> i64 {
        self.outlook.peak_bytes.saturating_sub(self.outlook.resident_bytes) as i64
    }

    /// Whether the stage has had a turn, or grew so much before it was paused that it cannot be left at its start.
    pub fn is_under_way(&self) -> bool {
        self.has_had_a_turn
            || self.outlook.resident_bytes >= NEGLIGIBLE_BYTES.max(self.outlook.expected_usage.peak_bytes / 4)
    }
}

/// A room and every one above it.
pub fn path(rooms: &[Room], innermost: usize) -> impl Iterator<Item = usize> + Clone {
    std::iter::successors(Some(innermost), |room| rooms[*room].parent)
}

/// The most that a stage in that room could have, if it were alone.
pub fn tightest(rooms: &[Room], innermost: usize) -> u64 {
    path(rooms, innermost).map(|room| rooms[room].memory_bytes).min().unwrap_or(0)
}
