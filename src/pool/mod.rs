//! `pool`: joins the spare space of several disks into one filesystem, and moves a folder onto it.

#[cfg(target_os = "linux")]
mod plan;
#[cfg(target_os = "linux")]
mod resource;
mod settings;
#[cfg(target_os = "linux")]
mod volume;

#[cfg(target_os = "linux")]
pub use resource::{Pool, disks};
pub use settings::PoolSettings;
