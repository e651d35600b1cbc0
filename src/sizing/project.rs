//! A project's recipe: how it reads its build variables, and what it can build.

use super::{grammar::Grammar, project_name::fold};
use crate::{
    cuda::arch::ArchRequest,
    host::files,
    units::{MIB, Size},
    version::Version,
};
use serde::Deserialize;
use std::{collections::BTreeMap, path::Path};

#[derive(Debug, Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Project {
    #[serde(skip)]
    pub name: String,
    /// Its names on a pip command line.
    #[serde(default)]
    pub packages: Vec<String>,
    /// Any of these marks its source folder: `path`, or `path:text that it holds`.
    #[serde(default)]
    markers: Vec<String>,
    #[serde(default)]
    unless: Vec<String>,
    /// The highest wins when several projects are recognised in one place.
    #[serde(default)]
    pub(super) priority: i32,

    pub jobs: Vec<Name>,
    /// More variables that are set to the job count. Unlike `jobs`, they are never read to find the user's own count.
    #[serde(default)]
    pub also_jobs: Vec<Name>,
    #[serde(default)]
    pub divides_jobs_by_threads: bool,
    #[serde(default)]
    pub threads: Vec<Name>,
    pub threads_flag: Option<Flag>,
    /// What nvcc's `--threads` is when nothing sets it.
    pub default_threads: Option<u32>,
    /// A variable that starts several builds at once, each with its own jobs.
    pub builds_at_once: Option<Name>,
    /// How many files it compiles: more jobs than that would idle.
    pub files: Option<u32>,

    pub arch_variable: Option<Name>,
    pub arch_flag: Option<Flag>,
    /// A variable that is set to the architecture when the list has just one.
    pub single_arch_variable: Option<Name>,
    #[serde(default)]
    pub grammar: Grammar,
    /// A suffix that the user wrote stays, although the grammar has none.
    #[serde(default)]
    pub keeps_suffixes: bool,
    /// The project itself drops from its list the architectures that it cannot build.
    #[serde(default)]
    pub filters_its_list: bool,
    /// The only architectures that it builds.
    pub targets: Option<ArchRequest>,
    /// For a target, the variable that is set to 1 to leave it out.
    #[serde(default)]
    pub off_switches: BTreeMap<Version, Name>,
    /// For an architecture, what to list in its place, where the project needs a suffix or a second entry for it.
    #[serde(default)]
    pub builds_as: BTreeMap<Version, ArchRequest>,
    /// An architecture that the project cannot build together with any other.
    pub builds_alone: Option<Version>,
    /// It has kernels for exact GPUs, so one member of a family cannot stand in for another.
    #[serde(default)]
    pub never_shrinks: bool,
    /// Left to itself it builds for a list of its own, and not for the visible GPUs.
    #[serde(default)]
    has_own_list: bool,
    /// The same holds for a source folder that has one of these markers.
    #[serde(default)]
    own_list_markers: Vec<String>,
    pub min_arch: Option<Version>,
    /// From each of these versions of CUDA on, a higher `min_arch`.
    #[serde(default)]
    pub min_arch_by_cuda: BTreeMap<Version, Version>,
    /// The lowest architecture in the list that is picked when none is given and no GPU is visible.
    pub usual_min_arch: Option<Version>,
    /// For an architecture, a warning to give when it is in the list.
    #[serde(default)]
    pub cautions: BTreeMap<Version, String>,
    /// How many architectures each file is compiled for, where the project fixes its own list.
    pub archs_per_file: Option<u32>,

    pub min_cuda: Option<Version>,
    /// For a GPU, a higher `min_cuda`.
    #[serde(default)]
    pub min_cuda_by_arch: BTreeMap<Version, Version>,
    pub min_gcc: Option<u32>,
    pub advised_gcc: Option<u32>,
    /// nvcc must match torch's CUDA in its minor version too.
    #[serde(default)]
    pub same_cuda_as_torch: bool,
    pub uses_torch: Option<bool>,
    /// CMake chooses its compilers.
    #[serde(default)]
    pub uses_cmake: bool,
    /// Its setup.py imports torch without declaring it, and pip can find no wheel of it.
    #[serde(default)]
    pub needs_installed_torch: bool,

    #[serde(default)]
    pub force_cuda: bool,
    /// Variables that are set whenever there is a toolkit to compile with. So are `flags`.
    #[serde(default)]
    pub constants: BTreeMap<Name, String>,
    #[serde(default)]
    pub flags: Vec<Flag>,
    /// Variables that force a build from source. They are set only when a prebuilt wheel cannot give
    /// what was asked for.
    #[serde(default)]
    pub source_build: BTreeMap<Name, String>,
    /// What its prebuilt wheels are compiled for.
    pub prebuilt: Option<ArchRequest>,
    /// Its wheel is of no use without GPU code. Others compile their kernels when they are first used.
    #[serde(default)]
    pub ships_kernels: bool,
    /// Options that no variable can carry. `{jobs}`, `{threads}` and `{archs}` are filled in.
    pub options: Option<String>,

    /// The peak memory of compiling one file for one architecture.
    pub compile_memory: Size,
    #[serde(default)]
    pub memory_source: String,
}

