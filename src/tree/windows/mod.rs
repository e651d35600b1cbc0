//! Every entry is opened from its open folder, following no link, and used through that handle.

mod walk;

use super::findings::{FileUse, Found, Usage};
use crate::host::{files::absent_is_none, sys};
use anyhow::{Context, Result};
use std::{
    fs::{self, Metadata},
    os::windows::fs::MetadataExt,
    path::{Path, PathBuf},
    sync::{
        Mutex,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
};
use walk::{Purpose, is_folder, is_link, walk};

/// NTFS's usual cluster.
const BLOCK: u64 = 4096;

pub fn find(path: &Path) -> Result<Found> {
    let found = absent_is_none(path.symlink_metadata());
    let Some(found) = found.with_context(|| format!("cannot look at {}", path.display()))? else {
        return Ok(Found::Nothing);
    };
    Ok(match path.ancestors().skip(1).find(|folder| is_link(folder)) {
        Some(link) => Found::BehindLink(link.into()),
        None if is_folder(&found) && !is_link(path) => Found::Folder,
        None => Found::Leaf,
    })
}

/// Moves an entry within one drive, to a name that is not in use.
pub fn rename(from: &Path, to: &Path) -> Result<()> {
    let _pinned = (walk::pin_folders_above(from)?, walk::pin_folders_above(to)?);
    anyhow::ensure!(find(to)? == Found::Nothing, "{} exists", to.display());
    Ok(fs::rename(from, to)?)
}

/// NTFS shows freed space at once.
pub fn settle(_: &crate::host::Disk) {}

/// Deletes each entry with all that is inside it. It adds the entries to `done` and their bytes to `freed`.
pub fn remove(paths: &[PathBuf], done: &AtomicU64, freed: &AtomicU64) -> Result<()> {
    remove_chosen(paths, |_| true, done, freed)
}

/// Deletes the files last used at or before `cutoff`. Folders stay.
pub fn remove_unused(paths: &[PathBuf], cutoff: i64, done: &AtomicU64, freed: &AtomicU64) -> Result<()> {
    remove_chosen(paths, |found| !is_folder(found) && last_use(found) <= cutoff, done, freed)
}

fn remove_chosen(
    paths: &[PathBuf],
    is_chosen: impl Fn(&Metadata) -> bool + Sync,
    done: &AtomicU64,
    freed: &AtomicU64,
) -> Result<()> {
    walk(paths, Purpose::Delete, &|file, found| {
        if is_chosen(found) {
            sys::delete(file)?;
            done.fetch_add(1, Relaxed);
            freed.fetch_add(allocated(found), Relaxed);
        }
        Ok(())
    })
}

/// Measures the entries and all that is inside them. Folders that this user may not read count as empty.
pub fn measure(paths: &[PathBuf]) -> Result<Usage> {
    let [bytes, entries] = [0; 2].map(AtomicU64::new);
    walk(paths, Purpose::Measure, &|_, found| {
        bytes.fetch_add(allocated(found), Relaxed);
        entries.fetch_add(1, Relaxed);
        Ok(())
    })?;
    Ok(Usage { bytes: bytes.into_inner(), entries: entries.into_inner() })
}

pub fn file_uses(paths: &[PathBuf]) -> Result<Vec<FileUse>> {
    let uses = Mutex::new(Vec::new());
    walk(paths, Purpose::Measure, &|_, found| {
        uses.lock().unwrap().extend((!is_folder(found)).then(|| (last_use(found), allocated(found))));
        Ok(())
    })?;
    Ok(uses.into_inner().unwrap())
}

fn allocated(found: &Metadata) -> u64 {
    found.len().next_multiple_of(BLOCK)
}

fn last_use(found: &Metadata) -> i64 {
    const SECONDS_FROM_1601_TO_1970: i64 = 11_644_473_600;
    (found.last_access_time().max(found.last_write_time()) / 10_000_000) as i64 - SECONDS_FROM_1601_TO_1970
}
