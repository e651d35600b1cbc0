//! `metrics`: Prometheus's text format, for a fleet's existing monitoring.

use super::support::{output, sudo};
use crate::{
    cuda::gpu::{Gpu, Status},
    daemon::State,
    failure::refuse,
    host::{self, files},
    node::{Settings, last_run::LastRun},
    text::name_of,
};
use anyhow::Result;
use clap::Args;
use std::path::PathBuf;

/// How the metrics begin, whichever gauge comes first.
const FIRST_WORDS: &str = "# HELP buildprep_";

#[derive(Args)]
pub struct MetricsArgs {
    /// Replace FILE with them, for node_exporter's textfile collector
    #[arg(long, value_name = "FILE")]
    output: Option<PathBuf>,
}

pub fn main(args: MetricsArgs, config: Settings) -> Result<()> {
    // Give up root before loading libraries that the caller chose, and before writing to a path that they named.
    sudo::leave_root()?;
    let Some(file) = args.output.or(config.metrics.file) else { return output::raw(&render()?) };
    if files::is_foreign(&file, FIRST_WORDS)? {
        refuse!(
            "cannot write metrics to {}: something other than buildprep's metrics is there; move it away, or name another file",
            file.display()
        );
    }
    files::write_atomically(&file, &render()?)
}

fn render() -> Result<String> {
    let mut text = String::new();
    let mut gauge = |name: &str, help: &str, samples: Vec<(String, u64)>| {
        if !samples.is_empty() {
            text += &format!("# HELP buildprep_{name} {help}\n# TYPE buildprep_{name} gauge\n");
            text.extend(samples.iter().map(|(labels, value)| format!("buildprep_{name}{labels} {value}\n")));
        }
    };
    let label = |name: &str, value: &str| {
        format!("{{{name}=\"{}\"}}", value.replace('\\', "\\\\").replace('"', "\\\"").replace('\n', "\\n"))
    };
    let one = |value: u64| vec![(String::new(), value)];

    let disks = host::disks()?;
    let by_disk = |figure: fn(&host::Disk) -> u64| {
        disks.iter().map(|disk| (label("mount", &disk.mount.to_string_lossy()), figure(disk))).collect()
    };
    gauge("disk_free_bytes", "Space that an ordinary user can still fill.", by_disk(|disk| disk.free_bytes));
    gauge("disk_total_bytes", "Size of the filesystem.", by_disk(|disk| disk.total_bytes));
    gauge("memory_available_bytes", "Memory that a build could have.", one(host::memory()?.available_bytes));
    let areas = host::swap_areas()?;
    gauge("swap_total_bytes", "All swap.", one(areas.iter().map(|area| area.size_bytes).sum()));
    gauge("swap_used_bytes", "Swap in use.", one(areas.iter().map(|area| area.used_bytes).sum()));

    let gpu = Gpu::detect();
    let working = gpu.devices.iter().filter(|device| device.error.is_none()).count();
    let healthy = matches!(gpu.status, Status::Ok | Status::UnsupportedQuery) && working == gpu.devices.len();
    gauge(
        "gpu_status",
        "1 for the status that probe gives.",
        vec![(label("status", &name_of(&gpu.status)), 1)],
    );
    gauge("gpu_count", "GPUs that answer.", one(working as u64));
    gauge("gpu_healthy", "1 if there are GPUs and all of them answer.", one(healthy.into()));

    let governor = State::read();
    let of_governor =
        |figure: fn(&State) -> usize| governor.iter().flat_map(|state| one(figure(state) as u64)).collect();
    gauge("governor_up", "1 if the node's governor is running.", one(governor.is_some().into()));
    gauge("governor_builds", "Builds that it sees.", of_governor(|state| state.builds.len()));
    gauge("governor_stages_running", "Compiler processes that run.", of_governor(State::running));
    gauge("governor_stages_waiting", "Compiler processes that wait.", of_governor(State::waiting));
    gauge(
        "governor_redone",
        "Compiles that it has started again.",
        of_governor(|state| state.redone as usize),
    );
    gauge(
        "governor_paged_out",
        "Compiles that it has moved to swap.",
        of_governor(|state| state.paged_out as usize),
    );

    let last = LastRun::read();
    let of_last = |figure: fn(&LastRun) -> u64| {
        last.iter().map(|run| (label("command", &run.command), figure(run))).collect()
    };
    gauge(
        "last_run_timestamp_seconds",
        "When the last change ended.",
        of_last(|run| run.time.unsigned_abs()),
    );
    gauge("last_run_success", "1 if it succeeded.", of_last(|run| run.success.into()));
    gauge("last_run_freed_bytes", "What it freed.", of_last(|run| run.freed_bytes));
    Ok(text)
}
