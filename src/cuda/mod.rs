//! Facts about CUDA: the GPUs, the toolkit, torch, and what an architecture list means.

pub mod arch;
pub mod code;
pub mod gpu;
mod gpu_facts;
mod gpu_names;
pub mod host_compiler;
mod nvml;
pub mod python;
pub mod releases;
pub mod toolkit;
mod visible;

pub use nvml::print_report as print_nvml_report;
