//! The cache's folder. An entry is found by its exact name, with no listing. Files are replaced whole, so builds
//! share a cache with no lock, and two caches merge by copying.
//!
//! ```text
//! v2/objects/AB/KEY.SLOT        an entry. Compiles with one key and different headers take up to 8 slots
//! v2/sources/AB/NAME.json       the outline of a source's latest compile
//! v2/profiles/DIGEST.json       what whole builds have learned
//! v2/lessons/DIGEST.json        what shards have learned since
//! v2/claims/AB/KEY.json         the shard that is compiling it
//! v2/last-build.json            the last build's figures
//! ```

use super::{
    entry::{Entry, Unfit},
    key::Key,
    manifest::Manifest,
    miss::{Miss, Outline},
};
use crate::{
    failure::refuse,
    host::files::{self, Readers},
    units::MIB,
};
use anyhow::{Result, ensure};
use fs_err as fs;
use serde::{Serialize, de::DeserializeOwned};
use std::{
    fs::File,
    io::{BufReader, Read, Seek},
    path::{Path, PathBuf},
    time::SystemTime,
};

pub(super) const FORMAT: &str = "v2";
/// Its timings are still read. Its objects cannot be shown to be fresh, so they are never served.
pub(super) const EARLIER_FORMAT: &str = "v1";
const SLOTS: usize = 8;
const LAST_BUILD: &str = "last-build.json";

#[derive(Clone)]
pub struct Store(pub(super) PathBuf);

/// The size of each of a key's slots, which tells that one has been written since.
#[derive(PartialEq)]
pub struct Slots([Option<u64>; SLOTS]);

#[derive(Clone, Copy)]
pub enum ProfileDir {
    Merged,
    PerShard,
}

impl ProfileDir {
    fn name(self) -> &'static str {
        match self {
            Self::Merged => "profiles",
            Self::PerShard => "lessons",
        }
    }
}

impl Store {
    pub fn at(folder: &Path) -> Self {
        Self(folder.into())
    }

    /// Makes the folder, so that a mistake in its name shows before the build and not after it.
    pub fn create(folder: &Path) -> Result<Self> {
        if let Err(error) = std::fs::create_dir_all(folder.join(FORMAT).join("objects")) {
            refuse!(
                "cannot use {} as the cache: {error}; name a folder that this user can write",
                folder.display()
            );
        }
        Ok(Self::at(folder))
    }

    pub fn exists(&self) -> bool {
        [FORMAT, EARLIER_FORMAT].iter().any(|format| self.0.join(format).join("objects").is_dir())
    }

    pub(super) fn path_of(
        &self,
        kind: &str,
        digest: blake3::Hash,
        ending: impl std::fmt::Display,
    ) -> PathBuf {
        let hex = digest.to_hex();
        self.0.join(FORMAT).join(kind).join(&hex[..2]).join(format!("{hex}.{ending}"))
    }

    pub fn has(&self, key: Key) -> bool {
        self.slots(key).0.iter().any(Option::is_some)
    }

    pub fn slots(&self, key: Key) -> Slots {
        Slots(std::array::from_fn(|slot| Some(self.path_of("objects", key, slot).metadata().ok()?.len())))
    }

    /// A shard makes nothing but entries.
    pub fn check_that_it_can_be_written(&self) -> Result<()> {
        if let Err(error) = tempfile::tempfile_in(self.0.join(FORMAT).join("objects")) {
            refuse!(
                "a shard cannot store its share in {}: {error}; name a folder that this user can write",
                self.0.display()
            );
        }
        Ok(())
    }

    /// Each slot with when it was last used, the latest first. An empty one has no time, and comes last.
    fn slots_of(&self, key: Key) -> Vec<(Option<SystemTime>, PathBuf)> {
        let used = |path: &Path| path.metadata().ok().filter(|about| about.is_file())?.modified().ok();
        let paths = (0..SLOTS).rev().map(|slot| self.path_of("objects", key, slot));
        let mut slots: Vec<_> = paths.map(|path| (used(&path), path)).collect();
        slots.sort_by_key(|(used, _)| std::cmp::Reverse(*used));
        slots
    }

