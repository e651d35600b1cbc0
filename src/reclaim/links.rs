//! The programs on `PATH` that are only links to something installed elsewhere.

use super::system::System;
use crate::host::caller;
use std::path::{Path, PathBuf};

/// A link that passes through /etc/alternatives takes two steps. A loop must end somewhere.
const MOST_STEPS: usize = 8;

pub struct Link {
    pub path: PathBuf,
    pub target: PathBuf,
}

pub fn on_path(system: &System) -> Vec<Link> {
    let folders = caller::search_path().into_iter().filter(|folder| folder.has_root());
    let listings = folders.filter_map(|folder| system.locate(&folder).ok()?.read_dir().ok());
    let links =
        listings.flatten().flatten().filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_symlink()));
    links
        .map(|entry| entry.path())
        .filter_map(|path| Some(Link { target: target_of(&path, system)?, path }))
        .collect()
}

/// Follows a link by hand, because the kernel would resolve an absolute target on this machine even under `--root`.
fn target_of(link: &Path, system: &System) -> Option<PathBuf> {
    let follow = |link: &PathBuf| {
        let folder = Path::new("/").join(link.parent()?.strip_prefix(&system.root).ok()?);
        system.locate(&folder.join(link.read_link().ok()?)).ok()
    };
    std::iter::successors(follow(&link.to_owned()), follow).take(MOST_STEPS).last()
}
