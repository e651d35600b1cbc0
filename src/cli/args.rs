//! The commands. Options that the config can set too are in `options`.

use super::{
    commands::require::Requirement,
    formats::Format,
    options::{EnvOptions, FreeOptions, PoolOptions, PruneOptions, SwapOptions, Switch, TrimOptions},
};
use crate::units::{Age, Size};
use clap::{Args, Parser, Subcommand};
use std::{ffi::OsString, path::PathBuf};

/// Prepares a machine for CUDA builds, and runs them inside the memory there is.
#[derive(Parser)]
#[command(name = "buildprep", version, max_term_width = 100)]
#[command(after_help = "Sizes are binary: 32G, 32GB and \"32 GiB\" are the same.\n\
Exit status: 0 done; 1 failed, or a goal was missed; 2 bad usage or config; 3 refused, with nothing changed.")]
pub struct Cli {
    #[command(subcommand)]
    pub command: Command,
    /// Read settings from FILE [default: /etc/buildprep.toml]
    #[arg(long, global = true, value_name = "FILE", help_heading = "Global options")]
    pub config: Option<PathBuf>,
    /// Log only warnings and errors
    #[arg(short, long, global = true, help_heading = "Global options")]
    pub quiet: bool,
    /// Also log each program that is run
    #[arg(short, long, global = true, help_heading = "Global options")]
    pub verbose: bool,
    /// This is the run that buildprep started through sudo.
    #[arg(long, hide = true)]
    pub elevated: bool,
}

#[derive(Subcommand)]
pub enum Command {
    #[command(flatten)]
    Change(Box<Change>),
    /// Show what this machine has: CPUs, memory, swap, disks, GPUs, CUDA and Docker
    Probe(ProbeArgs),
    /// Pick the build variables: eval "$(buildprep env)"
    Env(EnvArgs),
    /// Run a build with those variables, inside the memory that there is
    Run(RunArgs),
    /// Show what buildprep has changed here
    Status {
        /// Print JSON
        #[arg(long)]
        json: bool,
        /// Report on the system mounted at DIR
        #[arg(long, value_name = "DIR")]
        root: Option<PathBuf>,
    },
    /// Print Prometheus metrics: free space, swap, GPU health and the last run
    Metrics {
        /// Replace FILE with them, for node_exporter's textfile collector
        #[arg(long, value_name = "FILE")]
        output: Option<PathBuf>,
    },
    /// Print a shell's completion script
    Completions { shell: clap_complete::Shell },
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
    Idle,
}

#[derive(Subcommand)]
pub enum Change {
    /// The first CI step: free disk, prune, add swap, pool, move Docker, export the variables
    Maximize(Box<MaximizeArgs>),
    /// Remove toolchains by group, or named paths
    Free {
        #[command(flatten)]
        options: FreeOptions,
        /// Show each group's size and what its removal breaks; change nothing
        #[arg(long)]
        list: bool,
        #[command(flatten)]
        mode: Mode,
    },
    /// Block until background deletion ends, and report it
    Wait {
        /// Return as soon as SIZE is free
        #[arg(long, value_name = "SIZE")]
        free: Option<Size>,
        /// Wait for the system mounted at DIR
        #[arg(long, value_name = "DIR")]
        root: Option<PathBuf>,
        #[command(flatten)]
        mode: Mode,
    },
    /// Bring the total of disk-backed swap (Windows: pagefiles) to SIZE
    Swap {
        /// The total wanted, such as 32G [default: the config's]
        size: Option<Size>,
        /// The file, or a folder for it [default: a second disk with room, else the root disk]
        #[arg(long)]
        path: Option<PathBuf>,
        #[command(flatten)]
        options: SwapOptions,
        #[command(flatten)]
        mode: Mode,
    },
    /// Join the spare space of several disks into one filesystem at PATH
    Pool {
        /// Its content is kept [default: the config's]
        path: Option<PathBuf>,
        #[command(flatten)]
        options: PoolOptions,
        /// Stop running containers if Docker's data has to move
        #[arg(long)]
        stop_containers: bool,
        #[command(flatten)]
        mode: Mode,
    },
    /// Move and prune Docker's data
    #[command(subcommand)]
    Docker(Docker),
    /// Put back all that can be put back: Docker's data, the pool and swap
    Undo {
        /// Stop running containers if Docker's data has to move
        #[arg(long)]
        stop_containers: bool,
        #[command(flatten)]
        mode: Mode,
    },
}

#[derive(Subcommand)]
pub enum Docker {
    /// Relocate all of Docker's data, containerd's included
    Move {
        /// A folder on the other disk, or auto for the disk with the most room [default: the config's]
        #[arg(value_name = "PATH|auto")]
        to: Option<PathBuf>,
        /// Stop running containers rather than refuse
        #[arg(long)]
        stop_containers: bool,
        #[command(flatten)]
        mode: Mode,
    },
    /// Remove old stopped containers, dangling images, build cache and orphaned builders
    Prune {
        #[command(flatten)]
        options: PruneOptions,
        #[command(flatten)]
        mode: Mode,
    },
    /// Delete what a local buildx cache's index no longer reaches
    TrimCache {
        /// The folder given to --cache-to type=local,dest=
        #[arg(value_name = "DIR")]
        folder: PathBuf,
        #[command(flatten)]
        options: TrimOptions,
        #[command(flatten)]
        mode: Mode,
    },
}

