//! The command line. Each file here is one command: its flags, a call down, and its output.
//! Nothing else writes to stdout.

mod cache;
mod check;
mod docker_move;
mod docker_prune;
mod docker_release;
mod docker_trim_cache;
mod env;
mod free;
mod govern;
mod manual;
mod maximize;
mod metrics;
mod pool;
mod probe;
mod run;
mod status;
mod support;
mod swap;
mod undo;
mod wait;

use crate::node::config::Source;
use anyhow::Result;
use clap::{
    CommandFactory, FromArgMatches, Parser, Subcommand,
    error::{ContextKind, ContextValue},
};
use std::{path::PathBuf, process::ExitCode};
use support::{examples, exit, guesses, invocation::Global, output, sudo, typed::Typed};

/// Prepares a machine for CUDA builds, and runs them inside the memory there is.
#[derive(Parser)]
#[command(name = "buildprep", version, max_term_width = 100)]
#[command(
    after_help = "To begin, `buildprep probe` shows this machine and `buildprep run -- make` runs a build.\n\
Sizes are binary: 32G, 32GB and \"32 GiB\" are the same.\n\
Exit status: 0 done; 1 failed, or a goal was missed; 2 bad usage or config; 3 refused, with nothing changed;\n\
75 `run --deadline` has work left."
)]
struct Cli {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    global: Global,
}

#[derive(Subcommand)]
enum Command {
    /// The first CI step: free disk, prune, add swap, pool, move Docker, export the variables
    Maximize(Box<maximize::MaximizeArgs>),
    /// Remove toolchains by group, or named paths
    Free(free::FreeArgs),
    /// Block until background deletion ends, and report it
    Wait(wait::WaitArgs),
    /// Bring the total of disk-backed swap (Windows: pagefiles) to SIZE
    Swap(swap::SwapArgs),
    /// Join the spare space of several disks into one filesystem at PATH
    Pool(pool::PoolArgs),
    /// Move and prune Docker's data
    #[command(subcommand)]
    Docker(Docker),
    /// Put back all that can be put back: the governor, runc's wrapper, Docker's data, the pool and swap
    Undo(undo::UndoArgs),
    /// Show what this machine has: CPUs, memory, swap, disks, GPUs, CUDA and Docker
    Probe(probe::ProbeArgs),
    /// Pick the build variables: eval "$(buildprep env)"
    Env(env::EnvArgs),
    /// Run a build with those variables, inside the memory that there is
    Run(Box<crate::run::RunOptions>),
    /// Show which GPUs a wheel, a library or a program can run on
    Check(check::CheckArgs),
    /// Show, trim or clear a compile cache
    #[command(subcommand)]
    Cache(cache::Cache),
    /// Govern every compiler on this machine, in any container
    #[command(subcommand)]
    Govern(govern::Govern),
    /// Show what buildprep has changed here
    Status(status::StatusArgs),
    /// Print Prometheus metrics: free space, swap, GPU health and the last run
    Metrics(metrics::MetricsArgs),
    /// Print a shell's completion script
    Completions {
        /// The shell that will read it
        shell: clap_complete::Shell,
    },
    #[command(hide = true)]
    Man { folder: PathBuf },
    #[command(hide = true)]
    Nvml,
    #[command(hide = true)]
    Sweep {
        #[arg(long)]
        root: PathBuf,
    },
    #[cfg(target_os = "linux")]
    #[command(hide = true)]
    Idle { run_info: String },
}

#[derive(Subcommand)]
enum Docker {
    /// Relocate all of Docker's data, containerd's included
    Move(docker_move::MoveArgs),
    /// Remove build cache and what finished jobs left, and if asked other containers and images
    Prune(docker_prune::PruneArgs),
    /// Delete what a local buildx cache's index no longer reaches
    TrimCache(docker_trim_cache::TrimArgs),
    /// End what `maximize` does for this job's containers, and show what they compiled
    Release(docker_release::ReleaseArgs),
}

/// Runs the command line that this process was given.
pub fn main() -> ExitCode {
    if let Some(status) = intercept() {
        return status;
    }
    let mut definition = definition();
    let words = support::arch_words::joined(std::env::args_os().collect());
    let matches = definition.try_get_matches_from_mut(words).unwrap_or_else(|error| reject(error));
    let Cli { command, mut global } = Cli::from_arg_matches(&matches).unwrap_or_else(|error| error.exit());
    global.typed = Typed::read(&definition, &matches);
    output::start_logging(global.quiet, global.verbose);
    dispatch(command, &global).unwrap_or_else(|error| {
        tracing::error!("{error:#}");
        ExitCode::from(exit::code_for(&error))
    })
}

