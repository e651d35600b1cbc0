//! Follows a running build's compiles: from the wrapper's journal, and from the processes that are seen.

use super::{plan::RunPlan, tally::Tally, verify::Verifier};
use crate::{
    compiler::{
        CommandLine, Target,
        journal::{Reader, WrapperEvent},
    },
    cuda::arch::Arch,
    govern::events::Event,
    results::{BuildFolders, Compiles},
};
use std::{ffi::OsString, path::Path};

pub struct Follower {
    pub verifier: Verifier,
    pub tally: Tally,
    pub compiles: Compiles,
    pub journal: Option<Reader>,
    pub folders: BuildFolders,
    toolkit_archs: Vec<Arch>,
}

impl Follower {
    pub fn new(plan: &RunPlan) -> Self {
        let intent = &plan.intent;
        Self {
            verifier: Verifier::new(&intent.wanted, &intent.announced, intent.trim.is_some()),
            tally: Tally::default(),
            compiles: Compiles::default(),
            journal: None,
            folders: BuildFolders::open(
                plan.lasting_folder.as_deref(),
                intent.list_tag().as_deref(),
                &intent.command.places(),
            ),
            toolkit_archs: intent.toolkit_archs(),
        }
    }

    pub fn catch_up(&mut self) {
        for note in self.journal.as_mut().map(Reader::more).unwrap_or_default() {
            match &note.what {
                WrapperEvent::Called { source, targets } => self.called(source, targets),
                WrapperEvent::Writes(output) => {
                    self.folders.add(output.clone());
                    self.compiles.outputs.insert(output.path.clone(), output.clone());
                }
                WrapperEvent::InstallerCache(folder) => {
                    _ = self.compiles.installer_caches.insert(folder.clone())
                }
                _ => {}
            }
            self.tally.add(note.what);
        }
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

    /// `command` is nvcc's whole command line.
    pub fn nvcc_started(&mut self, command: &[OsString]) {
        // Skip a script that is named nvcc: its command line starts with its shell, and it may change the arguments.
        let Some((_, arguments)) =
            command.split_first().filter(|(program, _)| Path::new(program).ends_with("nvcc"))
        else {
            return;
        };
        let Some(line) = CommandLine::parse(arguments).and_then(|line| line.with_variables()) else { return };
        self.verifier.knows_command_lines = true;
        if !line.is_probe()
            && !line.only_preprocesses()
            && let Some(source) = line.cuda_sources().next()
        {
            self.called(source, &line.targets(&self.toolkit_archs).unwrap_or_default());
        }
    }
}
