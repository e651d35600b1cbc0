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
    coordinator,
    govern::history::{History, ProjectProfile},
    report::{Outcome, Report, Status},
    text::count,
    units::Size,
};
use anyhow::Result;
use std::time::SystemTime;

pub fn execute(plan: &RunPlan) -> Result<RunOutcome> {
    let started = SystemTime::now();
    let store = plan.caching.as_ref().map(|caching| Store::create(&caching.folder)).transpose()?;
    let is_shard = plan.caching.as_ref().is_some_and(|caching| caching.shard.is_some());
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
        if !build.status.success() {
            history.distrust_this_run();
        }
        learned.merge(history.learned());
    }
    learned
}

/// If objects were left out for a shard or a deadline, the link is expected to fail, and that is no failed build.
fn status_of(plan: &RunPlan, build: &Supervised, tally: &Tally) -> Status {
    let succeeded = build.status.success();
    let has_compile_error = tally.failed > 0 && !succeeded;
    let status = if build.was_cancelled {
        let is_late = plan.ends_at().is_some_and(|end| SystemTime::now() >= end);
        if is_late { Status::Unfinished } else { Status::Cancelled }
    } else if !has_compile_error && !tally.without_time.is_empty() {
        Status::Unfinished
    } else if !has_compile_error && tally.for_other_shards > 0 {
        Status::ShareDone
    } else if succeeded {
        Status::Succeeded
    } else {
        Status::Failed
    };
    match (status, plan.caching.as_ref().and_then(|caching| caching.shard)) {
        (Status::Unfinished, _) => tracing::warn!("{}", tally.what_is_left()),
        (Status::ShareDone, Some(shard)) => tracing::info!(
            "shard {shard} is done, with {} in the cache; it left {} to the other shards{}",
            count(tally.in_the_cache(), "compile"),
            tally.for_other_shards,
            if succeeded { "" } else { ", so the build's own failure to link is expected" }
        ),
        _ => return status,
    }
    if succeeded && !build.was_cancelled {
        tracing::warn!("the build succeeded without some of its objects, so do not use what it made");
    }
    status
}

fn tidy_cache(caching: &Caching, store: &Store, tally: &Tally, started: SystemTime) {
    for link in tally.left_out.iter().filter(|link| link.is_symlink() && !link.exists()) {
        let _ = std::fs::remove_file(link);
    }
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
    let outcome = Outcome {
        status,
        exit_code: if status == Status::WrongTargets { Some(1) } else { build.status.code() },
        signal: build.ending.signal,
        governed: (powers.governs || powers.is_inner_run) && !build.ending.has_escaped,
        cpu_secs: build.ending.cpu_secs,
        evidence: build.ending.evidence,
        target_shortfall: judgement.shortfall,
        repeated_compiles: tally.repeated,
        built_archs: judgement.built_archs,
        artifacts: judgement.artifacts,
        cache: plan.caching.as_ref().map(|_| tally.into_figures(status)),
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
