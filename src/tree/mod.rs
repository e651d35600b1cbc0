//! Measures, deletes and copies folder trees in parallel, without ever leaving them.
//!
//! Every path given here is absolute, and no symlink or junction in it is followed.

#[cfg(target_os = "linux")]
mod linux;
#[cfg(target_os = "linux")]
pub use linux::*;

#[cfg(windows)]
mod windows;
#[cfg(windows)]
pub use windows::*;

mod failures;
mod findings;
mod queue;

#[cfg(target_os = "linux")]
pub use findings::Usage;
pub use findings::{FileUse, Found};
