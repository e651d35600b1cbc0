//! What a build is meant to compile for, and with which tools.

use crate::{
    compiler::{Mode, Trim},
    cuda::{arch::Arch, toolkit::Toolkit},
    flags::IsOn,
    host::packages,
    node::{Settings, variables::Picked},
    sizing::{ArchPolicy, BuildCommand, Facts, Project, Sizing},
    text::join,
};

pub struct Intent {
    pub command: BuildCommand,
    /// `wanted` holds the GPUs that the result is for. `announced` is the list that the project is given for them.
    pub wanted: Vec<Arch>,
    pub announced: Vec<Arch>,
    pub trim: Option<Trim>,
    pub check: Check,
    /// The packages that are of no use without GPU code.
    pub packages_with_kernels: Vec<String>,
    pub threads: u32,
    /// The highest job count that a builder may get.
    pub most_jobs: u32,
    pub toolkit: Option<Toolkit>,
    /// What to say if the build succeeds with no compile, where that is worth saying.
    pub if_nothing_compiles: Option<String>,
}

/// What comes of a result that a wanted GPU cannot run.
#[derive(Clone, Copy, PartialEq)]
pub enum Check {
    /// The list was inherited or picked automatically, so the results are not read.
    Skips,
    Warns,
    Fails,
}

impl Intent {
    pub fn of(picked: &Picked, settings: &Settings) -> Self {
        let Picked { recognised, facts, choices, sizing } = picked;
        let is_enforced = sizing.enforces_its_list(choices);
        let mode = match choices.arch_policy {
            ArchPolicy::Force => Mode::Force,
            _ if sizing.is_shrunk => Mode::Fewest,
            _ => Mode::Best,
        };
        let with_kernels = recognised.projects.iter().filter(|project| project.ships_kernels);
        let expects_compiles = recognised.by.is_some() || sizing.archs_are_explicit || choices.caches;
        Self {
            command: facts.build.clone(),
            wanted: sizing.wanted.clone(),
            announced: sizing
                .archs
                .iter()
                .filter(|_| recognised.projects[0].takes_a_list())
                .copied()
                .collect(),
            trim: is_enforced.then(|| Trim { wanted: sizing.wanted.clone(), mode }),
            check: match (sizing.archs_are_explicit, settings.env.no_check.is_on()) {
                (false, _) => Check::Skips,
                (true, true) => Check::Warns,
                (true, false) => Check::Fails,
            },
            packages_with_kernels: with_kernels
                .flat_map(|project| &project.packages)
                .map(|name| packages::normalised(name))
                .collect(),
            threads: sizing.threads,
            most_jobs: sizing.raised_jobs,
            toolkit: facts.toolkit.clone(),
            if_nothing_compiles: expects_compiles
                .then(|| why_nothing_compiled(&recognised.projects[0], facts, sizing)),
        }
    }

    pub fn nvcc(&self) -> Option<&std::path::Path> {
        self.toolkit.as_ref()?.nvcc.as_deref()
    }

    pub fn in_words(&self) -> Option<String> {
        let Trim { wanted, mode } = self.trim.as_ref()?;
        let adding = if *mode == Mode::Force { ", and gets those that it lacks" } else { "" };
        Some(format!("each file keeps only its targets for {}{adding}", join(wanted, " ")))
    }

    /// One word that differs whenever the results would. `None` if they are for all GPUs.
    pub fn list_tag(&self) -> Option<String> {
        let untrimmed = || format!("list_{}", join(&self.wanted, "_"));
        (!self.wanted.is_empty()).then(|| self.trim.as_ref().map_or_else(untrimmed, Trim::tag))
    }

    pub fn toolkit_archs(&self) -> Vec<Arch> {
        self.toolkit.as_ref().map_or(Vec::new(), |toolkit| toolkit.archs.clone())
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
