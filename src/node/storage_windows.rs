//! Says that Docker's resources and the pool exist only on Linux.

use super::settings::Settings;
use crate::{
    converge::{Change, Convergence, Ledger, permissions::Permissions},
    docker::TrimSettings,
    failure::refuse,
};
use anyhow::Result;

pub use self::{add_prune as add_docker_move, add_prune as add_pool};

fn linux_only() -> Result<()> {
    refuse!("pools and the docker commands exist only on Linux; leave them out on Windows")
}

pub fn add_prune(_: &mut Convergence, _: &Settings, _: Permissions) -> Result<()> {
    linux_only()
}

pub fn add_trim(_: &mut Convergence, _: &TrimSettings) -> Result<()> {
    linux_only()
}

pub fn add_undo(_: &mut Convergence, _: &Settings, _: Permissions) {}

pub fn pool_takes_all_space(_: &Settings) -> Result<bool> {
    Ok(false)
}

pub fn changes(_: &Ledger) -> Result<Vec<Change>> {
    Ok(Vec::new())
}
