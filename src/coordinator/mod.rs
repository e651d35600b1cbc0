//! The coordinator: the part of `run` that wrappers ask what to do, and tell what they did.
//!
//! `server` answers them, on threads of its own so that no compile waits for the governor's tick. `admission` decides
//! what still fits before a deadline. `gate` keeps a stage from starting until the governor has seen it.

mod admission;
#[cfg(target_os = "linux")]
mod gate;
mod server;
#[cfg(test)]
mod tests;

#[cfg(target_os = "linux")]
#[path = "listener_linux.rs"]
mod listener;
#[cfg(windows)]
#[path = "listener_windows.rs"]
mod listener;

pub use admission::Deadline;
#[cfg(target_os = "linux")]
pub use gate::Gate;
pub use listener::scratch_folder;
pub use server::Coordinator;
