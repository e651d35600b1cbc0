//! Stands around one build: keeps other lists' results away from it, and checks its own afterwards.

use super::{
    Build,
    intent::{Check, Intent},
    verify::Verifier,
};
use crate::{
    cuda::{arch, releases},
    host::{files, packages},
    report::{Cause, Diagnosis, Report},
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
    words: Vec<OsString>,
    started: SystemTime,
    caches: InstallerCaches,
    pub folders: BuildFolders,
}

impl<'a> ResultGuard<'a> {
    /// `may_be_partial` says that a shard or a deadline may leave objects out, which some builds survive.
    pub fn open(
        build: &mut Build,
        intent: &'a Intent,
        may_be_partial: bool,
        lasting_folder: Option<&Path>,
    ) -> Result<Self> {
        let (words, command, list) = (build.command.clone(), &intent.command, intent.list_tag());
        let caches =
            match list.as_deref().or(may_be_partial.then_some("all")).filter(|_| !command.is_native()) {
                Some(list) => {
                    InstallerCaches::open(list, command, &mut build.command, lasting_folder.is_some())?
                }
                None => InstallerCaches::default(),
            };
        build.variables.extend(caches.variables());
        let folders = BuildFolders::open(lasting_folder, list.as_deref(), &command.places());
        Ok(Self { intent, words, started: SystemTime::now() - CLOCK_LAG, caches, folders })
    }

    /// `is_finished` says that the build succeeded with all its objects. Returns false if its results fail it.
    pub fn close(
        self,
        compiles: &Compiles,
        verifier: &Verifier,
        is_finished: bool,
        report: &mut Report,
    ) -> bool {
        // The command may have made the folders that it names.
        let command = BuildCommand::read(&self.words, Path::new("."));
        let is_checked = is_finished && self.intent.check != Check::Skips;
        let found = if is_checked || !compiles.outputs.is_empty() {
            Found::after(&command, compiles, self.started)
        } else {
            Found::default()
        };
        let mut stands = true;
        if is_checked {
            stands = self.conclude(self.judge(&command, compiles, &found), verifier, report);
        } else if is_finished && let Some(shortfall) = verifier.shortfall() {
            tracing::warn!("{shortfall}; {}", verifier.remedy());
        }
        if !is_finished && report.status == "success" {
            self.caches.discard(|wheel| files::is_modified_since(wheel, self.started));
        }
        self.folders.close(compiles, &found.new_binaries);
        self.caches.close(compiles, self.started);
        stands
    }

    fn judge(&self, command: &BuildCommand, compiles: &Compiles, found: &Found) -> Verdict {
        let selector = Selector {
            command,
            compiles,
            found,
            started: self.started,
            cached: self.caches.built_packages(),
            own_files: self.folders.own_files(),
            with_kernels: &self.intent.packages_with_kernels,
            cached_for_any_list: self.caches.built_packages_of_all_lists(),
        };
        let known =
            if self.intent.toolkit.is_some() { self.intent.toolkit_archs() } else { releases::cuda().gpus() };
        selector.select().judge(&arch::gpus_meant(&self.intent.wanted, &known))
    }

    fn conclude(&self, verdict: Verdict, verifier: &Verifier, report: &mut Report) -> bool {
        log(&verdict);
        let mut shortfalls = verdict.shortfalls.clone();
        // With no result in sight, only the compiles can be judged. Those in a container may be another build's.
        let is_certain = !verdict.artifacts.is_empty() || verifier.knows_command_lines;
        shortfalls.extend(verifier.shortfall().filter(|_| verdict.artifacts.is_empty()));
        let message = format!("{}; {}", shortfalls.join("; "), self.remedy(&verdict, verifier));
        let unfit = verdict.artifacts.iter().filter(|artifact| artifact.shortfall().is_some());
        let unfit: Vec<String> =
            unfit.map(|artifact| packages::name_of_file(artifact.path.as_ref())).collect();
        report.artifacts = verdict.artifacts;
        if shortfalls.is_empty() {
            return true;
        }
        if self.intent.check == Check::Warns || !is_certain {
            tracing::warn!("{message}");
            return true;
        }
        self.caches.discard(|wheel| unfit.contains(&packages::name_of_file(wheel)));
        let message = format!("{message} (--no-check accepts such a result)");
        (report.status, report.exit_code) = ("failure", Some(1));
        report.diagnosis = Some(Diagnosis { cause: Cause::WrongTargets, message });
        false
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
