//! `docker trim-cache`: one local buildx cache.

use super::support::invocation::{Global, Invocation, Mode};
use crate::{
    docker::TrimSettings,
    node::{Node, Settings},
};
use anyhow::Result;
use clap::Args;
use std::process::ExitCode;

#[derive(Args)]
pub struct TrimArgs {
    #[command(flatten)]
    cache: TrimSettings,
    #[command(flatten)]
    mode: Mode,
}

pub fn main(args: TrimArgs, global: &Global) -> Result<ExitCode> {
    let mut invocation = Invocation::new("docker trim-cache", Settings::default(), args.mode, global)?;
    // The config's caches belong to `docker prune` and `maximize`.
    invocation.node.settings.docker.caches = vec![args.cache];
    invocation.run(Node::add_trims)
}
