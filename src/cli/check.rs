//! `check`: which GPUs a wheel, a library or a program can run on.

use super::support::output;
use crate::{
    artifact::{Artifact, Summary},
    cuda::{
        arch::{self, Arch, ArchRequest},
        gpu::Gpu,
        releases,
    },
    failure::{self, refuse, usage},
    text::join,
};
use anyhow::{Result, anyhow};
use clap::Args;
use std::path::{Path, PathBuf};

#[derive(Args)]
pub struct CheckArgs {
    /// Wheels, libraries, archives, objects, programs or folders. Each is judged by itself
    #[arg(required = true, value_name = "PATH")]
    paths: Vec<PathBuf>,
    /// Exit 1 unless each of these GPUs has code to run, as in 8.0,9.0 or H100 or native
    #[arg(long, value_name = "LIST")]
    arch: Option<ArchRequest>,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

pub fn main(args: &CheckArgs) -> Result<()> {
    let known = releases::cuda().gpus();
    let asked = args.arch.as_ref().map(|request| gpus_of(request, &known)).transpose()?;
    let mut summaries = Vec::new();
    for path in &args.paths {
        let mut summary = read(path)?.summary(asked.as_ref().unwrap_or(&known));
        summary.gpus.retain(|gpu| gpu.runs || asked.is_some());
        summaries.push(summary);
    }
    let shortfalls: Vec<String> = summaries.iter().filter_map(Summary::shortfall).collect();
    if args.json {
        output::json(
            &serde_json::json!({ "schema": 1, "ok": shortfalls.is_empty(), "artifacts": summaries }),
        )?;
    } else {
        summaries.iter().try_for_each(print)?;
    }
    failure::all_of(shortfalls.into_iter().map(|shortfall| anyhow!(shortfall)).collect())
}

fn read(path: &Path) -> Result<Artifact> {
    match Artifact::read(path) {
        Ok(artifact) => Ok(artifact),
        Err(error) => usage!("{error:#}; check its name, and that it was built or downloaded whole"),
    }
}

fn gpus_of(request: &ArchRequest, known: &[Arch]) -> Result<Vec<Arch>> {
    if request.all || request.all_major {
        usage!("`all` depends on a toolkit; name the GPUs, or leave --arch out to see all that can run it");
    }
    let mut visible = Vec::new();
    if request.native {
        visible.extend(Gpu::detect().devices.iter().filter_map(|device| device.capability()));
        if visible.is_empty() {
            refuse!(
                "the list asks for the native architecture, and no GPU is visible; name the architectures"
            );
        }
    }
    Ok(arch::gpus_meant(&request.explicit(known, &visible), known))
}

/// GPUs that fare alike share a row.
fn print(summary: &Summary) -> Result<()> {
    output::line(&summary.headline())?;
    let verdicts: Vec<_> = summary.gpus.iter().map(|gpu| (gpu.arch, summary.in_words(gpu))).collect();
    let rows: Vec<[String; 2]> = verdicts
        .chunk_by(|a, b| a.1 == b.1)
        .map(|alike| [format!("  {}", join(alike.iter().map(|(gpu, _)| gpu), " ")), alike[0].1.clone()])
        .collect();
    output::table(&rows)
}
