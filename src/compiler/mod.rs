//! Stands in front of nvcc: this same program, called by the build in nvcc's place.
//!
//! `run` writes its `config` to a file and opens the `wrapper_env` into each build system. Every call
//! of the `wrapper` reads that config, and notes what it did in the `journal`.

mod admission;
mod caching;
mod call;
mod command_line;
mod config;
mod installers;
pub mod journal;
mod makefile;
mod ninja_shim;
mod ninja_shim_windows;
#[cfg(windows)]
mod oom_retry;
mod options;
mod source_name;
mod targets;
mod trim;
mod wrapper;
mod wrapper_env;

pub use command_line::CommandLine;
pub use config::{Deadline, WrapperConfig};
pub use targets::Target;
pub use trim::{Mode, Trim};
pub use wrapper::intercept;
pub use wrapper_env::{UnwrappedTools, WrapperEnv};
