//! A call of nvcc that has reached the wrapper.

use super::{
    command_line::CommandLine,
    config::WrapperConfig,
    connection::Connection,
    events::{Output, WrapperEvent},
    installers,
    targets::Target,
};
use crate::host::files;
use std::{
    ffi::{OsStr, OsString},
    path::Path,
    process::Command,
};

/// Holds the coordinator's address. Without it the wrapper only passes calls on.
#[cfg(windows)]
pub(super) const COORDINATOR_VARIABLE: &str = "BUILDPREP_NVCC";

/// A compile that the wrapper understands.
pub(super) struct Call<'a> {
    pub config: &'a WrapperConfig,
    pub connection: &'a Connection,
    pub program: Program,
    pub line: CommandLine,
    pub targets: Vec<Target>,
}

pub(super) fn is_named(program: &OsStr, name: &str) -> bool {
    Path::new(program).file_stem().is_some_and(|stem| stem.eq_ignore_ascii_case(name))
}

/// A compiler, after any launchers such as ccache.
#[derive(Clone)]
pub(super) struct Program(pub Vec<OsString>);

impl Program {
    pub fn compiler(&self) -> &Path {
        self.0.last().expect("it has a compiler").as_ref()
    }

    pub fn without_caches(&self) -> Self {
        let is_cache = |word: &OsString| {
            Path::new(word).file_name().is_some_and(|name| name.to_string_lossy().contains("ccache"))
        };
        Self(self.0.iter().filter(|word| !is_cache(word)).cloned().collect())
    }

    /// Nothing that this command starts is wrapped a second time.
    pub fn command(&self) -> Command {
        let mut command = Command::new(&self.0[0]);
        command.args(&self.0[1..]);
        #[cfg(target_os = "linux")]
        command.env(crate::hook::variables::WRAPPED, "1");
        #[cfg(windows)]
        command.env_remove(COORDINATOR_VARIABLE);
        command
    }
}

impl Call<'_> {
    pub fn command(&self, line: &CommandLine) -> Command {
        let mut command = self.program.command();
        command.args(line.words());
        command
    }

    /// Where this compile's code will end up, so that no other build takes it for its own.
    pub fn results(&self, source: &str, is_trimmed: bool) -> Vec<WrapperEvent> {
        let here = std::env::current_dir().unwrap_or_default();
        let source = here.join(source);
        // A build spells one file in several ways.
        let paths =
            self.line.outputs().into_iter().filter_map(|output| files::in_real_folder(&here.join(output)));
        let writes =
            paths.map(|path| WrapperEvent::Writes(Output { path, source: source.clone(), is_trimmed }));
        writes
            .chain(
                installers::caches_in_use(self.config.run_pid).into_iter().map(WrapperEvent::InstallerCache),
            )
            .collect()
    }
}
