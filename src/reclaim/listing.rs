//! `free --list`: each group's size here, and what its removal breaks.

use super::{scope::Scope, targets};
use crate::tree::{self, Found};
use anyhow::Result;
use serde::Serialize;

#[derive(Serialize)]
pub struct Entry {
    pub name: String,
    pub default: bool,
    pub bytes: u64,
    /// The group's paths that exist here.
    pub paths: Vec<String>,
    /// The group's packages that are installed here.
    pub packages: Vec<String>,
    pub breaks: String,
}

pub fn list(scope: &Scope) -> Result<Vec<Entry>> {
    #[cfg(target_os = "linux")]
    let database = super::packages::Database::read(&scope.system)?;
    let mut entries = Vec::new();
    for (name, group) in scope.catalogue.all() {
        let mut paths = targets::paths_of(&scope.system, group).unwrap_or_default();
        paths.retain(|path| matches!(tree::find(path), Ok(Found::Folder | Found::Leaf)));
        #[cfg(target_os = "linux")]
        let packages: Vec<(String, u64)> =
            database.matching(&group.packages).map(|package| (package.name.clone(), package.bytes)).collect();
        #[cfg(windows)]
        let packages: Vec<(String, u64)> = Vec::new();
        entries.push(Entry {
            name: name.into(),
            default: group.default,
            // If a group has both packages and paths, the packages installed the paths, so the sizes overlap.
            bytes: tree::measure(&paths)?.bytes.max(packages.iter().map(|(_, bytes)| bytes).sum()),
            paths: paths.iter().map(|path| path.to_string_lossy().into_owned()).collect(),
            packages: packages.into_iter().map(|(name, _)| name).collect(),
            breaks: group.breaks.clone(),
        });
    }
    entries.sort_by_key(|entry| std::cmp::Reverse(entry.bytes));
    Ok(entries)
}
