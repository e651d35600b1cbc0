//! What is wanted of a machine: the settings, and the resources that they stand for, in order.

pub mod config;
#[cfg(windows)]
mod git_link;
#[cfg_attr(windows, path = "governor_windows.rs")]
mod governor;
pub mod last_run;
pub mod probe;
pub mod requirement;
mod resources;
mod settings;
#[cfg_attr(windows, path = "storage_windows.rs")]
mod storage;
pub mod variables;

pub use resources::{Node, SAY_HOW_MUCH_SWAP};
pub use settings::{EnvSettings, Settings};
