//! A project's conventions, and how to tell which project is being built.

use super::grammar::Grammar;
use crate::{
    cuda::arch::Wish,
    failure::usage,
    host::files,
    text::join,
    units::{MIB, Size},
    version::Version,
};
use anyhow::Result;
use serde::Deserialize;
use std::{collections::BTreeMap, ffi::OsString, path::Path};

const DEFAULT: &str = "torch";

#[derive(Debug, Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Project {
    #[serde(skip)]
    pub name: String,
    /// Its names on a pip command line.
    #[serde(default)]
    packages: Vec<String>,
    /// Any of these marks its source folder: `path`, or `path:text that it holds`.
    #[serde(default)]
    markers: Vec<String>,
    #[serde(default)]
    unless: Vec<String>,
    /// The highest wins when several projects are recognised.
    #[serde(default)]
    priority: i32,

    pub jobs: Vec<Name>,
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
    /// Set when the list has just one architecture.
    pub single_arch_variable: Option<Name>,
    #[serde(default)]
    pub grammar: Grammar,
    /// The only architectures that it builds.
    pub targets: Option<Wish>,
    pub min_arch: Option<Version>,
    /// Where the project fixes its own list.
    pub archs_per_file: Option<u32>,
    pub min_cuda: Option<Version>,
    #[serde(default)]
    pub force_cuda: bool,
    pub uses_torch: Option<bool>,

    /// The peak of one file for one architecture.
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
#[derive(Debug, Clone, Deserialize)]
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

pub struct Projects(BTreeMap<String, Project>);

impl Projects {
    /// The built-in projects, with the config's added or in their place.
    pub fn with(extra: &BTreeMap<String, Project>) -> Self {
        let built_in: BTreeMap<String, Project> =
            toml::from_str(include_str!("projects.toml")).expect("the built-in projects are tested");
        Self(
            built_in
                .into_iter()
                .chain(extra.clone())
                .map(|(name, project)| (fold(&name), Project { name: fold(&name), ..project }))
                .collect(),
        )
    }

    pub fn named(&self, name: &str) -> Result<&Project> {
        let name = fold(name);
        match self.0.get(&name).or_else(|| self.0.values().find(|project| project.packages.contains(&name))) {
            Some(project) => Ok(project),
            None => usage!(
                "there is no project {name:?}; choose from {}, or describe it in the config",
                join(self.0.keys(), ", ")
            ),
        }
    }

    /// The project that `build` names or points to, else the one in `folder`, else the one that an
    /// earlier step was told; and how that is known.
    pub fn recognise(
        &self,
        build: &[OsString],
        folder: &Path,
        earlier: Option<&str>,
    ) -> (&Project, &'static str) {
        let best = |test: &dyn Fn(&Project) -> bool| {
            self.0.values().filter(|project| test(project)).max_by_key(|project| project.priority)
        };
        // Splitting at spaces also looks inside `sh -c 'pip install ..'`.
        let words: Vec<&str> =
            build.iter().filter_map(|word| word.to_str()).flat_map(str::split_whitespace).collect();
        let installs = words.iter().any(|word| matches!(*word, "install" | "wheel" | "add"));
        let names: Vec<String> =
            words.iter().filter(|_| installs).flat_map(|word| package_names(word)).collect();
        let folders = || {
            build
                .iter()
                .skip(1)
                .map(|word| folder.join(word.to_string_lossy().split('[').next().unwrap_or("")))
                .filter(|path| path.is_dir())
        };
        best(&|project| {
            folders().any(|folder| project.is_in(&folder))
                || project.packages.iter().any(|name| names.contains(name))
        })
        .map(|project| (project, "named by the build command"))
        .or_else(|| {
            best(&|project| project.is_in(folder))
                .map(|project| (project, "recognised from the source folder"))
        })
        .or_else(|| Some((self.0.get(earlier?)?, "named in an earlier step")))
        .unwrap_or((&self.0[DEFAULT], "the default"))
    }
}

impl Project {
    fn is_in(&self, folder: &Path) -> bool {
        let present = |marker: &String| match marker.split_once(':') {
            Some((file, text)) => files::read_text(&folder.join(file), 4 * MIB)
                .is_ok_and(|found| found.is_some_and(|found| found.contains(text))),
            None => folder.join(marker).exists(),
        };
        self.markers.iter().any(present) && !self.unless.iter().any(present)
    }

    pub fn uses_torch(&self) -> bool {
        self.uses_torch.unwrap_or(true)
    }
}

/// What a pip argument could be naming: `flash_attn==2.8`, a git URL, or a source archive.
fn package_names(word: &str) -> Vec<String> {
    let word = fold(word.trim_matches(['"', '\'']));
    let (place, fragment) = word.split_once('#').unwrap_or((&word, ""));
    let name = |part: &str| {
        let name = part.split(['=', '<', '>', '~', '!', '[', '@', '.', ';']).next().unwrap_or("");
        let versioned = name
            .rsplit_once('-')
            .filter(|(_, last)| part.ends_with(".tar.gz") && last.starts_with(|c: char| c.is_ascii_digit()));
        versioned.map_or(name, |(name, _)| name).to_owned()
    };
    let parts = if place.contains("://") { usize::MAX } else { 1 };
    place.rsplit('/').take(parts).map(name).chain(fragment.split('&').map(str::to_owned)).collect()
}

fn fold(name: &str) -> String {
    name.trim().to_lowercase().replace('_', "-")
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::folder_with;

    #[test]
    fn recognises_command_lines_and_folders() {
        let source = folder_with(&[
            ("vllm/envs.py", ""),
            ("CMakeLists.txt", ""),
            ("setup.py", ""),
            ("app/CMakeLists.txt", "find_package(Torch REQUIRED)"),
        ]);
        let projects = Projects::with(&BTreeMap::new());
        for (command, expected) in [
            ("python setup.py bdist_wheel", "vllm"),
            ("pip install Flash_Attn==2.8.3 --no-build-isolation", "flash-attn"),
            ("pip wheel dist/flash_attn-2.8.3.tar.gz", "flash-attn"),
            (
                "uv pip install git+https://example.org/a/flash-attention.git@v2#subdirectory=hopper",
                "flash-attn-3",
            ),
            ("pip install transformer_engine[pytorch]", "transformer-engine"),
            ("cmake -S app", "torch-cmake"),
        ] {
            let build: Vec<OsString> = command.split(' ').map(Into::into).collect();
            assert_eq!(projects.recognise(&build, source.path(), None).0.name, expected, "{command}");
        }
        assert_eq!(projects.recognise(&[], &source.path().join("vllm"), None).0.name, "torch");
        assert!(projects.0.values().all(|project| !project.memory_source.is_empty()));
    }
}
