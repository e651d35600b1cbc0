//! Carries out any command that changes the host, with no more privilege than it needs.

use super::{
    outcome::{Outcome, Snapshot},
    output,
    typed::Typed,
};
use crate::{
    converge::{Convergence, Privilege},
    failure::{self, Failure},
    flags::Switch,
    host::{self, lock::Lock},
    node::{Node, Settings, config::Source, last_run::LastRun},
    reclaim::trash,
};
use anyhow::Result;
use clap::Args;
use std::{
    path::{Path, PathBuf},
    process::ExitCode,
};

const NO_PRIVILEGE: &str = if cfg!(windows) {
    "needs elevation; run it from an administrator's prompt"
} else {
    "needs root, and sudo is missing or said no; run it as root, or allow this user to sudo without a password"
};

#[cfg(target_os = "linux")]
use super::elevate::through_sudo as as_root;

#[cfg(windows)]
fn as_root(_: &Source) -> Result<Option<Outcome>> {
    Ok(None)
}

/// The flags that come before a command, or after any.
#[derive(Args)]
pub struct Global {
    /// Read settings from FILE [default: /etc/buildprep.toml]
    #[arg(long, global = true, value_name = "FILE", help_heading = "Global options")]
    pub config: Option<PathBuf>,
    /// Log only warnings and errors
    #[arg(short, long, global = true, help_heading = "Global options")]
    pub quiet: bool,
    /// Also log each program that is run
    #[arg(short, long, global = true, help_heading = "Global options")]
    pub verbose: bool,
    /// This is the run that buildprep started through sudo.
    #[arg(long, hide = true)]
    pub elevated: bool,
    #[arg(skip)]
    pub typed: Typed,
}

#[derive(Args, Clone, Copy)]
#[command(next_help_heading = "Mode")]
pub struct Mode {
    /// Print the plan; change nothing
    #[arg(long)]
    pub dry_run: bool,
    /// Print the result as JSON
    #[arg(long)]
    pub json: bool,
    /// This machine ends with the job, as a GitHub-hosted runner does
    #[arg(long, switch())]
    pub disposable: Option<bool>,
}

/// One call of a command that changes the host.
pub struct Invocation {
    /// The command's name. It is used only in messages, and in what `status` tells of the last run.
    name: &'static str,
    pub node: Node,
    pub mode: Mode,
    /// This process was started through sudo, and reports to the one that started it.
    pub is_elevated: bool,
    pub(super) config: Source,
    pub(super) typed: Typed,
}

impl Invocation {
    pub fn new(name: &'static str, flags: Settings, mode: Mode, global: &Global) -> Result<Self> {
        let config = match global.elevated {
            #[cfg(target_os = "linux")]
            true => super::elevate::receive()?,
            _ => Source::read(global.config.as_deref())?,
        };
        let node = Node::new(Settings { disposable: mode.disposable, ..flags }.over(config.parse()?))?;
        Ok(Self { name, node, mode, is_elevated: global.elevated, config, typed: global.typed.clone() })
    }

    /// The whole of a command that only converges the resources which `choose` adds.
    pub fn run(&self, choose: impl FnOnce(&Node, &mut Convergence) -> Result<()>) -> Result<ExitCode> {
        let mut resources = Convergence::default();
        choose(&self.node, &mut resources)?;
        let outcome = self.carry_out(resources, self.begin()?)?;
        self.record(&outcome);
        self.print(&outcome)
    }

    /// Notes how the machine is before any change.
    pub fn begin(&self) -> Result<Outcome> {
        Ok(Outcome::new(self.mode.dry_run, Snapshot::take(&self.node.system)?))
    }

    pub fn carry_out(&self, mut resources: Convergence, mut outcome: Outcome) -> Result<Outcome> {
        let ledger = || self.node.ledger();
        let result = if self.mode.dry_run {
            ledger().and_then(|ledger| {
                let (bytes, first_refusal) = resources.dry_run(&ledger);
                outcome.freed_bytes = bytes;
                first_refusal
            })
        } else if host::is_root() || resources.privilege() == Privilege::Unneeded {
            self.apply(&mut resources)
        } else {
            // What cannot even be seen without privilege is left for root to judge.
            match ledger().and_then(|ledger| resources.has_work(&ledger)) {
                Ok(false) => Ok(()),
                Err(error) if failure::is_final(&error) => Err(error),
                _ => match as_root(&self.config)? {
                    Some(elevated) => return Ok(elevated),
                    None if resources.privilege() == Privilege::Preferred => self.apply(&mut resources),
                    None => Err(Failure::Refused(format!("{} {NO_PRIVILEGE}", self.name)).into()),
                },
            }
        };
        outcome.finish(resources, result, &self.node.system)?;
        Ok(outcome)
    }

    fn apply(&self, resources: &mut Convergence) -> Result<()> {
        let system = &self.node.system;
        let _lock = if system.is_foreign {
            Some(Lock::take(&system.root)?)
        } else {
            host::is_root().then(|| Lock::take(&host::runtime_folder().join("lock"))).transpose()?
        };
        // Load the ledger only under the lock, so that it includes what the lock's previous holder did.
        let mut ledger = self.node.ledger()?;
        resources.apply(&mut ledger, &|disk: &Path, missing| trash::wait_for_space(system, disk, missing))
    }

    /// Saves this run's result for `status` and `metrics` to show.
    pub fn record(&self, outcome: &Outcome) {
        if host::is_root() && !self.mode.dry_run && !self.node.system.is_foreign {
            let success = outcome.error.is_none();
            let freed_bytes = outcome.freed_bytes;
            LastRun { command: self.name.into(), time: host::now(), success, freed_bytes }.save();
        }
    }

    pub fn print(&self, outcome: &Outcome) -> Result<ExitCode> {
        if self.is_elevated {
            output::json(outcome).map(|()| ExitCode::SUCCESS)
        } else {
            outcome.print(self.mode.json)
        }
    }
}
