//! Turns facts and a project's conventions into build variables, each with its reason.

mod archs;
mod checks;
mod facts;
mod grammar;
mod inherited;
mod jobs;
mod matrix;
mod parallelism;
mod project;
#[cfg(test)]
mod tests;

pub use facts::{Facts, MEMORY_VARIABLE, Stated, TorchBuild, memory_cap};
pub use matrix::matrix;
pub use project::{Project, Projects};

use crate::{
    cuda::{
        arch::{self, Arch, Wish},
        toolkit::Toolkit,
    },
    failure::usage,
    text::join,
};
use anyhow::Result;
use archs::Picker;

const GENERIC_ARCH_VARIABLE: &str = "TORCH_CUDA_ARCH_LIST";

#[derive(Debug, Clone, Copy, Default, PartialEq, clap::ValueEnum, serde::Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum ArchPolicy {
    /// Shrink a list that buildprep picked, when memory is short
    #[default]
    Auto,
    /// Shrink a given list too
    Fit,
    /// Never shrink
    Keep,
}

#[derive(Debug, Clone, Default)]
pub struct Choices {
    pub arch: Option<Wish>,
    pub configured_arch: Option<Wish>,
    pub arch_policy: ArchPolicy,
    pub job_memory: Option<u64>,
    /// A governor will keep the peaks apart, so only CPUs limit the jobs.
    pub governed: bool,
}

#[derive(Debug, Clone)]
pub struct Variable {
    pub name: String,
    pub value: String,
    pub reason: String,
    /// Chosen by buildprep, so a later step may choose again.
    picked: bool,
}

impl Variable {
    pub fn picked(name: &str, value: impl ToString, reason: impl Into<String>) -> Self {
        Self { name: name.into(), value: value.to_string(), reason: reason.into(), picked: true }
    }

    pub fn stated(name: &str, value: impl ToString, reason: impl Into<String>) -> Self {
        Self { picked: false, ..Self::picked(name, value, reason) }
    }
}

#[derive(Debug, Default)]
pub struct Findings {
    pub warnings: Vec<String>,
    /// The build would fail, or its result would not run.
    pub conflicts: Vec<String>,
}

#[derive(Debug)]
pub struct Sizing {
    pub variables: Vec<Variable>,
    pub findings: Findings,
    pub compile_memory: u64,
}

pub fn size(project: &Project, facts: &Facts, choices: &Choices) -> Result<Sizing> {
    let compile_memory = choices.job_memory.unwrap_or(project.compile_memory.0);
    let mut sizing = Sizing { variables: Vec::new(), findings: Findings::default(), compile_memory };
    let memory_is_short = jobs::compiles_that_fit(facts.memory, compile_memory) < facts.cpus;
    let (archs, arch_variables) = size_archs(project, facts, choices, memory_is_short, &mut sizing.findings)?;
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

fn size_archs(
    project: &Project,
    facts: &Facts,
    choices: &Choices,
    memory_is_short: bool,
    findings: &mut Findings,
) -> Result<(Vec<Arch>, Option<Variable>)> {
    // An extension must be built with the CUDA that torch was, so that stands in for an unseen nvcc.
    let implied =
        facts.torch_cuda.filter(|_| facts.toolkit.is_none()).and_then(|version| Toolkit::named(version).ok());
    let picker = Picker { project, facts, toolkit: facts.toolkit.as_ref().or(implied.as_ref()) };
    let own_name = project.arch_variable.as_ref().map(|name| name.0.as_str());
    let inherited = own_name
        .into_iter()
        .chain([GENERIC_ARCH_VARIABLE])
        .find_map(|name| Some((name, facts.inherited.users(name)?)));

    let given = choices.arch.is_some() || inherited.is_some() || choices.configured_arch.is_some();
    let (mut archs, mut reason) = match (&choices.arch, inherited) {
        (Some(wish), _) => (picker.given(wish, false, findings), "from --arch".to_owned()),
        (None, Some((name, text))) => match text.parse() {
            Ok(wish) => (picker.given(&wish, Some(name) != own_name, findings), format!("from your {name}")),
            Err(error) => usage!("{name}: {error}"),
        },
        _ if let Some(wish) = &choices.configured_arch => {
            (picker.given(wish, true, findings), "from the config".into())
        }
        _ if !facts.gpus.is_empty() => (picker.for_gpus(findings), "the visible GPUs".into()),
        _ => match picker.toolkit {
            Some(toolkit) => {
                let torch = facts.torch.map_or(String::new(), |version| format!(" and torch {version}"));
                (
                    picker.supported(),
                    format!(
                        "no GPU is visible, so all that {} builds with CUDA {}{torch}",
                        project.name, toolkit.version
                    ),
                )
            }
            None => {
                let unset = |name| {
                    format!(
                        "{name} is left unset: no GPU is visible and no CUDA toolkit is found; install one or set CUDA_HOME, or pass --cuda if it is in a container"
                    )
                };
                findings.warnings.extend(own_name.map(unset));
                (Vec::new(), String::new())
            }
        },
    };
    if let Some((name, _)) =
        inherited.filter(|(name, _)| *name != GENERIC_ARCH_VARIABLE && choices.arch.is_none())
        && let Some(Ok(wish)) = facts.inherited.users(GENERIC_ARCH_VARIABLE).map(str::parse)
        && picker.given(&wish, true, &mut Findings::default()) != archs
    {
        findings.warnings.push(format!(
            "{name} wins over {GENERIC_ARCH_VARIABLE}, which differs; unset {name} to use that"
        ));
    }
    findings.warnings.extend(
        facts
            .gpu_trouble
            .iter()
            .filter(|_| !given)
            .map(|trouble| format!("a GPU may be missing from the list: {trouble}")),
    );
    checks::check_tools(project, facts, !given && !facts.gpus.is_empty(), findings);

    let shrunk = picker.finish(arch::shrink(&archs));
    let may_shrink =
        choices.arch_policy == ArchPolicy::Fit || (choices.arch_policy == ArchPolicy::Auto && !given);
    if may_shrink && memory_is_short && shrunk.len() < archs.len() {
        reason =
            format!("{reason}: {}, shrunk to one for each family because memory is short", join(&archs, " "));
        archs = shrunk;
    }
    for gpu in arch::normalise(facts.gpus.iter().copied().map(Arch::plain))
        .into_iter()
        .filter(|_| given && !archs.is_empty())
    {
        if !archs.iter().any(|arch| arch.serves(gpu.capability)) {
            findings.warnings.push(format!(
                "nothing in the list runs on this machine's {gpu} GPU; add {gpu} if the result is to run here"
            ));
        }
    }

    let variable = own_name.filter(|_| !archs.is_empty()).map(|name| {
        let untouched = inherited.filter(|(from, text)| {
            *from == name && choices.arch.is_none() && project.grammar.already_says(text, &archs)
        });
        let value = untouched.map_or_else(|| project.grammar.write(&archs), |(_, text)| text.to_owned());
        // A list from the user stays theirs in later steps, whichever variable carries it.
        if given { Variable::stated(name, value, reason) } else { Variable::picked(name, value, reason) }
    });
    Ok((archs, variable))
}
