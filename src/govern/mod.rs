//! The governor: it keeps compilers inside the memory, the CPUs and the disk space that there are.
//!
//! A *stage* is one process of a compile, such as cicc or a linker. The `driver` samples the stages through an
//! `os` layer. The `engine` follows them, asks the pure `policy` which may run, and learns from them in `history`.
// Windows has no node's governor and no redo, so the code that only they need is unused there.
#![cfg_attr(windows, allow(dead_code))]

mod disks;
mod driver;
mod engine;
pub mod events;
pub mod history;
pub mod model;
pub mod os;
mod policy;
mod recording;
pub mod simulator;

pub use driver::Driver;
#[cfg(target_os = "linux")]
pub use engine::{Engine, EngineSettings};
pub use policy::Order;
#[cfg(target_os = "linux")]
pub use policy::Reason;
