//! What is wanted of a machine: the settings, and the resources that they stand for, in order.

pub mod config;
#[cfg(windows)]
mod git_link;
#[cfg(target_os = "linux")]
mod governor;
pub mod last_run;
pub mod probe;
pub mod requirement;
mod resources;
mod respelling;
mod settings;
pub mod variables;

pub use resources::{Node, SAY_HOW_MUCH_SWAP};
pub use settings::{EnvSettings, Settings};
