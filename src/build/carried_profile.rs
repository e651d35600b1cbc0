//! The profile that a cache carries.
//!
//! Shards divide a build by the profile, so no shard may change what another will read. What a
//! shard learns waits as a lesson, until a whole build takes it into the profile.

use crate::{
    cache::{Shelf, Store},
    govern::profile,
};
use anyhow::Result;
use std::{fs, path::PathBuf};
use tempfile::TempDir;

pub struct CarriedProfile {
    folder: TempDir,
    shelf: Shelf,
    /// The cache's files that the copy holds all of.
    replaces: Vec<PathBuf>,
}

impl CarriedProfile {
    /// Makes a copy for this run to read and write. It also holds what is in `own`, which wins.
    pub fn open(store: &Store, own: Option<PathBuf>, project: &str, is_shard: bool) -> Result<Self> {
        let folder = tempfile::Builder::new().prefix("buildprep-").tempdir()?;
        let (shelf, lessons) =
            if is_shard { (Shelf::Lessons, Vec::new()) } else { (Shelf::Profiles, store.on(Shelf::Lessons)) };
        let mut copy = Self { folder, shelf, replaces: Vec::new() };
        for file in [store.on(Shelf::Profiles), lessons].concat() {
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
        let new = store.shelve(self.shelf, &content)?;
        self.replaces.iter().filter(|old| **old != new).for_each(|old| _ = fs::remove_file(old));
        Ok(())
    }
}
