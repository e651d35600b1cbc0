//! The targets on nvcc's command line, and which of them a list of GPUs needs.

use super::{
    command_line::{Argument, CommandLine},
    options::Role,
};
use crate::{
    cuda::arch::{Arch, Variant},
    version::Version,
};
use serde::{Deserialize, Serialize};

const ROLES: &[Role] = &[Role::Arch, Role::Code, Role::Gencode];

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
enum Form {
    Machine,
    /// Becomes machine code at link time.
    Lto,
    /// The driver compiles PTX at load time, for this GPU or a later one.
    Ptx,
}

/// One piece of code in an object.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Target {
    code: Arch,
    form: Form,
    /// The virtual architecture that it is compiled from.
    from: Arch,
}

impl Target {
    fn parse(from: Arch, code: &str) -> Option<Self> {
        let (prefix, number) = code.split_once('_')?;
        let form = [("sm", Form::Machine), ("lto", Form::Lto), ("compute", Form::Ptx)]
            .into_iter()
            .find(|(name, _)| *name == prefix)?
            .1;
        Some(Self { code: numbered(number)?, form, from })
    }

    fn of(arch: Arch, form: Form) -> Self {
        let arch = Arch { ptx: false, ..arch };
        Self { code: arch, form, from: arch }
    }

    pub fn arch(self) -> Arch {
        Arch { ptx: self.form == Form::Ptx, ..self.code }
    }

    /// The numbers that nvcc passes with `-arch` to the two stages that compile this target: cicc, and then ptxas.
    pub fn numbers(self) -> [String; 2] {
        [self.from, self.code].map(|arch| arch.capability.packed() + arch.suffix())
    }

    fn argument(self) -> Argument {
        let prefix = match self.form {
            Form::Machine => "sm",
            Form::Lto => "lto",
            Form::Ptx => "compute",
        };
        let [from, code] = self.numbers();
        Argument::option("gencode", &format!("arch=compute_{from},code={prefix}_{code}"))
    }
}

impl CommandLine {
    /// `known` are the toolkit's architectures, which `all` stands for. `None` if the targets cannot be told.
    pub fn targets(&self, known: &[Arch]) -> Option<Vec<Target>> {
        let items = |text: &str| -> Vec<String> {
            text.split([',', '[', ']', '"', '\\', ' '])
                .filter(|item| !item.is_empty())
                .map(str::to_owned)
                .collect()
        };
        let virtual_arch = |name: &str| numbered(name.split_once('_')?.1);
        let mut targets = Vec::new();
        for gencode in self.all(Role::Gencode) {
            let (from, codes) =
                gencode.value.trim_matches('"').strip_prefix("arch=")?.split_once(",code=")?;
            for code in items(codes) {
                targets.push(Target::parse(virtual_arch(from)?, &code)?);
            }
        }
        let codes: Vec<String> = self.all(Role::Code).flat_map(|code| items(&code.value)).collect();
        match self.value(Role::Arch) {
            Some(from) if !codes.is_empty() => {
                for code in codes {
                    targets.push(Target::parse(virtual_arch(from)?, &code)?);
                }
            }
            Some(all @ ("all" | "all-major")) => {
                let plain: Vec<Arch> =
                    known.iter().copied().filter(|arch| arch.variant == Variant::Plain).collect();
                let is_major = |arch: &Arch| arch.capability.1 == 0 || Some(arch) == plain.first();
                targets.extend(
                    plain
                        .iter()
                        .filter(|arch| all == "all" || is_major(arch))
                        .map(|arch| Target::of(*arch, Form::Machine)),
                );
                targets.push(Target::of(*plain.iter().rfind(|arch| is_major(arch))?, Form::Ptx));
            }
            Some(name) => {
                let target = Target::parse(virtual_arch(name)?, name)?;
                targets.extend([target, Target::of(target.from, Form::Ptx)]);
                // For sm_90a, nvcc adds plain PTX too.
                targets.push(Target::of(Arch::plain(target.from.capability), Form::Ptx));
            }
            None if !codes.is_empty() => return None,
            None => {}
        }
        targets.sort();
        targets.dedup();
        Some(targets)
    }

    pub fn set_targets(&mut self, targets: &[Target]) {
        let first = self.0.iter().position(|argument| ROLES.iter().any(|role| argument.is(*role)));
        *self = self.without(ROLES);
        let at = first.unwrap_or(self.0.len());
        self.0.splice(at..at, targets.iter().map(|target| target.argument()));
    }
}

/// The GPUs that the user has asked for.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Trim {
    pub wanted: Vec<Arch>,
    /// Add a target for each GPU that a file has none for.
    pub forces: bool,
}

impl Trim {
    pub fn apply(&self, offered: &[Target]) -> Vec<Target> {
        // A file whose targets all have a suffix uses instructions that other GPUs lack.
        let may_add = self.forces
            && (offered.is_empty() || offered.iter().any(|target| target.code.variant == Variant::Plain));
        let mut kept = Vec::new();
        for wanted in &self.wanted {
            let [machine, ptx] = [false, true].map(|ptx| best_for(offered, wanted.capability, ptx));
            let plain_ptx = best_for(&plain(offered), wanted.capability, true);
            match (machine.is_empty(), may_add) {
                (false, _) => kept.extend(machine),
                (true, true) => kept.push(Target::of(*wanted, Form::Machine)),
                (true, false) => kept.extend(ptx),
            }
            // +PTX asks for every later GPU too.
            match (wanted.ptx, plain_ptx.is_empty(), may_add) {
                (false, ..) => {}
                (true, false, _) => kept.extend(plain_ptx),
                (true, true, true) => kept.push(Target::of(Arch::plain(wanted.capability), Form::Ptx)),
                (true, true, false) => {
                    kept.extend(offered.iter().filter(|target| target.code.capability > wanted.capability))
                }
            }
        }
        if kept.is_empty() {
            kept.extend(offered.first());
        }
        // PTX that is compiled anyway costs nothing more, and a program may link it at run time.
        let is_free =
            |target: &&Target| target.form == Form::Ptx && kept.iter().any(|other| other.from == target.from);
        kept.extend(offered.iter().filter(is_free).collect::<Vec<_>>());
        kept.sort();
        kept.dedup();
        kept
    }
}

