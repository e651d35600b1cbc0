//! `pool`: several disks as one.

use super::support::invocation::{Global, Invocation, Mode};
use crate::{
    docker::DockerSettings,
    node::{Node, Settings},
    pool::PoolSettings,
};
use anyhow::Result;
use clap::Args;
use std::process::ExitCode;

#[derive(Args)]
pub struct PoolArgs {
    #[command(flatten)]
    pool: PoolSettings,
    /// Stop running containers if Docker's data has to move
    #[arg(long)]
    stop_containers: bool,
    #[command(flatten)]
    mode: Mode,
}

pub fn main(args: PoolArgs, global: &Global) -> Result<ExitCode> {
    let docker = DockerSettings { stop_containers: args.stop_containers, ..DockerSettings::default() };
    let flags = Settings { pool: args.pool, docker, ..Settings::default() };
    Invocation::new("pool", flags, args.mode, global)?.run(Node::add_pool)
}
