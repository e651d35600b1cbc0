//! Lifts ninja's job count, so that every kernel that is ready comes to the coordinator and waits there.
//! The count that ninja was given becomes a *pool*: the coordinator admits no more of its compiles at once.

use super::{
    CommandLine,
    config::WrapperConfig,
    connection::Connection,
    count_flag::CountFlag,
    events::{Planned, WrapperEvent},
    protocol::{MOST_WAITING, Pool},
    source_name::name_from,
};
use crate::{
    build_tools::ninja::{self, Step},
    host::{self, files},
};
use memchr::memmem;
use std::{
    ffi::OsString,
    path::{Path, PathBuf},
    process::{Command, ExitStatus, Stdio},
};

/// Holds `ID:JOBS` below a lifted ninja.
const VARIABLE: &str = "BUILDPREP_POOL";
/// Set for the ninja that builds only a shard's own objects, which is not lifted again.
const FIRST_PASS: &str = "BUILDPREP_POOL_FIRST_PASS";
/// With one of these, ninja builds nothing.
const CHORES: &[&str] = &["-t", "-n", "-h", "--help", "--version"];
/// The list has to fit in one request.
const MOST_PLANNED: usize = 4096;

pub fn inherited() -> Option<Pool> {
    let value = std::env::var(VARIABLE).ok()?;
    let (id, jobs) = value.split_once(':')?;
    Some(Pool { id: id.parse().ok()?, jobs: jobs.parse().ok()? })
}

#[cfg(target_os = "linux")]
pub fn is_lifted(command: &Command) -> bool {
    command.get_envs().any(|(name, _)| name == VARIABLE)
}

/// `command` is ninja with no arguments yet. Returns the status to end with, if a part of the build has failed already.
pub fn lift(
    command: &mut Command,
    arguments: &mut Vec<OsString>,
    connection: &Connection,
    config: &WrapperConfig,
) -> Option<ExitStatus> {
    let is_chore = arguments.iter().any(|word| CHORES.iter().any(|chore| word == *chore));
    let line = ninja::CommandLine::parse(arguments)
        .filter(|_| !is_chore && std::env::var_os(FIRST_PASS).is_none())?;
    let folder = line.folder.canonicalize().ok()?;
    let manifest = ninja::Manifest::read(&folder)?;
    let (kernels, others): (Vec<Step>, Vec<Step>) = manifest.steps.into_iter().partition(Step::is_kernel);
    let given = CountFlag::in_arguments(arguments);
    let jobs = given
        .as_ref()
        .map_or(host::cpu().usable + 2, |flag| if flag.jobs == 0 { u32::MAX } else { flag.jobs });
    // The lifted count holds for every step, and only compiles wait for their turn.
    let helps_the_order = kernels.len() > jobs as usize && others.len() <= jobs as usize;
    let is_a_test = CommandLine::is_probe_file(&folder.to_string_lossy());
    if kernels.is_empty() || is_a_test || !(config.wants_all_kernels() || helps_the_order) {
        return None;
    }
    let kernels = those_that_are_built(kernels, command, &line);
    let planned: Vec<Planned> = kernels.iter().map(|step| planned(step, &folder)).collect();
    connection.note(WrapperEvent::Planned(planned.clone()));

    let lifted = jobs.saturating_add(kernels.len().min(MOST_WAITING) as u32);
    match given {
        Some(flag) => flag.set(arguments, lifted.min(i32::MAX as u32)),
        None => arguments.insert(0, format!("-j{lifted}").into()),
    }
    let pool = format!("{}:{jobs}", std::process::id());
    command.env(VARIABLE, &pool);
    // `-j` does not lift a pool of the file's own, which other shards' files would fill. So this shard's go first.
    let ours = manifest.has_pools.then(|| connection.share_of(&planned)).flatten()?;
    let outputs: Vec<&PathBuf> =
        kernels.iter().zip(ours).filter(|(_, is_ours)| *is_ours).map(|(step, _)| &step.output).collect();
    let mut first = Command::new(command.get_program());
    first.args(&line.place).arg(format!("-j{jobs}")).args(&outputs).env(VARIABLE, pool).env(FIRST_PASS, "1");
    (!outputs.is_empty()).then(|| first.status().ok()).flatten().filter(|status| !status.success())
}

/// A file may hold steps that neither its default targets nor the named ones need.
fn those_that_are_built(mut kernels: Vec<Step>, command: &Command, line: &ninja::CommandLine) -> Vec<Step> {
    let mut listing = Command::new(command.get_program());
    listing.args(&line.place).args(["-t", "commands"]).args(&line.targets).stdin(Stdio::null());
    if let Some(commands) = listing.output().ok().filter(|output| output.status.success()) {
        let name = |step: &Step| step.output.file_name().unwrap_or_default().to_owned();
        kernels.retain(|step| memmem::find(&commands.stdout, name(step).as_encoded_bytes()).is_some());
    }
    kernels.truncate(MOST_PLANNED);
    kernels
}

fn planned(step: &Step, folder: &Path) -> Planned {
    let source = folder.join(&step.input);
    let made = files::modified(&folder.join(&step.output));
    Planned {
        name: name_from(folder, &step.input),
        bytes: source.metadata().map_or(0, |found| found.len()),
        is_due: made.is_none() || made < files::modified(&source),
    }
}
