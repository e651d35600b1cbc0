//! Says that Docker's resources and the pool exist only on Linux.

use super::request::Request;
use crate::{
    converge::{Change, Ledger, Run},
    failure::refuse,
};
use anyhow::Result;

pub fn add_pruning(_: &mut Run, request: &Request) -> Result<()> {
    if request.wanted.has_linux_parts() {
        refuse!("pools and the docker commands exist only on Linux; leave them out on Windows");
    }
    Ok(())
}

pub fn add_moves(_: &mut Run, _: &Request) -> Result<()> {
    Ok(())
}

pub fn takes_all_space(_: &Request) -> Result<bool> {
    Ok(false)
}

pub fn changes(_: &Ledger) -> Result<Vec<Change>> {
    Ok(Vec::new())
}
