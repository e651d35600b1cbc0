//! What happens during a build, what limited it, and why it failed if it did.

mod advice;
mod charts;
mod containers;
mod diagnosis;
mod disks;
mod figures;
mod format;
mod html;
mod progress;
mod recorder;
mod summary;

#[cfg(target_os = "linux")]
pub use diagnosis::Evidence;
pub use disks::Use;
pub use figures::{CacheFigures, Cause, Diagnosis, Report};
pub use format::Format;
#[cfg(target_os = "linux")]
pub use progress::Tracker;
pub use progress::{Progress, Standing};
pub use recorder::{Ending, Recorder};
pub use summary::clock;
