//! One attempt at a build, with the wrapper in front of nvcc if there is anything for it to do.

use super::{
    Build, Plan, carried_profile::CarriedProfile, follower::Follower, tally::Tally, verify::Verifier,
};
use crate::{
    cache::{Shard, Store},
    cuda::{arch::Arch, toolkit::Toolkit},
    govern::profile,
    host,
    nvcc::{Deadline, Entrances, Orders, Trim, UnwrappedTools},
    report::Report,
    text::count,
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

/// What the build is meant to compile for, and with which tools.
#[derive(Default)]
pub struct Intent {
    /// `wanted` holds the GPUs that the result is for. `announced` is the list that the project is given for them.
    pub wanted: Vec<Arch>,
    pub announced: Vec<Arch>,
    pub trim: Option<Trim>,
    pub threads: u32,
    pub toolkit: Option<Toolkit>,
    pub torch: Option<Version>,
    /// What to say if the build succeeds with no compile, where that is worth saying.
    pub if_nothing_compiles: Option<String>,
}

impl Intent {
    pub fn in_words(&self) -> Option<String> {
        let Trim { wanted, forces } = self.trim.as_ref()?;
        let adding = if *forces { ", and gets those that it lacks" } else { "" };
        Some(format!("each file keeps only its targets for {}{adding}", crate::text::join(wanted, " ")))
    }
}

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
    let tools = UnwrappedTools {
        nvcc: intent.toolkit.as_ref().and_then(|toolkit| toolkit.nvcc.as_deref()),
        torch: intent.torch,
        lasting_folder,
    };
    let entrances =
        orders(&build, plan, intent, caching).map(|orders| Entrances::open(orders, &tools)).transpose()?;
    if let Some(entrances) = &entrances {
        build.variables.extend(entrances.variables.clone());
        build.command = entrances.command(&command);
    }

    let verifier = Verifier::new(&intent.wanted, &intent.announced, intent.trim.is_some());
    let mut follower =
        Follower::new(verifier, entrances.as_ref().map(Entrances::journal), toolkit_archs(intent));
    let (status, mut report) = super::run(&build, plan, &mut follower)?;
    follower.catch_up();
    let Follower { verifier, mut tally, .. } = follower;
    report.command = command.iter().map(|word| word.to_string_lossy().into_owned()).collect();
    report.redone += tally.repeated;
    report.built_archs = verifier.built();
    report.advice.splice(..0, verifier.advice.clone());
    if status.success() {
        let silence = intent.if_nothing_compiles.clone().filter(|_| !verifier.has_seen_a_compile());
        verifier.last_warning().or(silence).inspect(|warning| tracing::warn!("{warning}"));
    }
    let (Some(caching), Some(store), Some(carried)) = (caching, store, carried) else {
        return Ok((End::Like(status), report));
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
    Ok((end, report))
}

fn toolkit_archs(intent: &Intent) -> Vec<Arch> {
    intent.toolkit.as_ref().map_or(Vec::new(), |toolkit| toolkit.archs.clone())
}

fn orders(build: &Build, plan: &Plan, intent: &Intent, caching: Option<&Caching>) -> Option<Orders> {
    let (shard, ends_at) = caching.map_or((None, None), |caching| (caching.shard, caching.ends_at));
    let profile = build.profile.as_deref().filter(|_| shard.is_some() || ends_at.is_some());
    // Windows cannot redo a stage, so the wrapper is needed to repeat a compile that was refused memory.
    let repeats = cfg!(windows)
        && plan.reason_for_fixed_count.is_none()
        && intent.toolkit.as_ref().is_some_and(|toolkit| toolkit.nvcc.is_some());
    (intent.trim.is_some() || caching.is_some() || repeats).then(|| Orders {
        trim: intent.trim.clone(),
        threads: intent
            .toolkit
            .as_ref()
            .is_none_or(|toolkit| toolkit.version >= THREADS_SINCE)
            .then_some(intent.threads),
        toolkit_archs: toolkit_archs(intent),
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
