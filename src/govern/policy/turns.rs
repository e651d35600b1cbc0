//! The order in which stages are offered a CPU.

use super::stage::{Build, Mode, Room, Stage};

/// Seconds that a build may go without a running stage before it is served ahead of the others.
pub const LONGEST_STALL: f64 = 20.0;
/// A running stage counts as this much longer, so that two equal ones do not swap at every look.
const STAYING_POWER: f64 = 1.03;
/// The seconds of work that a second in the waiting room is worth, so that no file waits for ever.
const AGEING: f64 = 0.02;

/// The stages of one build go in this order.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Claim {
    Unpausable,
    /// Its file alone will take as long as the rest of the build, which would end on one core.
    Critical,
    UnderWay,
    /// Finishing its file makes room for the build to start another, and so widens the choice.
    ContinuesACompile,
    New,
}

/// Each build's first stage, then each one's second, and so on. Waiting stages are left out.
pub fn order(stages: &[Stage], builds: &[Build], rooms: &[Room]) -> Vec<usize> {
    let mut work_left = vec![0.0; builds.len()];
    stages.iter().for_each(|stage| work_left[stage.build] += stage.outlook.work_left);
    let length = |stage: &Stage| match stage.paused_for {
        0.0 => stage.outlook.work_left * STAYING_POWER,
        waited => stage.outlook.work_left + waited * AGEING,
    };
    let claim = |stage: &Stage| {
        if stage.mode == Mode::Unpausable {
            Claim::Unpausable
        } else if length(stage) * f64::from(rooms[stage.room].cpus)
            >= work_left[stage.build] * crate::govern::knob("CRIT", 0.9)
        {
            Claim::Critical
        } else if stage.is_under_way() {
            Claim::UnderWay
        } else if stage.continues_a_compile && !builds[stage.build].is_ending {
            Claim::ContinuesACompile
        } else {
            Claim::New
        }
    };
    let mut ready: Vec<(usize, Claim, f64)> = (stages.iter().enumerate())
        .filter(|(_, stage)| stage.mode != Mode::Waiting)
        .map(|(index, stage)| (index, claim(stage), length(stage)))
        .collect();
    ready.sort_by(|a, b| a.1.cmp(&b.1).then(b.2.total_cmp(&a.2)));

    let mut turns_taken = vec![0; builds.len()];
    let mut turns: Vec<(usize, _)> = (ready.into_iter())
        .map(|(index, claim, _)| {
            let stage = &stages[index];
            turns_taken[stage.build] += 1;
            let is_served = builds[stage.build].stalled < LONGEST_STALL;
            (index, (claim != Claim::Unpausable, turns_taken[stage.build], is_served, stage.paused_for > 0.0))
        })
        .collect();
    turns.sort_by_key(|(_, precedence)| *precedence);
    turns.into_iter().map(|(index, _)| index).collect()
}
