//! The stages that stay paused whatever the memory and the CPUs allow: for disk space, or after a second redo.

use super::{
    decision::Reason,
    stage::{Disk, Disks, Mode, Stage},
};
use std::collections::HashMap;

/// Returns the reason for each stage that is deferred.
pub fn reasons(stages: &[Stage], disks: &Disks) -> Vec<Option<Reason>> {
    let for_disks = for_disks(stages, disks);
    // One redo corrects an estimate. A second shows that the stage overtakes the one that got its memory, which
    // could go on for ever. But if that one is blocked, it may be waiting for this very stage.
    let gets_on = |leader: usize| for_disks[leader].is_none() && stages[leader].mode != Mode::Blocked;
    let reason = |(stage, for_disk): (&Stage, &Option<Reason>)| {
        for_disk.or(stage.redone_twice_for.is_some_and(gets_on).then_some(Reason::RedoneTwice))
    };
    stages.iter().zip(&for_disks).map(reason).collect()
}

/// A compile keeps its temporary files until it ends, so only as many may begin as can all finish.
/// The oldest stages come first, and so get the places.
fn for_disks(stages: &[Stage], disks: &Disks) -> Vec<Option<Reason>> {
    let reason_for = |stage: &Stage, disk: usize| {
        stage.can_pause.then_some(Reason::NoDiskSpace { disk, free_bytes: disks.all[disk].free_bytes })
    };
    let is_worth_waiting_for = |disk: &Disk| disk.is_being_freed && disk.free_bytes < disk.bytes_per_compile;
    if let Some(full) = disks.all.iter().position(is_worth_waiting_for) {
        return stages.iter().map(|stage| reason_for(stage, full)).collect();
    }
    let Some(tightest) = (0..disks.all.len()).min_by_key(|at| places_on(&disks.all[*at])) else {
        return vec![None; stages.len()];
    };
    // With no compile at work that could make room, trying is better than waiting for ever.
    let mut places = places_on(&disks.all[tightest]).max(u64::from(!disks.has_compile_at_work));
    let mut is_admitted = HashMap::new();
    let mut reasons = Vec::new();
    for stage in stages {
        if !stage.compile_has_begun && !is_admitted.contains_key(&stage.compile) {
            is_admitted.insert(stage.compile, places > 0);
            places = places.saturating_sub(1);
        }
        let may_run = stage.compile_has_begun || is_admitted[&stage.compile];
        reasons.push(if may_run { None } else { reason_for(stage, tightest) });
    }
    reasons
}

/// How many more compiles the disk has room for.
fn places_on(disk: &Disk) -> u64 {
    disk.free_bytes
        .saturating_sub(disk.promised_bytes)
        .checked_div(disk.bytes_per_compile)
        .unwrap_or(u64::MAX)
}
