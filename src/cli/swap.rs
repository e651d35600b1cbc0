//! `swap`: swap files, zram and pagefiles.

use super::support::invocation::{Global, Invocation, Mode};
use crate::{
    node::{Node, Settings},
    swap::SwapSettings,
};
use anyhow::Result;
use clap::Args;
use std::process::ExitCode;

#[derive(Args)]
pub struct SwapArgs {
    #[command(flatten)]
    swap: SwapSettings,
    #[command(flatten)]
    mode: Mode,
}

pub fn main(args: SwapArgs, global: &Global) -> Result<ExitCode> {
    let flags = Settings { swap: args.swap, ..Settings::default() };
    let mut invocation = Invocation::new("swap", flags, args.mode, global)?;
    invocation.node.permissions.let_administrator_shrink_swap();
    invocation.warn_of_unused_swap_options();
    invocation.run(Node::add_swap)
}
