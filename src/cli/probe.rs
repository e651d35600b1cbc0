//! `probe`: read-only facts.

use super::support::{output, sudo};
use crate::{
    node::{probe::Probe, requirement::Requirement},
    text::join,
    units::Size,
};
use anyhow::{Result, bail};
use clap::Args;
use schemars::generate::SchemaSettings;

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

pub fn main(args: &ProbeArgs) -> Result<()> {
    sudo::leave_root()?;
    if args.schema {
        return output::json(
            &SchemaSettings::draft2020_12().for_serialize().into_generator().into_root_schema_for::<Probe>(),
        );
    }
    let probe = Probe::take()?;
    if args.json { output::json(&probe) } else { output::table(&rows(&probe)) }?;
    let unmet: Vec<String> =
        args.require.iter().filter_map(|requirement| requirement.unmet_by(&probe)).collect();
    if !unmet.is_empty() {
        bail!("{}", unmet.join("\n"));
    }
    Ok(())
}

fn rows(probe: &Probe) -> Vec<[String; 2]> {
    let or_unknown = |value: &Option<String>| value.clone().unwrap_or("unknown".into());
    let optional = |name: &str, bytes: Option<u64>| {
        bytes.map_or(String::new(), |bytes| format!(", {name} {}", Size(bytes)))
    };
    let host = &probe.host;
    let memory = &probe.memory;
    let gpu = &probe.gpu;
    let kind = host
        .container
        .as_ref()
        .map_or_else(|| crate::text::name_of(&host.kind), |runtime| format!("container ({runtime})"));
    let limits = optional("limit", memory.limit_bytes) + &optional("commit limit", memory.commit_limit_bytes);
    let mut rows = vec![
        ("host", format!("{} {}, {kind}", host.os, host.arch)),
        ("cpus", probe.cpu.usable.to_string()),
        (
            "memory",
            format!("{} available of {}{limits}", Size(memory.available_bytes), Size(memory.total_bytes)),
        ),
    ];
    rows.extend(probe.swap.areas.is_empty().then(|| ("swap", "none".to_owned())));
    rows.extend(probe.swap.areas.iter().map(|area| {
        (
            "swap",
            format!("{} at {}, {} used", Size(area.size_bytes), area.path.display(), Size(area.used_bytes)),
        )
    }));
    rows.extend(probe.disks.iter().map(|disk| {
        let holds =
            if disk.paths.is_empty() { String::new() } else { format!("; holds {}", disk.paths.join(", ")) };
        (
            "disk",
            format!(
                "{} free of {} at {} ({}, {}){holds}",
                Size(disk.free_bytes),
                Size(disk.total_bytes),
                disk.mount.display(),
                disk.device,
                disk.filesystem
            ),
        )
    }));
    rows.extend(
        gpu.detail.iter().map(|detail| ("gpu", format!("{}: {detail}", crate::text::name_of(&gpu.status)))),
    );
    rows.extend(gpu.devices.iter().map(|device| match &device.error {
        Some(error) => ("gpu", format!("{}: {error}", device.index)),
        None => (
            "gpu",
            format!(
                "{}: {}, architecture {}{}",
                device.index,
                or_unknown(&device.name),
                or_unknown(&device.compute_capability),
                optional("memory", device.memory_total_bytes)
            ),
        ),
    }));
    rows.extend(gpu.driver_version.iter().map(|version| {
        ("driver", format!("{version}, for CUDA up to {}", or_unknown(&gpu.cuda_driver_version)))
    }));
    rows.push((
        "cuda",
        probe.cuda.version.as_ref().map_or("none".into(), |version| {
            format!("{version} at {}; builds {}", or_unknown(&probe.cuda.path), join(&probe.cuda.archs, " "))
        }),
    ));
    rows.push((
        "docker",
        probe.docker.as_ref().map_or("none".into(), |docker| match &docker.version {
            Some(version) => format!(
                "{version}, {}, data in {}",
                or_unknown(&docker.storage_driver),
                docker.data_roots.join(" and ")
            ),
            None => docker.status.to_owned(),
        }),
    ));
    rows.into_iter().map(|(name, text)| [name.into(), text]).collect()
}
