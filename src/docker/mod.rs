//! Docker: where its data is, pruning it, trimming buildx caches, and moving its data.

#[cfg(target_os = "linux")]
pub mod api;
#[cfg(target_os = "linux")]
mod cache;
#[cfg(target_os = "linux")]
mod endpoint;
#[cfg(target_os = "linux")]
pub mod engine;
#[cfg(target_os = "linux")]
mod layout;
#[cfg(target_os = "linux")]
mod prune;
#[cfg(target_os = "linux")]
mod queries;
#[cfg(target_os = "linux")]
pub mod relocate;
mod settings;

#[cfg(target_os = "linux")]
pub use self::{
    cache::Trim,
    layout::{Layout, configured_roots},
    prune::Prune,
    queries::{facts, image_size, shares_this_kernel},
    relocate::DockerMove,
};
pub use settings::{DockerSettings, PruneSettings, TrimSettings};
