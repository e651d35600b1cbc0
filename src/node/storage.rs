//! The resources that only Linux has: Docker's and the pool.

use super::settings::Settings;
use crate::{
    converge::{Change, Convergence, Ledger, permissions::Permissions},
    docker::{DockerMove, Prune, Trim, TrimSettings},
    pool::{self, Pool},
};
use anyhow::Result;

pub fn add_prune(resources: &mut Convergence, settings: &Settings, permissions: Permissions) -> Result<()> {
    resources.add(Prune::new(settings.docker.prune.clone().unwrap_or_default(), permissions));
    Ok(())
}

pub fn add_trim(resources: &mut Convergence, cache: &TrimSettings) -> Result<()> {
    resources.add(Trim::new(cache)?);
    Ok(())
}

pub fn add_pool(resources: &mut Convergence, settings: &Settings, permissions: Permissions) -> Result<()> {
    resources.add(Pool::new(Some(settings.pool.clone()), settings.docker.clone(), permissions));
    Ok(())
}

pub fn add_docker_move(
    resources: &mut Convergence,
    settings: &Settings,
    permissions: Permissions,
) -> Result<()> {
    resources.add(DockerMove::new(settings.docker.move_to.clone(), settings.docker.clone(), permissions));
    Ok(())
}

/// Docker's data may be inside the pool, so it is moved back before the pool is removed.
pub fn add_undo(resources: &mut Convergence, settings: &Settings, permissions: Permissions) {
    resources.add(DockerMove::new(None, settings.docker.clone(), permissions));
    resources.add(Pool::new(None, settings.docker.clone(), permissions));
}

/// A pool is sized by what is free when it is made, so deletion cannot be left for later.
pub fn pool_takes_all_space(settings: &Settings) -> Result<bool> {
    Ok(settings.pool.path.is_some() && pool::disks()?.len() > 1)
}

pub fn changes(ledger: &Ledger) -> Result<Vec<Change>> {
    Ok([Pool::changes(ledger)?, DockerMove::changes(ledger)?].concat())
}
