//! Takes the targets that no wanted GPU needs off nvcc's command line.

use super::{
    command_line::CommandLine,
    options::Role,
    targets::{ROLES, Target},
};
use crate::{
    cuda::{
        arch::{self, Arch, Variant},
        code::Form,
    },
    text::join,
    version::Version,
};
use serde::{Deserialize, Serialize};
use std::collections::BTreeSet;

/// Options whose result is for the one target that the command names, or that run it on this machine's GPU.
const FOR_ITS_OWN_TARGET: &[&str] = &[
    "cubin",
    "ptx",
    "ltoir",
    "optix-ir",
    "E",
    "preprocess",
    "M",
    "generate-dependencies",
    "MM",
    "generate-nonsystem-dependencies",
    "run",
];
/// With these, nvcc reads `-arch` in another way, and refuses `-gencode` in a compile.
const LTO_OPTIONS: &[&str] = &["dlto", "dlink-time-opt", "lto", "gen-opt-lto"];
/// Inputs that are already compiled for a target, which the command line has to match.
const COMPILED_INPUTS: &[&str] = &[".ptx", ".cubin", ".fatbin", ".ltoir"];

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum Mode {
    /// Keep the best target for each GPU.
    Best,
    /// Also add a target for each GPU that a file has none for.
    Force,
    /// Let a GPU do with an earlier one's machine code, where that runs on it.
    Fewest,
}

/// The GPUs that the user has asked for.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Trim {
    pub wanted: Vec<Arch>,
    pub mode: Mode,
}

impl Trim {
    /// One word that differs whenever the objects would.
    pub fn tag(&self) -> String {
        let mode = match self.mode {
            Mode::Best => "for",
            Mode::Force => "force",
            Mode::Fewest => "fit",
        };
        format!("{mode}_{}", join(&self.wanted, "_"))
    }

    /// Edits `line`, and returns whether that changed it. `known` are the toolkit's architectures, and `folder_tag`
    /// is the tag of the run that configured the build folder. Where in doubt it changes nothing, which is only slower.
    pub fn edit(&self, line: &mut CommandLine, known: &[Arch], folder_tag: &str) -> bool {
        let Some(whole) = line.with_variables().filter(|whole| may_be_edited(line, whole)) else {
            return false;
        };
        let is_native = line.value(Role::Arch) == Some("native") && !line.has(Role::Code);
        let offered =
            if is_native { line.without(&[Role::Arch]).targets(known) } else { line.targets(known) };
        let Some(offered) = offered else { return false };

        let kept = if folder_tag != self.tag() && is_list_of(folder_tag, &offered) {
            // CMake remembers the list that it was first given, so these targets are an earlier run's, and not the project's.
            self.forced().choose(&[], known, false)
        } else if is_native {
            // It stands for the GPU that the result is to run on, and the user has said which those are.
            self.forced().choose(&offered, known, whole.is_relocatable())
        } else {
            self.choose(&offered, known, whole.is_relocatable())
        };
        let serves_nobody = !kept.iter().any(|target| self.gpus(known).any(|gpu| is_usable(target, gpu)));
        let is_link = line.cuda_sources().next().is_none();
        if (kept == offered && !is_native) || (is_link && serves_nobody) || clashes(&kept, line, &whole) {
            return false;
        }
        line.set_targets(&kept);
        true
    }

    fn forced(&self) -> Self {
        Self { wanted: self.wanted.clone(), mode: Mode::Force }
    }

    fn gpus(&self, known: &[Arch]) -> impl Iterator<Item = Version> {
        arch::gpus_meant(&self.wanted, known).into_iter().map(|gpu| gpu.capability)
    }

    /// The targets to compile for, of those that a file is `offered`.
    pub fn choose(&self, offered: &[Target], known: &[Arch], is_relocatable: bool) -> Vec<Target> {
        // A file whose targets all have a suffix uses instructions that other GPUs lack.
        let may_add = self.mode == Mode::Force
            && (offered.is_empty() || offered.iter().any(|target| target.code.variant == Variant::Plain));
        let is_lto = offered.iter().any(|target| target.code.form == Form::Lto);
        let known: Vec<Arch> =
            known.iter().copied().chain(offered.iter().map(|target| target.code.arch())).collect();
        let mut kept: Vec<Target> = Vec::new();
        for wanted in &self.wanted {
            for gpu in arch::gpus_meant(&[*wanted], &known).iter().map(|gpu| gpu.capability) {
                let machine = newest(offered, gpu, false);
                let ptx = newest(offered, gpu, true);
                let is_covered =
                    kept.iter().any(|target| target.code.form != Form::Ptx && is_usable(target, gpu));
                if is_relocatable || is_lto {
                    // The device link may name any of these, and then needs it in every object.
                    kept.extend(offered.iter().filter(|target| is_usable(target, gpu)));
                }
                if self.mode == Mode::Fewest && is_covered {
                    continue;
                } else if !machine.is_empty() {
                    kept.extend(machine);
                } else if may_add {
                    kept.push(Target::of(*wanted, if is_lto { Form::Lto } else { Form::Machine }));
                } else {
                    kept.extend(ptx);
                }
            }
            if wanted.ptx {
                kept.extend(for_later_gpus(offered, wanted.capability, may_add));
            }
        }
        if kept.is_empty() {
            // The device link of such files is left alone, and needs each of its targets in every object.
            kept.extend(offered.iter().take(if is_relocatable || is_lto { usize::MAX } else { 1 }));
        }
        // PTX that is compiled anyway costs nothing more, and a program may link it at run time.
        let is_free = |target: &&Target| {
            target.code.form == Form::Ptx && kept.iter().any(|other| other.from == target.from)
        };
        kept.extend(offered.iter().filter(is_free).collect::<Vec<_>>());
        kept.sort();
        kept.dedup();
        kept
    }
}

