//! The variables that turn parts of a build on or off.

use super::{
    choices::{ArchPolicy, Choices},
    facts::Facts,
    outcome::Sizing,
    project::{Name, Project},
    variable::Variable,
};
use crate::cuda::arch::Arch;

pub fn set(project: &Project, facts: &Facts, choices: &Choices, archs: &[Arch], sizing: &mut Sizing) {
    // Without a toolkit, or with a torch that has no CUDA, turning CUDA on would make a working CPU build fail.
    let can_compile = facts.toolkit.is_some() && !facts.torch_is_cpu_only;
    let from_source = can_compile && needs_source_build(project, facts, choices, sizing);
    if can_compile {
        for flag in &project.flags {
            sizing.add_flag(facts, flag, "", "turns the CUDA parts on");
        }
    }
    let mut default = |name: &str, value: &str, reason: &str| {
        if facts.inherited.users(name).is_none() {
            sizing.variables.push(Variable::picked(name, value, reason));
        }
    };
    // A variable that an earlier step exported cannot be unset, so it is updated even if the list is now longer.
    if let (Some(Name(name)), Some(lowest)) = (&project.single_arch_variable, archs.first())
        && (archs.len() == 1 || facts.inherited.is_ours(name))
    {
        let reason = "the first architecture, for Rust build scripts that would run nvidia-smi";
        default(name, &lowest.capability.packed(), reason);
    }
    if !archs.is_empty() {
        for (target, Name(name)) in &project.off_switches {
            match archs.iter().any(|arch| arch.capability == *target) {
                false => default(name, "1", &format!("{target} is not in the list")),
                true if facts.inherited.is_ours(name) => {
                    default(name, "0", &format!("{target} is in the list"))
                }
                true => {}
            }
        }
    }
    if project.force_cuda && can_compile && facts.gpus.is_empty() && !archs.is_empty() {
        default("FORCE_CUDA", "1", "no GPU is visible, so the CUDA parts would be skipped");
    }
    if can_compile {
        for (Name(name), value) in &project.constants {
            default(name, value, "the project needs it to compile its CUDA parts");
        }
    }
    if from_source {
        for (Name(name), value) in &project.source_build {
            default(name, value, "a prebuilt wheel cannot give what was asked for");
        }
    }
    if cfg!(windows) && facts.inherited.0.keys().any(|name| name.eq_ignore_ascii_case("VSCMD_ARG_TGT_ARCH")) {
        default("DISTUTILS_USE_SDK", "1", "an MSVC environment is active, and setuptools must use it");
    }
}

/// Whether to stop the project from taking a prebuilt wheel. A user who makes a wheel for a list wants exactly that
/// list, while a user who installs only needs it to run on those GPUs. A cache always needs a source build.
pub fn needs_source_build(project: &Project, facts: &Facts, choices: &Choices, sizing: &Sizing) -> bool {
    let prebuilt = project.prebuilt.iter().flat_map(|request| &request.archs);
    let is_served =
        |wanted: &Arch| !wanted.ptx && prebuilt.clone().any(|arch| arch.serves(wanted.capability));
    let will_do = facts.build.installer.is_some()
        && facts.build.installs
        && choices.arch_policy != ArchPolicy::Force
        && sizing.wanted.iter().all(is_served);
    choices.caches || (sizing.archs_are_explicit && !will_do)
}

pub fn user_forbids_prebuilt(project: &Project, facts: &Facts) -> bool {
    project.source_build.iter().any(|(Name(name), value)| facts.inherited.0.get(name) == Some(value))
}
