//! How far a build is, and when it will end.

mod estimate;
mod footer;
mod ninja;
mod screen;
mod standing;
#[cfg(all(test, target_os = "linux"))]
mod tests;
mod tracker;
mod trackers;

pub use screen::{Progress, Screen};
pub use standing::Standing;
pub use trackers::Trackers;
