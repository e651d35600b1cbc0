//! Background deletion: trees are moved aside at once, and a detached worker deletes them.
//!
//! Each mount has its trash at its top, so a later run finds it with no record to go by.

use super::system::{System, children, is_within};
use crate::{
    host::{self, files, lock::Lock, processes},
    tree,
    units::KIB,
};
use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};
use std::{
    path::{Path, PathBuf},
    process::{Command, Stdio},
    sync::atomic::{AtomicU64, Ordering::Relaxed},
    thread,
    time::{Duration, SystemTime},
};

const NAME: &str = ".buildprep-trash";
const POLL: Duration = Duration::from_millis(25);

/// What the worker tells `status` and `wait`.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Progress {
    pid: u32,
    started: Option<u64>,
    pub running: bool,
    pub entries_deleted: u64,
    pub freed_bytes: u64,
    pub error: Option<String>,
}

impl std::fmt::Display for Progress {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(
            f,
            "{} entries deleted and {} freed",
            self.entries_deleted,
            crate::units::Size(self.freed_bytes)
        )?;
        match &self.error {
            Some(error) => write!(f, ", then it failed: {error}"),
            None if self.running => write!(f, " so far; `buildprep wait` blocks until it ends"),
            None => Ok(()),
        }
    }
}

fn progress_file(system: &System) -> PathBuf {
    system.under_root(&host::runtime_folder()).join("background.json")
}

pub fn progress(system: &System) -> Option<Progress> {
    let text = files::read_text(&progress_file(system), 64 * KIB).ok()??;
    let mut progress: Progress = serde_json::from_str(&text).ok()?;
    progress.running &= progress.started.is_some() && processes::start_time(progress.pid) == progress.started;
    Some(progress)
}

fn publish(system: &System, progress: &Progress) {
    // A failure to report progress is ignored: deleting matters more, and the disk may be full.
    if let Ok(text) = serde_json::to_string(progress) {
        let _ = files::write_atomically(&progress_file(system), &text);
    }
}

pub fn is_being_swept(system: &System) -> bool {
    progress(system).is_some_and(|progress| progress.running)
}

/// Whether the worker is freeing room on the disk mounted at `mount`.
pub fn is_sweeping(system: &System, mount: &Path) -> bool {
    mount.join(NAME).exists() && is_being_swept(system)
}

/// The tops of the system's mounts where a trash may be.
fn tops(system: &System) -> Result<Vec<PathBuf>> {
    let mut tops = host::local_mount_points()?;
    tops.retain(|top| !system.is_foreign || top.starts_with(&system.root));
    tops.push(system.root.clone());
    tops.sort();
    tops.dedup();
    Ok(tops)
}

/// Whether a trash folder is safe to empty. It is not if another user could have made it or given it that name.
fn is_ours(trash: &Path) -> bool {
    trash.parent().is_some_and(host::others_cannot_rename_in) && host::is_private_folder(trash)
}

fn folders(system: &System) -> Result<Vec<PathBuf>> {
    Ok(tops(system)?.into_iter().map(|top| top.join(NAME)).filter(|folder| is_ours(folder)).collect())
}

pub fn exists(system: &System) -> Result<bool> {
    Ok(!folders(system)?.is_empty())
}

pub fn bytes(system: &System) -> u64 {
    folders(system).and_then(|folders| tree::measure(&folders)).map_or(0, |usage| usage.bytes)
}

