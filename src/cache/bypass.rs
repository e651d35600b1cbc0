//! Why a compile is run without the cache.

use serde::{Deserialize, Serialize};

/// The names are keys of a report, and stay as they are however the details are worded.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum BypassReason {
    UnsupportedCommand,
    UnknownToolchain,
    UnlistedHeaders,
    /// A source gives another object each time, or reads a file that no list names.
    UncacheableSource,
    InputChanged,
    IoError,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Bypass {
    pub reason: BypassReason,
    pub detail: String,
}

impl BypassReason {
    pub fn with(self, error: impl Into<anyhow::Error>) -> Bypass {
        Bypass { reason: self, detail: format!("{:#}", error.into()) }
    }
}
