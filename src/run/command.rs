//! The build's command, and what goes with it.

use crate::{
    govern::events::Event,
    host::caller,
    report::{Progress, Recorder, Use},
    text::secrets,
};
use std::{
    ffi::OsString,
    path::PathBuf,
    process::{Child, Command},
    time::Instant,
};

/// Variables that move a tool's cache out of the user's folder for caches.
const TOOL_CACHES: &[&str] =
    &["PIP_CACHE_DIR", "UV_CACHE_DIR", "CCACHE_DIR", "SCCACHE_DIR", "TORCH_EXTENSIONS_DIR"];

pub struct Build {
    pub command: Vec<OsString>,
    pub variables: Vec<(String, String)>,
    /// The subset of `variables` that belongs in the report.
    pub shown_variables: Vec<(String, String)>,
    pub project: String,
    /// What a compile is taken to need until more is known.
    pub compile_memory: u64,
    pub memory_cap: Option<u64>,
    pub cpus: Option<u32>,
    /// The file that keeps what is learned about each compile's memory and time.
    pub profile: Option<PathBuf>,
    pub nice: bool,
    pub progress: Progress,
    /// The compile cache, on whose disk the build writes too.
    pub cache: Option<PathBuf>,
    /// When to cancel the build, if it is still running.
    pub ends_at: Option<Instant>,
}

/// An observer that is told what the build does, as it happens.
pub trait BuildObserver {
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
        command.spawn().map_err(|cause| NotStarted {
            program: secrets::blank_command(&self.command[..1]).concat(),
            cause,
        })
    }

    /// Starts recording the report. An inner `run` shows no progress, since the outer one shows it for both.
    pub(super) fn recorder(&self, is_inner_run: bool) -> Recorder {
        let progress = if is_inner_run { Progress::None } else { self.progress };
        let words = secrets::blank_command(&self.command);
        Recorder::start(words, &self.project, &self.shown_variables, self.folders()).showing(progress)
    }

    /// The folders that the build is likely to write to, with the working folder first.
    fn folders(&self) -> Vec<(Use, PathBuf)> {
        let named = |name: &str| {
            let own = self.variables.iter().rfind(|(other, _)| other == name);
            own.map(|(_, value)| value.into()).or_else(|| caller::path(name))
        };
        let temporary =
            named(if cfg!(windows) { "TMP" } else { "TMPDIR" }).unwrap_or_else(std::env::temp_dir);
        let users_caches = named(if cfg!(windows) { "LOCALAPPDATA" } else { "XDG_CACHE_HOME" })
            .or_else(|| Some(caller::home()?.join(".cache")));
        let tool_caches = users_caches.into_iter().chain(TOOL_CACHES.iter().copied().filter_map(named));
        let mut folders: Vec<_> =
            std::env::current_dir().map(|folder| (Use::Work, folder)).into_iter().collect();
        folders.push((Use::Temporary, temporary));
        folders.extend(self.cache.clone().map(|folder| (Use::CompileCache, folder)));
        folders.extend(tool_caches.map(|folder| (Use::ToolCache, folder)));
        folders.extend(cfg!(unix).then(|| (Use::SharedMemory, "/dev/shm".into())));
        folders
    }
}
