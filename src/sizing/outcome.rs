//! The result of sizing: variables with their reasons, and the problems that were found.

use super::{
    choices::{ArchPolicy, Choices},
    facts::Facts,
    project::Flag,
    variable::Variable,
};
use crate::cuda::arch::Arch;

#[derive(Debug, Default)]
pub struct Findings {
    /// Advice on what the user has to do, because no variable can do it.
    pub notes: Vec<String>,
    pub warnings: Vec<String>,
    /// Problems that would make the build fail, or its result not run.
    pub conflicts: Vec<String>,
}

#[derive(Debug, Default)]
pub struct Sizing {
    pub variables: Vec<Variable>,
    pub findings: Findings,
    pub compile_memory: u64,
    pub jobs: u32,
    pub raised_jobs: u32,
    pub threads: u32,
    /// The GPUs that the result is meant for. Empty if it is for all of them.
    pub wanted: Vec<Arch>,
    /// The architecture list that the project is given for the `wanted` GPUs.
    pub archs: Vec<Arch>,
    /// `wanted` is from `--arch` or the config, and neither inherited nor automatic.
    pub archs_are_explicit: bool,
    /// The `fit` policy has shortened `archs`.
    pub is_shrunk: bool,
}

impl Sizing {
    /// Whether targets that serve no GPU of `wanted` are to be dropped.
    pub fn enforces_its_list(&self, choices: &Choices) -> bool {
        self.archs_are_explicit && choices.arch_policy != ArchPolicy::Keep
    }

    /// Adds `flag` with its `value` after what the user has in that variable, unless they set it there.
    pub(super) fn add_flag(&mut self, facts: &Facts, flag: &Flag, value: &str, reason: &str) {
        let name = &flag.variable.0;
        let option = flag.text.split('=').next().unwrap_or("");
        let users = facts.inherited.users_part(name);
        if users.split([' ', '=', ':']).any(|word| word == option) {
            return;
        }
        self.append(facts, flag, value, reason);
    }

    /// Like `add_flag`, but adds the flag even if the user has set it. It comes last, so it overrides theirs.
    pub(super) fn append(&mut self, facts: &Facts, flag: &Flag, value: &str, reason: &str) {
        let name = &flag.variable.0;
        let word = format!("{}{value}", flag.text);
        match self.variables.iter_mut().find(|variable| variable.name == *name) {
            Some(variable) => {
                variable.value += &format!(" {word}");
                variable.reason += &format!("; {reason}");
            }
            None => {
                let users = facts.inherited.users_part(name);
                let variable = Variable::picked(name, format!("{users} {word}").trim(), reason);
                self.variables.push(Variable { users_length: users.len(), ..variable });
            }
        }
    }
}
