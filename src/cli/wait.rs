//! `wait`: blocks until background deletion ends.

use super::support::invocation::{Global, Invocation, Mode};
use crate::{
    converge::Convergence,
    host,
    node::Settings,
    reclaim::{FreeSettings, trash},
    units::Size,
};
use anyhow::Result;
use clap::Args;
use std::path::PathBuf;
use std::process::ExitCode;

#[derive(Args)]
pub struct WaitArgs {
    /// Return as soon as SIZE is free
    #[arg(long, value_name = "SIZE")]
    free: Option<Size>,
    /// Wait for the system mounted at DIR
    #[arg(long, value_name = "DIR")]
    root: Option<PathBuf>,
    #[command(flatten)]
    mode: Mode,
}

pub fn main(args: WaitArgs, global: &Global) -> Result<ExitCode> {
    let free = FreeSettings {
        remove: Some(vec!["none".into()]),
        free: args.free,
        root: args.root,
        ..FreeSettings::default()
    };
    let flags = Settings { free: free.clone(), ..Settings::default() };
    let mut invocation = Invocation::new("wait", flags, args.mode, global)?;
    // `wait` finishes the deletion that a killed worker left, and must not start any that the config names.
    invocation.node.settings.free = free;
    let mut resources = Convergence::default();
    invocation.node.add_free(&mut resources)?;

    let system = &invocation.node.system;
    let before = invocation.begin()?;
    if !args.mode.dry_run {
        trash::wait(system, || {
            args.free.map_or(Ok(false), |goal| Ok(host::space(&system.root)?.free >= goal.0))
        })?;
    }
    let mut outcome = invocation.carry_out(resources, before)?;
    if let Some(progress) = trash::progress(system) {
        outcome.freed_bytes = progress.freed_bytes;
        outcome.background = Some(progress);
    }
    invocation.record(&outcome);
    invocation.print(&outcome)
}
