//! `env`, and the picking of variables that `run` and `maximize` share with it.

use crate::{
    cli::{
        args::EnvArgs,
        config::Config,
        formats::{Format, Pairs},
        options::EnvOptions,
        output,
    },
    failure::{refuse, usage},
    host::caller,
    sizing::{self, Choices, Facts, MEMORY_VARIABLE, Projects, Stated, Variable},
    units::{GIB, MIB},
};
use anyhow::Result;
use std::{ffi::OsString, path::Path};
use tracing::subscriber::NoSubscriber;

const PROJECT_VARIABLE: &str = "BUILDPREP_PROJECT";

pub struct Picked {
    pub project: String,
    pub variables: Pairs,
    pub memory: u64,
    pub compile_memory: u64,
}

pub fn main(args: EnvArgs, config: &Config) -> Result<()> {
    let Picked { mut variables, memory, .. } = pick(&args.options.or(&config.env), config, &[], false)?;
    let native = if cfg!(windows) { Format::Powershell } else { Format::Sh };
    let format = if args.json { Format::Json } else { args.format.unwrap_or(native) };
    // Whole GiB, so that a build argument does not differ, and void the layer cache, on every run.
    let mebibytes = if memory < 4 * GIB { memory / MIB } else { memory / GIB * 1024 };
    if matches!(format, Format::DockerRun | Format::DockerBuild) {
        variables.push((MEMORY_VARIABLE.into(), format!("{mebibytes}M")));
    }
    let text = format.write(&variables)?;
    if format == Format::DockerRun {
        // The limit keeps a runaway build from taking the host with it; swap stays open to it.
        output::raw(&format!(
            "--memory={mebibytes}m --memory-swap=-1 --shm-size={}m ",
            (mebibytes / 2).clamp(64, 64 << 10)
        ))?;
    }
    output::raw(&text)
}

/// What can be found wrong before anything on the host is changed.
pub fn check_ahead(options: &EnvOptions, config: &Config) -> Result<()> {
    check_names(options, config)?;
    // Under sudo the caller's nvcc and Python can be asked only later, when root has been given up.
    if is_told(options, config) && !caller::is_recovered() {
        tracing::subscriber::with_default(NoSubscriber::new(), || pick(options, config, &[], false))?;
    }
    Ok(())
}

fn is_told(options: &EnvOptions, config: &Config) -> bool {
    let EnvOptions { project, arch, cuda, torch, matrix, .. } = options;
    project.is_some()
        || arch.is_some()
        || config.env.arch.is_some()
        || cuda.is_some()
        || torch.is_some()
        || *matrix == Some(true)
}

fn check_names(options: &EnvOptions, config: &Config) -> Result<()> {
    if options.job_memory.is_some_and(|size| size.0 < MIB) || options.memory.is_some_and(|size| size.0 < MIB)
    {
        usage!("--memory and --job-memory are at least 1M");
    }
    options.cuda.map(crate::cuda::toolkit::Toolkit::named).transpose()?;
    options.project.as_ref().map_or(Ok(()), |name| Projects::with(&config.projects).named(name).map(drop))
}

/// A first step that was told nothing about the build must not fail over tools that the build may
/// never use.
pub fn for_later_steps(options: &EnvOptions, config: &Config) -> Result<Pairs> {
    let no_check = options.no_check.or(Some(!is_told(options, config)));
    Ok(pick(&EnvOptions { no_check, ..options.clone() }, config, &[], false)?.variables)
}

/// `build` is the command that will use the variables, where that is known.
pub fn pick(options: &EnvOptions, config: &Config, build: &[OsString], governed: bool) -> Result<Picked> {
    check_names(options, config)?;
    let projects = Projects::with(&config.projects);
    let (project, known_by) = match &options.project {
        Some(name) => (projects.named(name)?, "as asked"),
        None => projects.recognise(build, Path::new("."), caller::var(PROJECT_VARIABLE).as_deref()),
    };
    let stated = Stated {
        cuda: options.cuda,
        torch: options.torch,
        memory: options.memory.map(|size| size.0),
        cpus: options.cpus.map(|cpus| cpus.get().into()),
    };
    let facts = Facts::gather(&stated, project, build)?;
    let choices = Choices {
        arch: options.arch.clone(),
        configured_arch: config.env.arch.clone(),
        arch_policy: options.arch_policy.unwrap_or_default(),
        job_memory: options.job_memory.map(|size| size.0),
        governed,
    };
    let mut sizing = sizing::size(project, &facts, &choices)?;
    if options.project.is_some() {
        let reason = "for a later step that cannot recognise the project";
        sizing.variables.push(Variable::stated(PROJECT_VARIABLE, &project.name, reason));
    }
    if options.matrix == Some(true) {
        sizing.variables.extend(sizing::matrix(&stated, &facts)?);
    }

    if options.explain == Some(true) {
        tracing::info!("project {}: {known_by}", project.name);
        sizing
            .variables
            .iter()
            .for_each(|variable| tracing::info!("{}={}: {}", variable.name, variable.value, variable.reason));
    }
    let sizing::Findings { warnings, conflicts } = sizing.findings;
    warnings.iter().for_each(|warning| tracing::warn!("{warning}"));
    #[cfg(windows)]
    crate::linker::warning().inspect(|warning| tracing::warn!("{warning}"));
    if !conflicts.is_empty() && options.no_check != Some(true) {
        refuse!("{}\n(--no-check goes ahead anyway)", conflicts.join("\n"));
    }
    conflicts.iter().for_each(|conflict| tracing::warn!("{conflict}"));
    Ok(Picked {
        project: project.name.clone(),
        variables: sizing.variables.into_iter().map(|variable| (variable.name, variable.value)).collect(),
        memory: facts.memory,
        compile_memory: sizing.compile_memory,
    })
}
