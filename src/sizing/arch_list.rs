//! Settles whose architecture list counts, and writes it for the project.

use super::{
    archs::Picker,
    build_command, checks,
    choices::{ArchPolicy, Choices},
    facts::Facts,
    jobs,
    outcome::{Findings, Sizing},
    project::{Name, Project},
    variable::Variable,
};
use crate::{
    cuda::{
        arch::{self, Arch, ArchRequest},
        toolkit::Toolkit,
    },
    failure::usage,
    text::join,
};
use anyhow::Result;

const GENERIC_ARCH_VARIABLE: &str = "TORCH_CUDA_ARCH_LIST";

#[derive(Default)]
pub struct List {
    /// The list as the project will build it.
    pub archs: Vec<Arch>,
    /// The list came from a flag, a variable or the config, and was not picked automatically.
    pub is_given: bool,
    /// There is no list, for want of a GPU and a toolkit, and a warning says so.
    pub is_unknown: bool,
    reason: String,
    /// What the user has in the project's own variable or flag, if the list is from there.
    own_text: Option<String>,
}

pub fn settle(project: &Project, facts: &Facts, choices: &Choices, sizing: &mut Sizing) -> Result<List> {
    // An extension must be built with torch's CUDA version, so that version is assumed when no nvcc is found.
    let implied =
        facts.torch_cuda.filter(|_| facts.toolkit.is_none()).and_then(|version| Toolkit::named(version).ok());
    let toolkit = facts.toolkit.as_ref().or(implied.as_ref());
    let is_forced = choices.arch_policy == ArchPolicy::Force;
    let is_projects_own = choices.arch.is_none() && users_own(project, facts).is_some();
    let picker = Picker { project, facts, toolkit, is_forced, is_projects_own };
    let generic = facts.inherited.users(GENERIC_ARCH_VARIABLE);
    let mut given = |request: &ArchRequest, borrowed, reason: String, archs_are_explicit: bool| {
        sizing.wanted = picker.gpus_of(request);
        sizing.archs_are_explicit = archs_are_explicit && !sizing.wanted.is_empty();
        List {
            archs: picker.given(request, borrowed, &mut sizing.findings),
            is_given: true,
            reason,
            ..List::default()
        }
    };
    let read = |name: &str, parsed: Result<ArchRequest, String>| -> Result<ArchRequest> {
        parsed.or_else(|error| usage!("{name}: {error}"))
    };
    let mut list = match (&choices.arch, users_own(project, facts), generic, &choices.configured_arch) {
        (Some(request), ..) => given(request, false, "from --arch".into(), true),
        (_, Some((name, text)), ..) if project.grammar.is_keyword(&text) => List {
            is_given: true,
            reason: format!("from your {name}"),
            own_text: Some(text),
            ..List::default()
        },
        (_, Some((name, text)), ..) => {
            let request = read(&name, project.grammar.read(&text))?;
            let list = given(&request, project.filters_its_list, format!("from your {name}"), false);
            if let Some(Ok(other)) = generic.filter(|_| name != GENERIC_ARCH_VARIABLE).map(str::parse)
                && picker.given(&other, true, &mut Findings::default()) != list.archs
            {
                sizing.findings.warnings.push(format!(
                    "{name} wins over {GENERIC_ARCH_VARIABLE}, which differs; unset {name} to use that"
                ));
            }
            List { own_text: Some(text), ..list }
        }
        (_, _, Some(text), _) => {
            let request = read(GENERIC_ARCH_VARIABLE, text.parse())?;
            given(&request, true, format!("from your {GENERIC_ARCH_VARIABLE}"), false)
        }
        (.., Some(request)) => given(request, true, "from the config".into(), true),
        _ => automatic(&picker, sizing),
    };

    keep_apart(project, &mut list, sizing);

    let memory_is_short = jobs::compiles_that_fit(facts.memory, sizing.compile_memory) < facts.cpus;
    let shrunk = picker.finish(arch::shrink(&list.archs));
    let may_shrink = choices.arch_policy == ArchPolicy::Fit && memory_is_short && !project.never_shrinks;
    if may_shrink && shrunk.len() < list.archs.len() {
        list.reason +=
            &format!(": {}, shrunk to one for each family because memory is short", join(&list.archs, " "));
        list.archs = shrunk;
        sizing.is_shrunk = true;
    }
    checks::check_list(project, facts, &list.archs, list.is_given, &mut sizing.findings);
    Ok(list)
}

/// Refuses a list that mixes the project's `builds_alone` with others, or takes it out if nobody asked for it.
fn keep_apart(project: &Project, list: &mut List, sizing: &mut Sizing) {
    let Some(alone) = project.builds_alone else { return };
    let is_it = |arch: &Arch| arch.capability == alone;
    if !list.archs.iter().any(is_it) || list.archs.iter().all(is_it) {
        return;
    }
    let clash = format!("{} cannot build {alone} together with other architectures", project.name);
    if list.is_given && sizing.wanted.iter().any(is_it) {
        sizing
            .findings
            .conflicts
            .push(format!("{clash}; build once with --arch {alone}, and once for the rest"));
    } else {
        list.archs.retain(|arch| !is_it(arch));
        sizing
            .findings
            .warnings
            .push(format!("{alone} is left out, since {clash}; for it, build with --arch {alone}"));
    }
}

