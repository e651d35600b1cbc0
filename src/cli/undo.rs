//! `undo`: puts back what the ledger records.

use super::support::invocation::{Global, Invocation, Mode};
use crate::{docker::DockerSettings, node::Settings};
use anyhow::Result;
use clap::Args;
use std::process::ExitCode;

#[derive(Args)]
pub struct UndoArgs {
    /// Stop running containers if Docker's data has to move
    #[arg(long)]
    stop_containers: bool,
    #[command(flatten)]
    mode: Mode,
}

pub fn main(args: UndoArgs, global: &Global) -> Result<ExitCode> {
    let docker = DockerSettings { stop_containers: args.stop_containers, ..DockerSettings::default() };
    let flags = Settings { docker, ..Settings::default() };
    Invocation::new("undo", flags, args.mode, global)?.run(|node, resources| {
        resources.carry_on_past_failures();
        node.add_undo(resources)
    })
}
