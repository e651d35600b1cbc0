//! `run`: starts a build, keeps its compilers' memory peaks apart, and reports on it.
//!
//! `policy` decides and is pure; `linux` watches and acts; `report` records. On Windows a build
//! is only contained and measured.

#[cfg(target_os = "linux")]
mod linux;
#[cfg(target_os = "linux")]
mod policy;
#[cfg(target_os = "linux")]
pub use linux::{Reach, exit_like, idle, run};

#[cfg(windows)]
mod windows;
#[cfg(windows)]
pub use windows::{Reach, exit_like, run};

pub mod report;

use std::{ffi::OsString, path::PathBuf, process::Command};

#[cfg_attr(windows, allow(dead_code))]
pub struct Build {
    pub command: Vec<OsString>,
    pub variables: Vec<(String, String)>,
    pub project: String,
    /// What a compile is taken to need until more is known.
    pub compile_memory: u64,
    pub memory_cap: Option<u64>,
    /// Where learned peaks are kept.
    pub profile: Option<PathBuf>,
    pub nice: bool,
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
    fn start(&self, prepare: impl FnOnce(&mut Command)) -> Result<std::process::Child, NotStarted> {
        let mut command = Command::new(&self.command[0]);
        prepare(command.args(&self.command[1..]).envs(self.variables.iter().cloned()));
        command
            .spawn()
            .map_err(|cause| NotStarted { program: self.command[0].to_string_lossy().into_owned(), cause })
    }
}
