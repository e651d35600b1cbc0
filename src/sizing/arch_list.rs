//! Settles whose architecture list counts, shrinks it if need be, and writes it for the project.

use super::{
    archs::Picker,
    checks,
    choices::{ArchPolicy, Choices},
    facts::Facts,
    project::Project,
    variable::{Findings, Variable},
};
use crate::{
    cuda::{
        arch::{self, Arch},
        toolkit::Toolkit,
    },
    failure::usage,
    text::join,
};
use anyhow::Result;

const GENERIC_ARCH_VARIABLE: &str = "TORCH_CUDA_ARCH_LIST";

pub fn size(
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
