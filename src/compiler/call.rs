//! A call of nvcc that has reached the wrapper.

use super::{
    command_line::CommandLine,
    config::{self, WrapperConfig},
    installers,
    journal::{self, Output, WrapperEvent},
    targets::Target,
};
use crate::host::files;
use std::{
    ffi::{OsStr, OsString},
    path::Path,
    process::{Command, Stdio},
};

pub(super) const NVCC_WORD: &str = "__nvcc";
pub(super) const NINJA_WORD: &str = "__ninja";
pub(super) const COMPILER_CACHES: [&str; 2] = ["ccache", "sccache"];

/// A compile that the wrapper understands.
pub(super) struct Call<'a> {
    pub config: &'a WrapperConfig,
    /// Where the config and the journal are.
    pub folder: &'a Path,
    /// nvcc, after any launchers such as ccache.
    pub program: Vec<OsString>,
    pub line: CommandLine,
    pub targets: Vec<Target>,
}

pub(super) fn is_named(program: &OsStr, name: &str) -> bool {
    Path::new(program).file_stem().is_some_and(|stem| stem.eq_ignore_ascii_case(name))
}

/// Makes a command for `words`, with the config variable and the shims' folder taken out of its
/// environment. Nothing that it starts can then be wrapped a second time, through PATH or a launcher.
pub fn start(config: &WrapperConfig, words: &[OsString]) -> Command {
    let mut command = Command::new(&words[0]);
    command.args(&words[1..]).env_remove(config::VARIABLE);
    let path = std::env::var_os("PATH").unwrap_or_default();
    let others = std::env::split_paths(&path).filter(|folder| Some(folder) != config.shims.as_ref());
    command.envs(config.shims.as_ref().and(std::env::join_paths(others).ok()).map(|path| ("PATH", path)));
    command
}

impl Call<'_> {
    pub fn command(&self, line: &CommandLine) -> Command {
        let mut command = start(self.config, &self.program);
        command.args(line.words());
        command
    }

    /// The command for a compile whose result goes into the cache.
    pub fn uncached_command(&self, line: &CommandLine) -> Command {
        let mut command = self.command(line);
        // ccache may also go by the name of nvcc or gcc.
        command.env("CCACHE_DISABLE", "1").stdin(Stdio::null());
        command
    }

    /// Tells `run` where this compile's code will end up, so that no other build takes it for its own.
    pub fn note_results(&self, source: &str, is_trimmed: bool) {
        let here = std::env::current_dir().unwrap_or_default();
        let source = here.join(source);
        for output in self.line.outputs() {
            // A build spells one file in several ways.
            let Some(path) = files::in_real_folder(&here.join(output)) else { continue };
            self.note(WrapperEvent::Writes(Output { path, source: source.clone(), is_trimmed }));
        }
        for cache in installers::caches_in_use() {
            self.note(WrapperEvent::InstallerCache(cache));
        }
    }

    pub fn note(&self, what: WrapperEvent) {
        journal::write(self.folder, what);
    }
}
