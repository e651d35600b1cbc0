//! The build's command, and what goes with it.

use crate::{govern::events::Event, report::Recorder};
use std::{
    ffi::OsString,
    path::PathBuf,
    process::{Child, Command},
    time::Instant,
};

pub struct Build {
    pub command: Vec<OsString>,
    pub variables: Vec<(String, String)>,
    /// Those of them that belong in the report.
    pub shown_variables: Vec<(String, String)>,
    pub project: String,
    /// What a compile is taken to need until more is known.
    pub compile_memory: u64,
    pub memory_cap: Option<u64>,
    pub cpus: Option<u32>,
    /// Where what is learned is kept.
    pub profile: Option<PathBuf>,
    pub nice: bool,
    /// The compile cache, on whose disk the build writes too.
    pub cache: Option<PathBuf>,
    /// When to cancel the build, if it is still running.
    pub ends_at: Option<Instant>,
}

/// Is told what the build does, as it happens.
pub trait Onlooker {
    fn event(&mut self, event: &Event);
    /// `command` is nvcc's whole command line.
    fn nvcc_started(&mut self, command: &[OsString]);
}

/// The command could not be started. Shells exit 127 for one that is missing, and 126 otherwise.
#[derive(Debug, thiserror::Error)]
#[error(
    "cannot run {program}: {cause}; check its name, PATH and permissions, and give a shell line as `sh -c LINE`"
)]
pub struct NotStarted {
    program: String,
    cause: std::io::Error,
}

impl NotStarted {
    pub fn exit_code(&self) -> u8 {
        if self.cause.kind() == std::io::ErrorKind::NotFound { 127 } else { 126 }
    }
}

impl Build {
    pub(super) fn start(&self, prepare: impl FnOnce(&mut Command)) -> Result<Child, NotStarted> {
        let program = &self.command[0];
        #[cfg(windows)]
        let program = crate::host::program_named(program, self.search_path());
        let mut command = Command::new(program);
        prepare(command.args(&self.command[1..]).envs(self.variables.iter().cloned()));
        command
            .spawn()
            .map_err(|cause| NotStarted { program: self.command[0].to_string_lossy().into_owned(), cause })
    }

    pub(super) fn recorder(&self) -> Recorder {
        let words = self.command.iter().map(|word| word.to_string_lossy().into_owned()).collect();
        let folders = std::env::current_dir().into_iter().chain([std::env::temp_dir()]);
        let folders = folders.chain(self.cache.clone()).collect();
        Recorder::start(words, &self.project, &self.shown_variables, folders)
    }
}