/// A word added to a variable that may hold others.
#[derive(Debug, Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Flag {
    pub variable: Name,
    pub text: String,
}

/// A variable's name. Every output format writes it unquoted.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(try_from = "String")]
pub struct Name(pub String);

impl TryFrom<String> for Name {
    type Error = String;

    fn try_from(name: String) -> Result<Self, String> {
        let valid = name.starts_with(|c: char| !c.is_ascii_digit())
            && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
        if valid {
            Ok(Self(name))
        } else {
            Err(format!("{name:?} is not a variable name; use letters, digits and _"))
        }
    }
}

pub(super) fn built_in<T: serde::de::DeserializeOwned>() -> BTreeMap<String, T> {
    toml::from_str(include_str!("projects.toml")).expect("the built-in projects are tested")
}

impl Project {
    pub(super) fn called(mut self, name: &str) -> Self {
        self.name = fold(name);
        self
    }

    /// Whether it is the recipe of a build system, and not of one project.
    pub fn is_generic(&self) -> bool {
        ["torch", "cmake", "torch-cmake"].contains(&self.name.as_str())
    }

    pub(super) fn is_in(&self, folder: &Path) -> bool {
        has_any_marker(folder, &self.markers) && !has_any_marker(folder, &self.unless)
    }

    pub(super) fn has_own_list_in(&self, folder: &Path) -> bool {
        self.has_own_list || has_any_marker(folder, &self.own_list_markers)
    }

    /// Whether an index has only its source. It may still download a prebuilt wheel by itself.
    pub(super) fn has_no_wheels(&self) -> bool {
        self.needs_installed_torch || self.prebuilt.is_some()
    }

    pub fn uses_torch(&self) -> bool {
        self.uses_torch.unwrap_or(true)
    }

    pub fn takes_a_list(&self) -> bool {
        self.grammar != Grammar::None
    }

    pub(super) fn lowest_arch(&self, cuda: Option<Version>) -> Option<Version> {
        let raised = cuda.and_then(|cuda| self.min_arch_by_cuda.range(..=cuda).next_back());
        raised.map(|(_, arch)| *arch).or(self.min_arch)
    }

    /// Every variable that the recipe can set.
    pub(super) fn names(&self) -> impl Iterator<Item = &Name> {
        let flags = self.flags.iter().chain(&self.threads_flag).chain(&self.arch_flag);
        [&self.jobs, &self.also_jobs, &self.threads]
            .into_iter()
            .flatten()
            .chain(
                [&self.builds_at_once, &self.arch_variable, &self.single_arch_variable].into_iter().flatten(),
            )
            .chain(self.off_switches.values())
            .chain(self.constants.keys().chain(self.source_build.keys()))
            .chain(flags.map(|flag| &flag.variable))
    }
}

fn has_any_marker(folder: &Path, markers: &[String]) -> bool {
    markers.iter().any(|marker| match marker.split_once(':') {
        Some((file, text)) => files::read_text(&folder.join(file), 4 * MIB)
            .is_ok_and(|found| found.is_some_and(|found| found.contains(text))),
        None => folder.join(marker).exists(),
    })
}
