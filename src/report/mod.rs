//! What happened during a build, and why it failed if it did.

mod advice;
mod figures;
mod format;
mod html;
mod recorder;
mod summary;

pub use figures::{CacheFigures, Cause, Report};
pub use format::Format;
pub use recorder::{Ending, Recorder};
pub use summary::clock;
