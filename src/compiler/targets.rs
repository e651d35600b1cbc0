//! The targets on nvcc's command line.

use super::{
    command_line::{Argument, CommandLine},
    options::Role,
};
use crate::cuda::{
    arch::{Arch, Variant},
    code::{Code, Form},
};
use serde::{Deserialize, Serialize};

pub(super) const ROLES: &[Role] = &[Role::Arch, Role::Code, Role::Gencode];

/// One piece of code that a compile is told to make.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Target {
    pub code: Code,
    /// The virtual architecture that it is compiled from.
    pub(super) from: Code,
}

impl Target {
    fn parse(from: &str, code: &str) -> Option<Self> {
        Some(Self { code: Code::parse(code)?, from: Code { form: Form::Ptx, ..Code::parse(from)? } })
    }

    pub(super) fn of(arch: Arch, form: Form) -> Self {
        Self { code: Code::of(arch, form), from: Code::of(arch, Form::Ptx) }
    }

    /// The numbers that nvcc passes with `-arch` to the two stages that compile this target: cicc, and then ptxas.
    pub fn numbers(self) -> [String; 2] {
        [self.from, self.code].map(Code::number)
    }

    fn argument(self) -> Argument {
        Argument::option("gencode", &format!("arch={},code={}", self.from, self.code))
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
        let mut targets = Vec::new();
        for gencode in self.all(Role::Gencode) {
            let (from, codes) =
                gencode.value.trim_matches('"').strip_prefix("arch=")?.split_once(",code=")?;
            for code in items(codes) {
                targets.push(Target::parse(from, &code)?);
            }
        }
        let codes: Vec<String> = self.all(Role::Code).flat_map(|code| items(&code.value)).collect();
        match self.value(Role::Arch) {
            Some(from) if !codes.is_empty() => {
                for code in codes {
                    targets.push(Target::parse(from, &code)?);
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
                let target = Target::parse(name, name)?;
                targets.extend([target, Target::of(target.from.arch(), Form::Ptx)]);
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

#[cfg(test)]
#[test]
fn targets_that_depend_on_the_machine_or_are_malformed_cannot_be_told() {
    for unclear in
        ["-arch=native", "-gencode code=sm_80", "-code=sm_80", "-gencode arch=compute_80,code=new_80"]
    {
        assert_eq!(super::command_line::tests::line(unclear).targets(&[]), None, "{unclear}");
    }
}