/// Hands entries to the worker. Returns those that cannot be moved, as on a full disk or in a
/// lower layer of an overlay.
pub fn move_aside(system: &System, entries: Vec<PathBuf>) -> Result<Vec<PathBuf>> {
    let tops = tops(system)?;
    let stamp = SystemTime::now().duration_since(SystemTime::UNIX_EPOCH)?.as_micros();
    let mut unmoved = Vec::new();
    for (number, entry) in entries.into_iter().enumerate() {
        let top = tops.iter().rfind(|top| is_within(&entry, top)).unwrap_or(&system.root);
        let trash = top.join(NAME);
        if host::others_cannot_rename_in(top) {
            let _ = host::make_private_folder(&trash);
        }
        // The names sort in the plan's order, which puts first what frees the most bytes per second.
        let moved =
            is_ours(&trash) && tree::rename(&entry, &trash.join(format!("{stamp}-{number:06}"))).is_ok();
        if !moved {
            unmoved.push(entry);
        }
    }
    Ok(unmoved)
}

pub fn start_worker(system: &System) -> Result<()> {
    let mut command = Command::new(std::env::current_exe()?);
    command.arg("sweep").arg("--root").arg(&system.root).current_dir(host::system_root());
    command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null());
    host::sys::detached(&mut command);
    // The worker takes this lock first, so its own reports always come after this one.
    let turn = Lock::take(&progress_file(system).with_extension("start"));
    let pid = command.spawn().context("cannot start the background worker")?.id();
    let earlier = progress(system).filter(|progress| progress.running).unwrap_or_default();
    publish(system, &Progress { pid, started: processes::start_time(pid), running: true, ..earlier });
    drop(turn);
    Ok(())
}

/// The detached worker.
pub fn work(system: &System) -> Result<()> {
    host::sys::lower_priority();
    sweep(system, &0.into())
}

/// Empties every trash, after any worker that is already at it, and adds the bytes to `freed`.
pub fn sweep(system: &System, freed: &AtomicU64) -> Result<()> {
    drop(Lock::take(&progress_file(system).with_extension("start")));
    let _turn = Lock::take(&progress_file(system).with_extension("lock"));
    let pid = std::process::id();
    let earlier = progress(system).filter(|progress| progress.pid == pid).unwrap_or_default();
    let mut progress =
        Progress { pid, started: processes::start_time(pid), running: true, error: None, ..earlier };
    let result = empty_all(system, &mut progress);
    freed.fetch_add(progress.freed_bytes, Relaxed);
    publish(
        system,
        &Progress {
            running: false,
            error: result.as_ref().err().map(|error| format!("{error:#}")),
            ..progress
        },
    );
    result
}

fn empty_all(system: &System, progress: &mut Progress) -> Result<()> {
    let mut failure = None;
    for folder in folders(system)? {
        for doomed in children(&folder)?.iter().chain([&folder]) {
            let [done, freed] = [progress.entries_deleted, progress.freed_bytes].map(AtomicU64::new);
            let so_far = || Progress {
                entries_deleted: done.load(Relaxed),
                freed_bytes: freed.load(Relaxed),
                ..progress.clone()
            };
            let result = host::progress::watch(
                Duration::from_millis(500),
                || publish(system, &so_far()),
                || tree::remove(std::slice::from_ref(doomed), &done, &freed),
            );
            *progress = so_far();
            failure = failure.or(result.err());
        }
        tree::settle(&host::disk_of(&folder)?);
    }
    failure.map_or(Ok(()), Err)
}

/// Waits while the worker runs, or only until `enough` says so. Returns whether it was running.
pub fn wait(system: &System, enough: impl Fn() -> Result<bool>) -> Result<bool> {
    let was_running = is_being_swept(system);
    host::progress::show("waiting for background deletion", host::progress::Unit::Entries, |done| {
        while let Some(progress) = progress(system).filter(|progress| progress.running) {
            if enough()? {
                break;
            }
            done.store(progress.entries_deleted, Relaxed);
            thread::sleep(POLL);
        }
        Ok(was_running)
    })
}

/// Waits for as much more space on `disk` as a later step lacks.
pub fn wait_for_space(system: &System, disk: &Path, missing: u64) -> Result<bool> {
    let wanted = host::space(disk)?.free.saturating_add(missing);
    wait(system, || Ok(host::space(disk)?.free >= wanted))
}
