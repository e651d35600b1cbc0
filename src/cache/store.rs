//! The cache's folder. Every file is named after its content and is never changed, so two caches
//! merge by copying, and builds share one with no lock.
//!
//! ```text
//! v1/objects/BASE/FULL.gz       an entry, under the two digests of its key
//! v1/profiles/DIGEST.json       what whole builds have learned
//! v1/lessons/DIGEST.json        what shards have learned since
//! ```

use super::{entry::Entry, key::Key};
use crate::{
    failure::refuse,
    host::files::{self, Readers},
};
use anyhow::Result;
use fs_err as fs;
use std::{
    fs::File,
    path::{Path, PathBuf},
    time::{Duration, SystemTime},
};

const FORMAT: &str = "v1";
/// A file that is still being staged after this long was left by a kill.
const ABANDONED: Duration = Duration::from_secs(3600);

pub struct Store(PathBuf);

#[derive(Clone, Copy)]
pub enum ProfileDir {
    Merged,
    PerShard,
}

impl Store {
    pub fn at(folder: &Path) -> Self {
        Self(folder.join(FORMAT))
    }

    /// Makes the folder, so that a mistake in its name shows before the build and not after it.
    pub fn create(folder: &Path) -> Result<Self> {
        let store = Self::at(folder);
        if let Err(error) = std::fs::create_dir_all(store.0.join("objects")) {
            refuse!(
                "cannot use {} as the cache: {error}; name a folder that this user can write",
                folder.display()
            );
        }
        Ok(store)
    }

    fn folder_of(&self, base_digest: &blake3::Hash) -> PathBuf {
        self.0.join("objects").join(&base_digest.to_hex()[..32])
    }

    fn path_of(&self, key: &Key) -> PathBuf {
        self.folder_of(&key.base_digest).join(format!("{}.gz", key.full_digest))
    }

    pub fn has_any(&self, base_digest: &blake3::Hash) -> bool {
        self.folder_of(base_digest).is_dir()
    }

    pub fn get(&self, key: &Key) -> Option<Entry> {
        let path = Some(self.path_of(key)).filter(|path| path.is_file())?;
        let entry = Entry::unpack(File::open(&path).ok()?, &key.full_digest.to_string())?;
        // The modification time records the entry's last use. Errors are ignored, so a read-only cache still serves.
        let _ = File::options().write(true).open(&path).and_then(|file| file.set_modified(SystemTime::now()));
        Some(entry)
    }

    pub fn put(&self, key: &Key, entry: &Entry) -> Result<()> {
        fs::create_dir_all(self.folder_of(&key.base_digest))?;
        files::write_for(Readers::ByUmask, &self.path_of(key), entry.pack(&key.full_digest.to_string())?)
    }

    fn profile_dir(&self, profile_dir: ProfileDir) -> PathBuf {
        self.0.join(match profile_dir {
            ProfileDir::Merged => "profiles",
            ProfileDir::PerShard => "lessons",
        })
    }

    /// The files in `profile_dir`, in an order that is the same on every machine.
    pub fn profiles_in(&self, profile_dir: ProfileDir) -> Vec<PathBuf> {
        let mut files: Vec<PathBuf> =
            listed(&self.profile_dir(profile_dir)).filter(|path| is_digest(path, ".json")).collect();
        files.sort();
        files
    }

    pub fn add_profile(&self, profile_dir: ProfileDir, content: &str) -> Result<PathBuf> {
        fs::create_dir_all(self.profile_dir(profile_dir))?;
        let path = self.profile_dir(profile_dir).join(format!("{}.json", blake3::hash(content.as_bytes())));
        files::write_for(Readers::ByUmask, &path, content)?;
        Ok(path)
    }

    /// Deletes the entries that were used longest ago, until the rest fit in `size`.
    /// Returns when the most recent of those deleted was last used.
    pub fn shrink_to(&self, size: u64) -> Option<SystemTime> {
        let is_real_folder = |path: &PathBuf| path.symlink_metadata().is_ok_and(|found| found.is_dir());
        let folders: Vec<PathBuf> = listed(&self.0.join("objects"))
            .filter(|path| is_digest(path, "") && is_real_folder(path))
            .collect();
        let mut entries = Vec::new();
        for path in folders.iter().flat_map(|folder| listed(folder)) {
            let Some(found) = path.symlink_metadata().ok().filter(|found| found.is_file()) else { continue };
            let used = found.modified().unwrap_or(SystemTime::UNIX_EPOCH);
            let is_staged = path
                .file_name()
                .is_some_and(|name| name.as_encoded_bytes().starts_with(files::STAGED.as_bytes()));
            if is_digest(&path, ".gz") {
                entries.push((used, found.len(), path));
            } else if is_staged && used.elapsed().is_ok_and(|age| age > ABANDONED) {
                let _ = fs::remove_file(path);
            }
        }
        entries.sort();
        let mut total = entries.iter().map(|(_, bytes, _)| bytes).sum::<u64>();
        let mut newest_deleted = None;
        for (used, bytes, path) in entries {
            if total > size && fs::remove_file(&path).is_ok() {
                total -= bytes;
                newest_deleted = Some(used);
                let _ = path.parent().map(fs::remove_dir);
            }
        }
        newest_deleted
    }
}

fn listed(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path())
}

fn is_digest(path: &Path, ending: &str) -> bool {
    let digest = path.file_name().and_then(|name| name.to_str()?.strip_suffix(ending));
    digest.is_some_and(|digest| {
        [32, 64].contains(&digest.len()) && digest.bytes().all(|byte| byte.is_ascii_hexdigit())
    })
}

#[cfg(test)]
#[test]
fn the_least_recently_used_go_first_and_nothing_else_is_touched() {
    let folder = crate::testing::folder_with(&[("notes.txt", "mine"), ("v1/objects/mine/a.gz", "mine")]);
    let store = Store::create(folder.path()).unwrap();
    let keys = [b"a", b"b", b"c"]
        .map(|name| Key { base_digest: blake3::hash(name), full_digest: blake3::hash(name) });
    for (age, key) in [30, 20, 10].into_iter().zip(&keys) {
        store.put(key, &Entry::new(vec![7; 100], Vec::new(), Vec::new(), &[])).unwrap();
        let file = File::options().write(true).open(store.path_of(key)).unwrap();
        file.set_modified(SystemTime::now() - Duration::from_secs(age)).unwrap();
    }
    let stray = store.folder_of(&keys[1].base_digest).join("mine.gz");
    fs::write(&stray, "mine").unwrap();
    assert!(store.get(&keys[0]).is_some());
    store.shrink_to(store.path_of(&keys[0]).metadata().unwrap().len() * 5 / 2);
    assert_eq!(keys.map(|key| store.get(&key).is_some()), [true, false, true]);
    store.shrink_to(0);
    assert!(!store.has_any(&keys[0].base_digest) && stray.exists());
    assert!(["notes.txt", "v1/objects/mine/a.gz"].iter().all(|name| folder.path().join(name).exists()));
}
