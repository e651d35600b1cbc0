//! Whether a build's results run on the GPUs that were asked for.

use super::selection::Selection;
use crate::{
    artifact::{Artifact, Summary},
    cuda::{
        arch::{Arch, Variant},
        code::Code,
    },
    host::packages::name_of_file,
    text::{count, join},
};
use std::path::Path;

#[derive(Default)]
pub struct Verdict {
    pub artifacts: Vec<Summary>,
    /// A sentence for each result that a GPU cannot run.
    pub shortfalls: Vec<String>,
    /// What falls short is from an earlier build, and the command found it up to date.
    pub is_of_old_results: bool,
}

impl Selection {
    pub fn judge(mut self, gpus: &[Arch]) -> Verdict {
        let here = Path::new(".").canonicalize().unwrap_or_default();
        for artifact in self.packages.iter_mut().chain(&mut self.linked).chain(&mut self.parts) {
            artifact.path = artifact.path.strip_prefix(&here).unwrap_or(&artifact.path).to_owned();
        }
        let summaries = |artifacts: &[Artifact]| {
            artifacts.iter().map(|artifact| artifact.summary(gpus)).collect::<Vec<_>>()
        };
        let packages = summaries(&self.packages);
        let linked = summaries(&self.linked);
        let parts = summaries(&self.parts);

        let mut shortfalls: Vec<String> = packages.iter().filter_map(Summary::shortfall).collect();
        let is_served =
            |gpu: &Arch| linked.iter().chain(&packages).any(|other| !other.unserved().contains(gpu));
        for (file, summary) in self.linked.iter().zip(&linked) {
            if !(is_for_some_gpus(file) && summary.unserved().iter().all(is_served)) {
                shortfalls.extend(summary.shortfall());
            }
        }
        shortfalls.extend(shortfall_of_all(&self.parts, gpus));
        let is_kept = |package: &Summary| self.kept.contains(&name_of_file(package.path.as_ref()));
        let is_of_old_results =
            self.are_old || packages.iter().any(|package| is_kept(package) && package.shortfall().is_some());
        Verdict { artifacts: [packages, linked, parts].concat(), shortfalls, is_of_old_results }
    }
}

/// Whether a library seems meant for some GPUs alone, beside others for the rest.
fn is_for_some_gpus(file: &Artifact) -> bool {
    let code: Vec<Code> = file.modules().flat_map(|module| module.code.iter().copied()).collect();
    let has_suffix = |code: &Code| code.variant != Variant::Plain;
    let needs_a_suffix = file.modules().all(|module| module.code.iter().any(has_suffix));
    let name = file.path.to_string_lossy().to_lowercase();
    let is_named_after =
        |code: &Code| name.replace('_', "").contains(&format!("sm{}", code.capability.packed()));
    // A package's extensions are installed together, like the files of one wheel.
    let is_extension = [".cpython-", ".abi3.", ".pyd"].iter().any(|mark| name.contains(mark));
    needs_a_suffix || code.iter().any(is_named_after) || is_extension
}

fn shortfall_of_all(parts: &[Artifact], gpus: &[Arch]) -> Option<String> {
    let name = match parts {
        [] => return None,
        [only] => only.path.display().to_string(),
        [first, others @ ..] => {
            join([first.path.display().to_string(), count(others.len(), "other file")], " with ")
        }
    };
    let binaries = parts.iter().flat_map(|part| part.binaries.clone()).collect();
    Artifact { path: name.into(), binaries, has_cuda_sources: false }.summary(gpus).shortfall()
}
