//! One attempt at a build, with the wrapper in front of nvcc if there is anything for it to do.

use super::{
    Build, Intent, Plan, carried_profile::CarriedProfile, follower::Follower, result_guard::ResultGuard,
    tally::Tally, verify::Verifier,
};
use crate::{
    cache::{Shard, Store},
    compiler::{Deadline, UnwrappedTools, WrapperConfig, WrapperEnv},
    govern::history::profile,
    host,
    report::Report,
    text::{count, secrets},
    units::Size,
    version::Version,
};
use anyhow::Result;
use std::{
    path::PathBuf,
    process::ExitStatus,
    time::{Instant, SystemTime},
};

const THREADS_SINCE: Version = Version(11, 2);

#[derive(Clone)]
pub struct Caching {
    pub folder: PathBuf,
    pub size: u64,
    pub shard: Option<Shard>,
    pub ends_at: Option<SystemTime>,
    /// The profile was named by the user, and is not this machine's default one.
    pub has_named_profile: bool,
}

pub enum End {
    /// `run` ends with the same status as the build's own command.
    Like(ExitStatus),
    ShareDone,
    Unfinished,
    /// The command succeeded, and a GPU that was asked for cannot run its result.
    WrongTargets,
}

pub fn attempt(
    mut build: Build,
    plan: &Plan,
    intent: &Intent,
    caching: Option<&Caching>,
    lasting_folder: Option<PathBuf>,
) -> Result<(End, Report)> {
    let (started, command, own_profile) = (SystemTime::now(), build.command.clone(), build.profile.clone());
    let store = caching.map(|caching| Store::create(&caching.folder)).transpose()?;
    let is_shard = caching.is_some_and(|caching| caching.shard.is_some());
    let mut carried = None;
    if let Some((caching, store)) = caching.zip(store.as_ref()) {
        // The default profile differs from machine to machine, so shards that divided the build by it would overlap.
        let own = own_profile.clone().filter(|_| caching.has_named_profile || !is_shard);
        let copy = carried.insert(CarriedProfile::open(store, own, &build.project, is_shard)?);
        build.profile = Some(copy.path());
        build.cache = Some(caching.folder.clone());
        build.ends_at =
            caching.ends_at.map(|end| Instant::now() + end.duration_since(started).unwrap_or_default());
    }
    let config = config(&build, plan, intent, caching);
    let may_be_partial = is_shard || build.ends_at.is_some();
    let mut guard = ResultGuard::open(&mut build, intent, may_be_partial, lasting_folder.as_deref())?;
    let tools = UnwrappedTools {
        nvcc: intent.toolkit.as_ref().and_then(|toolkit| toolkit.nvcc.as_deref()),
        torch: intent.torch,
        lasting_folder,
        project_folders: intent.command.places(),
    };
    let verifier = Verifier::new(&intent.wanted, &intent.announced, intent.trim.is_some());
    let mut follower = Follower::new(verifier, intent.toolkit_archs(), &mut guard.folders);
    let ran = run_wrapped(&mut build, plan, config, &tools, &mut follower);
    let Follower { verifier, mut tally, compiles, .. } = follower;
    let (status, mut report) = match ran {
        Ok(ran) => ran,
        Err(error) => {
            guard.close(&compiles, &verifier, false, &mut Report::default());
            return Err(error);
        }
    };
    report.command = secrets::blank_command(&command);
    report.redone += tally.repeated;
    report.built_archs = verifier.built();
    report.advice.splice(..0, verifier.advice.clone());
    let is_finished =
        report.status == "success" && tally.for_other_shards == 0 && tally.without_time.is_empty();
    let stands = guard.close(&compiles, &verifier, is_finished, &mut report);
    let has_gpu_code = report.artifacts.iter().any(|artifact| artifact.modules > 0);
    if status.success()
        && stands
        && !verifier.has_seen_a_compile()
        && !has_gpu_code
        && let Some(warning) = &intent.if_nothing_compiles
    {
        tracing::warn!("{warning}");
    }
    let (Some(caching), Some(store), Some(carried)) = (caching, store, carried) else {
        return Ok((if stands { End::Like(status) } else { End::WrongTargets }, report));
    };

    tally
        .left_out
        .iter()
        .filter(|link| link.is_symlink() && !link.exists())
        .for_each(|link| _ = std::fs::remove_file(link));
    let own_saved = own_profile
        .filter(|_| !is_shard)
        .map(|own| profile::merge(&carried.path(), Some(&build.project), &own));
    if let Err(error) = carried.put_back(&store).and(own_saved.unwrap_or(Ok(()))) {
        tracing::warn!("cannot save what was learned: {error:#}");
    }
    if store.shrink_to(caching.size).is_some_and(|last_used| last_used >= started) {
        tracing::warn!(
            "this build alone does not fit in a cache of {}; raise --cache-size",
            Size(caching.size)
        );
    }
    if tally.called == 0 && verifier.has_seen_a_compile() {
        tracing::warn!(
            "nvcc ran where the cache could not reach it, as in a container or with no ninja; run buildprep inside the container, or install ninja"
        );
    }
    let is_late = build.ends_at.is_some_and(|end| Instant::now() >= end);
    let end = conclude(status, is_late, caching, &tally, &mut report);
    tally.figures.left = if matches!(end, End::Like(_)) { 0 } else { tally.left() };
    report.cache = Some(tally.figures);
    Ok((if stands { end } else { End::WrongTargets }, report))
}

