//! buildprep's interface is its command line; see `buildprep --help`.
//!
//! Imports point down only: `cli`, `node`, `build`, `daemon`, `report`, `results`, then the subjects, then `converge`, `tree` and `host`.

mod cli;
#[cfg(all(any(test, fuzzing), target_os = "linux"))]
pub mod fuzzing;
mod node;

mod build;
mod daemon;
mod report;
mod results;

mod artifact;
mod cache;
mod cuda;
mod docker;
mod govern;
#[cfg(windows)]
mod linker;
mod ninja;
mod nvcc;
mod pool;
mod reclaim;
mod sizing;
mod swap;

mod converge;
mod host;
mod permissions;
mod tree;

mod failure;
mod flags;
mod secrets;
#[cfg(test)]
mod testing;
mod text;
mod units;
mod version;

pub use cli::main;
