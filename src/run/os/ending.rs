//! What both systems say of a build that has ended.

use crate::{govern::history::History, report::Evidence};
use std::time::Duration;

/// How long a build has to end by itself once it has been told to. GitHub's runner allows 7.5 s in all.
pub const GRACE: Duration = Duration::from_secs(5);

pub struct Ending {
    pub signal: Option<i32>,
    pub cpu_secs: f64,
    pub evidence: Evidence,
    /// All of its compiles were a daemon's, where no governor reaches.
    pub has_escaped: bool,
    /// What was learned in its own processes, and in any containers that are known to be its own.
    pub histories: Vec<History>,
    pub notes: Vec<String>,
}
