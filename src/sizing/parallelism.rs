//! Writes one choice of jobs and threads in a project's own variables.

use super::{
    choices::Choices,
    facts::Facts,
    jobs::{self, Jobs, Shape},
    outcome::Sizing,
    project::{Name, Project},
    threads,
    variable::Variable,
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

/// The counts that the user has set, and that therefore hold.
struct UsersCounts {
    jobs: Option<u32>,
    threads: Option<u32>,
    builds_at_once: u32,
}

/// One choice of jobs and threads, with what it was made from.
struct Choice<'a> {
    project: &'a Project,
    facts: &'a Facts,
    choices: &'a Choices,
    users: UsersCounts,
    shape: Shape,
    compile_bytes: u64,
    plan: Jobs,
    raised_jobs: u32,
}

pub fn size(
    project: &Project,
    facts: &Facts,
    choices: &Choices,
    archs: usize,
    sizing: &mut Sizing,
) -> Result<()> {
    let users = UsersCounts {
        jobs: if choices.jobs.is_some() { choices.jobs } else { users_number(facts, &project.jobs, None)? },
        // To nvcc, 0 threads means one for each CPU.
        threads: threads::in_users_flags(project, facts).or(users_number(
            facts,
            &project.threads,
            Some(facts.cpus),
        )?),
        builds_at_once: users_number(facts, project.builds_at_once.as_slice(), None)?.unwrap_or(1),
    };
    let is_trimmed = choices.wraps_nvcc && sizing.enforces_its_list(choices);
    let shape = shape_of(project, archs, is_trimmed, users.threads);
    let compile_bytes = sizing.compile_memory;
    let plan = choose(project, facts, &users, &shape, compile_bytes);
    let may_raise = choices.governed && users.jobs.is_none();
    let governed_jobs =
        governed_slots(facts, compile_bytes) / users.builds_at_once / shape.width(plan.threads);
    let raised_jobs = if may_raise { governed_jobs.max(plan.jobs) } else { plan.jobs };
    let choice = Choice { project, facts, choices, users, shape, compile_bytes, plan, raised_jobs };
    choice.write(sizing);
    sizing.findings.warnings.extend(choice.memory_warning());
    Ok(())
}

fn shape_of(project: &Project, archs: usize, is_trimmed: bool, users_threads: Option<u32>) -> Shape {
    let default_threads = project.default_threads.unwrap_or(1);
    let adjustable =
        !project.threads.is_empty() || project.threads_flag.is_some() || project.options.is_some();
    let listed = if archs == 0 { UNKNOWN_ARCHS } else { archs as u32 };
    Shape {
        archs: project
            .archs_per_file
            .map_or(listed, |fixed| if is_trimmed { fixed.min(listed) } else { fixed }),
        threads: users_threads.or((!adjustable).then_some(default_threads)),
        preferred_threads: if project.threads.is_empty() { default_threads } else { 1 },
        files: project.files.unwrap_or(u32::MAX),
    }
}

/// How many compiles a builder may start under the governor. Those beyond the CPUs wait for their turn.
fn governed_slots(facts: &Facts, compile_bytes: u64) -> u32 {
    let holds = |bytes: u64, each: u64| u32::try_from(bytes / each).unwrap_or(u32::MAX);
    let room = jobs::compiles_that_fit(facts.memory, compile_bytes).max(holds(facts.memory, PAUSED_JOB));
    let with_waiting = facts.cpus.saturating_mul(JOBS_A_CPU).min(holds(facts.temp_free, PAUSED_JOB_FILES));
    facts.cpus.max(with_waiting).min(room)
}

/// The jobs and threads that are safe with no governor.
fn choose(project: &Project, facts: &Facts, users: &UsersCounts, shape: &Shape, compile_bytes: u64) -> Jobs {
    let slots = facts.cpus.min(jobs::compiles_that_fit(facts.memory, compile_bytes)) / users.builds_at_once;
    match users.jobs {
        None => shape.fill(slots),
        Some(number) if project.divides_jobs_by_threads => {
            let threads = shape.threads.unwrap_or(1);
            Jobs { jobs: (number / threads).max(1), threads }
        }
        // The user's jobs may leave slots over, which threads can use.
        Some(jobs) => {
            Jobs { jobs, threads: shape.threads.unwrap_or((slots / jobs).clamp(1, shape.archs.max(1))) }
        }
    }
}

