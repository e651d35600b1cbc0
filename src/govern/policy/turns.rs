//! The order in which stages are offered a CPU.

use super::stage::{Build, Mode, Room, Stage};

/// Seconds that a build may go without a running stage before it is served ahead of the others.
pub const LONGEST_STALL_SECS: f64 = 20.0;
/// A running stage counts as 3% longer, so that two equal ones do not change places at every tick.
const HYSTERESIS: f64 = 1.03;
/// Each second that a stage is paused counts as this many seconds of work left, so that no file waits for ever.
const AGEING: f64 = 0.02;
/// How much longer than expected a file may take: one that was timed before, and one that was not.
const OVERRUN_IF_TIMED: f64 = 1.2;
const OVERRUN_IF_GUESSED: f64 = 1.35;
/// A stage that gives up its CPU keeps its memory. Once a build's paused stages hold more than this share
/// of the room, no new stage displaces a running one.
const MOST_PAUSED_SHARE: f64 = 0.2;
/// Late stages are light, and fill a CPU for which no heavy one has the memory. So a build keeps one of them waiting
/// for each eight CPUs. It keeps none whose file has less left than the second figure, as a share of its work so far.
const KEPT_BACK_A_CPU: f64 = 0.125;
const LEAST_LEFT_TO_KEEP_BACK: f64 = 0.15;

/// The stages of one build go in this order, and within each claim the longest goes first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Claim {
    Unpausable,
    /// Its file alone may take as long as the rest of the build, which would end on one core.
    Critical,
    UnderWay,
    /// Its file is over half done. A build that is cancelled keeps only the files that it has finished.
    Finishing,
    New,
}

/// The order among the stages of all builds. The fields count from first to last, and `false` goes before `true`.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Precedence {
    is_pausable: bool,
    turn_in_build: usize,
    build_is_served: bool,
    is_paused: bool,
}

/// The work that one build has in sight.
#[derive(Clone, Copy, Default)]
struct Work {
    total_secs: f64,
    /// Bytes that its paused stages hold.
    paused_bytes: u64,
    /// How many of its stages `may_be_kept_back`.
    kept_back: u32,
}

/// Returns the indexes of each build's first stage, then of each one's second, and so on, of those that are runnable.
pub fn order(stages: &[Stage], builds: &[Build], rooms: &[Room]) -> Vec<usize> {
    let mut work = vec![Work::default(); builds.len()];
    for stage in stages {
        let work = &mut work[stage.build];
        work.total_secs += stage.outlook.work_left_secs;
        work.kept_back += u32::from(may_be_kept_back(stage));
        work.paused_bytes += if stage.paused_secs > 0.0 { stage.outlook.resident_bytes } else { 0 };
    }
    let claim_of = |stage: &Stage| claim(stage, builds[stage.build], work[stage.build], rooms[stage.room]);
    let mut ready: Vec<(usize, &Stage)> =
        stages.iter().enumerate().filter(|(_, stage)| stage.is_runnable()).collect();
    ready.sort_by(|(_, a), (_, b)| claim_of(a).cmp(&claim_of(b)).then(length(b).total_cmp(&length(a))));

    let mut turns_taken = vec![0; builds.len()];
    let mut turns = Vec::new();
    for (index, stage) in ready {
        turns_taken[stage.build] += 1;
        let precedence = Precedence {
            is_pausable: stage.mode != Mode::Unpausable,
            turn_in_build: turns_taken[stage.build],
            build_is_served: builds[stage.build].stalled_secs < LONGEST_STALL_SECS,
            is_paused: !is_running(stage),
        };
        turns.push((index, precedence));
    }
    turns.sort_by_key(|(_, precedence)| *precedence);
    turns.into_iter().map(|(index, _)| index).collect()
}

fn is_over_half_done(stage: &Stage) -> bool {
    stage.earlier_work_secs >= stage.outlook.work_left_secs
}

fn may_be_kept_back(stage: &Stage) -> bool {
    is_over_half_done(stage)
        && !stage.is_under_way()
        && stage.outlook.work_left_secs >= stage.earlier_work_secs * LEAST_LEFT_TO_KEEP_BACK
}

fn is_running(stage: &Stage) -> bool {
    stage.has_had_a_turn && stage.paused_secs == 0.0
}

fn length(stage: &Stage) -> f64 {
    if is_running(stage) {
        stage.outlook.work_left_secs * HYSTERESIS
    } else {
        stage.outlook.work_left_secs + stage.paused_secs * AGEING
    }
}

fn claim(stage: &Stage, build: Build, work: Work, room: Room) -> Claim {
    let overrun = if stage.outlook.is_guess { OVERRUN_IF_GUESSED } else { OVERRUN_IF_TIMED };
    let may_displace =
        stage.is_under_way() || work.paused_bytes as f64 <= room.memory_bytes as f64 * MOST_PAUSED_SHARE;
    if stage.mode == Mode::Unpausable {
        Claim::Unpausable
    } else if build.is_ending
        && may_displace
        && length(stage) * overrun >= work.total_secs / f64::from(room.cpus)
    {
        Claim::Critical
    } else if stage.is_under_way() {
        Claim::UnderWay
    } else if is_over_half_done(stage)
        && (!may_be_kept_back(stage) || f64::from(work.kept_back) > KEPT_BACK_A_CPU * f64::from(room.cpus))
    {
        Claim::Finishing
    } else {
        Claim::New
    }
}
