//! One piece of compiled GPU code, and which GPUs the driver can load it on.

use super::arch::{Arch, Variant};
use crate::version::Version;
use serde::{Deserialize, Serialize};
use std::fmt;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Form {
    Machine,
    /// Becomes machine code at link time.
    Lto,
    /// The driver compiles PTX at load time, for this GPU or a later one.
    Ptx,
}

impl Form {
    /// What nvcc writes before the architecture's number.
    fn prefix(self) -> &'static str {
        match self {
            Self::Machine => "sm",
            Self::Lto => "lto",
            Self::Ptx => "compute",
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Code {
    pub capability: Version,
    pub variant: Variant,
    pub form: Form,
}

impl Code {
    pub fn of(arch: Arch, form: Form) -> Self {
        Self { capability: arch.capability, variant: arch.variant, form }
    }

    /// nvcc's name for it, such as `sm_90a`. The other spellings that people may type are errors to nvcc.
    pub fn parse(name: &str) -> Option<Self> {
        let (prefix, number) = name.split_once('_')?;
        let form = [Form::Machine, Form::Lto, Form::Ptx].into_iter().find(|form| form.prefix() == prefix)?;
        Some(Self::of(Arch::parse(number)?, form)).filter(|code| code.number() == number)
    }

    pub fn arch(self) -> Arch {
        Arch { capability: self.capability, variant: self.variant, ptx: self.form == Form::Ptx }
    }

    /// The architecture as nvcc numbers it, such as `90a`.
    pub fn number(self) -> String {
        self.capability.packed() + self.arch().suffix()
    }

    pub fn serves(self, gpu: Version) -> bool {
        self.arch().serves(gpu)
    }
}

impl fmt::Display for Code {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}_{}", self.form.prefix(), self.number())
    }
}
