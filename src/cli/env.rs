//! `env`: prints the build variables.

use super::support::{formats::Format, output, sudo};
use crate::{
    node::{
        EnvSettings, Settings,
        variables::{self, Use},
    },
    sizing::MEMORY_VARIABLE,
    units::{GIB, MIB},
};
use anyhow::Result;
use clap::Args;

#[derive(Args)]
pub struct EnvArgs {
    #[command(flatten)]
    pub env: EnvSettings,
    /// How to write them [default: sh; on Windows, powershell]
    #[arg(long, ignore_case = true)]
    pub format: Option<Format>,
    /// The same as --format json
    #[arg(long, conflicts_with = "format")]
    pub json: bool,
}

pub fn main(args: EnvArgs, config: Settings) -> Result<()> {
    sudo::leave_root()?;
    let settings = Settings { env: args.env, ..Settings::default() }.over(config);
    let native = if cfg!(windows) { Format::Powershell } else { Format::Sh };
    let format = if args.json { Format::Json } else { args.format.unwrap_or(native) };
    let picked = variables::pick(&settings, Use::Shell)?;
    let mut variables = picked.variables();
    let memory = picked.facts.memory;
    // Whole GiB, so that a build argument does not differ, and void the layer cache, on every run.
    let mebibytes = if memory < 4 * GIB { memory / MIB } else { memory / GIB * 1024 };
    if matches!(format, Format::DockerRun | Format::DockerBuild) {
        variables.push((MEMORY_VARIABLE.into(), format!("{mebibytes}M")));
    }
    let text = format.write(&variables)?;
    if format == Format::DockerRun {
        // The limit keeps a runaway build from taking the host with it; swap stays open to it.
        output::raw(&format!(
            "--memory={mebibytes}m --memory-swap=-1 --shm-size={}m ",
            (mebibytes / 2).clamp(64, 64 << 10)
        ))?;
    }
    output::raw(&text)
}
