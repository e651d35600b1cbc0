//! The node's governor: one root process that governs every compiler on the machine.
//!
//! It has no socket. It takes signals and requests from root alone, and tells of itself through
//! files that only root can write.

#[cfg(target_os = "linux")]
pub mod jobs;
#[cfg_attr(windows, allow(dead_code))]
mod process_id;
#[cfg(target_os = "linux")]
mod publisher;
#[cfg(target_os = "linux")]
mod reliance;
#[cfg(target_os = "linux")]
mod request;
#[cfg(target_os = "linux")]
mod resource;
#[cfg(target_os = "linux")]
mod serve;
mod settings;
#[cfg_attr(windows, allow(dead_code))]
mod state;
#[cfg(target_os = "linux")]
mod supervisor;
#[cfg(target_os = "linux")]
mod swapping;

#[cfg(target_os = "linux")]
pub use self::{
    resource::{Goal, Governor},
    serve::serve,
    state::Terms,
    supervisor::supervise,
};
pub use settings::GovernSettings;
pub use state::{State, last_report};
