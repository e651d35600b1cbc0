//! Measures and trims a remote store that can be listed. It keeps no time of use, so the oldest entries go first.

use super::{
    Name, claim_path,
    service::{Listed, Service},
};
use crate::cache::{Limits, Usage};
use anyhow::{Result, anyhow};
use std::{
    collections::HashMap,
    time::{Duration, SystemTime},
};

const OLD_CLAIM: Duration = Duration::from_secs(24 * 3600);

fn key_of(file: &Listed) -> &str {
    file.path.rsplit('/').next().and_then(|name| name.split('.').next()).unwrap_or_default()
}

fn is_ours(file: &Listed) -> bool {
    let key = key_of(file);
    let variant = file.path.rsplit_once(".v").map_or(Ok(0), |(_, digits)| u64::from_str_radix(digits, 16));
    let entry = variant.ok().and_then(|variant| Name { key: key.into(), variant }.path());
    entry.is_some_and(|entry| file.path == entry || file.path == claim_path(key))
}

/// A key's entries are found through its earlier ones, so they are all as new as its newest, and its first a little newer.
fn date_by_key(files: &mut [Listed]) {
    let mut newest = HashMap::<String, SystemTime>::new();
    for file in files.iter() {
        let time = newest.entry(key_of(file).into()).or_insert(file.written);
        *time = file.written.max(*time);
    }
    for file in files.iter_mut() {
        file.written = newest[key_of(file)] + Duration::from_nanos(file.path.ends_with(".0").into());
    }
}

fn usage_of(files: &[Listed]) -> Usage {
    Usage {
        entries: files.len() as u64,
        bytes: files.iter().map(|file| file.bytes).sum(),
        least_recent_use: files.iter().map(|file| file.written).min(),
        most_recent_use: files.iter().map(|file| file.written).max(),
        ..Usage::default()
    }
}

impl Service {
    fn own_files(&self, folder: &str) -> Result<Vec<Listed>> {
        Ok(self.list(folder)?.into_iter().filter(is_ours).collect())
    }

    pub fn usage(&self) -> Result<Usage> {
        Ok(usage_of(&self.own_files("v2/objects/")?))
    }

    /// Returns what went, or with `dry_run` what would.
    pub fn trim(&self, limits: Limits, dry_run: bool) -> Result<Usage> {
        let is_older = |file: &Listed, limit| file.written.elapsed().is_ok_and(|age| age >= limit);
        let mut files = self.own_files("v2/objects/")?;
        // The later sort keeps this order within a key, so that a variant goes before those that lead to it.
        files.sort_by_key(|file| std::cmp::Reverse(file.written));
        date_by_key(&mut files);
        files.sort_by_key(|file| file.written);
        let mut total_bytes = usage_of(&files).bytes;
        files.retain(|file| {
            let goes = limits.unused_for.is_some_and(|limit| is_older(file, limit))
                || limits.bytes.is_some_and(|limit| total_bytes > limit || limit == 0);
            total_bytes -= if goes { file.bytes } else { 0 };
            goes
        });
        let deleted = usage_of(&files);
        if !dry_run {
            files
                .extend(self.own_files("v2/claims/")?.into_iter().filter(|claim| is_older(claim, OLD_CLAIM)));
            let paths = files.into_iter().map(|file| file.path).collect();
            self.delete(paths)
                .map_err(|trouble| anyhow!("cannot delete from {}: {trouble}", self.location))?;
        }
        Ok(deleted)
    }
}
