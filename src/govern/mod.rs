//! The governor: it keeps compilers inside the memory and the CPUs that there are.
//!
//! A *stage* is one process of a compile, such as cicc or a linker. The `engine` samples them
//! through an `os` layer, asks the pure `policy` which may run, and learns from them in `history`.
// Windows has no node's governor and no redo, so the code that only they need is unused there.
#![cfg_attr(windows, allow(dead_code))]

mod engine;
pub mod events;
pub mod history;
pub mod model;
pub mod os;
mod policy;
mod recording;
pub mod simulator;

pub use engine::{Engine, USUAL_INTERVALS};
#[cfg(target_os = "linux")]
pub use history::History;
pub use history::past_builds::{Cost, PastBuilds};
pub use os::DiskRoom;
pub use policy::Order;
#[cfg(target_os = "linux")]
pub use policy::Reason;
