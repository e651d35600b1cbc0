//! Measures a cache, and deletes what is too old or too much. Files that buildprep did not write are left alone.

use super::store::{EARLIER_FORMAT, FORMAT, Store, is_named_by_digest, listed};
use crate::host::files;
use std::{
    fs,
    path::{Path, PathBuf},
    time::{Duration, SystemTime},
};

/// A file that is still being staged after this long was left by a kill.
const ABANDONED: Duration = Duration::from_secs(3600);

#[derive(Debug, Clone, Copy, Default)]
pub struct Limits {
    pub bytes: Option<u64>,
    pub unused_for: Option<Duration>,
}

#[derive(Debug, Clone, Copy, Default)]
pub struct Usage {
    pub entries: u64,
    /// Those among the entries that are of format 1.
    pub outdated_entries: u64,
    pub bytes: u64,
    pub least_recent_use: Option<SystemTime>,
    pub most_recent_use: Option<SystemTime>,
}

/// The fields are in the order that decides which file goes first.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Stored {
    kind: Kind,
    used: SystemTime,
    bytes: u64,
    path: PathBuf,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Kind {
    Abandoned,
    OutdatedEntry,
    Entry,
    Outline,
}

impl Usage {
    fn add(&mut self, file: &Stored) {
        self.bytes += file.bytes;
        if matches!(file.kind, Kind::Entry | Kind::OutdatedEntry) {
            self.entries += 1;
            self.outdated_entries += u64::from(file.kind == Kind::OutdatedEntry);
            self.least_recent_use = self.least_recent_use.into_iter().chain([file.used]).min();
            self.most_recent_use = self.most_recent_use.max(Some(file.used));
        }
    }
}

impl Store {
    pub fn usage(&self) -> Usage {
        let mut usage = Usage::default();
        for file in self.files() {
            usage.add(&file);
        }
        usage
    }

    /// Deletes what was used longest ago until the rest is within the limits, or with `dry_run` only counts it.
    /// Returns what went, and the first failure to delete.
    pub fn trim(&self, limits: Limits, dry_run: bool) -> (Usage, Option<std::io::Error>) {
        let mut files = self.files();
        files.sort();
        let mut total_bytes: u64 = files.iter().map(|file| file.bytes).sum();
        let mut deleted = Usage::default();
        let mut failure = None;
        for file in files {
            let is_old =
                limits.unused_for.is_some_and(|limit| file.used.elapsed().is_ok_and(|age| age >= limit));
            let is_too_much = limits.bytes.is_some_and(|limit| total_bytes > limit || limit == 0);
            if !is_old && !is_too_much && file.kind != Kind::Abandoned {
                continue;
            }
            if !dry_run {
                if let Err(error) = files::absent_is_none(fs_err::remove_file(&file.path)) {
                    failure.get_or_insert(error);
                    continue;
                }
                if file.kind == Kind::OutdatedEntry {
                    let _ = file.path.parent().map(fs::remove_dir);
                }
            }
            total_bytes -= file.bytes;
            deleted.add(&file);
        }
        (deleted, failure)
    }

    fn files(&self) -> Vec<Stored> {
        let tops = [
            (EARLIER_FORMAT, "objects", Kind::OutdatedEntry),
            (FORMAT, "objects", Kind::Entry),
            (FORMAT, "sources", Kind::Outline),
            (FORMAT, "claims", Kind::Outline),
        ];
        let mut files = Vec::new();
        for (format, name, kind) in tops {
            for folder in listed(&self.0.join(format).join(name)).filter(|folder| is_own_folder(folder)) {
                files.extend(listed(&folder).filter_map(|path| stored_at(path, kind)));
            }
        }
        files
    }
}

fn is_own_folder(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().as_encoded_bytes();
    name.iter().all(u8::is_ascii_hexdigit) && path.symlink_metadata().is_ok_and(|found| found.is_dir())
}

fn stored_at(path: PathBuf, kind: Kind) -> Option<Stored> {
    let found = path.symlink_metadata().ok().filter(|found| found.is_file())?;
    let used = found.modified().unwrap_or(SystemTime::UNIX_EPOCH);
    let is_staged = path.file_name()?.as_encoded_bytes().starts_with(files::STAGED.as_bytes());
    let is_abandoned = is_staged && used.elapsed().is_ok_and(|age| age > ABANDONED);
    let kind =
        if is_abandoned { Kind::Abandoned } else { Some(kind).filter(|_| is_named_by_digest(&path))? };
    Some(Stored { kind, used, bytes: found.len(), path })
}

#[cfg(test)]
#[test]
fn format_1_goes_first_and_then_the_least_recently_used_and_nothing_else_is_touched() {
    use super::{Entry, Outputs};
    let mine = ["notes.txt", "v2/objects/mine/a.0", "v2/objects/ab/mine.0"];
    let folder = crate::testing::folder_with(&mine.map(|name| (name, "mine")));
    let outdated = folder.path().join(format!("v1/objects/{:032}/{:064}.gz", 1, 2));
    files::write_for(
        files::Readers::Owner,
        &outdated,
        include_bytes!("../../tests/fixtures/formats/cache-entry-v1.gz"),
    )
    .unwrap();
    let store = Store::create(folder.path()).unwrap();
    let keys = [b"a", b"b", b"c"].map(|name| blake3::hash(name));
    let entry = Entry { outputs: Outputs { object: vec![7; 100], ..Outputs::default() }, ..Entry::default() };
    for (age, key) in [30, 20, 10].into_iter().zip(keys) {
        store.put(key, &entry).unwrap();
        let path = folder.path().join(format!("v2/objects/{:.2}/{key}.0", key.to_hex().as_str()));
        fs::File::options()
            .write(true)
            .open(path)
            .unwrap()
            .set_modified(SystemTime::now() - Duration::from_secs(age))
            .unwrap();
    }
    let has = |key| store.find(key, |_| Ok(())).is_ok();
    assert!(has(keys[0]));
    let limits = Limits { bytes: Some(entry.pack(keys[0]).unwrap().len() as u64 * 5 / 2), unused_for: None };
    assert_eq!((store.trim(limits, true).0.entries, store.usage().entries), (2, 4));
    assert_eq!(store.trim(limits, false).0.outdated_entries, 1);
    assert_eq!(keys.map(has), [true, false, true]);
    store.trim(Limits { bytes: Some(0), unused_for: None }, false);
    assert_eq!(store.usage().entries, 0);
    assert!(mine.iter().all(|name| folder.path().join(name).exists()));
}
