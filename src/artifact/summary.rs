//! Counts an artifact's modules for each GPU. The fields are the keys of `check --json`, and of a report's `artifacts`.

use super::{Artifact, Binary, Module};
use crate::{
    cuda::{
        arch::{Arch, Variant},
        code::{Code, Form},
    },
    text::{count, join},
};
use serde::Serialize;
use std::collections::BTreeSet;

#[derive(Debug, Clone, Serialize)]
pub struct Summary {
    pub path: String,
    pub modules: usize,
    /// nvcc's names for all the code in it, such as `sm_90a` and `compute_80`.
    pub targets: Vec<String>,
    pub gpus: Vec<Coverage>,
    pub files: Vec<FileSummary>,
}

#[derive(Debug, Clone, Serialize)]
pub struct FileSummary {
    pub name: String,
    pub modules: usize,
    pub targets: Vec<String>,
}

/// How much of an artifact one GPU can load.
#[derive(Debug, Clone, Serialize)]
pub struct Coverage {
    pub arch: Arch,
    pub runs: bool,
    pub modules: usize,
    /// Those of `modules` that the driver has to compile first.
    pub ptx_only: usize,
    pub share: f64,
    /// The files in which no module serves it.
    pub files_without_code: Vec<String>,
}

impl Artifact {
    /// A GPU with `+PTX` stands for all later ones too, so only PTX with no suffix serves it.
    pub fn summary(&self, gpus: &[Arch]) -> Summary {
        let names = |code: BTreeSet<Code>| code.iter().map(Code::to_string).collect();
        let file = |binary: &Binary| FileSummary {
            name: binary.name.clone(),
            modules: binary.modules.len(),
            targets: names(binary.code()),
        };
        Summary {
            path: self.path.display().to_string(),
            modules: self.modules().count(),
            targets: names(self.binaries.iter().flat_map(Binary::code).collect()),
            gpus: gpus.iter().map(|gpu| self.coverage(*gpu)).collect(),
            files: self.binaries.iter().map(file).collect(),
        }
    }

    pub fn modules(&self) -> impl Iterator<Item = &Module> {
        self.binaries.iter().flat_map(|binary| &binary.modules)
    }

    fn coverage(&self, gpu: Arch) -> Coverage {
        let serves = |code: &Code| {
            let is_portable = code.form == Form::Ptx && code.variant == Variant::Plain;
            code.serves(gpu.capability) && (is_portable || !gpu.ptx)
        };
        let is_served = |module: &&Module| module.code.iter().any(serves);
        let needs_ptx =
            |module: &&Module| module.code.iter().all(|code| code.form == Form::Ptx || !serves(code));
        let modules = self.modules().filter(is_served).count();
        let without_code =
            self.binaries.iter().filter(|binary| !binary.modules.iter().any(|module| is_served(&module)));
        Coverage {
            arch: gpu,
            runs: modules > 0,
            modules,
            ptx_only: self.modules().filter(is_served).filter(needs_ptx).count(),
            share: modules as f64 / self.modules().count().max(1) as f64,
            files_without_code: without_code.map(|binary| binary.name.clone()).collect(),
        }
    }
}

impl Summary {
    pub fn unserved(&self) -> Vec<Arch> {
        self.gpus.iter().filter(|gpu| !gpu.runs).map(|gpu| gpu.arch).collect()
    }

    pub fn headline(&self) -> String {
        match self.modules {
            0 => format!("{}: no GPU code", self.path),
            _ => format!("{}: {}, for {}", self.path, count(self.modules, "module"), self.targets.join(" ")),
        }
    }

    /// Says which GPUs cannot run it, and why, if there are any.
    pub fn shortfall(&self) -> Option<String> {
        let unserved = self.unserved();
        let held =
            if self.modules == 0 { "no GPU code".into() } else { format!("only {}", self.targets.join(" ")) };
        (!unserved.is_empty())
            .then(|| format!("{} cannot run on {}, since it holds {held}", self.path, join(unserved, " ")))
    }

    pub fn in_words(&self, gpu: &Coverage) -> String {
        if !gpu.runs {
            return "no code".into();
        }
        // Rounded down, so that only all of them read as 100%.
        let percent = gpu.modules * 100 / self.modules;
        let mut text = format!("{} of {} ({percent}%)", gpu.modules, count(self.modules, "module"));
        if gpu.ptx_only > 0 {
            text += &format!(", {} of them through PTX", gpu.ptx_only);
        }
        match gpu.files_without_code.as_slice() {
            [] => text,
            [one] => format!("{text}; none in {one}"),
            [first, others @ ..] => {
                format!("{text}; none in {first} and {}", count(others.len(), "other file"))
            }
        }
    }
}
