//! What the supervisor needs of the operating system. Both sides have the same names:
//!
//! - `Powers` is what this `run` may do to stages, found out before the build starts.
//! - `WayIn` leads the build's compiles to the wrapper.
//! - `Layer` is the governor's view of the build's processes.
//! - `Build` starts the command, waits for it, and ends it.

#[cfg(target_os = "linux")]
mod linux;
#[cfg(target_os = "linux")]
pub use linux::*;

#[cfg(windows)]
mod windows;
#[cfg(windows)]
pub use windows::*;

pub mod ending;
