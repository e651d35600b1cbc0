//! The loop itself, for one resource.

use super::{
    checkpoint::checkpoint,
    ledger::Ledger,
    resource::{Gain, Plan, Privilege, Resource},
};
use crate::{
    failure::{self, Failure},
    text::join,
    units::Size,
};
use anyhow::{Result, anyhow, ensure};
use serde::{Deserialize, Serialize};
use std::path::Path;

/// What was done to one resource or, in a dry run, would be.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct ResourceOutcome {
    #[serde(rename = "resource")]
    pub name: String,
    pub steps: Vec<String>,
    pub notes: Vec<String>,
    /// Only in a dry run: what a real run would refuse, or fail at.
    pub refusals: Vec<Refusal>,
    /// Whether any step was begun. A step that then failed is not in `steps`, yet may have changed something.
    #[serde(skip)]
    pub(super) was_touched: bool,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Refusal {
    /// How many of the resource's steps come before it.
    pub after_steps: usize,
    pub message: String,
}

/// Waits until the given number of extra bytes is free on a disk. Returns false if nothing is freeing space.
pub type MoreSpace<'a> = &'a dyn Fn(&Path, u64) -> Result<bool>;

/// A resource with its step type hidden, so that different ones can share a list.
pub trait Task {
    fn name(&self) -> &'static str;
    fn privilege(&self) -> Privilege;
    fn freed(&self) -> u64;
    /// The steps that a real run would begin with, or the reason why it would take none.
    fn preview(&self, ledger: &Ledger) -> Result<ResourceOutcome>;
    /// The whole plan, and its first refusal. `gains` holds what the earlier tasks would free.
    fn dry_run(&self, ledger: &Ledger, gains: &mut Vec<Gain>) -> (ResourceOutcome, Result<()>);
    fn converge(
        &mut self,
        ledger: &mut Ledger,
        outcome: &mut ResourceOutcome,
        more_space: MoreSpace,
    ) -> Result<()>;
}

impl<R: Resource> Task for R {
    fn name(&self) -> &'static str {
        R::NAME
    }

    fn privilege(&self) -> Privilege {
        Resource::privilege(self)
    }

    fn freed(&self) -> u64 {
        Resource::freed(self)
    }

    fn preview(&self, ledger: &Ledger) -> Result<ResourceOutcome> {
        let plan = self.plan(ledger)?;
        if !R::CARRIES_ON || plan.steps.is_empty() {
            first_of(plan.obstacles)?;
        }
        if plan.steps.is_empty() {
            self.verify()?;
        }
        let steps = plan.steps.iter().map(R::Step::to_string).collect();
        Ok(ResourceOutcome { name: R::NAME.into(), steps, notes: plan.notes, ..ResourceOutcome::default() })
    }

    fn dry_run(&self, ledger: &Ledger, gains: &mut Vec<Gain>) -> (ResourceOutcome, Result<()>) {
        let mut outcome = ResourceOutcome { name: R::NAME.into(), ..ResourceOutcome::default() };
        let freed_on =
            |disk: &Path| gains.iter().filter(|gain| gain.disk == disk).map(|gain| gain.bytes).sum::<u64>();
        let planned = self.plan(ledger);
        let covered = shortage(&planned).filter(|(disk, missing)| freed_on(disk) >= *missing);
        if let Some((_, missing)) = covered {
            outcome.steps.push(format!("go ahead, with {} of the space freed above", Size(missing)));
            return (outcome, Ok(()));
        }
        let obstacles = match planned {
            Ok(mut plan) => {
                let forecast = self.forecast(&mut plan);
                gains.extend(plan.attempt(forecast).unwrap_or_default());
                outcome.steps = plan.steps.iter().map(R::Step::to_string).collect();
                outcome.notes = plan.notes;
                plan.obstacles
            }
            Err(error) => vec![(0, error)],
        };
        outcome.refusals.extend(obstacles.iter().map(|(place, error)| Refusal {
            after_steps: outcome.steps.len().min(*place),
            message: format!("{error:#}"),
        }));
        (outcome, first_of(obstacles))
    }

    fn converge(
        &mut self,
        ledger: &mut Ledger,
        outcome: &mut ResourceOutcome,
        more_space: MoreSpace,
    ) -> Result<()> {
        let plan = loop {
            let planned = self.plan(ledger);
            match shortage(&planned) {
                Some((disk, missing)) if more_space(disk, missing)? => {}
                _ => break planned?,
            }
        };
        if !R::CARRIES_ON && !plan.obstacles.is_empty() {
            return first_of(plan.obstacles);
        }
        let mut errors: Vec<_> = plan.obstacles.into_iter().map(|(_, error)| error).collect();
        outcome.notes = plan.notes;
        for step in &plan.steps {
            if self.skips(step)? {
                continue;
            }
            tracing::info!("{step}");
            checkpoint();
            outcome.was_touched = true;
            // A failed step may have changed something, so it is never a clean refusal.
            match self.apply(step, ledger).map_err(|error| anyhow!("cannot {step}: {error:#}")) {
                Ok(()) => outcome.steps.push(step.to_string()),
                Err(error) if R::CARRIES_ON => errors.push(error),
                Err(error) => return Err(error),
            }
        }
        if outcome.was_touched {
            checkpoint();
            errors.extend(confirm(self, ledger, &mut outcome.notes).err());
        }
        errors.extend(self.verify().err());
        failure::all_of(errors)
    }
}

/// Observes again, and requires that nothing is left to do.
fn confirm<R: Resource>(resource: &R, ledger: &Ledger, notes: &mut Vec<String>) -> Result<()> {
    let mut left = resource.plan(ledger)?;
    left.steps.retain(|step| !resource.skips(step).unwrap_or(false));
    ensure!(
        left.steps.is_empty(),
        "{} did not take effect; still to do: {}",
        R::NAME,
        join(&left.steps, "; ")
    );
    left.notes.retain(|note| !notes.contains(note));
    notes.extend(left.notes);
    // A resource that carries on has reported its obstacles from the first plan.
    if R::CARRIES_ON { Ok(()) } else { first_of(left.obstacles) }
}

fn first_of(obstacles: Vec<(usize, anyhow::Error)>) -> Result<()> {
    obstacles.into_iter().next().map_or(Ok(()), |(_, error)| Err(error))
}

/// The disk and the bytes that stand between a plan, or its refusal, and all that was asked for.
fn shortage<S>(planned: &Result<Plan<S>>) -> Option<(&Path, u64)> {
    match planned {
        Ok(plan) => plan.shortfall.as_ref().map(|(disk, missing)| (disk.as_path(), *missing)),
        Err(error) => match error.downcast_ref() {
            Some(Failure::Shortage { disk, missing, .. }) => Some((disk, *missing)),
            _ => None,
        },
    }
}
