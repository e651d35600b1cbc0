//! The compile cache of one run: where it is, and what is done to it before and after the build.

use super::tally::Tally;
use crate::{
    cache::{
        Limits, Shard, Store,
        remote::{Location, Remote},
    },
    coordinator::Stores,
    failure::usage,
    host::caller,
    text::join,
    units::{GIB, Size},
};
use anyhow::Result;
use std::{
    path::{Path, PathBuf},
    time::{Duration, SystemTime},
};

pub const DEFAULT_CACHE_BYTES: u64 = 10 * GIB;
/// Names a cache for every `run` that is given none, as the action's `cache` does for a job's later steps.
pub const CACHE_VARIABLE: &str = "BUILDPREP_CACHE";

/// In that variable, it stands for `--cache-read-only`.
pub const READ_ONLY_WORD: &str = "--read-only";

/// The cache, and the options that need one.
#[derive(Clone)]
pub struct Caching {
    pub folder: PathBuf,
    pub remote: Option<Location>,
    pub is_read_only: bool,
    pub size_bytes: u64,
    pub shard: Option<Shard>,
    pub ends_at: Option<SystemTime>,
}

pub enum Place {
    Folder(PathBuf),
    Remote(Location),
}

impl Place {
    pub fn parse(named: &Path) -> Result<Self> {
        if let Some(location) = Location::parse(&named.to_string_lossy())? {
            return Ok(Self::Remote(location));
        }
        // A config file and a CI input have no shell to expand the tilde.
        let in_home = named.strip_prefix("~").ok().and_then(|rest| Some(caller::home()?.join(rest)));
        Ok(Self::Folder(std::path::absolute(in_home.as_deref().unwrap_or(named))?))
    }
}

/// The places that the variable names, and whether it says to write nothing.
pub fn named_by_variable() -> (Vec<PathBuf>, bool) {
    let words = caller::var(CACHE_VARIABLE).and_then(|value| shlex::split(&value)).unwrap_or_default();
    let (flags, places): (Vec<_>, Vec<_>) = words.into_iter().partition(|word| word == READ_ONLY_WORD);
    (places.into_iter().map(Into::into).collect(), !flags.is_empty())
}

/// Where the default profile, the hook and the records of trimmed objects are kept.
pub fn lasting_folder() -> Option<PathBuf> {
    // Under `sudo -E` the home is the caller's, where root should leave nothing.
    if crate::host::is_root() && caller::var("SUDO_UID").is_some_and(|uid| uid != "0") {
        return None;
    }
    let caches = caller::path("XDG_CACHE_HOME").or_else(|| Some(caller::home()?.join(".cache")))?;
    // The wrappers are told of it as text.
    Some(caches.join("buildprep")).filter(|folder| folder.to_str().is_some())
}

/// The folder and the remote store among the places that were named.
pub fn sort_places(named: &[PathBuf]) -> Result<(Option<PathBuf>, Option<Location>)> {
    let (mut folder, mut remote) = (None, None);
    for place in named {
        let is_second = match Place::parse(place)? {
            Place::Folder(path) => folder.replace(path).is_some(),
            Place::Remote(location) => remote.replace(location).is_some(),
        };
        if is_second {
            usage!("--cache takes at most one folder and one URL; leave the other out");
        }
    }
    Ok((folder, remote))
}

impl Caching {
    /// Call this before any thread is started.
    pub fn open(&self) -> Result<Stores> {
        let folder = Store::create(&self.folder)?;
        let remote =
            self.remote.clone().map(|location| Remote::open(location, self.is_read_only)).transpose()?;
        if let Some(shard) = self.shard {
            folder.check_that_it_can_be_written()?;
            remote.as_ref().map(|remote| remote.check_that_it_can_be_written(shard)).transpose()?;
        }
        Ok(Stores { folder, remote })
    }

    /// Keeps a `run` inside this one's build from writing where this one may not.
    pub fn variable_for_inner_runs(&self) -> Option<(String, String)> {
        let named = caller::var(CACHE_VARIABLE).unwrap_or_default();
        self.is_read_only.then(|| (CACHE_VARIABLE.into(), format!("{named} {READ_ONLY_WORD}")))
    }

    pub fn in_words(&self) -> Vec<String> {
        let verb = if self.is_read_only { "take objects from" } else { "share objects through" };
        let lines = [
            Some(format!(
                "would keep up to {} of objects in {}",
                Size(self.size_bytes),
                self.folder.display()
            )),
            self.remote.as_ref().map(|location| join(["would", verb, &location.to_string()], " ")),
            self.shard.map(|shard| format!("would compile only shard {shard}")),
            self.ends_at.map(|end| format!("would stop at {}", humantime::format_rfc3339_seconds(end))),
        ];
        lines.into_iter().flatten().collect()
    }

    /// Waits for the last uploads, and then trims the folder.
    pub fn close(&self, stores: &Stores, tally: &mut Tally, started: SystemTime, was_signalled: bool) {
        if let Some(remote) = &stores.remote {
            // GitHub's runner allows a cancelled step 7.5 s in all, and a deadline keeps back 15.
            let until_the_deadline = self.ends_at.map(|end| {
                end.duration_since(SystemTime::now()).unwrap_or_default() + Duration::from_secs(5)
            });
            let usual = Duration::from_secs(if was_signalled { 2 } else { 120 });
            let not_uploaded =
                remote.finish(until_the_deadline.map_or(usual, |left| left.min(usual)), self.shard.is_some());
            tally.not_stored += if self.shard.is_some() { not_uploaded } else { 0 };
            tally.figures.remote = Some(remote.figures());
        }
        let _ = stores.folder.put_last_build(&tally.figures);
        let to_size = Limits { bytes: Some(self.size_bytes), unused_for: None };
        // What a shard or a deadline has stored is all that it has made, and a later run needs it.
        let must_keep_its_own = stores.remote.is_none() && (self.shard.is_some() || self.ends_at.is_some());
        let (deleted, _) = stores.folder.trim(to_size, must_keep_its_own);
        let is_too_small = deleted.most_recent_use.is_some_and(|last_used| last_used >= started);
        if must_keep_its_own && deleted.most_recent_use.is_some() {
            let earlier = Limits {
                bytes: None,
                unused_for: started.elapsed().ok().map(|age| age + Duration::from_secs(1)),
            };
            stores.folder.trim(if is_too_small { earlier } else { to_size }, false);
        }
        if is_too_small && stores.remote.is_none() {
            tracing::warn!(
                "this build alone does not fit in a cache of {}; raise --cache-size",
                Size(self.size_bytes)
            );
        }
    }
}
