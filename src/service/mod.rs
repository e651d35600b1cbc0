//! The node's governor: one root process that governs every compiler on the machine.
//!
//! It has no socket and takes no requests. It is stopped by a signal, and tells of itself through
//! files that only root can write.

#[cfg(target_os = "linux")]
mod publisher;
#[cfg(target_os = "linux")]
mod resource;
#[cfg(target_os = "linux")]
mod serve;
mod settings;
#[cfg_attr(windows, allow(dead_code))]
mod state;
#[cfg(target_os = "linux")]
mod swapping;

#[cfg(target_os = "linux")]
pub use self::{resource::Governor, serve::serve, state::Terms};
pub use settings::GovernSettings;
pub use state::{State, last_report};
