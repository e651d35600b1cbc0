//! What happens during a build, what limited it, and why it failed if it did.
//!
//! The `Recorder` reads the governor's events. `Report::new` joins what it kept with the build's `Outcome`.
//! Nothing here steers a build.

mod advice;
mod charts;
mod containers;
mod diagnosis;
mod disks;
mod figures;
mod format;
mod html;
mod outcome;
mod progress;
mod recorder;
#[cfg(all(test, target_os = "linux"))]
mod snapshot_tests;
mod summary;
mod timeline;

pub use diagnosis::Evidence;
pub use figures::{CacheFigures, Cause, Report, Status};
pub use format::Format;
pub use outcome::{Outcome, Subject};
pub use progress::{Progress, Standing};
pub use recorder::Recorder;
pub use summary::clock;
