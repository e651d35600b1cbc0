//! Where a build stands, in figures and in words.

use crate::{report::summary::roughly, text::count};
use serde::{Deserialize, Serialize};

/// The fields are keys of `govern status --json`.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Standing {
    pub files_done: usize,
    pub files_total: Option<usize>,
    /// The total is that of an earlier build, or has files that may be left out.
    pub total_is_a_guess: bool,
    pub seconds_left: Option<u64>,
}

impl Standing {
    pub fn files(&self) -> String {
        match self.files_total {
            Some(total) if self.total_is_a_guess => {
                format!("{} of about {}", self.files_done, count(total, "file"))
            }
            Some(total) => format!("{} of {}", self.files_done, count(total, "file")),
            None => format!("{} done of an unknown total", count(self.files_done, "file")),
        }
    }

    /// The time left in words, or `None` if the total is unknown or every file is done.
    pub fn time_left(&self) -> Option<String> {
        self.files_total.filter(|total| self.files_done < *total).map(|_| match self.seconds_left {
            Some(seconds) => format!("about {} left", roughly(seconds as f64)),
            None => "time left not known yet".into(),
        })
    }
}

impl std::fmt::Display for Standing {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.write_str(&crate::text::join([self.files()].into_iter().chain(self.time_left()), ", "))
    }
}