    /// Returns the first entry that `check` accepts. Otherwise it returns why the latest did not fit, if there is any.
    pub fn find(
        &self,
        key: Key,
        check: impl Fn(&Manifest) -> Result<(), Miss>,
    ) -> Result<Entry, Option<Miss>> {
        let mut first_miss = None;
        for (_, path) in self.slots_of(key).into_iter().filter(|(used, _)| used.is_some()) {
            let Ok(file) = File::open(&path) else { continue };
            // Errors are ignored here, so that a read-only cache still serves.
            match Entry::unpack_if(BufReader::new(&file), key, &check) {
                Ok(entry) => {
                    note_use(&path);
                    return Ok(entry);
                }
                Err(Unfit::Inputs(miss, _)) => _ = first_miss.get_or_insert(miss),
                Err(Unfit::Damaged) => _ = fs::remove_file(path),
            }
        }
        Err(first_miss)
    }

    /// The file of one of a key's entries, for a wrapper that cannot open it. Whether it fits is not known here, so each counts as used.
    pub fn nth_packed(&self, key: Key, nth: usize) -> Option<File> {
        let path = (0..SLOTS)
            .map(|slot| self.path_of("objects", key, slot))
            .filter(|path| path.is_file())
            .nth(nth)?;
        note_use(&path);
        File::open(path).ok()
    }

    fn slot_to_write(&self, key: Key) -> PathBuf {
        self.slots_of(key).pop().expect("there are slots").1
    }

    pub fn put(&self, key: Key, entry: &Entry) -> Result<()> {
        write(&self.slot_to_write(key), entry.pack(key)?)
    }

    /// Returns the entry's file and size.
    pub fn put_packed(&self, key: Key, mut packed: impl Read) -> Result<(PathBuf, u64)> {
        let path = self.slot_to_write(key);
        let folder = path.parent().expect("it is in the cache");
        fs::create_dir_all(folder)?;
        let mut staged = files::stage(folder, &path, Readers::ByUmask)?;
        let bytes = std::io::copy(&mut packed, &mut staged)?;
        staged.rewind()?;
        ensure!(Entry::is_whole(BufReader::new(&mut staged), key, bytes), "the entry is cut short");
        staged.persist(&path)?;
        Ok((path, bytes))
    }

    /// Keeps a source's outline, and returns the one before.
    pub fn swap_outline(&self, source_name: &str, outline: &Outline) -> Option<Outline> {
        let path = self.path_of("sources", blake3::hash(source_name.as_bytes()), "json");
        let earlier = read_json(&path);
        let _ = write(&path, serde_json::to_vec(outline).unwrap_or_default());
        earlier
    }

    pub fn last_build<T: DeserializeOwned>(&self) -> Option<T> {
        read_json(&self.0.join(FORMAT).join(LAST_BUILD))
    }

    pub fn put_last_build(&self, figures: &impl Serialize) -> Result<()> {
        write(&self.0.join(FORMAT).join(LAST_BUILD), serde_json::to_vec(figures)?)
    }

    /// The files in `profile_dir`, in an order that is the same on every machine.
    pub fn profiles_in(&self, profile_dir: ProfileDir) -> Vec<PathBuf> {
        let folders = [EARLIER_FORMAT, FORMAT].map(|format| self.0.join(format).join(profile_dir.name()));
        let mut files: Vec<PathBuf> = folders
            .iter()
            .flat_map(|folder| listed(folder))
            .filter(|path| is_named_by_digest(path))
            .collect();
        files.sort();
        files
    }

    pub fn add_profile(&self, profile_dir: ProfileDir, content: &str) -> Result<PathBuf> {
        let name = format!("{}.json", blake3::hash(content.as_bytes()));
        let path = self.0.join(FORMAT).join(profile_dir.name()).join(name);
        write(&path, content)?;
        Ok(path)
    }
}

fn note_use(path: &Path) {
    let _ = File::options().write(true).open(path).and_then(|file| file.set_modified(SystemTime::now()));
}

pub(super) fn write(path: &Path, content: impl AsRef<[u8]>) -> Result<()> {
    // The umask decides who may add to these folders, so that a group can share a cache.
    path.parent().map(fs::create_dir_all).transpose()?;
    files::write_for(Readers::ByUmask, path, content)
}

fn read_json<T: DeserializeOwned>(path: &Path) -> Option<T> {
    serde_json::from_str(&files::read_regular_text(path, 16 * MIB).ok()??).ok()
}

pub(super) fn listed(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path())
}

/// Whether it has a name that buildprep gives: a digest, and then a slot or one of its own endings.
pub(super) fn is_named_by_digest(path: &Path) -> bool {
    let parts = path.file_name().and_then(|name| name.to_str()?.split_once('.'));
    parts.is_some_and(|(digest, ending)| {
        let is_ours =
            ["json", "gz"].contains(&ending) || ending.parse().is_ok_and(|slot: usize| slot < SLOTS);
        is_ours && blake3::Hash::from_hex(digest).is_ok()
    })
}
