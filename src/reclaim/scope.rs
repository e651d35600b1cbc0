//! What `free` was asked to remove and to keep, on which system, and what it may do there unasked.

use super::{
    catalogue::{Catalogue, Named, fold},
    settings::FreeSettings,
    system::{System, is_within, real_path, usual_spelling},
    targets,
};
use crate::{converge::permissions::Permissions, failure::refuse, flags::words, host};
use anyhow::Result;
use std::path::{Path, PathBuf};

pub struct Scope {
    pub settings: FreeSettings,
    pub system: System,
    pub catalogue: Catalogue,
    pub permissions: Permissions,
}

impl Scope {
    pub(super) fn group_names(&self) -> Vec<String> {
        let by_default = self.permissions.remove_default_groups.then(|| "default".to_owned());
        self.settings.remove.as_deref().map_or(by_default.into_iter().collect(), words)
    }

    pub(super) fn groups(&self) -> Result<Vec<Named<'_>>> {
        let names = self.group_names();
        if !self.permissions.remove_default_groups && names.iter().any(|name| fold(name) == "default") {
            refuse!(
                "the default groups go only from a disposable runner, and {}; name the groups, or pass --disposable",
                self.why_not_disposable()
            );
        }
        self.catalogue.select(&names)
    }

    pub(super) fn why_not_disposable(&self) -> &'static str {
        if host::is_hosted_runner() && host::container().is_some() {
            "this container's software is not the runner's own"
        } else {
            "this machine may outlive the job"
        }
    }

    pub(super) fn names_nothing(&self) -> bool {
        let settings = &self.settings;
        self.group_names().is_empty()
            && settings.path_patterns().is_empty()
            && settings.package_patterns().is_empty()
            && settings.caches.is_empty()
            && settings.workspace.is_none()
    }

    pub(super) fn kept_groups(&self) -> Result<Vec<Named<'_>>> {
        let kept = self.settings.kept();
        let names = kept.iter().filter(|item| !is_path(item) && !item.starts_with("package:"));
        self.catalogue.with_parts(&names.collect::<Vec<_>>())
    }

    /// Returns the paths that one `--keep` item covers. Under `--root` the item may include the root's
    /// prefix in any spelling, because users copy paths from a plan, which shows them in full.
    fn kept_by(&self, path: &str) -> Result<Vec<PathBuf>> {
        let path = Path::new(path);
        let root = &self.system.root;
        let is_root = |start: &&Path| {
            real_path(&usual_spelling(start))
                .is_some_and(|real| is_within(&real, root) && is_within(root, &real))
        };
        let starts = path.ancestors().filter(|_| self.system.is_foreign).filter(is_root);
        let spellings = starts.filter_map(|start| path.strip_prefix(start).ok()).chain([path]);
        Ok(spellings.map(|path| self.system.expand_every_part(path)).collect::<Result<Vec<_>>>()?.concat())
    }

    /// A name that was mistyped looks like one that is gone already, so it gets a note.
    pub(super) fn unmatched(&self, has_removed: bool) -> Result<Vec<String>> {
        let mut notes = Vec::new();
        let none_exist = |paths: Vec<PathBuf>| paths.iter().all(|path| path.symlink_metadata().is_err());
        for path in self.settings.kept().iter().filter(|item| is_path(item)) {
            notes.extend(none_exist(self.kept_by(path)?).then(|| format!("there is no {path} to keep")));
        }
        if !has_removed {
            for path in self.settings.path_patterns().iter() {
                notes.extend(
                    none_exist(self.system.expand(path)?)
                        .then(|| format!("there is no {} to remove", path.display())),
                );
            }
        }
        Ok(notes)
    }

    pub(super) fn kept_paths(&self) -> Result<Vec<PathBuf>> {
        let kept = self.settings.kept();
        let named = kept.iter().filter(|item| is_path(item)).map(|path| self.kept_by(path));
        let grouped =
            self.kept_groups()?.into_iter().map(|(_, group)| targets::paths_of(&self.system, group));
        Ok(named.chain(grouped).collect::<Result<Vec<_>>>()?.concat())
    }
}

fn is_path(item: &str) -> bool {
    item.contains(['/', '\\']) || item.starts_with(['.', '~'])
}
