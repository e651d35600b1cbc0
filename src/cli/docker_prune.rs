//! `docker prune`: what Docker no longer needs, and then the buildx caches that the config names.

use super::support::invocation::{Global, Invocation, Mode};
use crate::{
    docker::{DockerSettings, PruneSettings},
    node::Settings,
};
use anyhow::Result;
use clap::Args;
use std::process::ExitCode;

#[derive(Args)]
pub struct PruneArgs {
    #[command(flatten)]
    prune: PruneSettings,
    /// Leave Docker alone unless the config has [docker.prune], as the timer does
    #[arg(long)]
    if_configured: bool,
    #[command(flatten)]
    mode: Mode,
}

pub fn main(args: PruneArgs, global: &Global) -> Result<ExitCode> {
    let docker =
        DockerSettings { prunes: !args.if_configured, prune: Some(args.prune), ..DockerSettings::default() };
    let flags = Settings { docker, ..Settings::default() };
    Invocation::new("docker prune", flags, args.mode, global)?.run(|node, resources| {
        // From a timer, one user's broken cache must not cancel the rest.
        resources.carry_on_past_failures();
        if node.settings.docker.prunes {
            node.add_prune(resources)?;
        }
        node.add_trims(resources)
    })
}
