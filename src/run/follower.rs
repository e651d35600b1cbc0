//! Follows a running build's compiles: from the wrappers' events, and from the processes that are seen.

use super::{plan::RunPlan, tally::Tally, unreached::UnreachedCompiles, verify::Verifier};
use crate::{
    compiler::{CommandLine, Target, events::WrapperEvent},
    coordinator::Coordinator,
    cuda::arch::Arch,
    govern::{events::Event, os::NvccCall},
    host,
    results::{BuildFolders, Compiles},
};
use std::path::Path;

pub struct Follower {
    pub verifier: Verifier,
    pub tally: Tally,
    pub compiles: Compiles,
    pub coordinator: Option<Coordinator>,
    pub folders: BuildFolders,
    toolkit_archs: Vec<Arch>,
    wraps_compiles: bool,
    unreached: UnreachedCompiles,
    /// The count to advise a serial make of, until that has been done.
    jobs_for_make: Option<u32>,
}

impl Follower {
    pub fn new(plan: &RunPlan) -> Self {
        let intent = &plan.intent;
        let cpus = plan.cpus.unwrap_or_else(|| host::cpu().usable);
        Self {
            verifier: Verifier::new(&intent.wanted, &intent.announced, intent.trim.is_some()),
            tally: Tally::default(),
            compiles: Compiles::default(),
            coordinator: None,
            folders: BuildFolders::open(
                plan.lasting_folder.as_deref(),
                intent.list_tag().as_deref(),
                &intent.command.places(),
            ),
            toolkit_archs: intent.toolkit_archs(),
            wraps_compiles: intent.trim.is_some() || plan.caching.is_some(),
            unreached: UnreachedCompiles::default(),
            jobs_for_make: Some(intent.most_jobs).filter(|jobs| cpus > 1 && *jobs > 1),
        }
    }

    pub fn catch_up(&mut self) {
        for event in self.coordinator.as_ref().map(Coordinator::take_events).unwrap_or_default() {
            match &event {
                WrapperEvent::Called { source, targets, .. }
                | WrapperEvent::ScriptCalled { source, targets } => self.called(source, targets),
                WrapperEvent::Writes(output) => {
                    self.folders.add(output.clone());
                    self.compiles.outputs.insert(output.path.clone(), output.clone());
                }
                WrapperEvent::InstallerCache(folder) => {
                    _ = self.compiles.installer_caches.insert(folder.clone())
                }
                WrapperEvent::Unreached { source, why } => self.unreached.add(source, why.clone()),
                WrapperEvent::SerialMake => {
                    if let Some(jobs) = self.jobs_for_make.take() {
                        tracing::info!(
                            "make has no -j, so it compiles one file at a time; if its Makefile allows, give it -j{jobs}"
                        );
                    }
                }
                _ => {}
            }
            self.tally.add(event);
        }
    }

    /// Says which compiles were to be trimmed or cached and were not.
    pub fn unreached_in_words(&self) -> Vec<String> {
        let is_unexplained = self.verifier.has_seen_a_compile() && !self.verifier.knows_command_lines;
        if self.wraps_compiles && is_unexplained {
            return vec!["nvcc ran where it could be neither trimmed nor cached, as in a container that this build has not marked; see docs/containers.md".into()];
        }
        self.unreached.in_words()
    }

    fn called(&mut self, source: &str, targets: &[Target]) {
        self.verifier.knows_command_lines = true;
        self.compiled(source, &targets.iter().map(|target| target.code.arch()).collect::<Vec<_>>());
    }

    fn compiled(&mut self, source: &str, archs: &[Arch]) {
        self.compiles.add(archs.iter().map(|arch| arch.capability));
        for warning in self.verifier.compiled(source, archs) {
            tracing::warn!("{warning}");
        }
    }

    pub fn event(&mut self, event: &Event) {
        match event {
            Event::Tick(_) => self.catch_up(),
            // Where nvcc's command line is not seen, as in a container, only its stages show the targets.
            Event::StageEnded(record) if !self.verifier.knows_command_lines => {
                let is_probe = CommandLine::is_probe_file(&record.compile.source.to_string_lossy());
                if !is_probe && let Some(arch) = record.stage.compiled_arch() {
                    self.compiled(record.stage.shown_source(), &[arch]);
                }
            }
            _ => {}
        }
    }

    pub fn nvcc_started(&mut self, call: &NvccCall) {
        // Skip a script that is named nvcc: its command line starts with its shell, and it may change the arguments.
        let Some((_, arguments)) =
            call.command.split_first().filter(|(program, _)| Path::new(program).ends_with("nvcc"))
        else {
            return;
        };
        let Some(line) = CommandLine::parse(arguments).and_then(|line| line.with_variables()) else { return };
        if !line.is_probe()
            && !line.only_preprocesses()
            && let Some(source) = line.cuda_sources().next()
        {
            #[cfg(target_os = "linux")]
            {
                use crate::{
                    compiler::events::Unreached,
                    hook::variables::{Reach, reach_in},
                };
                match call.environment.as_deref().map(reach_in) {
                    Some(Reach::Catching) => return,
                    Some(Reach::None) if self.wraps_compiles => self.unreached.add(source, Unreached::NoHook),
                    None if self.wraps_compiles => self.unreached.add(source, Unreached::OtherUser),
                    _ => {}
                }
            }
            self.called(source, &line.targets(&self.toolkit_archs).unwrap_or_default());
        }
    }
}
