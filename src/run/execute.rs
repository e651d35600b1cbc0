//! Carries a plan out: sets up what stands around the build, supervises it, judges it, and makes its report.

use super::{
    command::Launch,
    follower::Follower,
    options::Caching,
    os,
    outcome::RunOutcome,
    plan::RunPlan,
    profiles::Profiles,
    result_guard::{Judgement, ResultGuard},
    supervise::{Supervised, supervise},
    tally::Tally,
    wrapping,
};
use crate::{
    cache::{Limits, Store},
    coordinator::{self, Stop},
    govern::history::{History, ProjectProfile},
    report::{CacheFigures, Outcome, Report, Status},
    text::count,
    units::Size,
};
use anyhow::Result;
use std::time::SystemTime;

/// EX_TEMPFAIL of sysexits.h: try again later.
const UNFINISHED: i32 = 75;

pub fn execute(plan: &RunPlan) -> Result<RunOutcome> {
    let started = SystemTime::now();
    let store = plan.caching.as_ref().map(|caching| Store::create(&caching.folder)).transpose()?;
    let is_shard = plan.caching.as_ref().is_some_and(|caching| caching.shard.is_some());
    if let Some(store) = store.as_ref().filter(|_| is_shard) {
        store.check_that_it_can_be_written()?;
    }
    let mut profiles = Profiles::load(&plan.profile, store.as_ref(), is_shard);
    let mut launch = Launch { words: plan.command.clone(), variables: plan.variables.clone() };
    let guard = ResultGuard::open(plan, &mut launch)?;
    let mut follower = Follower::new(plan);
    let mut build = match run_wrapped(plan, launch, profiles.known(), &mut follower) {
        Ok(build) => build,
        Err(error) => {
            guard.close(follower, Status::Failed);
            return Err(error);
        }
    };
    profiles.save(learned_from(&mut build));

    let tally = std::mem::take(&mut follower.tally);
    let status = status_of(plan, &build, &tally);
    if let Some((caching, store)) = plan.caching.as_ref().zip(store.as_ref()) {
        tidy_cache(caching, store, &tally, started);
    }
    let unreached = follower.unreached_in_words();
    let mut judgement = guard.close(follower, status);
    judgement.advice.splice(0..0, unreached);
    Ok(outcome_of(plan, build, status, judgement, tally))
}

fn run_wrapped(
    plan: &RunPlan,
    mut launch: Launch,
    known: ProjectProfile,
    follower: &mut Follower,
) -> Result<Supervised> {
    let scratch_folder = wrapping::is_needed(plan).then(coordinator::scratch_folder).transpose()?;
    let mut way_in = os::WayIn::default();
    if let Some(folder) = &scratch_folder {
        let coordinator = wrapping::start(plan, &known, folder.path())?;
        way_in = os::WayIn::open(plan, &coordinator, &mut launch)?;
        follower.coordinator = Some(coordinator);
    }
    let build = supervise(plan, &launch, way_in, History::new(plan.compile_memory_bytes, known), follower);
    follower.catch_up();
    follower.coordinator = None;
    build
}

fn learned_from(build: &mut Supervised) -> ProjectProfile {
    let mut learned = ProjectProfile::default();
    for history in &mut build.ending.histories {
        if build.was_cancelled {
            history.forget_file_list();
        } else if !build.status.success() {
            history.distrust_this_run();
        }
        learned.merge(history.learned());
    }
    learned
}

fn status_of(plan: &RunPlan, build: &Supervised, tally: &Tally) -> Status {
    let shard = plan.caching.as_ref().and_then(|caching| caching.shard);
    match (&build.stop, shard) {
        (Some((Stop::Failed(_), _)), _) => Status::Failed,
        (None, _) if build.was_cancelled => Status::Cancelled,
        (_, Some(shard)) if tally.not_stored > 0 => {
            tracing::error!(
                "shard {shard} could not store {}; make room for the cache, or name another",
                count(tally.not_stored, "compile")
            );
            Status::Failed
        }
        (Some((Stop::ShareDone, left)), Some(shard)) => {
            let stored = count(tally.in_the_cache(), "compile");
            tracing::info!(
                "shard {shard} is done, with {stored} in the cache; it left {} to the other shards",
                left.for_other_shards
            );
            Status::ShareDone
        }
        (Some((_, left)), _) => {
            tracing::warn!("{}", tally.what_is_left(left));
            Status::Unfinished
        }
        (None, _) if build.status.success() => Status::Succeeded,
        (None, _) => Status::Failed,
    }
}

/// The build's own, unless buildprep has stopped it or has found fault with it.
fn exit_code_of(build: &Supervised, status: Status) -> Option<i32> {
    match (status, &build.stop) {
        (_, Some((Stop::Failed(code), _))) => Some(*code),
        (Status::ShareDone, _) => Some(0),
        (Status::Unfinished, _) => Some(UNFINISHED),
        (Status::WrongTargets, _) | (Status::Failed, Some(_)) => Some(1),
        // A shard could not store its share, or the command hid that it was cancelled.
        (Status::Failed | Status::Cancelled, None) if build.status.success() => Some(1),
        _ => build.status.code(),
    }
}

fn tidy_cache(caching: &Caching, store: &Store, tally: &Tally, started: SystemTime) {
    let _ = store.put_last_build(&tally.figures);
    let (deleted, _) = store.trim(Limits { bytes: Some(caching.size_bytes), unused_for: None }, false);
    if deleted.most_recent_use.is_some_and(|last_used| last_used >= started) {
        tracing::warn!(
            "this build alone does not fit in a cache of {}; raise --cache-size",
            Size(caching.size_bytes)
        );
    }
}

fn outcome_of(
    plan: &RunPlan,
    build: Supervised,
    status: Status,
    judgement: Judgement,
    tally: Tally,
) -> RunOutcome {
    let status = if judgement.shortfall.is_some() { Status::WrongTargets } else { status };
    let powers = &plan.governance.powers;
    let left = build.stop.as_ref().map_or(0, |(_, left)| left.own + left.for_other_shards);
    let outcome = Outcome {
        status,
        exit_code: exit_code_of(&build, status),
        signal: build.ending.signal.filter(|_| build.stop.is_none()),
        governed: (powers.governs || powers.is_inner_run) && !build.ending.has_escaped,
        cpu_secs: build.ending.cpu_secs,
        evidence: build.ending.evidence,
        target_shortfall: judgement.shortfall,
        repeated_compiles: tally.repeated,
        built_archs: judgement.built_archs,
        artifacts: judgement.artifacts,
        cache: plan.caching.as_ref().map(|_| CacheFigures { left, ..tally.figures }),
        image_size_bytes: plan.image.as_deref().and_then(image_size),
        advice: judgement.advice,
        notes: build.ending.notes,
    };
    RunOutcome {
        log: build.log,
        command_status: build.status,
        report: Report::new(plan.subject(), &build.recorder, outcome),
    }
}

fn image_size(name: &str) -> Option<u64> {
    os::image_size(name).inspect_err(|error| tracing::warn!("cannot tell the size of {name}: {error:#}")).ok()
}
