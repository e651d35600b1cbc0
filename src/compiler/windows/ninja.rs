//! The wrapper in ninja's place. It raises the job count, and reaches builds that name their own nvcc in a
//! ninja file, as flash-attention 3 does.

use super::way_in::{self, NVCC_WORD};
use crate::{
    build_tools::ninja::WRAPPED_FILE,
    compiler::{
        call::COORDINATOR_VARIABLE,
        config::WrapperConfig,
        connection::Connection,
        ninja_pool,
        protocol::Welcome,
        wrapper::{exit_like, hand_over},
    },
    host::{files, processes},
    units::MIB,
};
use std::{
    ffi::OsString,
    path::Path,
    process::{Command, ExitCode},
};

pub fn run(ninja: &Path, arguments: &[OsString]) -> ExitCode {
    let has =
        |start: &str| arguments.iter().any(|word| word.as_encoded_bytes().starts_with(start.as_bytes()));
    let opened = Connection::open(COORDINATOR_VARIABLE).filter(|_| !has("--version") && !has("-t"));
    let Some((connection, Welcome { config, .. })) = opened else {
        return hand_over(Command::new(ninja).args(arguments));
    };
    let has_a_copy = !has("-C") && !has("-f") && write_copy(&config).is_some();
    let command = |arguments: &[OsString]| {
        let copy = ["-f", WRAPPED_FILE].into_iter().filter(|_| has_a_copy).map(OsString::from);
        let mut arguments: Vec<OsString> = copy.chain(arguments.iter().cloned()).collect();
        let mut command = Command::new(ninja);
        let failure = config
            .wants_all_kernels()
            .then(|| ninja_pool::lift(&mut command, &mut arguments, &connection, &config));
        command.args(arguments);
        (command, failure.flatten())
    };
    let status_of =
        |(mut command, failure): (Command, Option<_>)| failure.map_or_else(|| command.status(), Ok);
    if let Some(raised) = with_raised_count(arguments, &config) {
        if status_of(command(&raised)).is_ok_and(|status| status.success()) {
            return ExitCode::SUCCESS;
        }
        // Only nvcc's compiles are repeated one by one, and cl or link may have been refused memory too.
        eprintln!("buildprep: trying what is left again, at the safe job count");
    }
    match command(arguments) {
        (_, Some(failure)) => exit_like(failure),
        (mut command, None) => hand_over(&mut command),
    }
}

/// torch and CMake pass their variable on as `-j N`. From any other caller, the number may be the user's.
fn with_raised_count(arguments: &[OsString], config: &WrapperConfig) -> Option<Vec<OsString>> {
    let at = arguments.iter().rposition(|word| word == "-j")? + 1;
    let jobs: u32 = arguments.get(at)?.to_str()?.parse().ok()?;
    let count = config.unchanged_job_counts().find(|count| count.safe == jobs)?;
    processes::parent_program().filter(|name| name.starts_with("python") || name == "cmake")?;
    let mut raised = arguments.to_vec();
    raised[at] = count.raised.to_string().into();
    Some(raised)
}

fn write_copy(config: &WrapperConfig) -> Option<()> {
    let text = files::read_text(Path::new("build.ninja"), 16 * MIB).ok()??;
    let copy = with_launcher(&text, &way_in::launcher_for_ninja("", config).ok()?, config.cache.is_some());
    let there = files::read_text(Path::new(WRAPPED_FILE), 32 * MIB).ok()?;
    let is_foreign = there.is_some_and(|there| !there.is_empty() && !there.contains(NVCC_WORD));
    (copy != text && !is_foreign).then(|| std::fs::write(WRAPPED_FILE, copy).ok())?
}

fn with_launcher(text: &str, launcher: &str, wraps_cl: bool) -> String {
    let rewritten = |line: &str| match line.split_once(" = ") {
        Some((name @ ("nvcc" | "nvcc_from_env"), nvcc)) if !nvcc.contains(NVCC_WORD) => {
            format!("{name} = {launcher} {nvcc}")
        }
        Some((name, command)) if wraps_cl && name.trim() == "command" && command.starts_with("cl ") => {
            format!("{name} = {launcher} {command}")
        }
        _ => line.to_owned(),
    };
    text.split_inclusive('\n').map(rewritten).collect()
}
