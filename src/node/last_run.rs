//! What `status` and `metrics` tell of the last change.

use crate::{
    host::{self, files},
    units::{KIB, Size},
};
use serde::{Deserialize, Serialize};
use std::{
    fmt,
    path::PathBuf,
    time::{Duration, UNIX_EPOCH},
};

/// The last change that root made or tried since boot.
#[derive(Serialize, Deserialize)]
pub struct LastRun {
    pub command: String,
    pub time: i64,
    pub success: bool,
    pub freed_bytes: u64,
}

fn last_run_file() -> PathBuf {
    host::runtime_folder().join("last-run.json")
}

impl LastRun {
    /// A failure to write it is no reason to fail the command.
    pub fn save(&self) {
        let text = serde_json::to_string(self).map_err(Into::into);
        if let Err(error) = text.and_then(|text| files::write_atomically(&last_run_file(), &text)) {
            tracing::debug!("{error:#}");
        }
    }

    pub fn read() -> Option<Self> {
        serde_json::from_str(&files::read_text(&last_run_file(), KIB).ok()??).ok()
    }
}

impl fmt::Display for LastRun {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let time =
            humantime::format_rfc3339_seconds(UNIX_EPOCH + Duration::from_secs(self.time.unsigned_abs()));
        write!(
            f,
            "{} {} at {time}, freeing {}",
            self.command,
            if self.success { "succeeded" } else { "failed" },
            Size(self.freed_bytes)
        )
    }
}
