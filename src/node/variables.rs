//! Picks the build variables, for `env`, `run` and `maximize`.

use super::settings::{EnvSettings, Settings};
use crate::{
    compiler::{Mode, Trim},
    daemon::State,
    docker,
    failure::{refuse, usage},
    flags::IsOn,
    host::{caller, packages},
    run::{Check, Intent},
    sizing::{
        self, ArchPolicy, BuildCommand, Choices, Facts, Project, Projects, Recognised, Sizing, Stated,
        Variable,
    },
    text::{join, secrets},
    units::MIB,
};
use anyhow::Result;
use std::{ffi::OsString, path::Path};
use tracing::subscriber::NoSubscriber;

const PROJECT_VARIABLE: &str = "BUILDPREP_PROJECT";

/// Names and values, in order.
pub type Pairs = Vec<(String, String)>;

pub struct Picked {
    /// `project` is the name that the user is shown. `recipe` names the recipe that was used for it.
    pub project: String,
    pub recipe: String,
    pub intent: Intent,
    pub variables: Pairs,
    pub memory: u64,
    pub compile_memory: u64,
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
        tracing::subscriber::with_default(NoSubscriber::new(), || pick(settings, Use::LaterSteps, false))?;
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
    Ok(pick(&lenient, Use::LaterSteps, node_governs(settings, Place::Anywhere)?)?.variables)
}

/// Where a later build will run.
#[derive(Clone, Copy, PartialEq)]
pub enum Place {
    Anywhere,
    Container,
    /// A container whose cgroup is limited to the memory that was planned for.
    LimitedContainer,
}

/// Whether the job count of a later build may rely on the node's governor.
pub fn node_governs(settings: &Settings, place: Place) -> Result<bool> {
    let Some(governor) = State::read() else { return Ok(false) };
    // The governor enforces real limits only. It knows nothing of a figure from --memory or BUILDPREP_MEMORY.
    let has_soft_cap = settings.env.memory.is_some() || sizing::memory_cap()?.is_some();
    let reaches_it = match place {
        Place::Anywhere => governor.covers_every_build(),
        _ => governor.covers_every_container() && docker::shares_this_kernel(),
    };
    Ok(reaches_it && (!has_soft_cap || place == Place::LimitedContainer))
}

pub fn pick(settings: &Settings, user: Use, governed: bool) -> Result<Picked> {
    check_names(settings)?;
    let env = &settings.env;
    let (command, caches) =
        if let Use::Run { command, caches } = user { (command, caches) } else { (&[][..], false) };
    let (projects, build) = (Projects::with(&settings.projects), BuildCommand::read(command, Path::new(".")));
    let recognised = match &env.project {
        Some(name) => Recognised { projects: vec![projects.named(name)?.clone()], by: Some("as asked") },
        None => projects.recognise(
            &build,
            caller::var(PROJECT_VARIABLE).as_deref(),
            !matches!(user, Use::LaterSteps),
        )?,
    };
    let project = &recognised.projects[0];
    let stated = Stated {
        cuda: env.cuda,
        torch: env.torch,
        memory: env.memory.map(|size| size.0),
        cpus: env.cpus.map(|cpus| cpus.get().into()),
    };
    let facts = Facts::gather(&stated, project, &build)?;
    let choices = Choices {
        arch: env.arch.clone(),
        configured_arch: env.configured_arch.clone(),
        arch_policy: env.arch_policy.unwrap_or_default(),
        jobs: env.jobs.map(|jobs| jobs.get().into()),
        job_memory: match (env.job_memory, env.least_job_memory) {
            (stated, Some(least)) if least > stated.unwrap_or(project.compile_memory).0 => Some(least),
            (stated, _) => stated.map(|size| size.0),
        },
        governed,
        wraps_nvcc: !command.is_empty(),
        caches,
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
        tracing::info!(
            "project {}: {}",
            recognised.label(),
            recognised.by.unwrap_or("taken for a torch extension")
        );
        for Variable { name, value, reason, .. } in &sizing.variables {
            tracing::info!("{name}={}: {reason}", secrets::blank_value(value));
        }
    }
    let sizing::Findings { notes, warnings, conflicts } = &sizing.findings;
    for note in notes {
        tracing::info!("{note}");
    }
    for warning in warnings {
        tracing::warn!("{warning}");
    }
    #[cfg(windows)]
    crate::node::git_link::warning().inspect(|warning| tracing::warn!("{warning}"));
    if !conflicts.is_empty() && !env.no_check.is_on() {
        refuse!("{}\n(--no-check goes ahead anyway)", conflicts.join("\n"));
    }
    for conflict in conflicts {
        tracing::warn!("{conflict}");
    }
    Ok(Picked {
        project: recognised.label(),
        recipe: project.name.clone(),
        intent: intent(&recognised, &facts, &choices, &sizing, env.no_check.is_on()),
        variables: sizing.variables.into_iter().map(|variable| (variable.name, variable.value)).collect(),
        memory: facts.memory,
        compile_memory: sizing.compile_memory,
    })
}

fn intent(
    recognised: &Recognised,
    facts: &Facts,
    choices: &Choices,
    sizing: &Sizing,
    is_lenient: bool,
) -> Intent {
    let is_enforced = sizing.enforces_its_list(choices);
    let mode = match choices.arch_policy {
        ArchPolicy::Force => Mode::Force,
        _ if sizing.is_shrunk => Mode::Fewest,
        _ => Mode::Best,
    };
    let with_kernels = recognised.projects.iter().filter(|project| project.ships_kernels);
    let expects_compiles = recognised.by.is_some() || sizing.archs_are_explicit || choices.caches;
    Intent {
        command: facts.build.clone(),
        wanted: sizing.wanted.clone(),
        announced: sizing.archs.iter().filter(|_| recognised.projects[0].takes_a_list()).copied().collect(),
        trim: is_enforced.then(|| Trim { wanted: sizing.wanted.clone(), mode }),
        check: match (sizing.archs_are_explicit, is_lenient) {
            (false, _) => Check::Skips,
            (true, true) => Check::Warns,
            (true, false) => Check::Fails,
        },
        packages_with_kernels: with_kernels
            .flat_map(|project| &project.packages)
            .map(|name| packages::normalised(name))
            .collect(),
        threads: sizing.threads,
        toolkit: facts.toolkit.clone(),
        torch: facts.torch,
        if_nothing_compiles: expects_compiles
            .then(|| why_nothing_compiled(&recognised.projects[0], facts, sizing)),
    }
}

fn why_nothing_compiled(project: &Project, facts: &Facts, sizing: &Sizing) -> String {
    let is_set = |name: &str| {
        facts.inherited.0.contains_key(name) || sizing.variables.iter().any(|variable| variable.name == name)
    };
    let unset = project.source_build.iter().filter(|(name, _)| !is_set(&name.0));
    let switches = join(unset.map(|(name, value)| format!("{}={value}", name.0)), " ");
    let cause = if !switches.is_empty() {
        format!(
            "{} probably used a prebuilt wheel, or left its kernels for later; set {switches} to compile them",
            project.name
        )
    } else if facts.build.installer.is_some() && facts.build.folders.is_empty() {
        "the installer probably took a prebuilt wheel, or one from its cache; add --no-binary NAME --no-cache-dir to compile".into()
    } else {
        "either its build folder was up to date, or the result has no CUDA in it; see the build's own output"
            .into()
    };
    format!("no nvcc ran: {cause}")
}