/// An architecture as nvcc numbers it, such as `90a`. The other spellings that people may type are errors to nvcc.
fn numbered(number: &str) -> Option<Arch> {
    Arch::parse(number).filter(|arch| arch.capability.packed() + arch.suffix() == number)
}

fn plain(targets: &[Target]) -> Vec<Target> {
    targets.iter().copied().filter(|target| target.code.variant == Variant::Plain).collect()
}

/// The driver loads the newest code that runs on a GPU, so older code is of no use to that GPU.
fn best_for(offered: &[Target], gpu: Version, ptx: bool) -> Vec<Target> {
    let serving = offered.iter().filter(|target| target.arch().ptx == ptx && target.arch().serves(gpu));
    let newest = serving.clone().map(|target| target.code.capability).max();
    serving.filter(|target| Some(target.code.capability) == newest).copied().collect()
}

#[cfg(test)]
mod tests {
    use super::{super::command_line::tests::line, *};
    use crate::{cuda::arch::tests::list, text::join};
    use proptest::prelude::*;

    fn trimmed(flags: &str, wanted: &str, forces: bool) -> String {
        let offered = line(flags).targets(&list("7.5 8.0 8.6 9.0 9.0a")).unwrap();
        let kept = Trim { wanted: list(wanted), forces }.apply(&offered);
        join(kept.iter().map(|target| target.argument().value.split("code=").last().unwrap().to_owned()), " ")
    }

    #[test]
    fn keeps_what_the_gpus_would_load_and_never_nothing() {
        let mamba =
            join([75, 80, 87, 90, 100, 120].map(|n| format!("-gencode arch=compute_{n},code=sm_{n}")), " ");
        let hopper = "-gencode=arch=compute_90a,code=sm_90a";
        let llama = "--generate-code=arch=compute_75,code=[compute_75] --generate-code=arch=compute_80,code=[compute_80] --generate-code=arch=compute_86,code=[sm_86]";
        for (flags, wanted, forces, expected) in [
            (&*mamba, "9.0", false, "sm_90"),
            (&mamba, "8.6 9.0a 12.1", false, "sm_80 sm_90 sm_120"),
            (&mamba, "7.0", false, "sm_75"),
            (&mamba, "7.0 8.6", true, "sm_70 sm_80"),
            (&mamba, "9.0+PTX", false, "sm_90 sm_100 sm_120"),
            (&mamba, "9.0+PTX", true, "sm_90 compute_90"),
            (hopper, "8.0", false, "sm_90a"),
            (hopper, "8.0", true, "sm_90a"),
            (llama, "9.0", false, "compute_80"),
            (llama, "8.9", false, "sm_86"),
            ("-arch=compute_80 -code=sm_80,sm_86,compute_80", "8.9", false, "compute_80 sm_86"),
            ("-arch sm_80", "9.0", true, "sm_90"),
            ("-arch=all", "8.9", false, "sm_86"),
            ("-arch=all-major", "8.9", false, "sm_80"),
            ("a.cu", "8.9", false, ""),
            ("a.cu", "8.9", true, "sm_89"),
        ] {
            assert_eq!(trimmed(flags, wanted, forces), expected, "{flags} for {wanted}");
        }
        for unclear in
            ["-arch=native", "-gencode code=sm_80", "-code=sm_80", "-gencode arch=compute_80,code=new_80"]
        {
            assert_eq!(line(unclear).targets(&[]), None, "{unclear}");
        }
    }

    fn archs() -> impl Strategy<Value = Vec<Arch>> {
        let all = list("7.5 8.0 8.6 8.7 8.9 9.0 9.0a 10.0 10.0f 10.0a 10.3a 12.0 12.1");
        prop::collection::vec(
            (prop::sample::select(all), any::<bool>()).prop_map(|(arch, ptx)| Arch { ptx, ..arch }),
            1..7,
        )
    }

    proptest! {
        #![proptest_config(crate::testing::seeded())]

        #[test]
        fn no_wanted_gpu_loses_its_code_and_the_flags_read_back(offered in archs(), wanted in archs()) {
            let offered: Vec<Target> = offered.iter().map(|arch| Target::of(*arch, if arch.ptx { Form::Ptx } else { Form::Machine })).collect();
            let kept = Trim { wanted: wanted.clone(), forces: false }.apply(&offered);
            prop_assert!(!kept.is_empty() && kept.iter().all(|target| offered.contains(target)));
            let later = wanted.iter().any(|arch| arch.ptx).then_some(Version(12, 1));
            for gpu in wanted.iter().map(|arch| arch.capability).chain(later) {
                let serves = |targets: &[Target]| targets.iter().any(|target| target.arch().serves(gpu));
                prop_assert_eq!(serves(&kept), serves(&offered), "{}", gpu);
            }
            let mut line = line("-arch=sm_52 a.cu");
            line.set_targets(&kept);
            prop_assert_eq!(line.targets(&[]), Some(kept));
        }
    }
}
