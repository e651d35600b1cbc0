//! buildprep's interface is its command line; see `buildprep --help`.
//!
//! Imports point down the list below, and no two files import each other. docs/architecture.md says what each folder is for.

mod cli;
#[cfg(all(any(test, fuzzing), target_os = "linux"))]
pub mod fuzzing;

mod run;

mod node;

#[cfg(target_os = "linux")]
mod containers;

mod coordinator;
mod daemon;
mod results;

mod report;

mod compiler;

mod artifact;
mod cache;
mod govern;
#[cfg(target_os = "linux")]
mod hook;
mod sizing;

mod build_tools;
mod cuda;
mod docker;
mod pool;
mod reclaim;
mod swap;

mod converge;
mod host;
mod tree;

mod failure;
mod flags;
#[cfg(test)]
mod testing;
mod text;
mod units;
mod version;

pub use cli::main;