/// The name and the text of the list that the user has given the project itself.
fn users_own(project: &Project, facts: &Facts) -> Option<(String, String)> {
    let in_flag = project.arch_flag.as_ref().and_then(|flag| {
        let option = flag.text.trim_start_matches("-D").trim_end_matches('=');
        let mut words = facts.inherited.users_part(&flag.variable.0).split_whitespace().rev();
        let text = facts
            .build
            .assigned(option)
            .or_else(|| words.find_map(|word| build_command::assigned(word, option)));
        Some((option.to_owned(), text?))
    });
    let Some(Name(name)) = &project.arch_variable else { return in_flag };
    in_flag.or_else(|| Some((name.clone(), facts.inherited.users(name)?.into())))
}

fn automatic(picker: &Picker, sizing: &mut Sizing) -> List {
    let (Picker { project, facts, .. }, findings) = (picker, &mut sizing.findings);
    let trouble = facts.gpu_trouble.iter();
    findings.warnings.extend(trouble.map(|trouble| format!("a GPU may be missing from the list: {trouble}")));
    if !facts.gpus.is_empty() && !may_narrow(project, facts) {
        return left_to_the_project(picker, findings);
    }
    if !facts.gpus.is_empty() {
        sizing.wanted = arch::normalise(facts.gpus.iter().copied().map(Arch::plain));
        return List {
            archs: picker.for_gpus(findings),
            reason: "the visible GPUs".into(),
            ..List::default()
        };
    }
    let Some(toolkit) = picker.toolkit else {
        findings.warnings.extend(project.arch_variable.iter().map(|Name(name)| {
            format!(
                "{name} is left unset: no GPU is visible and no CUDA toolkit is found; install one or set CUDA_HOME, or pass --cuda if it is in a container"
            )
        }));
        return List { is_unknown: project.arch_variable.is_some(), ..List::default() };
    };
    let torch = facts.torch.map_or(String::new(), |version| format!(" and torch {version}"));
    let reason = format!("no GPU is visible, so all that can be built with CUDA {}{torch}", toolkit.version);
    List { archs: picker.usual(), reason, ..List::default() }
}

/// A wheel is for other machines too, so only an install replaces a project's own list with this machine's GPUs.
fn may_narrow(project: &Project, facts: &Facts) -> bool {
    let build = &facts.build;
    let mut folders = build.folders.iter().chain([&build.working_folder]);
    build.only_installs() || !(build.makes_wheels || folders.any(|folder| project.has_own_list_in(folder)))
}

fn left_to_the_project(picker: &Picker, findings: &mut Findings) -> List {
    let Picker { project, facts, .. } = picker;
    let in_flag = project.arch_flag.iter().map(|flag| &flag.variable);
    let mut carriers = project.arch_variable.iter().chain(in_flag).chain(project.off_switches.values());
    // A variable that an earlier step exported cannot be unset, so it gets the widest list.
    if carriers.any(|Name(name)| facts.inherited.is_ours(name)) {
        return List { archs: picker.usual(), reason: "all that can be built".into(), ..List::default() };
    }
    findings
        .notes
        .push("the project chooses its own GPUs; `--arch native` builds only for this machine's".into());
    List::default()
}

impl List {
    pub fn write(&self, project: &Project, facts: &Facts, choices: &Choices, sizing: &mut Sizing) {
        let has_no_say = !project.takes_a_list() && project.off_switches.is_empty();
        if has_no_say && project.archs_per_file > Some(1) && sizing.archs_are_explicit && !choices.wraps_nvcc
        {
            sizing.findings.warnings.push(format!(
                "{} fixes its own targets, and no variable changes them; build it with `buildprep run --arch LIST -- COMMAND` to drop the others",
                project.name
            ));
        }
        let untouched = self.own_text.as_ref().filter(|text| {
            project.grammar.is_keyword(text) || project.grammar.already_says(text, &self.archs)
        });
        if self.archs.is_empty() && untouched.is_none() {
            return;
        }
        let value = untouched.cloned().unwrap_or_else(|| project.grammar.write(&self.archs));
        if let Some(flag) = project.arch_flag.as_ref()
            && self.own_text.is_none()
        {
            sizing.append(facts, flag, &value, &self.reason);
        }
        // A list from the user stays theirs in later steps, whichever variable carries it.
        let variable = if self.is_given { Variable::stated } else { Variable::picked };
        sizing
            .variables
            .extend(project.arch_variable.iter().map(|Name(name)| variable(name, &value, &self.reason)));
    }
}