fn run_wrapped(
    build: &mut Build,
    plan: &Plan,
    config: Option<WrapperConfig>,
    tools: &UnwrappedTools,
    follower: &mut Follower,
) -> Result<(ExitStatus, Report)> {
    let wrapper_env = config.map(|config| WrapperEnv::open(config, tools)).transpose()?;
    if let Some(wrapper_env) = &wrapper_env {
        build.variables.extend(wrapper_env.variables.clone());
        build.command = wrapper_env.command(&build.command);
        follower.journal = Some(wrapper_env.journal());
    }
    let ran = super::run(build, plan, follower);
    follower.catch_up();
    ran
}

fn config(build: &Build, plan: &Plan, intent: &Intent, caching: Option<&Caching>) -> Option<WrapperConfig> {
    let (shard, ends_at) = caching.map_or((None, None), |caching| (caching.shard, caching.ends_at));
    let profile = build.profile.as_deref().filter(|_| shard.is_some() || ends_at.is_some());
    // Windows cannot redo a stage, so the wrapper is needed to repeat a compile that was refused memory.
    let repeats = cfg!(windows)
        && plan.reason_for_fixed_count.is_none()
        && intent.toolkit.as_ref().is_some_and(|toolkit| toolkit.nvcc.is_some());
    (intent.trim.is_some() || caching.is_some() || repeats).then(|| WrapperConfig {
        trim: intent.trim.clone(),
        threads: intent
            .toolkit
            .as_ref()
            .is_none_or(|toolkit| toolkit.version >= THREADS_SINCE)
            .then_some(intent.threads),
        toolkit_archs: intent.toolkit_archs(),
        cache: caching.map(|caching| caching.folder.clone()),
        shard,
        deadline: ends_at.map(|at| Deadline { at, cpus: build.cpus.unwrap_or_else(|| host::cpu().usable) }),
        timings: profile.map(|path| profile::timings(path, &build.project)).unwrap_or_default(),
        shims: None,
    })
}

/// Decides how `run` ends. If objects were left out for a shard or a deadline, the link is expected to
/// fail, and that does not count as a failed build.
fn conclude(status: ExitStatus, is_late: bool, caching: &Caching, tally: &Tally, report: &mut Report) -> End {
    let was_stopped = report.status == "cancelled";
    let is_really_over = if was_stopped { !is_late } else { tally.failed > 0 };
    let (end, new_status) = match caching.shard {
        _ if is_really_over => return End::Like(status),
        _ if was_stopped || !tally.without_time.is_empty() => {
            tracing::warn!("{}", tally.what_is_left());
            (End::Unfinished, "unfinished")
        }
        Some(shard) if tally.for_other_shards > 0 => {
            let (kept, others) =
                (tally.figures.hits + tally.figures.misses - tally.not_stored, tally.for_other_shards);
            let note = if status.success() { "" } else { ", so the build's own failure to link is expected" };
            tracing::info!(
                "shard {shard} is done, with {} in the cache; it left {others} to the other shards{note}",
                count(kept, "compile")
            );
            (End::ShareDone, "success")
        }
        _ => return End::Like(status),
    };
    if status.success() && !was_stopped {
        tracing::warn!("the build succeeded without some of its objects, so do not use what it made");
    }
    (report.status, report.diagnosis) = (new_status, None);
    report.advice.clear();
    end
}
