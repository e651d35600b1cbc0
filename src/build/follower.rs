//! Follows a running build's compiles: from the wrapper's journal, and from the processes that are seen.

use super::{command::Onlooker, tally::Tally, verify::Verifier};
use crate::{
    cuda::arch::Arch,
    govern::events::Event,
    nvcc::{
        CommandLine, Target,
        journal::{Reader, What},
    },
};
use std::{ffi::OsString, path::Path};

pub struct Follower {
    pub verifier: Verifier,
    pub tally: Tally,
    journal: Option<Reader>,
    toolkit_archs: Vec<Arch>,
    knows_command_lines: bool,
    has_told_of_folder: bool,
}

impl Follower {
    pub fn new(verifier: Verifier, journal: Option<Reader>, toolkit_archs: Vec<Arch>) -> Self {
        Self {
            verifier,
            tally: Tally::default(),
            journal,
            toolkit_archs,
            knows_command_lines: false,
            has_told_of_folder: false,
        }
    }

    pub fn catch_up(&mut self) {
        for note in self.journal.as_mut().map(Reader::more).unwrap_or_default() {
            match &note.what {
                What::Called { source, targets } => self.called(source, targets),
                What::StaleFolder if !std::mem::replace(&mut self.has_told_of_folder, true) => {
                    tracing::warn!(
                        "this build folder was configured for another list, and the objects in it keep their targets; delete it to compile them all again"
                    )
                }
                _ => {}
            }
            self.tally.add(note.what);
        }
    }

    fn called(&mut self, source: &str, targets: &[Target]) {
        self.knows_command_lines = true;
        self.compiled(source, &targets.iter().map(|target| target.arch()).collect::<Vec<_>>());
    }

    fn compiled(&mut self, source: &str, archs: &[Arch]) {
        self.verifier.compiled(source, archs).iter().for_each(|warning| tracing::warn!("{warning}"));
    }
}

impl Onlooker for Follower {
    fn event(&mut self, event: &Event) {
        match event {
            Event::Looked(_) => self.catch_up(),
            // Where nvcc's command line is not seen, as in a container, only cicc's stages show the targets.
            Event::Ended(stage) if !self.knows_command_lines && stage.stage == "cicc" => {
                let (source, arch) = stage.file.rsplit_once(' ').unwrap_or((&stage.file, ""));
                if !CommandLine::is_probe_file(source) {
                    self.compiled(source, Arch::parse(arch).as_slice());
                }
            }
            _ => {}
        }
    }

    fn nvcc_started(&mut self, command: &[OsString]) {
        // Skip a script that is named nvcc: its command line starts with its shell, and it may change the arguments.
        let Some((_, arguments)) =
            command.split_first().filter(|(program, _)| Path::new(program).ends_with("nvcc"))
        else {
            return;
        };
        let Some(line) = CommandLine::parse(arguments).and_then(|line| line.with_variables()) else { return };
        self.knows_command_lines = true;
        if let Some(source) =
            line.cuda_sources().next().filter(|_| !line.is_probe() && !line.only_preprocesses())
        {
            self.called(source, &line.targets(&self.toolkit_archs).unwrap_or_default());
        }
    }
}
