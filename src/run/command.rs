//! The build's command as it is really started.

use crate::{
    govern::model::disk::DiskUse,
    host::{caller, secrets},
};
use std::{
    ffi::OsString,
    path::{Path, PathBuf},
    process::{Child, Command},
};

/// Variables that move a tool's cache out of the user's folder for caches.
const TOOL_CACHES: &[&str] =
    &["PIP_CACHE_DIR", "UV_CACHE_DIR", "CCACHE_DIR", "SCCACHE_DIR", "TORCH_EXTENSIONS_DIR"];

/// The plan's command and variables, with what the wrapper and the installers' caches add to them.
pub struct Launch {
    pub words: Vec<OsString>,
    pub variables: Vec<(String, String)>,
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

impl Launch {
    pub fn spawn(&self, prepare: impl FnOnce(&mut Command)) -> Result<Child, NotStarted> {
        let program = &self.words[0];
        // Windows itself tries `.exe` alone, and not all of PATHEXT.
        #[cfg(windows)]
        let program = caller::which_in(program, self.path_in("PATH")).unwrap_or(program.into());
        let mut command = Command::new(program);
        prepare(command.args(&self.words[1..]).envs(self.variables.iter().cloned()));
        command
            .spawn()
            .map_err(|cause| NotStarted { program: secrets::blank_command(&self.words[..1]).concat(), cause })
    }

    fn path_in(&self, variable: &str) -> Option<PathBuf> {
        let own = self.variables.iter().rfind(|(name, _)| name == variable);
        own.map(|(_, value)| value.into()).or_else(|| caller::path(variable))
    }

    /// The folders that the build is likely to write to, with the working folder first.
    pub fn folders(&self, compile_cache: Option<&Path>) -> Vec<(DiskUse, PathBuf)> {
        let temporary =
            self.path_in(if cfg!(windows) { "TMP" } else { "TMPDIR" }).unwrap_or_else(std::env::temp_dir);
        let users_caches = (self.path_in(if cfg!(windows) { "LOCALAPPDATA" } else { "XDG_CACHE_HOME" }))
            .or_else(|| Some(caller::home()?.join(".cache")));
        let tool_caches =
            users_caches.into_iter().chain(TOOL_CACHES.iter().filter_map(|name| self.path_in(name)));
        let mut folders = Vec::from_iter(std::env::current_dir().map(|folder| (DiskUse::Work, folder)));
        folders.push((DiskUse::Temporary, temporary));
        folders.extend(compile_cache.map(|folder| (DiskUse::CompileCache, folder.into())));
        folders.extend(tool_caches.map(|folder| (DiskUse::ToolCache, folder)));
        if cfg!(unix) {
            folders.push((DiskUse::SharedMemory, "/dev/shm".into()));
        }
        folders
    }
}
