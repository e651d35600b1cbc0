//! The known projects, and how to tell which of them a build is of.

use super::{
    build_command::BuildCommand,
    own_recipe,
    project::{Project, built_in},
    project_name::{fold, package_names},
};
use crate::{failure::usage, text::join};
use anyhow::Result;
use std::{cmp::Reverse, collections::BTreeMap, path::Path};

/// Most CUDA packages are torch extensions, so an unknown one gets their variables.
const STAND_IN: &str = "torch";

pub struct Projects(BTreeMap<String, Project>);

pub struct Recognised {
    /// Never empty. The one whose compiles need the most memory is first.
    pub projects: Vec<Project>,
    /// How the projects were recognised, or `None` if the project is unknown and another's recipe stands in.
    pub by: Option<&'static str>,
}

impl Recognised {
    /// `None` for an unknown project.
    pub fn label(&self) -> Option<String> {
        self.by.map(|_| join(self.projects.iter().map(|project| &project.name), ", "))
    }
}

impl Projects {
    /// The built-in projects, with the config's added or in their place.
    pub fn with(extra: &BTreeMap<String, Project>) -> Self {
        let all = built_in().into_iter().chain(extra.clone());
        Self(all.map(|(name, project): (_, Project)| (fold(&name), project.called(&name))).collect())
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

    fn best(&self, test: impl Fn(&Project) -> bool) -> Option<&Project> {
        self.0.values().filter(|project| test(project)).max_by_key(|project| project.priority)
    }

    /// The projects that `build` names or points to, else the one in its working folder, else the
    /// one that an `earlier` step was told. `reads_recipes` lets a source folder describe itself.
    pub fn recognise(
        &self,
        build: &BuildCommand,
        earlier: Option<&str>,
        reads_recipes: bool,
    ) -> Result<Recognised> {
        let in_folder = |folder: &Path| -> Result<Option<Project>> {
            let known = self.best(|project| project.is_in(folder));
            let base = known.map_or(STAND_IN, |project| &project.name);
            let own = if reads_recipes { own_recipe::read(folder, base)? } else { None };
            Ok(own.or(known.cloned()))
        };
        let of_requirement = |requirement: &String| {
            let names = package_names(requirement);
            self.best(|project| project.packages.iter().any(|name| names.contains(name))).cloned()
        };
        let mut projects: Vec<Project> = build.requirements.iter().filter_map(of_requirement).collect();
        for folder in &build.folders {
            projects.extend(in_folder(folder)?);
        }
        let mut by = "named by the build command";
        if projects.is_empty() && build.may_build_its_folder() {
            projects.extend(in_folder(&build.working_folder)?);
            by = "recognised from the source folder";
        }
        if projects.is_empty() {
            projects.extend(earlier.and_then(|name| self.0.get(name)).cloned());
            by = "named in an earlier step";
        }
        projects.sort_by_key(|project| (Reverse(project.compile_memory.0), project.name.clone()));
        projects.dedup_by(|a, b| a.name == b.name);
        Ok(if projects.is_empty() {
            Recognised { projects: vec![self.0[STAND_IN].clone()], by: None }
        } else {
            Recognised { projects, by: Some(by) }
        })
    }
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
            ("mamba/csrc/selective_scan/a.cu", ""),
            ("sglang/python/sglang/kernels/aot/CMakeLists.txt", ""),
            ("need/all.txt", "\u{feff}# vllm\r\neinops\r\n-r more.txt\r\n"),
            (
                "need/more.txt",
                "NATTEN==0.21 ; sys_platform == 'linux' \\\n --hash=sha256:0\n-r all.txt\n-e ./mamba",
            ),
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
            ("uv add 'mine @ git+https://example.org/state-spaces/mamba@main'", "mamba-ssm"),
            ("pip install git+https://example.org/pytorch/audio", "unknown"),
            ("pip install transformer_engine[pytorch]", "transformer-engine"),
            ("pip install torch causal-conv1d flash-attn", "flash-attn, causal-conv1d"),
            ("python3 -m pip install -r need/all.txt", "natten, mamba-ssm"),
            ("pip install --requirement=need/more.txt -w app", "natten, mamba-ssm"),
            ("pip install einops", "unknown"),
            ("pip install flash_attn-2.8.3-cp311-cp311-linux_x86_64.whl", "unknown"),
            ("python -m build --wheel mamba", "mamba-ssm"),
            ("uv build", "vllm"),
            ("sh -c 'cd mamba && pip wheel .'", "mamba-ssm"),
            ("sh -c 'cd sglang; make'", "sgl-kernel"),
            ("sh -c 'cd need; make'", "unknown"),
            ("cmake -S app", "torch-cmake"),
        ] {
            let words: Vec<_> = shlex::split(command).unwrap().into_iter().map(Into::into).collect();
            let build = BuildCommand::read(&words, source.path());
            let label = projects.recognise(&build, None, true).unwrap().label();
            assert_eq!(label.as_deref().unwrap_or("unknown"), expected, "{command}");
        }
        assert!(projects.0.values().all(|project| !project.memory_source.is_empty()));
    }
}
