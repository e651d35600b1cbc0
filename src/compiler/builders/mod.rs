//! The wrapper in front of a builder: a program that decides how many compiles run at once.
//!
//! The build's variables hold the safe job count, so that is what Docker, sudo or a scheduler gets. Here it is raised,
//! in a process that the coordinator has just confirmed to be one that the governor holds.

mod callers;
pub mod jobserver;
mod setup_py;

use super::{
    config::{JobCount, WrapperConfig},
    connection::Connection,
    count_flag::CountFlag,
    events::WrapperEvent,
    ninja_pool,
    protocol::Welcome,
};
use crate::hook::variables;
use callers::Callers;
use std::{
    ffi::OsString,
    path::Path,
    process::{Command, ExitStatus},
};

/// With any of these, make is not building the project.
const MAKE_CHORES: &[&str] = &[
    "-f",
    "--file",
    "-v",
    "--version",
    "-h",
    "--help",
    "-n",
    "--dry-run",
    "-q",
    "-p",
    "clean",
    "distclean",
    "install",
];

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Builder {
    Ninja,
    Make,
    CMake,
    Python,
}

impl Builder {
    pub fn at(path: &Path) -> Option<Self> {
        match path.canonicalize().ok()?.file_name()?.to_str()? {
            "ninja" | "ninja-build" => Some(Self::Ninja),
            "make" | "gmake" => Some(Self::Make),
            "cmake" => Some(Self::CMake),
            name => name.starts_with("python").then_some(Self::Python),
        }
    }

    /// Gives the command its arguments and variables. Returns the status to end with, if a part of the build has failed already.
    pub fn prepare(self, command: &mut Command, arguments: &[OsString]) -> Option<ExitStatus> {
        let mut arguments = arguments.to_vec();
        let mut failure = None;
        if let Some((connection, Welcome { config, .. })) = Connection::open(variables::BUILDERS) {
            self.raise(command, &mut arguments, &config);
            match self {
                Self::Ninja => failure = lift(command, &mut arguments, &connection, &config),
                Self::Make if is_serial_build(&arguments) => connection.note(WrapperEvent::SerialMake),
                Self::Python if config.may_leave_compiles_out => {
                    connection.note(WrapperEvent::Foreseen(setup_py::kernels_named_in("setup.py".as_ref())));
                }
                _ => {}
            }
        }
        command.args(arguments).env(variables::SEEN, std::process::id().to_string());
        failure
    }

    fn raise(self, command: &mut Command, arguments: &mut [OsString], config: &WrapperConfig) {
        let flag = if self == Self::Python { None } else { CountFlag::in_arguments(arguments) };
        let reads_variables = match self {
            Self::Python => is_build_backend(arguments),
            Self::CMake => flag.is_none(),
            Self::Ninja | Self::Make => false,
        };
        let mut counts: Vec<&JobCount> = config.unchanged_job_counts().collect();
        counts.retain(|count| reads_variables || flag.as_ref().is_some_and(|flag| flag.jobs == count.safe));
        if counts.is_empty() {
            return;
        }
        let callers = Callers::up_to(config.run_pid);
        if counts.iter().any(|count| callers.assign(count)) {
            return;
        }
        if reads_variables {
            for JobCount { variable, safe, raised } in counts {
                command
                    .env(variable, raised.to_string())
                    .envs([variables::undoing_a_raise(variable, *raised, *safe)]);
            }
        } else if let Some(flag) = flag
            && let Some(count) =
                counts.iter().find(|count| callers.pass_as_a_flag(count, self == Self::Ninja))
        {
            flag.set(arguments, count.raised);
        }
    }
}

/// With no shard and no deadline, only a count that buildprep picked is lifted.
fn lift(
    command: &mut Command,
    arguments: &mut Vec<OsString>,
    connection: &Connection,
    config: &WrapperConfig,
) -> Option<ExitStatus> {
    let jobs = CountFlag::in_arguments(arguments).map(|flag| flag.jobs);
    let is_raised = config.unchanged_job_counts().any(|count| Some(count.raised) == jobs);
    let coordinator = std::env::var_os(variables::BUILDERS)?;
    // Its compiles must wait at this same coordinator, and those of a `run` further out may not.
    let has_another = std::env::var_os(variables::COMPILES).is_some_and(|other| other != coordinator);
    if has_another || !(is_raised || config.wants_all_kernels()) {
        return None;
    }
    let failure = ninja_pool::lift(command, arguments, connection, config);
    if ninja_pool::is_lifted(command) {
        command.env(variables::COMPILES, coordinator);
    }
    failure
}

/// Whether Python runs a project's own build code: its setup.py, or a backend for pip, build or uv.
fn is_build_backend(arguments: &[OsString]) -> bool {
    let mut words = arguments.iter().map(|word| word.to_string_lossy());
    while let Some(word) = words.next() {
        match &*word {
            "-c" => {
                return words
                    .next()
                    .is_some_and(|code| code.contains("setuptools") || code.contains("backend.build_"));
            }
            "-m" => return false,
            "-W" | "-X" => _ = words.next(),
            flag if flag.starts_with('-') => {}
            script => {
                return ["setup.py", "_in_process.py"].iter().any(|name| Path::new(script).ends_with(name));
            }
        }
    }
    false
}

fn is_serial_build(arguments: &[OsString]) -> bool {
    let inherited =
        ["MAKEFLAGS", "GNUMAKEFLAGS"].map(|name| std::env::var(name).unwrap_or_default()).join(" ");
    let given: Vec<_> = arguments.iter().map(|word| word.to_string_lossy()).collect();
    let mut words = given.iter().map(|word| &**word).chain(inherited.split(' '));
    !words.any(|word| {
        let has_j = word.starts_with('-') && !word.starts_with("--") && word.contains('j');
        has_j || word.starts_with("--jobs") || MAKE_CHORES.contains(&word)
    })
}

#[cfg(test)]
#[test]
fn only_a_python_that_runs_a_projects_build_code_is_a_backend() {
    let is_one = |words: &[&str]| is_build_backend(&words.iter().map(OsString::from).collect::<Vec<_>>());
    assert!(is_one(&["-u", "-W", "ignore", "src/setup.py", "bdist_wheel"]));
    assert!(is_one(&["/venv/pyproject_hooks/_in_process/_in_process.py", "build_wheel", "/tmp/x"]));
    assert!(is_one(&["-c", "wheel_filename = backend.build_wheel(folder)"]));
    for other in [
        &["ci.py", "setup.py"][..],
        &["-m", "cibuildwheel", "setup.py"],
        &["my_setup.py"],
        &["-c", "build_wheel()"],
    ] {
        assert!(!is_one(other), "{other:?}");
    }
}
