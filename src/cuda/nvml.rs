//! Both ends of the helper process that talks to NVML.

use super::gpu_facts::{Device, Gpu, Status};
use nvml_wrapper::{Nvml, error::NvmlError};

/// The prefix that sets the helper's JSON line apart from whatever the library prints.
const MARK: &str = "buildprep-nvml ";

/// NVML_ERROR_GPU_NOT_FOUND, which nvml-wrapper has no name for.
const GPU_NOT_FOUND: u32 = 28;

/// Other paths to try for NVML, when the library that the loader finds is missing or does not work.
const OTHER_PLACES: &[&str] = if cfg!(windows) {
    &[r"C:\Program Files\NVIDIA Corporation\NVSMI\nvml.dll"]
} else {
    &["/usr/lib/wsl/lib/libnvidia-ml.so.1"]
};

pub fn print_report(out: &mut impl std::io::Write) -> anyhow::Result<()> {
    let others = || OTHER_PLACES.iter().find_map(|path| Nvml::builder().lib_path(path.as_ref()).init().ok());
    let gpu = match Nvml::init().or_else(|error| others().ok_or(error)) {
        // Skip NVML's shutdown: it takes milliseconds, and the exit of this process cleans up anyway.
        Ok(nvml) => describe(&std::mem::ManuallyDrop::new(nvml)),
        Err(error) => explain(&error),
    };
    Ok(writeln!(out, "\n{MARK}{}", serde_json::to_string(&gpu)?)?)
}

pub fn read_report(output: &str) -> Gpu {
    let report = output.lines().find_map(|line| serde_json::from_str::<Gpu>(line.strip_prefix(MARK)?).ok());
    let says_stub =
        output.lines().any(|line| !line.starts_with(MARK) && line.to_lowercase().contains("stub"));
    match report {
        Some(gpu) if says_stub && gpu.devices.is_empty() => Gpu::failed(
            Status::StubLibrary,
            "the toolkit's stub NVML was loaded; take its stubs folder out of LD_LIBRARY_PATH",
        ),
        Some(gpu) => gpu,
        None => Gpu::failed(Status::Error, "NVML ended without an answer"),
    }
}

fn explain(error: &NvmlError) -> Gpu {
    match error {
        NvmlError::LibloadingError(_) | NvmlError::LibraryNotFound => {
            Gpu::failed(Status::NoLibrary, "no NVIDIA driver is installed")
        }
        NvmlError::DriverNotLoaded => Gpu::failed(Status::NoDriver, "the NVIDIA kernel module is not loaded"),
        NvmlError::LibRmVersionMismatch => Gpu::failed(
            Status::VersionMismatch,
            "the NVIDIA library and kernel module differ; reboot to finish the upgrade",
        ),
        NvmlError::NoPermission => {
            Gpu::failed(Status::NoPermission, "this user may not open the NVIDIA devices")
        }
        NvmlError::UnexpectedVariant(GPU_NOT_FOUND) => Gpu::failed(Status::NoGpu, "the driver finds no GPU"),
        NvmlError::Unknown => Gpu::failed(
            Status::Error,
            "NVML gives an unknown error; a container that has lost its GPUs needs restarting",
        ),
        other => Gpu::failed(Status::Error, other.to_string()),
    }
}

fn describe(nvml: &Nvml) -> Gpu {
    let devices: Vec<Device> = match nvml.device_count() {
        Ok(count) => (0..count).map(|index| device(nvml, index)).collect(),
        Err(error) => return explain(&error),
    };
    let partial = |device: &Device| {
        device.error.is_none() && (device.compute_capability.is_none() || device.memory_total_bytes.is_none())
    };
    let verdict = if devices.is_empty() {
        explain(&NvmlError::UnexpectedVariant(GPU_NOT_FOUND))
    } else if devices.iter().all(|device| device.error.is_some()) {
        Gpu::failed(Status::Error, "no GPU can be opened")
    } else if devices.iter().any(partial) {
        Gpu::failed(Status::UnsupportedQuery, "a GPU does not tell its memory or compute capability")
    } else {
        Gpu { status: Status::Ok, ..Gpu::default() }
    };
    Gpu {
        driver_version: nvml.sys_driver_version().ok(),
        cuda_driver_version: nvml
            .sys_cuda_driver_version()
            .ok()
            .map(|number| format!("{}.{}", number / 1000, number % 1000 / 10)),
        devices,
        ..verdict
    }
}

fn device(nvml: &Nvml, index: u32) -> Device {
    let handle = match nvml.device_by_index(index) {
        Ok(handle) => handle,
        Err(error) => return Device { index, error: Some(error.to_string()), ..Device::default() },
    };
    let partitioned = handle.mig_mode().is_ok_and(|mode| mode.current == 1);
    let instances = if partitioned { handle.mig_device_count().unwrap_or(0) } else { 0 };
    Device {
        index,
        name: handle.name().ok(),
        uuid: handle.uuid().ok(),
        compute_capability: handle
            .cuda_compute_capability()
            .ok()
            .map(|found| format!("{}.{}", found.major, found.minor)),
        memory_total_bytes: handle.memory_info().ok().map(|memory| memory.total).filter(|total| *total > 0),
        mig_uuids: (0..instances)
            .filter_map(|at| handle.mig_device_by_index(at).and_then(|instance| instance.uuid()).ok())
            .collect(),
        error: None,
    }
}
