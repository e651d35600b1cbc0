//! `docker move`: Docker's data to another disk.

use super::support::invocation::{Global, Invocation, Mode};
use crate::{
    docker::DockerSettings,
    node::{Node, Settings},
};
use anyhow::Result;
use clap::Args;
use std::path::PathBuf;
use std::process::ExitCode;

#[derive(Args)]
pub struct MoveArgs {
    /// A folder on the other disk, or auto for the disk with the most room [default: the config's]
    #[arg(value_name = "PATH|auto")]
    to: Option<PathBuf>,
    /// Stop running containers rather than refuse
    #[arg(long)]
    stop_containers: bool,
    #[command(flatten)]
    mode: Mode,
}

pub fn main(args: MoveArgs, global: &Global) -> Result<ExitCode> {
    let docker = DockerSettings {
        move_to: args.to,
        stop_containers: args.stop_containers,
        ..DockerSettings::default()
    };
    let flags = Settings { docker, ..Settings::default() };
    Invocation::new("docker move", flags, args.mode, global)?.run(Node::add_docker_move)
}
