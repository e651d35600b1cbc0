//! Picks the build variables, for `env`, `run` and `maximize`.

use super::settings::{EnvSettings, Settings};
use crate::{
    failure::{refuse, usage},
    flags::IsOn,
    host::{self, caller, secrets},
    sizing::{self, BuildCommand, Choices, Facts, Projects, Recognised, Sizing, Stated, Variable},
    units::MIB,
};
use anyhow::Result;
use std::{ffi::OsString, path::Path};
use tracing::subscriber::NoSubscriber;

const PROJECT_VARIABLE: &str = "BUILDPREP_PROJECT";

/// Names and values, in order.
pub type Pairs = Vec<(String, String)>;

/// The variables, with all that they were picked from.
pub struct Picked {
    pub recognised: Recognised,
    pub facts: Facts,
    pub choices: Choices,
    pub sizing: Sizing,
}

impl Picked {
    pub fn variables(&self) -> Pairs {
        self.sizing.variables.iter().map(|variable| (variable.name.clone(), variable.value.clone())).collect()
    }
}

/// Who will use the variables.
#[derive(Clone, Copy)]
pub enum Use<'a> {
    /// Later steps of a CI job. Their variables are picked by a command that also changes the host, so
    /// a repository's own recipe is not read.
    LaterSteps,
    Shell,
    Run {
        command: &'a [OsString],
        caches: bool,
        memory_cap_bytes: Option<u64>,
        /// What an attempt that ran out of memory has shown one compile to need.
        least_compile_bytes: u64,
        is_governed: bool,
    },
}

/// The variables without buildprep's notes to itself.
pub fn public(variables: &[(String, String)]) -> Pairs {
    variables.iter().filter(|(name, _)| !name.starts_with("BUILDPREP_")).cloned().collect()
}

/// The variables for a log or a report. A value that begins with the user's own flags may hold a secret.
pub fn shown(variables: &[(String, String)]) -> Pairs {
    public(variables).into_iter().map(|(name, value)| (name, secrets::blank_value(&value))).collect()
}

/// Runs the checks that are possible before anything on the host is changed.
pub fn check_ahead(settings: &Settings) -> Result<()> {
    check_names(settings)?;
    // Under sudo the caller's nvcc and Python can be asked only later, when root has been given up.
    if describes_the_build(settings) && !caller::is_recovered() {
        tracing::subscriber::with_default(NoSubscriber::new(), || pick(settings, Use::LaterSteps))?;
    }
    Ok(())
}

fn describes_the_build(settings: &Settings) -> bool {
    let EnvSettings { project, arch, configured_arch, cuda, torch, matrix, .. } = &settings.env;
    project.is_some()
        || arch.is_some()
        || configured_arch.is_some()
        || cuda.is_some()
        || torch.is_some()
        || matrix.is_on()
}

fn check_names(settings: &Settings) -> Result<()> {
    let env = &settings.env;
    if env.job_memory.is_some_and(|size| size.0 < MIB) || env.memory.is_some_and(|size| size.0 < MIB) {
        usage!("--memory and --job-memory are at least 1M");
    }
    env.cuda.map(crate::cuda::toolkit::Toolkit::named).transpose()?;
    env.project.as_ref().map_or(Ok(()), |name| Projects::with(&settings.projects).named(name).map(drop))
}

/// Picks the variables for a job's later steps. If nothing was said about the build, conflicts are by
/// default only warnings, since a first step must not fail over tools that the build may never use.
pub fn for_later_steps(settings: &Settings) -> Result<Pairs> {
    let mut lenient = settings.clone();
    lenient.env.no_check.get_or_insert(!describes_the_build(settings));
    Ok(pick(&lenient, Use::LaterSteps)?.variables())
}

pub fn pick(settings: &Settings, user: Use) -> Result<Picked> {
    check_names(settings)?;
    let env = &settings.env;
    let command = if let Use::Run { command, .. } = user { command } else { &[] };
    let build = BuildCommand::read(command, Path::new("."));
    let recognised = recognise(settings, &build, user)?;
    let project = &recognised.projects[0];
    let memory = match user {
        Use::Run { memory_cap_bytes: Some(cap), .. } => Some(cap.min(host::memory()?.usable())),
        _ => env.memory.map(|size| size.0),
    };
    let stated =
        Stated { cuda: env.cuda, torch: env.torch, memory, cpus: env.cpus.map(|cpus| cpus.get().into()) };
    let facts = Facts::gather(&stated, project, &build)?;
    let choices = Choices {
        arch: env.arch.clone(),
        configured_arch: env.configured_arch.clone(),
        arch_policy: env.arch_policy.unwrap_or_default(),
        jobs: env.jobs.map(|jobs| jobs.get().into()),
        job_memory: match user {
            Use::Run { least_compile_bytes, .. }
                if least_compile_bytes > env.job_memory.unwrap_or(project.compile_memory).0 =>
            {
                Some(least_compile_bytes)
            }
            _ => env.job_memory.map(|size| size.0),
        },
        governed: matches!(user, Use::Run { is_governed: true, .. }),
        wraps_nvcc: !command.is_empty(),
        caches: matches!(user, Use::Run { caches: true, .. }),
    };
    let mut sizing = sizing::size(&recognised.projects, &facts, &choices)?;
    if env.project.is_some() {
        let reason = "for a later step that cannot recognise the project";
        sizing.variables.push(Variable::stated(PROJECT_VARIABLE, &project.name, reason));
    }
    if env.matrix.is_on() {
        sizing.variables.extend(sizing::matrix(&stated, &facts)?);
    }
    if env.explain.is_on() {
        explain(&recognised, &sizing);
    }
    act_on(&sizing.findings, env.no_check.is_on())?;
    Ok(Picked { recognised, facts, choices, sizing })
}

fn recognise(settings: &Settings, build: &BuildCommand, user: Use) -> Result<Recognised> {
    let projects = Projects::with(&settings.projects);
    match &settings.env.project {
        Some(name) => Ok(Recognised { projects: vec![projects.named(name)?.clone()], by: Some("as asked") }),
        None => projects.recognise(
            build,
            caller::var(PROJECT_VARIABLE).as_deref(),
            !matches!(user, Use::LaterSteps),
        ),
    }
}

fn explain(recognised: &Recognised, sizing: &Sizing) {
    let label = recognised.label().unwrap_or("unknown".into());
    tracing::info!("project {label}: {}", recognised.by.unwrap_or("taken for a torch extension"));
    for Variable { name, value, reason, .. } in &sizing.variables {
        tracing::info!("{name}={}: {reason}", secrets::blank_value(value));
    }
}

fn act_on(findings: &sizing::Findings, is_lenient: bool) -> Result<()> {
    for note in &findings.notes {
        tracing::info!("{note}");
    }
    for warning in &findings.warnings {
        tracing::warn!("{warning}");
    }
    #[cfg(windows)]
    if let Some(warning) = super::git_link::warning() {
        tracing::warn!("{warning}");
    }
    if !findings.conflicts.is_empty() && !is_lenient {
        refuse!("{}\n(--no-check goes ahead anyway)", findings.conflicts.join("\n"));
    }
    for conflict in &findings.conflicts {
        tracing::warn!("{conflict}");
    }
    Ok(())
}
