//! What `--keep` names: groups, paths and packages.

use super::{Free, catalogue::Named, targets};
use anyhow::Result;
use std::path::{Path, PathBuf};

impl Free {
    pub(super) fn kept_groups(&self) -> Result<Vec<Named<'_>>> {
        self.catalogue.with_parts(
            &self
                .keep
                .iter()
                .filter(|item| !is_path(item) && !item.starts_with("package:"))
                .collect::<Vec<_>>(),
        )
    }

    /// Under `--root`, a path may be copied from a plan, which shows the whole of it.
    fn kept_by(&self, path: &str) -> Result<Vec<PathBuf>> {
        let inside = Path::new(path).strip_prefix(&self.system.root).ok().filter(|_| self.system.is_foreign);
        let spellings = inside.into_iter().chain([Path::new(path)]);
        Ok(spellings.map(|path| self.system.expand(path)).collect::<Result<Vec<_>>>()?.concat())
    }

    /// A name that was mistyped looks like one that is gone already, so it gets a note.
    pub(super) fn unmatched(&self) -> Result<Vec<String>> {
        let mut notes = Vec::new();
        let none_exist = |paths: Vec<PathBuf>| paths.iter().all(|path| path.symlink_metadata().is_err());
        for path in self.keep.iter().filter(|item| is_path(item)) {
            notes.extend(none_exist(self.kept_by(path)?).then(|| format!("there is no {path} to keep")));
        }
        for path in self.paths.iter().filter(|_| !self.done.anything) {
            notes.extend(
                none_exist(self.system.expand(path)?)
                    .then(|| format!("there is no {} to remove", path.display())),
            );
        }
        Ok(notes)
    }

    pub(super) fn kept_paths(&self) -> Result<Vec<PathBuf>> {
        let named = self.keep.iter().filter(|item| is_path(item)).map(|path| self.kept_by(path));
        let grouped =
            self.kept_groups()?.into_iter().map(|(_, group)| targets::paths_of(&self.system, group));
        Ok(named.chain(grouped).collect::<Result<Vec<_>>>()?.concat())
    }
}

fn is_path(item: &str) -> bool {
    item.contains(['/', '\\']) || item.starts_with(['.', '~'])
}
