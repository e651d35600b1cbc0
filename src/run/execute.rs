//! Carries a plan out: sets up what stands around the build, supervises it, judges it, and makes its report.

use super::{
    caching::Caching,
    command::Launch,
    follower::Follower,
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
    cache::remote::Name,
    coordinator::{self, Stop, Stores},
    govern::history::{History, ProjectProfile},
    report::{CacheFigures, Outcome, Report, Status},
    text::count,
};
use anyhow::Result;
use std::time::SystemTime;

/// EX_TEMPFAIL of sysexits.h: try again later.
const UNFINISHED: i32 = 75;

pub fn execute(plan: &RunPlan) -> Result<RunOutcome> {
    let started = SystemTime::now();
    let stores = plan.caching.as_ref().map(Caching::open).transpose()?;
    let (store, remote) = (
        stores.as_ref().map(|stores| &stores.folder),
        stores.as_ref().and_then(|stores| stores.remote.as_ref()),
    );
    let shard = plan.shard();
    let is_missing =
        |name: &Name| store.zip(name.key.parse().ok()).is_some_and(|(store, key)| !store.has(key));
    let from_remote = remote.map(|remote| {
        remote.read_summaries(&plan.name_in_remote(), shard.is_some(), |name| {
            shard.is_none() && is_missing(name)
        })
    });
    let mut profiles =
        Profiles::load(&plan.profile, store, &from_remote.unwrap_or_default(), shard.is_some());
    let mut launch = Launch { words: plan.command.clone(), variables: plan.variables.clone() };
    launch.variables.extend(plan.caching.as_ref().and_then(Caching::variable_for_inner_runs));
    let guard = ResultGuard::open(plan, &mut launch)?;
    let mut follower = Follower::new(plan);
    let mut build = match run_wrapped(plan, launch, profiles.known(), stores.clone(), &mut follower) {
        Ok(build) => build,
        Err(error) => {
            guard.close(follower, Status::Failed);
            return Err(error);
        }
    };
    let learned = learned_from(&mut build);
    if let Some(remote) = remote {
        remote.write_summary(&plan.name_in_remote(), shard, profiles.text_for_remote(&learned));
    }
    profiles.save(learned);

    let mut tally = std::mem::take(&mut follower.tally);
    if let Some((caching, stores)) = plan.caching.as_ref().zip(stores.as_ref()) {
        caching.close(stores, &mut tally, started, build.was_cancelled && build.stop.is_none());
    }
    let status = status_of(plan, &mut build, &tally);
    let unreached = follower.unreached_in_words();
    let mut judgement = guard.close(follower, status);
    judgement.advice.splice(0..0, unreached);
    Ok(outcome_of(plan, build, status, judgement, tally))
}

fn run_wrapped(
    plan: &RunPlan,
    mut launch: Launch,
    known: ProjectProfile,
    stores: Option<Stores>,
    follower: &mut Follower,
) -> Result<Supervised> {
    let scratch_folder = wrapping::is_needed(plan).then(coordinator::scratch_folder).transpose()?;
    let mut way_in = os::WayIn::default();
    if let Some(folder) = &scratch_folder {
        let mut coordinator = wrapping::start(plan, &known, stores, folder.path())?;
        way_in = os::WayIn::open(plan, &mut coordinator, &mut launch)?;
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

fn status_of(plan: &RunPlan, build: &mut Supervised, tally: &Tally) -> Status {
    match (&build.stop, plan.shard()) {
        (Some((Stop::Failed(_), _)), _) => Status::Failed,
        (None, _) if build.was_cancelled => Status::Cancelled,
        (_, Some(shard)) if tally.not_stored > 0 => {
            let lost = count(tally.not_stored, "compile");
            build.ending.evidence.own_failure =
                Some(format!("shard {shard} could not store {lost}; see the warning above"));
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
