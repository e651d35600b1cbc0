//! `free`: removes toolchains, packages, named paths, a workspace and stale cache files.

pub mod catalogue;
mod expiry;
mod free;
mod links;
pub mod listing;
#[cfg(target_os = "linux")]
pub mod packages;
mod scope;
mod settings;
mod step;
mod system;
mod targets;
pub mod trash;

pub use free::Free;
pub use scope::Scope;
pub use settings::FreeSettings;
pub use system::System;
