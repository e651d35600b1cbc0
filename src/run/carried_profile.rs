//! The profile that a cache carries.
//!
//! Shards divide a build by the profile, so no shard may change what another will read. What a shard learns is kept in
//! a separate file, called a lesson, until an unsharded build merges it into the profile.

use crate::{
    cache::{ProfileDir, Store},
    govern::history::profile,
};
use anyhow::Result;
use std::{fs, path::PathBuf};
use tempfile::TempDir;

pub struct CarriedProfile {
    folder: TempDir,
    profile_dir: ProfileDir,
    /// The cache's files that were merged into this copy, and can be deleted once the copy is stored.
    replaces: Vec<PathBuf>,
}

impl CarriedProfile {
    /// Copies the cache's profile for this run to read and write. The user's profile `own` is merged in last, and wins.
    pub fn open(store: &Store, own: Option<PathBuf>, project: &str, is_shard: bool) -> Result<Self> {
        let folder = tempfile::Builder::new().prefix("buildprep-").tempdir()?;
        let (profile_dir, lessons) = if is_shard {
            (ProfileDir::PerShard, Vec::new())
        } else {
            (ProfileDir::Merged, store.on(ProfileDir::PerShard))
        };
        let mut copy = Self { folder, profile_dir, replaces: Vec::new() };
        for file in [store.on(ProfileDir::Merged), lessons].concat() {
            if profile::merge(&file, None, &copy.path()).is_ok() && !is_shard {
                copy.replaces.push(file);
            }
        }
        own.map(|own| profile::merge(&own, Some(project), &copy.path()));
        Ok(copy)
    }

    pub fn path(&self) -> PathBuf {
        self.folder.path().join("profile.json")
    }

    pub fn put_back(self, store: &Store) -> Result<()> {
        let Ok(content) = fs::read(self.path()) else { return Ok(()) };
        let new = store.shelve(self.profile_dir, &content)?;
        for old in self.replaces.iter().filter(|old| **old != new) {
            let _ = fs::remove_file(old);
        }
        Ok(())
    }
}
