//! Stands around one build: keeps other lists' results away from it, and checks its own afterwards.

use super::{
    command::Launch,
    follower::Follower,
    intent::{Check, Intent},
    plan::RunPlan,
    verify::Verifier,
};
use crate::{
    artifact::Summary,
    cuda::{arch, releases},
    host::{files, packages},
    report::Status,
    results::{BuildFolders, Compiles, Found, InstallerCaches, Selector, Verdict},
    sizing::BuildCommand,
    text::{count, join},
};
use anyhow::Result;
use std::{
    ffi::OsString,
    path::Path,
    time::{Duration, SystemTime},
};

/// The kernel dates files by a clock that lags by up to a tick.
const CLOCK_LAG: Duration = Duration::from_millis(20);
const MOST_RESULTS_LOGGED: usize = 5;

pub struct ResultGuard<'a> {
    intent: &'a Intent,
    words: &'a [OsString],
    started: SystemTime,
    caches: InstallerCaches,
}

/// What a build compiled for, and whether that is what was asked.
#[derive(Default)]
pub struct Judgement {
    pub built_archs: Vec<String>,
    pub artifacts: Vec<Summary>,
    pub advice: Vec<String>,
    /// Why its results fail the build.
    pub shortfall: Option<String>,
}

impl<'a> ResultGuard<'a> {
    pub fn open(plan: &'a RunPlan, launch: &mut Launch) -> Result<Self> {
        let intent = &plan.intent;
        let caches = match intent.list_tag() {
            Some(list) if !intent.command.is_native() => InstallerCaches::open(
                &list,
                &intent.command,
                &mut launch.words,
                plan.lasting_folder.is_some(),
            )?,
            _ => InstallerCaches::default(),
        };
        launch.variables.extend(caches.variables());
        Ok(Self { intent, words: &plan.command, started: SystemTime::now() - CLOCK_LAG, caches })
    }

    pub fn close(self, follower: Follower, status: Status) -> Judgement {
        let Follower { verifier, compiles, folders, .. } = follower;
        // The command may have made the folders that it names.
        let command = BuildCommand::read(self.words, Path::new("."));
        let is_checked = status == Status::Succeeded && self.intent.check != Check::Skips;
        let found = if is_checked || !compiles.outputs.is_empty() {
            Found::after(&command, &compiles, self.started)
        } else {
            Found::default()
        };
        let mut judgement = Judgement {
            built_archs: verifier.built(),
            advice: verifier.advice.clone(),
            ..Judgement::default()
        };
        if is_checked {
            let verdict = self.judge(&command, &compiles, &found, &folders);
            judgement.shortfall = self.shortfall_of(&verdict, &verifier);
            judgement.artifacts = verdict.artifacts;
        } else if status == Status::Succeeded
            && let Some(shortfall) = verifier.shortfall()
        {
            tracing::warn!("{shortfall}; {}", verifier.remedy());
        }
        let has_gpu_code =
            verifier.has_seen_a_compile() || judgement.artifacts.iter().any(|artifact| artifact.modules > 0);
        if status == Status::Succeeded
            && judgement.shortfall.is_none()
            && !has_gpu_code
            && let Some(warning) = &self.intent.if_nothing_compiles
        {
            tracing::warn!("{warning}");
        }
        if matches!(status, Status::ShareDone | Status::Unfinished) {
            self.caches.discard(|wheel| files::is_modified_since(wheel, self.started));
        }
        folders.close(&compiles, &found.new_binaries);
        self.caches.close(&compiles, self.started);
        judgement
    }

    fn judge(
        &self,
        command: &BuildCommand,
        compiles: &Compiles,
        found: &Found,
        folders: &BuildFolders,
    ) -> Verdict {
        let selector = Selector {
            command,
            compiles,
            found,
            started: self.started,
            cached: self.caches.built_packages(),
            own_files: folders.own_files(),
            with_kernels: &self.intent.packages_with_kernels,
            cached_for_any_list: self.caches.built_packages_of_all_lists(),
        };
        let known =
            if self.intent.toolkit.is_some() { self.intent.toolkit_archs() } else { releases::cuda().gpus() };
        selector.select().judge(&arch::gpus_meant(&self.intent.wanted, &known))
    }

    /// Logs the verdict. Returns why it fails the build, if it does.
    fn shortfall_of(&self, verdict: &Verdict, verifier: &Verifier) -> Option<String> {
        log(verdict);
        let mut shortfalls = verdict.shortfalls.clone();
        // With no result in sight, only the compiles can be judged. Those in a container may be another build's.
        if verdict.artifacts.is_empty() {
            shortfalls.extend(verifier.shortfall());
        }
        let is_certain = !verdict.artifacts.is_empty() || verifier.knows_command_lines;
        if shortfalls.is_empty() {
            return None;
        }
        let message = format!("{}; {}", shortfalls.join("; "), self.remedy(verdict, verifier));
        if self.intent.check == Check::Warns || !is_certain {
            tracing::warn!("{message}");
            return None;
        }
        let unfit = verdict.artifacts.iter().filter(|artifact| artifact.shortfall().is_some());
        let unfit: Vec<String> =
            unfit.map(|artifact| packages::name_of_file(artifact.path.as_ref())).collect();
        self.caches.discard(|wheel| unfit.contains(&packages::name_of_file(wheel)));
        Some(format!("{message} (--no-check accepts such a result)"))
    }

    fn remedy(&self, verdict: &Verdict, verifier: &Verifier) -> String {
        if verdict.is_of_old_results {
            "it is from an earlier build, so delete it and its objects, or uninstall it, and run this again"
                .into()
        } else if verifier.has_seen_a_compile() {
            verifier.remedy()
        } else {
            self.intent.if_nothing_compiles.clone().unwrap_or_default()
        }
    }
}

fn log(verdict: &Verdict) {
    let with_code = || verdict.artifacts.iter().filter(|artifact| artifact.modules > 0);
    for artifact in with_code().take(MOST_RESULTS_LOGGED) {
        let gpus = artifact.gpus.iter().map(|gpu| format!("for {}, {}", gpu.arch, artifact.in_words(gpu)));
        tracing::info!("checked {}: {}", artifact.path, join(gpus, "; "));
    }
    if with_code().count() > MOST_RESULTS_LOGGED {
        tracing::info!("checked {}", count(with_code().count() - MOST_RESULTS_LOGGED, "more file"));
    }
}