/// The same program is the wrapper of compilers, of container clients and of runc.
#[cfg(target_os = "linux")]
fn intercept() -> Option<ExitCode> {
    crate::hook::variables::restore_preload();
    crate::containers::intercept().or_else(|| crate::compiler::intercept(crate::containers::around_builder))
}

#[cfg(windows)]
use crate::compiler::intercept;

fn definition() -> clap::Command {
    examples::add_to(Cli::command())
}

/// Exits as clap would, after putting the line that was probably meant in the place of its own tips.
fn reject(mut error: clap::Error) -> ! {
    let typed: Vec<String> = std::env::args_os().skip(1).map(|word| word.to_string_lossy().into()).collect();
    if let Some(line) = guesses::meant(&definition(), &typed)
        && error.use_stderr()
    {
        error.remove(ContextKind::SuggestedSubcommand);
        error.remove(ContextKind::SuggestedArg);
        let tip = format!("did you mean `{}`?", crate::text::printable(&line));
        error.insert(ContextKind::Suggested, ContextValue::StyledStrs(vec![tip.into()]));
    }
    // clap repeats the word that it refuses, which may be a cache's URL with a password.
    let mut logins =
        typed.iter().filter_map(|word| Some(word.split_once("://")?.1.rsplit_once('@')?.0)).peekable();
    if logins.peek().is_some() && error.use_stderr() {
        let hide = |message: String, login: &str| message.replace(&format!("{login}@"), "***@");
        clap::Error::raw(error.kind(), logins.fold(error.to_string(), hide).trim_start_matches("error: "))
            .exit();
    }
    error.exit()
}

fn dispatch(command: Command, global: &Global) -> Result<ExitCode> {
    let config = || Source::read(global.config.as_deref())?.parse();
    let done = |result: Result<()>| result.map(|()| ExitCode::SUCCESS);
    // Under sudo, take on the calling user's environment. `run` keeps the environment that it was
    // called with, and the hidden helper commands do not need the caller's.
    if !matches!(command, Command::Run(_) | Command::Nvml | Command::Sweep { .. }) && !global.elevated {
        sudo::recover_caller();
    }
    match command {
        Command::Maximize(args) => maximize::main(*args, global),
        Command::Free(args) => free::main(args, global),
        Command::Wait(args) => wait::main(args, global),
        Command::Swap(args) => swap::main(args, global),
        Command::Pool(args) => pool::main(args, global),
        Command::Docker(Docker::Move(args)) => docker_move::main(args, global),
        Command::Docker(Docker::Prune(args)) => docker_prune::main(args, global),
        Command::Docker(Docker::TrimCache(args)) => docker_trim_cache::main(args, global),
        Command::Docker(Docker::Release(args)) => done(docker_release::main(&args)),
        Command::Undo(args) => undo::main(args, global),
        Command::Probe(args) => done(probe::main(&args)),
        Command::Env(args) => done(env::main(args, config()?)),
        Command::Run(args) => run::main(*args, config()?),
        Command::Check(args) => done(check::main(&args)),
        Command::Cache(command) => done(cache::main(&command, &config()?)),
        Command::Govern(command) => govern::main(command, global),
        Command::Status(args) => done(status::main(args)),
        Command::Metrics(args) => done(metrics::main(args, config()?)),
        Command::Completions { shell } => done(manual::completions(Cli::command(), shell)),
        Command::Man { folder } => done(manual::man_pages(definition(), &folder)),
        Command::Nvml => done(crate::cuda::print_nvml_report(&mut std::io::stdout())),
        Command::Sweep { root } => {
            done(crate::reclaim::trash::work(&crate::reclaim::System::at(Some(&root))?))
        }
        #[cfg(target_os = "linux")]
        Command::Idle { .. } => done(crate::govern::os::linux::witness::idle()),
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_definition_is_consistent() {
        super::definition().debug_assert();
    }

    #[test]
    fn every_option_is_explained_and_every_example_parses() {
        let mut commands = vec![super::definition()];
        let mut examples = 0;
        while let Some(command) = commands.pop() {
            for option in command.get_arguments().filter(|option| !option.is_hide_set()) {
                assert!(option.get_help().is_some(), "{} of {}", option.get_id(), command.get_name());
            }
            let help = command.get_after_help().map(ToString::to_string).unwrap_or_default();
            for line in help.lines().filter(|line| line.starts_with("    buildprep ")) {
                super::definition().try_get_matches_from(shlex::split(line).unwrap()).expect(line);
                examples += 1;
            }
            commands.extend(command.get_subcommands().filter(|inner| !inner.is_hide_set()).cloned());
        }
        assert!(examples >= 20);
    }
}
