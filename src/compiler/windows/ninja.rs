//! The wrapper in ninja's place. It raises the job count, and reaches builds that name their own nvcc in a
//! ninja file, as flash-attention 3 does.

use super::way_in::{self, NVCC_WORD};
use crate::{
    build_tools::ninja::WRAPPED_FILE,
    compiler::{
        call::COORDINATOR_VARIABLE, config::WrapperConfig, connection::Connection, wrapper::hand_over,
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
    let Some(config) = opened.map(|(_, welcome)| welcome.config) else {
        return hand_over(Command::new(ninja).args(arguments));
    };
    let mut flags = Vec::new();
    // Keep going after a link fails for a left-out object, since other libraries' kernels are still to compile.
    if config.may_leave_compiles_out() && !has("-k") {
        flags.extend(["-k", "0"]);
    }
    if !has("-C") && !has("-f") && write_copy(&config).is_some() {
        flags.extend(["-f", WRAPPED_FILE]);
    }
    if let Some(raised) = with_raised_count(arguments, &config) {
        if Command::new(ninja).args(&flags).args(raised).status().is_ok_and(|status| status.success()) {
            return ExitCode::SUCCESS;
        }
        // Only nvcc's compiles are repeated one by one, and cl or link may have been refused memory too.
        eprintln!("buildprep: trying what is left again, at the safe job count");
    }
    hand_over(Command::new(ninja).args(flags).args(arguments))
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
    let copy = with_launcher(&text, &way_in::launcher_for_ninja("", config).ok()?);
    let there = files::read_text(Path::new(WRAPPED_FILE), 32 * MIB).ok()?;
    let is_foreign = there.is_some_and(|there| !there.is_empty() && !there.contains(NVCC_WORD));
    (copy != text && !is_foreign).then(|| std::fs::write(WRAPPED_FILE, copy).ok())?
}

fn with_launcher(text: &str, launcher: &str) -> String {
    let rewritten = |line: &str| match line.split_once(" = ") {
        Some((name @ ("nvcc" | "nvcc_from_env"), nvcc)) if !nvcc.contains(NVCC_WORD) => {
            format!("{name} = {launcher} {nvcc}")
        }
        _ => line.to_owned(),
    };
    text.split_inclusive('\n').map(rewritten).collect()
}
