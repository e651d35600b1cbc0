//! Arguments, config, sudo and output. Nothing else writes to stdout.

mod args;
mod commands;
mod config;
#[cfg(target_os = "linux")]
mod elevate;
mod formats;
mod github;
mod options;
mod output;

use crate::{failure::Failure, govern::NotStarted};
use anyhow::Result;
use args::{Cli, Command};
use clap::Parser;
use std::process::ExitCode;

/// Runs the command line that this process was given.
pub fn main() -> ExitCode {
    let cli = Cli::parse();
    output::start_logging(cli.quiet, cli.verbose);
    dispatch(cli).unwrap_or_else(|error| {
        tracing::error!("{error:#}");
        ExitCode::from(exit_code(&error))
    })
}

fn dispatch(cli: Cli) -> Result<ExitCode> {
    use commands::{change, env, manual, metrics, probe, run, status};
    let config = || config::Source::read(cli.config.as_deref());
    // `run` keeps whatever it was called with, and the helpers have no use for a caller.
    if !matches!(cli.command, Command::Run(_) | Command::Nvml | Command::Sweep { .. }) && !cli.elevated {
        recover_caller();
    }
    match cli.command {
        Command::Change(command) => return change::main(*command, cli.config.as_deref(), cli.elevated),
        Command::Run(args) => return run::main(args, &config()?.parse()?),
        Command::Probe(args) => leave_root().and_then(|()| probe::main(&args)),
        Command::Env(args) => {
            let config = config()?.parse()?;
            leave_root().and_then(|()| env::main(args, &config))
        }
        Command::Status { json, root } => status::main(json, root.as_deref()),
        Command::Metrics { output } => metrics::main(output, &config()?.parse()?),
        Command::Completions { shell } => manual::completions(shell),
        Command::Man { folder } => manual::man_pages(&folder),
        Command::Nvml => crate::cuda::print_nvml_report(&mut std::io::stdout()),
        Command::Sweep { root } => crate::reclaim::trash::work(&crate::reclaim::System::at(Some(&root))?),
        #[cfg(target_os = "linux")]
        Command::Idle => crate::govern::idle(),
    }
    .map(|()| ExitCode::SUCCESS)
}

fn exit_code(error: &anyhow::Error) -> u8 {
    match error.downcast_ref() {
        Some(Failure::Usage(_)) => 2,
        Some(Failure::Refused(_) | Failure::Shortage { .. }) => 3,
        None => error.downcast_ref().map_or(1, NotStarted::exit_code),
    }
}

fn recover_caller() {
    #[cfg(target_os = "linux")]
    if let Some(environment) = crate::host::users::environment_before_sudo() {
        crate::host::caller::adopt(environment);
    }
}

/// From here on, a run under sudo has only its caller's rights.
fn leave_root() -> Result<()> {
    #[cfg(target_os = "linux")]
    crate::host::users::become_caller()?;
    Ok(())
}
