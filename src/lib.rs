//! buildprep's interface is its command line; see `buildprep --help`.
//!
//! Imports point down only: `cli`, then the subjects, then `converge`, `tree` and `host`.

mod cli;

mod cuda;
#[cfg(target_os = "linux")]
mod docker;
mod govern;
#[cfg(windows)]
mod linker;
#[cfg(target_os = "linux")]
mod pool;
mod reclaim;
#[cfg(target_os = "linux")]
mod relocate;
mod sizing;
mod swap;

mod converge;
mod host;
mod tree;

mod failure;
#[cfg(test)]
mod testing;
mod text;
mod units;
mod version;

pub use cli::main;
