//! Turns facts and a project's conventions into build variables, each with its reason.

mod arch_list;
mod archs;
mod checks;
mod choices;
mod facts;
mod grammar;
mod inherited;
mod jobs;
mod matrix;
mod parallelism;
mod project;
#[cfg(test)]
mod tests;
mod variable;

pub use choices::{ArchPolicy, Choices};
pub use facts::{Facts, MEMORY_VARIABLE, Stated, TorchBuild, memory_cap};
pub use matrix::matrix;
#[cfg(all(test, target_os = "linux"))]
pub use parallelism::JOBS_A_CPU;
pub use project::{Project, Projects};
pub use variable::{Findings, Variable};

use anyhow::Result;
use variable::Sizing;

pub fn size(project: &Project, facts: &Facts, choices: &Choices) -> Result<Sizing> {
    let compile_memory = choices.job_memory.unwrap_or(project.compile_memory.0);
    let mut sizing = Sizing { variables: Vec::new(), findings: Findings::default(), compile_memory };
    let memory_is_short = jobs::compiles_that_fit(facts.memory, compile_memory) < facts.cpus;
    let (archs, arch_variables) =
        arch_list::size(project, facts, choices, memory_is_short, &mut sizing.findings)?;
    parallelism::size(project, facts, choices, archs.len(), &mut sizing)?;
    sizing.variables.extend(arch_variables);

    let mut default = |name: &str, value: String, reason: &str| {
        if facts.inherited.users(name).is_none() {
            sizing.variables.push(Variable::picked(name, value, reason));
        }
    };
    // One that an earlier step exported cannot be unset, and must not stay as it was.
    if let (Some(name), Some(lowest)) = (&project.single_arch_variable, archs.first())
        && (archs.len() == 1 || facts.inherited.is_ours(&name.0))
    {
        default(
            &name.0,
            lowest.capability.packed(),
            "the first architecture, for Rust build scripts that would run nvidia-smi",
        );
    }
    if project.force_cuda && facts.gpus.is_empty() && !archs.is_empty() {
        default("FORCE_CUDA", "1".into(), "no GPU is visible, so the CUDA parts would be skipped");
    }
    if cfg!(windows) && facts.inherited.0.keys().any(|name| name.eq_ignore_ascii_case("VSCMD_ARG_TGT_ARCH")) {
        default("DISTUTILS_USE_SDK", "1".into(), "an MSVC environment is active, and setuptools must use it");
    }
    let marker = facts.inherited.marker(&sizing.variables);
    sizing.variables.push(Variable::stated(
        inherited::MARKER,
        marker,
        "marks these as buildprep's, so that a later step picks them afresh",
    ));
    Ok(sizing)
}
