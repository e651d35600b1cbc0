//! Whether this `run` governs, and whether a job count may rely on that.

use crate::host::{caller, processes};

/// Holds the process number of the `run` that governs, for any `run` inside its build.
pub const GOVERNOR_VARIABLE: &str = "BUILDPREP_GOVERNOR";
/// Compile servers that a build uses if they are already running, out of the governor's reach. A server
/// that the build starts itself is in the build's job object, and is governed.
const SERVERS: &[&str] = &["sccache", "msbuild"];

pub struct Powers {
    pub governs: bool,
    /// An outer `run` governs this build, and enforces only its own limits.
    pub is_inner_run: bool,
}

impl Powers {
    pub fn probe(wants_to_govern: bool) -> Self {
        let outer = caller::var(GOVERNOR_VARIABLE).and_then(|pid| pid.parse().ok());
        let is_inner_run = outer.and_then(processes::start_time).is_some();
        Self { governs: wants_to_govern && !is_inner_run, is_inner_run }
    }

    /// Why no governor can be relied on to hold the build's compilers, if that is so.
    pub fn why_ungoverned(&self) -> Option<String> {
        if self.is_inner_run {
            return Some("an outer `buildprep run` governs this build, and knows only its own limits".into());
        }
        let server =
            processes::running_programs().into_iter().find(|name| SERVERS.contains(&name.as_str()))?;
        Some(format!(
            "{server} is already running, and would compile out of this command's reach; stop it first"
        ))
    }
}
