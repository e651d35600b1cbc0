//! Git for Windows has a `link.exe` that makes hard links. Its bash puts that ahead of MSVC's
//! linker on PATH anew in every step, so the cure is to rename it.

use crate::{
    converge::{Change, Ledger, Plan, Resource},
    host::{self, caller},
    tree,
};
use anyhow::Result;
use serde::{Deserialize, Serialize};
use std::{fmt, path::PathBuf};

#[derive(Default, PartialEq, Serialize, Deserialize)]
struct Record {
    is_hidden: bool,
}

pub struct GitLink {
    pub hidden: bool,
}

pub enum Step {
    Hide,
    Restore,
}

fn usual() -> PathBuf {
    host::system_root().join(r"Program Files\Git\usr\bin\link.exe")
}

fn aside() -> PathBuf {
    usual().with_extension("exe.buildprep")
}

impl fmt::Display for Step {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Hide => write!(f, "rename {}, which shadows MSVC's linker", usual().display()),
            Self::Restore => write!(f, "put back {}", usual().display()),
        }
    }
}

impl Resource for GitLink {
    type Step = Step;
    const NAME: &'static str = "git link";

    fn plan(&self, ledger: &Ledger) -> Result<Plan<Step>> {
        Ok(Plan::of(if self.hidden {
            usual().exists().then_some(Step::Hide)
        } else {
            ledger.get::<Record>(Self::NAME)?.is_hidden.then_some(Step::Restore)
        }))
    }

    fn apply(&mut self, step: &Step, ledger: &mut Ledger) -> Result<()> {
        // If both files exist, an upgrade of Git has installed a new `link.exe`, and the renamed copy is stale.
        if usual().exists() && aside().exists() {
            std::fs::remove_file(aside())?;
        }
        match step {
            Step::Hide => {
                ledger.update(Self::NAME, |record: &mut Record| record.is_hidden = true)?;
                tree::rename(&usual(), &aside())
            }
            Step::Restore => {
                if aside().exists() {
                    tree::rename(&aside(), &usual())?;
                }
                ledger.update(Self::NAME, |record: &mut Record| record.is_hidden = false)
            }
        }
    }
}

pub fn changes(ledger: &Ledger) -> Result<Vec<Change>> {
    let is_hidden = ledger.get::<Record>(GitLink::NAME)?.is_hidden;
    Ok(is_hidden.then(|| Change::new(GitLink::NAME, &usual(), "renamed")).into_iter().collect())
}

/// What to tell someone whose MSVC environment would start the wrong `link`.
pub fn warning() -> Option<String> {
    let link = caller::var("VCToolsInstallDir").and(caller::which("link"))?;
    link.with_file_name("msys-2.0.dll").exists().then(|| {
        format!(
            "{} shadows MSVC's linker; build from cmd or PowerShell, or on a disposable runner let `buildprep maximize` rename it",
            link.display()
        )
    })
}

#[cfg(test)]
mod tests {
    #[test]
    fn reads_format_1() {
        assert_eq!(super::changes(&crate::testing::ledger_v1()).unwrap()[0].state, "renamed");
    }
}
