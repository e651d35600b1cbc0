//! Turns the `[govern]` settings into the node's governor.

use super::settings::Settings;
use crate::{
    containers::RuncWrapper,
    converge::{Convergence, permissions::Permissions},
    daemon::{Goal, Governor, Terms},
    failure::usage,
    flags::{IsOn, words},
    sizing::Projects,
    units::MIB,
};
use anyhow::Result;

/// The memory assumed for a compile of an unknown project: the highest peak among flash-attention's
/// kernels. The builds to come are not known, and a figure that is too high costs only a slower start.
const UNKNOWN_COMPILE: u64 = 6656 * MIB;

/// Adds the governor's start if that was asked for, or if this machine permits it unasked.
pub fn add_start(resources: &mut Convergence, settings: &Settings, permissions: Permissions) -> Result<()> {
    let asked = settings.govern.start;
    if asked.unwrap_or(permissions.start_governor) {
        let terms = terms(settings, permissions)?;
        let outlasts_job = settings.govern.outlasts_job.is_on();
        resources.add(Governor::new(Goal::Running { terms, outlasts_job, is_optional: asked.is_none() }));
    }
    add_runc_wrapper(resources, settings, permissions.wrap_runc && asked != Some(false));
    Ok(())
}

pub fn add_runc_wrapper(resources: &mut Convergence, settings: &Settings, is_permitted: bool) {
    match settings.govern.wraps_runc {
        Some(false) => resources.add(RuncWrapper::Removed),
        asked if asked.unwrap_or(is_permitted) => {
            resources.add(RuncWrapper::Installed { is_optional: asked.is_none() })
        }
        _ => {}
    }
}

pub fn terms(settings: &Settings, permissions: Permissions) -> Result<Terms> {
    let govern = &settings.govern;
    let env = &settings.env;
    let projects = Projects::with(&settings.projects);
    let project = env.project.as_ref().map(|name| projects.named(name)).transpose()?;
    let job_memory = govern.job_memory.or(env.job_memory).or(project.map(|project| project.compile_memory));
    if job_memory.is_some_and(|size| size.0 < MIB) {
        usage!("--job-memory is at least 1M");
    }
    let only = govern.only.as_deref().map(words);
    if only.as_ref().is_some_and(Vec::is_empty) {
        usage!("`only` names no cgroup; name one, or leave it out to govern them all");
    }
    Ok(Terms {
        only: only.unwrap_or_default(),
        except: words(&govern.except),
        redo: govern.redo.unwrap_or(permissions.redo_compiles),
        add_swap: govern.add_swap.unwrap_or(permissions.add_swap),
        single_job: permissions.claim_every_compile,
        job_memory_bytes: job_memory.map_or(UNKNOWN_COMPILE, |size| size.0),
    })
}
