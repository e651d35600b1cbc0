//! Which nvcc and host compiler a build's own tools will choose.

use super::{
    build_command::{self, BuildCommand},
    grammar::Grammar,
    project::Project,
};
use crate::host::caller;
use std::path::{Path, PathBuf};

pub struct Chooser<'a> {
    pub project: &'a Project,
    pub build: &'a BuildCommand,
}

impl Chooser<'_> {
    fn uses_cmake(&self) -> bool {
        self.project.uses_cmake || matches!(self.project.grammar, Grammar::Cmake | Grammar::TorchCmake)
    }

    /// The value of `name` from the build's command line, or else from the environment.
    fn setting(&self, name: &str) -> Option<String> {
        self.build.assigned(name).or_else(|| caller::var(name))
    }

    fn cmake_setting(&self, name: &str) -> Option<String> {
        let in_cmake_args = || {
            let words = self.setting("CMAKE_ARGS")?;
            words.split_whitespace().rev().find_map(|word| build_command::assigned(word, name))
        };
        self.build.assigned(name).or_else(in_cmake_args)
    }

    /// The nvcc programs that the build would prefer to the one under CUDA_HOME, in the order that it tries them.
    pub fn nvccs(&self) -> Vec<PathBuf> {
        let direct = self.build.words.first().cloned();
        let by_builder = match self.uses_cmake() {
            // CMake alone knows nothing of CUDA_HOME; the projects that use torch pass it on.
            true => vec![
                self.cmake_setting("CMAKE_CUDA_COMPILER"),
                self.setting("CUDACXX"),
                (!self.project.uses_torch()).then(|| "nvcc".into()),
            ],
            false if self.build.installer.is_some() && self.project.uses_torch() => {
                vec![self.setting("PYTORCH_NVCC")]
            }
            false => vec![self.setting("PYTORCH_NVCC"), self.setting("NVCC")],
        };
        let home = self.build.assigned("CUDA_HOME").map(|home| format!("{home}/bin/nvcc"));
        [direct]
            .into_iter()
            .chain(by_builder)
            .chain([home])
            .flatten()
            .filter_map(|line| nvcc_in(&line))
            .collect()
    }

    pub fn host_compiler(&self) -> Option<String> {
        if self.uses_cmake() {
            self.cmake_setting("CMAKE_CUDA_HOST_COMPILER").or_else(|| self.setting("CUDAHOSTCXX"))
        } else {
            self.setting("CC").filter(|_| self.project.uses_torch() && !self.build.is_native())
        }
    }

    pub fn allows_any_host_compiler(&self) -> bool {
        let variables = ["NVCC_PREPEND_FLAGS", "NVCC_APPEND_FLAGS", "CUDAFLAGS", "CMAKE_ARGS"];
        let mut texts = variables.into_iter().filter_map(caller::var).chain(self.build.words.clone());
        texts.any(|text| text.contains("allow-unsupported-compiler"))
    }
}

/// The nvcc in a setting, which may have a launcher before it and flags after it.
fn nvcc_in(line: &str) -> Option<PathBuf> {
    let is_nvcc = |word: &&str| Path::new(word).file_stem().is_some_and(|stem| stem == "nvcc");
    let whole = Some(line).filter(|line| Path::new(line).is_file());
    let word = whole.into_iter().chain(line.split_whitespace()).find(is_nvcc)?;
    if Path::new(word).components().count() > 1 {
        std::path::absolute(word).ok()
    } else {
        caller::which("nvcc")
    }
}
