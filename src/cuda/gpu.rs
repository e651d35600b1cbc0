//! The GPUs that a build would see. Having none, or a broken driver, is a result like any other.

pub use super::gpu_facts::{Device, Gpu, Status};
use super::{nvml, visible};
use crate::host::{caller, command};
use std::time::Duration;

/// A cold driver on a node with eight GPUs and no persistence daemon takes several seconds.
const DEFAULT_PATIENCE: Duration = Duration::from_secs(10);

impl Gpu {
    pub fn detect() -> Self {
        let mut gpu = ask_helper();
        if gpu.devices.is_empty()
            && let Some(device) =
                std::fs::read("/proc/device-tree/compatible").ok().and_then(|names| jetson(&names))
        {
            gpu = Self {
                devices: vec![device],
                ..Self::failed(
                    Status::UnsupportedQuery,
                    "NVML is unavailable; this Jetson was recognised from its device tree",
                )
            };
        }
        if let Some(wanted) = caller::var_os("CUDA_VISIBLE_DEVICES")
            && !gpu.devices.is_empty()
        {
            let by_bus = caller::var("CUDA_DEVICE_ORDER").as_deref() == Some("PCI_BUS_ID");
            let wanted = wanted.to_string_lossy();
            let all = std::mem::take(&mut gpu.devices);
            gpu.devices = visible::select(&all, &wanted, by_bus);
            if !by_bus && !gpu.devices.is_empty() && visible::has_numbers(&wanted) {
                gpu.also_possible = all.iter().filter_map(Device::capability).collect();
            }
            if gpu.devices.is_empty() {
                gpu.status = Status::Hidden;
                gpu.detail = Some("CUDA_VISIBLE_DEVICES hides every GPU".into());
            }
        }
        gpu
    }
}

/// NVML's calls have no time limit, and its stub prints a banner, so it runs in another process.
fn ask_helper() -> Gpu {
    let patience =
        caller::var("BUILDPREP_GPU_TIMEOUT").and_then(|text| text.parse::<crate::units::Age>().ok());
    let program =
        std::env::current_exe().ok().filter(|program| program.exists()).unwrap_or("/proc/self/exe".into());
    match command::capture(
        command::user(program).arg("nvml"),
        Some(patience.map_or(DEFAULT_PATIENCE, |age| age.0)),
    ) {
        Ok(output) => nvml::read_report(&output),
        Err(error) if error.is::<command::TimedOut>() => Gpu::failed(
            Status::Timeout,
            "the NVIDIA driver does not answer; see dmesg, or raise BUILDPREP_GPU_TIMEOUT",
        ),
        Err(error) => Gpu::failed(Status::Error, format!("asking NVML failed: {error:#}")),
    }
}

fn jetson(compatible: &[u8]) -> Option<Device> {
    let chips = [
        ("tegra210", "5.3"),
        ("tegra186", "6.2"),
        ("tegra194", "7.2"),
        ("tegra234", "8.7"),
        ("tegra264", "11.0"),
    ];
    let names = String::from_utf8_lossy(compatible);
    let (chip, capability) = chips.into_iter().find(|(chip, _)| names.contains(&format!("nvidia,{chip}")))?;
    Some(Device {
        name: Some(format!("NVIDIA {chip}")),
        compute_capability: Some(capability.into()),
        ..Device::default()
    })
}

#[cfg(test)]
mod tests {
    /// Guards against taking a Jetson to have no CUDA because it has no NVML, as happened in vllm 9728.
    #[test]
    fn a_jetson_is_known_by_its_chip() {
        assert_eq!(
            super::jetson(b"nvidia,p3737-0000\0nvidia,tegra234\0").unwrap().compute_capability.unwrap(),
            "8.7"
        );
        assert_eq!(super::jetson(b"raspberrypi,5\0"), None);
    }
}
