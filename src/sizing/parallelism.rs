//! Writes one choice of jobs and threads in a project's own variables.

use super::{
    choices::Choices,
    facts::Facts,
    jobs::{self, Jobs, Shape},
    project::{Name, Project},
    threads,
    variable::{Sizing, Variable},
};
use crate::{
    failure::usage,
    text::count,
    units::{GIB, MIB, Size},
};
use anyhow::Result;

/// About what a job holds before the governor first sees and pauses it.
const PAUSED_JOB: u64 = 384 * MIB;

/// Jobs for each CPU under the governor, which runs one stage on a CPU and chooses it from among this many.
pub const JOBS_A_CPU: u32 = 3;
/// What a compile of CUTLASS kernels leaves in the temporary folder while it waits, and a margin.
const PAUSED_JOB_FILES: u64 = 256 * MIB;

/// The length assumed for an architecture list that is not known. Projects' own defaults run to about this many.
const UNKNOWN_ARCHS: u32 = 8;

pub fn size(
    project: &Project,
    facts: &Facts,
    choices: &Choices,
    archs: usize,
    sizing: &mut Sizing,
) -> Result<()> {
    let cost = sizing.compile_memory;
    let users_jobs =
        if choices.jobs.is_some() { choices.jobs } else { users_number(facts, &project.jobs, None)? };
    let flagged_threads = threads::in_users_flags(project, facts);
    // To nvcc, 0 threads means one for each CPU.
    let users_threads = flagged_threads.or(users_number(facts, &project.threads, Some(facts.cpus))?);
    let builds = users_number(facts, project.builds_at_once.as_slice(), None)?.unwrap_or(1);

    let default_threads = project.default_threads.unwrap_or(1);
    let is_trimmed = choices.wraps_nvcc && sizing.enforces_its_list(choices);
    let adjustable =
        !project.threads.is_empty() || project.threads_flag.is_some() || project.options.is_some();
    let listed = if archs == 0 { UNKNOWN_ARCHS } else { archs as u32 };
    let shape = Shape {
        archs: project
            .archs_per_file
            .map_or(listed, |fixed| if is_trimmed { fixed.min(listed) } else { fixed }),
        threads: users_threads.or((!adjustable).then_some(default_threads)),
        preferred_threads: if project.threads.is_empty() { default_threads } else { 1 },
        files: project.files.unwrap_or(u32::MAX),
    };
    let fit = jobs::compiles_that_fit(facts.memory, cost);
    let holds = |bytes: u64, each: u64| u32::try_from(bytes / each).unwrap_or(u32::MAX);
    let room = if choices.governed { fit.max(holds(facts.memory, PAUSED_JOB)) } else { fit };
    let slots = facts.cpus.min(room) / builds;
    let with_waiting =
        facts.cpus.saturating_mul(JOBS_A_CPU).min(room).min(holds(facts.temp_free, PAUSED_JOB_FILES));
    let plan = match users_jobs {
        None if choices.governed => shape.fill(slots.max(with_waiting / builds)),
        None => shape.fill(slots),
        Some(number) if project.divides_jobs_by_threads => {
            let threads = shape.threads.unwrap_or(1);
            Jobs { jobs: (number / threads).max(1), threads }
        }
        // The user's jobs may leave slots over, which threads can use.
        Some(jobs) => {
            Jobs { jobs, threads: shape.threads.unwrap_or((slots / jobs).clamp(1, shape.archs.max(1))) }
        }
    };

    let (width, reserve) = (shape.width(plan.threads), jobs::reserve(facts.memory));
    let compiles = shape.compiles(plan).saturating_mul(builds);
    let source = if choices.job_memory.is_some() { "from --job-memory" } else { &project.memory_source };
    let overlap =
        if choices.governed { ", and more that wait for their turn under the governor" } else { "" };
    let mut arithmetic = format!(
        "({} available - {} reserve) / {} a compile ({source}) = {} at their peak{overlap}; {}; {} of {} each",
        Size(facts.memory),
        Size(reserve),
        Size(cost),
        count(fit, "compile"),
        count(facts.cpus, "CPU"),
        count(plan.jobs, "job"),
        count(width, "compile"),
    );
    let mut jobs_value = plan.jobs;
    if project.divides_jobs_by_threads {
        jobs_value = jobs_value.saturating_mul(plan.threads);
        arithmetic += &format!("; {} divides this by its {}", project.name, count(plan.threads, "thread"));
    }
    (sizing.jobs, sizing.threads) = (plan.jobs, plan.threads);
    let mut set = |names: &[Name], users: Option<u32>, picked: u32, reason: &str| {
        sizing.variables.extend(names.iter().map(|Name(name)| match (facts.inherited.users(name), users) {
            _ if let Some(jobs) = choices.jobs.filter(|_| project.jobs.iter().any(|job| job.0 == *name)) => {
                Variable::stated(name, jobs, "from --jobs")
            }
            (Some(own), _) => Variable::stated(name, own.trim(), "your own value"),
            (None, Some(number)) => Variable::picked(name, number, "follows your own value"),
            (None, None) => Variable::picked(name, picked, reason),
        }));
    };
    set(&project.jobs, users_jobs, jobs_value, &arithmetic);
    set(&project.also_jobs, users_jobs, plan.jobs, "the same count, for another part of the build");
    let threads_reason = format!(
        "a job is min({}, {}) compiles wide",
        count(plan.threads, "thread"),
        count(shape.archs, "architecture")
    );
    set(&project.threads, users_threads, plan.threads, &threads_reason);
    set(project.builds_at_once.as_slice(), None, 1, "each build at once would multiply the jobs");
    if let Some(flag) = project.threads_flag.as_ref().filter(|flag| {
        let is_changed = width != shape.width(default_threads) || facts.inherited.is_ours(&flag.variable.0);
        is_changed && !threads::is_in(flag, facts)
    }) {
        sizing.append(facts, flag, &plan.threads.to_string(), &threads_reason);
    }

    let needed =
        u64::from(if choices.governed { 1 } else { compiles }).saturating_mul(cost).saturating_add(reserve);
    if needed > facts.memory {
        let lacking = needed - facts.memory;
        let remedy = if compiles > 1 && !choices.governed {
            "lower your own job and thread counts, unset them, or build under `buildprep run`".to_owned()
        } else if facts.swap >= lacking {
            format!("the {} of free swap will have to take the rest", Size(facts.swap))
        } else {
            format!(
                "{} more swap would do: see `buildprep swap`",
                Size((lacking - facts.swap).next_multiple_of(GIB))
            )
        };
        let what = count(if choices.governed { 1 } else { compiles }, "compile");
        sizing.findings.warnings.push(format!(
            "{what} and the rest of the system may need {}, and {} is available; {remedy}",
            Size(needed),
            Size(facts.memory)
        ));
    }
    Ok(())
}

/// The first of `names` that the user has set. `zero` is what 0 stands for, where it is allowed.
fn users_number(facts: &Facts, names: &[Name], zero: Option<u32>) -> Result<Option<u32>> {
    let Some((name, text)) = names.iter().find_map(|Name(name)| Some((name, facts.inherited.users(name)?)))
    else {
        return Ok(None);
    };
    match (text.trim().parse::<u32>().ok().filter(|_| !text.contains('+')), zero) {
        (Some(0), Some(meaning)) => Ok(Some(meaning)),
        (Some(number @ 1..), _) => Ok(Some(number)),
        _ => usage!(
            "{name}={text:.40} is not a number from 1 up, so the build would run without a limit; correct it or unset it"
        ),
    }
}
