//! What a subject implements in order to be converged.

use super::ledger::Ledger;
use anyhow::Result;
use serde::Serialize;
use std::{
    fmt::Display,
    path::{Path, PathBuf},
};

#[derive(Debug)]
pub struct Plan<S> {
    pub steps: Vec<S>,
    /// What the user should know about things that are left alone.
    pub notes: Vec<String>,
    /// Each part that could not be planned, with the number of steps that come before it.
    pub obstacles: Vec<(usize, anyhow::Error)>,
    /// Set if the steps settle for less than was asked: the disk, and the bytes that it lacks for the whole.
    pub shortfall: Option<(PathBuf, u64)>,
}

impl<S> Default for Plan<S> {
    fn default() -> Self {
        Self { steps: Vec::new(), notes: Vec::new(), obstacles: Vec::new(), shortfall: None }
    }
}

impl<S> Plan<S> {
    pub fn of(steps: impl IntoIterator<Item = S>) -> Self {
        Self { steps: steps.into_iter().collect(), ..Self::default() }
    }

    pub fn nothing(reason: impl Into<String>) -> Self {
        Self { notes: vec![reason.into()], ..Self::default() }
    }

    /// Takes the result of planning one part. A failure is kept in its place, and planning goes on.
    pub fn attempt<T>(&mut self, part: Result<T>) -> Option<T> {
        part.map_err(|error| self.obstacles.push((self.steps.len(), error))).ok()
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Privilege {
    Unneeded,
    /// Root is better, but the work is still worth trying as the caller if sudo is unavailable.
    Preferred,
    Required,
}

/// Something on the host that can be brought to a wanted state.
pub trait Resource {
    /// One change to the host. A step must be atomic, or leave a state that the next `plan` recognises.
    type Step: Display;
    const NAME: &'static str;
    /// Whether the other steps go ahead in spite of an obstacle or a step that fails.
    const CARRIES_ON: bool = false;

    /// Observes the host and lists what is left to do, changing nothing. Without privilege it
    /// must fail on what it cannot see rather than call it done.
    fn plan(&self, ledger: &Ledger) -> Result<Plan<Self::Step>>;

    /// Records in the ledger whatever undoing the step will need, and then takes it.
    fn apply(&mut self, step: &Self::Step, ledger: &mut Ledger) -> Result<()>;

    fn privilege(&self) -> Privilege {
        Privilege::Required
    }

    /// Whether to skip a step because a goal is already met. This is asked just before each step.
    fn skips(&self, _step: &Self::Step) -> Result<bool> {
        Ok(false)
    }

    /// Fails if a stated goal is missed although no step is left.
    fn verify(&self) -> Result<()> {
        Ok(())
    }

    /// The bytes that its steps have freed so far.
    fn freed(&self) -> u64 {
        0
    }

    /// For a dry run: trims the plan to what would really be done, and says what that would free.
    /// A goal that would be missed becomes an obstacle.
    fn forecast(&self, _plan: &mut Plan<Self::Step>) -> Result<Vec<Gain>> {
        Ok(Vec::new())
    }
}

/// Bytes that a dry run expects to free on the disk mounted at `disk`.
pub struct Gain {
    pub disk: PathBuf,
    pub bytes: u64,
}

/// One thing that `undo` would put back, for `status`.
#[derive(Debug, Clone, Serialize)]
pub struct Change {
    pub resource: &'static str,
    pub path: String,
    pub state: String,
}

impl Change {
    pub fn new(resource: &'static str, path: &Path, state: impl Into<String>) -> Self {
        Self { resource, path: path.display().to_string(), state: state.into() }
    }
}
