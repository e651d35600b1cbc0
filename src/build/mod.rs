//! One run of a build: start it, govern it, pass signals on, and end as it ends.

#[cfg(target_os = "linux")]
mod linux;
#[cfg(target_os = "linux")]
pub use linux::{Plan, exit_like, run};

#[cfg(windows)]
mod windows;
#[cfg(windows)]
pub use windows::{Plan, exit_like, run};

mod command;
pub use command::{Build, NotStarted, Onlooker};
