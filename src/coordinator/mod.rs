//! The coordinator: the part of `run` that wrappers ask what to do, and tell what they did.
//!
//! `server` and `conversation` answer them, on threads of its own so that no compile waits for the governor's tick. The `queue` decides
//! which compile starts when, and `turns` keeps the others waiting. `gate` keeps a stage from starting until the governor has seen it.

mod conversation;
#[cfg(target_os = "linux")]
mod gate;
mod queue;
mod server;
mod shared;
mod stores;
#[cfg(test)]
mod tests;
mod turns;

#[cfg(target_os = "linux")]
#[path = "listener_linux.rs"]
mod listener;
#[cfg(windows)]
#[path = "listener_windows.rs"]
mod listener;

#[cfg(target_os = "linux")]
pub use gate::Gate;
pub use listener::scratch_folder;
pub use queue::{Left, Queue, Stop};
pub use server::Coordinator;
pub use stores::Stores;
pub use turns::Turns;