/// `whole` is `line` with the flags from nvcc's variables, which the wrapper leaves as they are.
fn may_be_edited(line: &CommandLine, whole: &CommandLine) -> bool {
    let has_any = |names: &[&str]| whole.0.iter().any(|argument| names.contains(&&*argument.name));
    let is_in_variables = |role| whole.all(role).count() > line.all(role).count();
    let is_lto_by_arch = whole.value(Role::Arch).is_some_and(|arch| arch.starts_with("lto_"))
        || (has_any(LTO_OPTIONS) && (whole.has(Role::Arch) || !whole.has(Role::Gencode)));
    let has_compiled_input =
        whole.inputs().any(|input| COMPILED_INPUTS.iter().any(|end| input.ends_with(end)));
    !(has_any(FOR_ITS_OWN_TARGET)
        || is_in_variables(Role::Arch)
        || is_in_variables(Role::Code)
        || is_lto_by_arch
        || has_compiled_input)
}

/// nvcc refuses `sm_100` beside `sm_100f`, and a target that `force` adds could bring the two together.
fn clashes(kept: &[Target], line: &CommandLine, whole: &CommandLine) -> bool {
    let is_from_line = |argument: &_| line.0.contains(argument);
    let in_variables = whole.0.iter().filter(|argument| ROLES.iter().any(|role| argument.is(*role)));
    let in_variables =
        CommandLine(in_variables.filter(|argument| !is_from_line(argument)).cloned().collect());
    let all = [kept, &in_variables.targets(&[]).unwrap_or_default()].concat();
    let with = |variant| -> BTreeSet<Version> {
        let compiled = all.iter().filter(|target| target.code.form != Form::Ptx);
        let is_it = |target: &&Target| match target.code.variant {
            // Machine code from a family's virtual architecture is family code, whatever its own name says.
            Variant::Plain if target.from.variant == Variant::Family => variant == Variant::Family,
            own => own == variant,
        };
        compiled.filter(is_it).map(|target| target.code.capability).collect()
    };
    !with(Variant::Plain).is_disjoint(&with(Variant::Family))
}

fn is_list_of(tag: &str, offered: &[Target]) -> bool {
    let listed = tag.to_lowercase();
    let listed: BTreeSet<Version> =
        listed.split('_').filter_map(Arch::parse).map(|arch| arch.capability).collect();
    !listed.is_empty() && listed == offered.iter().map(|target| target.code.capability).collect()
}

/// The link can turn LTO code into machine code for any later GPU, as the driver does with PTX.
fn is_usable(target: &Target, gpu: Version) -> bool {
    Arch { ptx: target.code.form != Form::Machine, ..target.code.arch() }.serves(gpu)
}

/// The driver loads the newest code that runs on a GPU, so older code is of no use to that GPU.
fn newest(offered: &[Target], gpu: Version, ptx: bool) -> Vec<Target> {
    let usable =
        offered.iter().filter(|target| (target.code.form == Form::Ptx) == ptx && is_usable(target, gpu));
    let newest = usable.clone().map(|target| target.code.capability).max();
    usable.filter(|target| Some(target.code.capability) == newest).copied().collect()
}

/// `+PTX` asks for every later GPU too.
fn for_later_gpus(offered: &[Target], gpu: Version, may_add: bool) -> Vec<Target> {
    let plain: Vec<Target> =
        offered.iter().copied().filter(|target| target.code.variant == Variant::Plain).collect();
    let may_serve_a_later_one = |target: &Target| {
        let is_of_its_family = target.code.capability.0 == gpu.0 && target.code.variant != Variant::Exact;
        target.code.capability > gpu || is_of_its_family || is_usable(target, gpu)
    };
    match newest(&plain, gpu, true) {
        ptx if !ptx.is_empty() => ptx,
        _ if may_add => vec![Target::of(Arch::plain(gpu), Form::Ptx)],
        _ => offered.iter().copied().filter(may_serve_a_later_one).collect(),
    }
}

#[cfg(test)]
#[path = "trim_tests.rs"]
mod tests;