#[derive(Args, Clone, Copy)]
#[command(next_help_heading = "Mode")]
pub struct Mode {
    /// Print the plan; change nothing
    #[arg(long)]
    pub dry_run: bool,
    /// Print the result as JSON
    #[arg(long)]
    pub json: bool,
    /// This machine ends with the job, as a GitHub-hosted runner does
    #[arg(long, switch())]
    pub disposable: Option<bool>,
}

#[derive(Args)]
pub struct MaximizeArgs {
    #[command(flatten, next_help_heading = "Freeing disk")]
    pub free: FreeOptions,

    /// Bring the total of swap to SIZE
    #[arg(long, value_name = "SIZE", help_heading = "Swap")]
    pub swap: Option<Size>,
    /// The swap file, or a folder for it
    #[arg(long, value_name = "PATH", help_heading = "Swap")]
    pub swap_path: Option<PathBuf>,
    #[command(flatten, next_help_heading = "Swap")]
    pub swap_options: SwapOptions,

    /// Join the disks' spare space at PATH
    #[arg(long, value_name = "PATH", help_heading = "Pool")]
    pub pool: Option<PathBuf>,
    #[command(flatten, next_help_heading = "Pool")]
    pub pool_options: PoolOptions,

    /// Move Docker's data there
    #[arg(long, value_name = "PATH|auto", help_heading = "Docker")]
    pub docker_to: Option<PathBuf>,
    /// Stop running containers if Docker's data has to move
    #[arg(long, help_heading = "Docker")]
    pub stop_containers: bool,
    /// Docker waits for this run, as at boot: do not prune, and start it only to move it
    #[arg(long, help_heading = "Docker")]
    pub before_docker: bool,
    /// Prune as `docker prune` does; the next four imply it
    #[arg(long, help_heading = "Docker")]
    pub docker_prune: bool,
    /// Prune unused tagged images too
    #[arg(long, alias = "all", help_heading = "Docker")]
    pub docker_all: bool,
    /// Prune unused volumes too
    #[arg(long, alias = "volumes", help_heading = "Docker")]
    pub docker_volumes: bool,
    /// Never prune what has such a name
    #[arg(long, value_name = "PATTERN", value_delimiter = ',', help_heading = "Docker")]
    pub docker_keep: Vec<String>,
    /// Prune only what is older than AGE
    #[arg(long, value_name = "AGE", help_heading = "Docker")]
    pub older_than: Option<Age>,

    #[command(flatten, next_help_heading = "Build variables")]
    pub env: EnvOptions,
    /// Pick and export no variables
    #[arg(long, help_heading = "Build variables")]
    pub no_env: bool,
    #[command(flatten)]
    pub mode: Mode,
}

#[derive(Args)]
pub struct ProbeArgs {
    /// Print JSON
    #[arg(long)]
    pub json: bool,
    /// Print the JSON Schema of --json
    #[arg(long)]
    pub schema: bool,
    /// Exit 1 unless there is at least: gpu[=COUNT], gpu-memory=SIZE, arch=8.0, driver[=535],
    /// cuda[=12.4], cpus=N, memory=SIZE, swap=SIZE, disk[:PATH]=SIZE, docker
    #[arg(long, value_name = "WHAT", value_delimiter = ',')]
    pub require: Vec<Requirement>,
}

#[derive(Args)]
pub struct EnvArgs {
    #[command(flatten)]
    pub options: EnvOptions,
    /// How to write them [default: sh; on Windows, powershell]
    #[arg(long, ignore_case = true)]
    pub format: Option<Format>,
    /// The same as --format json
    #[arg(long, conflicts_with = "format")]
    pub json: bool,
}

#[derive(Args)]
pub struct RunArgs {
    #[command(flatten)]
    pub options: EnvOptions,
    /// Use the safe fixed job count, and pause nothing
    #[arg(long)]
    pub no_govern: bool,
    /// Lower the build's CPU and I/O priority
    #[arg(long)]
    pub nice: bool,
    /// Keep learned peaks in FILE [default: ~/.cache/buildprep/profile.json]
    #[arg(long, value_name = "FILE")]
    pub profile: Option<PathBuf>,
    /// Run the whole command up to N more times if it runs out of memory
    #[arg(long, value_name = "N", default_value_t = 0)]
    pub retry_on_oom: u8,
    /// Write a report: a page if FILE ends in .html, else JSON. May be repeated
    #[arg(long, value_name = "FILE")]
    pub report: Vec<PathBuf>,
    /// Add a label to the report. May be repeated
    #[arg(long, value_name = "KEY=VALUE", value_parser = label)]
    pub label: Vec<(String, String)>,
    /// Add the size of this Docker image, after the build, to the report
    #[arg(long, value_name = "NAME")]
    pub image: Option<String>,
    /// The build, after --
    #[arg(required = true, trailing_var_arg = true)]
    pub command: Vec<OsString>,
}

fn label(text: &str) -> Result<(String, String), &'static str> {
    let (key, value) = text
        .split_once('=')
        .filter(|(key, _)| !key.trim().is_empty())
        .ok_or("write it like framework=vllm")?;
    Ok((key.trim().into(), value.into()))
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_definition_is_consistent() {
        <super::Cli as clap::CommandFactory>::command().debug_assert();
    }
}