impl Choice<'_> {
    fn write(&self, sizing: &mut Sizing) {
        let Self { project, facts, shape, plan, .. } = self;
        sizing.jobs = plan.jobs;
        sizing.threads = plan.threads;
        sizing.raised_jobs = self.raised_jobs;
        let factor = if project.divides_jobs_by_threads { plan.threads } else { 1 };
        let for_threads = format!(
            "a job is min({}, {}) compiles wide",
            count(plan.threads, "thread"),
            count(shape.archs, "architecture")
        );
        let mut set = |names: &[Name], users: Option<u32>, [picked, raised]: [u32; 2], reason: &str| {
            let raised = Some(raised).filter(|raised| *raised > picked);
            let variable = |Name(name): &Name| {
                let variable = self.variable(name, users, picked, reason);
                Variable { raised: raised.filter(|_| variable.picked), ..variable }
            };
            sizing.variables.extend(names.iter().map(variable));
        };
        let jobs = [plan.jobs, self.raised_jobs];
        set(&project.jobs, self.users.jobs, jobs.map(|jobs| jobs.saturating_mul(factor)), &self.arithmetic());
        set(&project.also_jobs, self.users.jobs, jobs, "the same count, for another part of the build");
        set(&project.threads, self.users.threads, [plan.threads; 2], &for_threads);
        set(project.builds_at_once.as_slice(), None, [1; 2], "each build at once would multiply the jobs");
        if let Some(flag) = &project.threads_flag {
            let is_changed = shape.width(plan.threads) != shape.width(project.default_threads.unwrap_or(1));
            if (is_changed || facts.inherited.is_ours(&flag.variable.0)) && !threads::is_in(flag, facts) {
                sizing.append(facts, flag, &plan.threads.to_string(), &for_threads);
            }
        }
    }

    fn variable(&self, name: &str, users: Option<u32>, picked: u32, reason: &str) -> Variable {
        if let Some(jobs) = self.choices.jobs
            && self.project.jobs.iter().any(|job| job.0 == name)
        {
            return Variable::stated(name, jobs, "from --jobs");
        }
        match (self.facts.inherited.users(name), users) {
            (Some(own), _) => Variable::stated(name, own.trim(), "your own value"),
            (None, Some(number)) => Variable::picked(name, number, "follows your own value"),
            (None, None) => Variable::picked(name, picked, reason),
        }
    }

    fn arithmetic(&self) -> String {
        let Self { project, facts, choices, plan, .. } = self;
        let source = if choices.job_memory.is_some() { "from --job-memory" } else { &project.memory_source };
        let mut text = format!(
            "({} available - {} reserve) / {} a compile ({source}) = {} at their peak; {}; {} of {} each",
            Size(facts.memory),
            Size(jobs::reserve(facts.memory)),
            Size(self.compile_bytes),
            count(jobs::compiles_that_fit(facts.memory, self.compile_bytes), "compile"),
            count(facts.cpus, "CPU"),
            count(plan.jobs, "job"),
            count(self.shape.width(plan.threads), "compile"),
        );
        if project.divides_jobs_by_threads {
            text += &format!("; {} divides this by its {}", project.name, count(plan.threads, "thread"));
        }
        text
    }

    fn memory_warning(&self) -> Option<String> {
        let facts = self.facts;
        let at_once = self.shape.compiles(self.plan).saturating_mul(self.users.builds_at_once);
        let at_their_peak = if self.choices.governed { 1 } else { at_once };
        let needed = u64::from(at_their_peak)
            .saturating_mul(self.compile_bytes)
            .saturating_add(jobs::reserve(facts.memory));
        if needed <= facts.memory {
            return None;
        }
        let lacking = needed - facts.memory;
        let remedy = if at_their_peak > 1 {
            "lower your own job and thread counts, unset them, or build under `buildprep run`".to_owned()
        } else if facts.swap >= lacking {
            format!("the {} of free swap will have to take the rest", Size(facts.swap))
        } else {
            format!(
                "{} more swap would do: see `buildprep swap`",
                Size((lacking - facts.swap).next_multiple_of(GIB))
            )
        };
        Some(format!(
            "{} and the rest of the system may need {}, and {} is available; {remedy}",
            count(at_their_peak, "compile"),
            Size(needed),
            Size(facts.memory)
        ))
    }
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
