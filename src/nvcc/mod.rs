//! Stands in front of nvcc: this same program, called by the build in nvcc's place.
//!
//! `run` writes its `orders` to a file and opens the `entrances` into each build system. Every call
//! of the `wrapper` reads those orders, and notes what it did in the `journal`.

mod admission;
mod caching;
mod command_line;
mod entrances;
mod installers;
pub mod journal;
mod makefile;
mod ninja_double;
mod ninja_shim;
#[cfg(windows)]
mod oom_retry;
mod options;
mod orders;
mod targets;
mod trim;
mod wrapper;

pub use command_line::CommandLine;
pub use entrances::{Entrances, UnwrappedTools};
pub use orders::{Deadline, Orders};
pub use targets::Target;
pub use trim::{Mode, Trim};
pub use wrapper::intercept;
