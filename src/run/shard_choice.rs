//! The value of `--shard`, which may leave the share to the system that started the job.

use crate::{cache::Shard, failure::usage, host::caller};
use anyhow::Result;
use std::str::FromStr;

/// The variable with a job's index, the one with the number of jobs, and the index of the first.
const SYSTEMS: &[(&str, &str, usize)] = &[
    ("CI_NODE_INDEX", "CI_NODE_TOTAL", 1),
    ("BUILDKITE_PARALLEL_JOB", "BUILDKITE_PARALLEL_JOB_COUNT", 0),
    ("CIRCLE_NODE_INDEX", "CIRCLE_NODE_TOTAL", 0),
];
/// An indexed Kubernetes Job does not tell its pods how many there are.
const KUBERNETES_INDEX: &str = "JOB_COMPLETION_INDEX";

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum ShardChoice {
    Given(Shard),
    Auto { count: Option<usize> },
}

impl FromStr for ShardChoice {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match text.trim().to_lowercase().strip_prefix("auto") {
            Some("") => Ok(Self::Auto { count: None }),
            Some(of) => {
                format!("1{of}").parse().map(|shard: Shard| Self::Auto { count: Some(shard.count()) })
            }
            None => text.parse().map(Self::Given),
        }
    }
}

impl ShardChoice {
    pub fn resolve(self) -> Result<Shard> {
        self.resolve_with(|name| caller::var(name)?.trim().parse().ok())
    }

    fn resolve_with(self, number: impl Fn(&str) -> Option<usize>) -> Result<Shard> {
        let given_count = match self {
            Self::Given(shard) => return Ok(shard),
            Self::Auto { count } => count,
        };
        let of_a_ci_system = || {
            SYSTEMS
                .iter()
                .find_map(|(index, count, first)| Some((number(index)?.checked_sub(*first)?, number(count))))
        };
        let found =
            of_slurm(&number)?.or_else(of_a_ci_system).or_else(|| Some((number(KUBERNETES_INDEX)?, None)));
        let Some((index, count)) = found else {
            usage!(
                "--shard auto finds no index of GitLab, Buildkite, CircleCI, a Slurm array or an indexed Kubernetes Job; name the share, as in --shard 2/4"
            );
        };
        let Some(count) = given_count.or(count) else {
            usage!("--shard auto cannot tell how many jobs there are; say so, as in --shard auto/4");
        };
        match format!("{}/{count}", index.saturating_add(1)).parse() {
            Ok(shard) => Ok(shard),
            Err(why) => {
                usage!("--shard auto makes this job shard {} of {count}, and {why}", index.saturating_add(1))
            }
        }
    }
}

/// The task's place in its array from 0, and the number of tasks.
fn of_slurm(number: &impl Fn(&str) -> Option<usize>) -> Result<Option<(usize, Option<usize>)>> {
    let task = |part: &str| number(&format!("SLURM_ARRAY_TASK_{part}"));
    let Some(id) = task("ID") else { return Ok(None) };
    let first = task("MIN").unwrap_or(0);
    let step = task("STEP").unwrap_or(1).max(1);
    if task("MAX")
        .zip(task("COUNT"))
        .is_some_and(|(last, count)| last.saturating_sub(first) / step + 1 != count)
    {
        usage!(
            "--shard auto cannot number the tasks of an array with gaps; submit it as a range, as in --array 1-4"
        );
    }
    Ok(Some((id.saturating_sub(first) / step, task("COUNT"))))
}

#[cfg(test)]
#[test]
fn each_system_counts_in_its_own_way() {
    let resolved = |choice: &str, variables: &str| {
        let number = |name: &str| {
            variables.split(' ').find_map(|pair| pair.strip_prefix(name)?.strip_prefix('=')?.parse().ok())
        };
        let shard = choice.parse::<ShardChoice>().unwrap().resolve_with(number);
        shard.map_or_else(|error| error.to_string(), |shard| shard.to_string())
    };
    let slurm = |id, last| {
        format!(
            "SLURM_ARRAY_TASK_ID={id} SLURM_ARRAY_TASK_MIN=10 SLURM_ARRAY_TASK_MAX={last} SLURM_ARRAY_TASK_STEP=5 SLURM_ARRAY_TASK_COUNT=4"
        )
    };
    for (choice, variables, part) in [
        ("auto", "CI_NODE_INDEX=2 CI_NODE_TOTAL=4", "2/4"),
        (" AUTO", "BUILDKITE_PARALLEL_JOB=1 BUILDKITE_PARALLEL_JOB_COUNT=4", "2/4"),
        ("auto", "CIRCLE_NODE_INDEX=1 CIRCLE_NODE_TOTAL=4", "2/4"),
        ("auto", &slurm(15, 25), "2/4"),
        ("auto / 4", "JOB_COMPLETION_INDEX=1", "2/4"),
        ("auto", &slurm(15, 40), "with gaps"),
        ("auto", "JOB_COMPLETION_INDEX=1", "auto/4"),
        ("auto/2", "JOB_COMPLETION_INDEX=2", "shard 3 of 2"),
        ("auto", "", "finds no index"),
    ] {
        assert!(resolved(choice, variables).contains(part), "{variables}: {}", resolved(choice, variables));
    }
}
