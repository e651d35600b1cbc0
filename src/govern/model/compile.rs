//! A compile: the stages that work on one source of one build.

use std::{path::PathBuf, rc::Rc};

/// A compile has no stage for a moment between two of them, but never for this long.
pub const LONGEST_HANDOVER_SECS: f64 = 1.0;
/// A build that has had no stage for this long is over.
pub const BUILD_OVER_SECS: f64 = 60.0;

/// The path may be another user's, so it is never shown. `Identity::shown_source` is the name to show.
#[derive(Debug, Clone, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct CompileId {
    pub build: Rc<str>,
    /// The source's path. For a link it is the output's.
    pub source: PathBuf,
}
