//! One run of a build: start it, govern it, pass signals on, and end as it ends.

#[cfg(target_os = "linux")]
mod linux;
#[cfg(target_os = "linux")]
pub use linux::{Plan, exit_like, run};

#[cfg(windows)]
mod windows;
#[cfg(windows)]
pub use windows::{Plan, exit_like, run};

mod attempt;
mod carried_profile;
mod command;
pub mod deadline;
mod follower;
mod intent;
pub mod reach;
mod result_guard;
mod tally;
mod verify;

pub use attempt::{Caching, End, attempt};
pub use command::{Build, NotStarted};
pub use intent::{Check, Intent};
