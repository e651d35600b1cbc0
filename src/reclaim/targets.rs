//! Turns groups and paths into the exact entries to delete, leaving holes for what must stay.

use super::{
    catalogue::Group,
    links::{self, Link},
    system::{System, children, is_within, real_path, usual_spelling},
};
use crate::{
    failure::refuse,
    host::{self, caller},
    text::join,
    tree::{self, Found},
};
use anyhow::Result;
use std::{
    cell::OnceCell,
    collections::BTreeSet,
    path::{Path, PathBuf},
};

pub struct Survey<'a> {
    system: &'a System,
    kept: Vec<PathBuf>,
    mounts: Vec<PathBuf>,
    /// Paths and who uses them. Reading every process is the slow part, so it waits until needed.
    used: OnceCell<Vec<(PathBuf, String)>>,
    links: OnceCell<Vec<Link>>,
    pub notes: Vec<String>,
}

impl<'a> Survey<'a> {
    pub fn new(system: &'a System, mut kept: Vec<PathBuf>) -> Result<Self> {
        for path in kept.clone() {
            // The entry may have been named through a link, and may itself be one.
            kept.extend(
                path.parent()
                    .and_then(real_path)
                    .zip(path.file_name())
                    .map(|(folder, name)| folder.join(name)),
            );
            // A kept link is useless without what it points to.
            kept.extend(real_path(&path));
            kept.extend(system.links_and_target(&path));
        }
        Ok(Self {
            system,
            kept,
            mounts: host::mount_points()?,
            used: OnceCell::new(),
            links: OnceCell::new(),
            notes: Vec::new(),
        })
    }

    /// Returns the entries to delete for a group. A path that is in use or behind a link is spared with a
    /// note instead of refused, because the user did not name that path.
    pub fn group(&mut self, group: &Group) -> Result<Vec<PathBuf>> {
        let stock: Vec<_> =
            group.stock_path.iter().filter_map(|path| self.system.locate(Path::new(path)).ok()).collect();
        let mut entries = Vec::new();
        for path in paths_of(self.system, group)? {
            self.system.guard(&path)?;
            match tree::find(&path)? {
                Found::Nothing => continue,
                Found::BehindLink(link) => {
                    self.notes.push(format!("spared {}: {} is a link", path.display(), link.display()));
                    continue;
                }
                Found::Folder | Found::Leaf => {}
            }
            let mut busy: Vec<PathBuf> = Vec::new();
            let mut users = self.users_of(&path);
            // A link on PATH is reason enough to keep one version of a tool, but not to keep a whole group.
            if group.version_depth > 0 {
                let links = self.links_into(std::slice::from_ref(&path));
                users.extend(
                    links.map(|link| (link.target.clone(), format!("{} links to it", link.path.display()))),
                );
            }
            for (used, user) in users.into_iter().filter(|(used, _)| !stock.contains(used)) {
                let version: PathBuf =
                    used.components().take(path.components().count() + group.version_depth).collect();
                if !busy.contains(&version) {
                    self.notes.push(format!("spared {}: {user}", version.display()));
                    busy.push(version);
                }
            }
            entries.extend(self.around_holes(&path, busy)?);
        }
        self.note_broken_links(&entries);
        Ok(entries)
    }

    /// The programs on `PATH` that are outside these trees, and lead into them.
    fn links_into(&self, trees: &[PathBuf]) -> impl Iterator<Item = &Link> {
        let is_inside = move |path: &Path| trees.iter().any(|tree| is_within(path, tree));
        let links = (!trees.is_empty()).then(|| self.links.get_or_init(|| links::on_path(self.system)));
        links.into_iter().flatten().filter(move |link| is_inside(&link.target) && !is_inside(&link.path))
    }

    fn note_broken_links(&mut self, entries: &[PathBuf]) {
        let names = self.links_into(entries).filter_map(|link| link.path.file_name());
        let names: BTreeSet<_> = names.map(|name| name.display().to_string()).collect();
        if !names.is_empty() {
            self.notes.push(format!("these links on PATH lose their target: {}", join(names, ", ")));
        }
    }

    /// Returns the entries to delete for a path that the user named. Refuses if the path is in use, is a
    /// mount point or is behind a link.
    pub fn named(&mut self, path: &Path) -> Result<Vec<PathBuf>> {
        if !self.exists(path)? {
            return Ok(Vec::new());
        }
        let entries = self.around_holes(path, Vec::new())?;
        if self.mounts.iter().any(|mount| mount == path) {
            refuse!(
                "cannot delete {}: it is a mount point; name what is inside it, as '{0}/*'",
                path.display()
            );
        }
        let doomed = |used: &Path| entries.iter().any(|entry| is_within(used, entry));
        if let Some((used, user)) = self.users_of(path).into_iter().find(|(used, _)| doomed(used)) {
            refuse!("cannot delete {}: {user}; end that, or add --keep {}", path.display(), used.display());
        }
        Ok(entries)
    }

    /// All that is inside a folder, in use or not: the job's own shell sits in its workspace.
    pub fn inside(&mut self, folder: &Path) -> Result<Vec<PathBuf>> {
        if !self.exists(folder)? {
            return Ok(Vec::new());
        }
        if tree::find(folder)? == Found::Leaf {
            refuse!("cannot empty {}: it is a file or a link; name the real folder", folder.display());
        }
        let mut entries = Vec::new();
        for child in children(folder)? {
            entries.extend(self.around_holes(&child, Vec::new())?);
        }
        Ok(entries)
    }

    fn exists(&self, path: &Path) -> Result<bool> {
        self.system.guard(path)?;
        match tree::find(path)? {
            Found::BehindLink(link) => {
                refuse!(
                    "cannot delete {}: {} is a link, and none is followed; name the real path",
                    path.display(),
                    link.display()
                )
            }
            found => {
                // On Windows, the top of a drive may stand for a folder of another.
                if let (Found::Folder, Some(real)) = (&found, real_path(path)) {
                    self.system.guard(&real)?;
                }
                Ok(found != Found::Nothing)
            }
        }
    }

    fn users_of(&self, path: &Path) -> Vec<(PathBuf, String)> {
        let used = self.used.get_or_init(|| {
            let on_path = caller::search_path().into_iter().filter(|folder| folder.is_absolute());
            let on_path =
                on_path.flat_map(|folder| [self.system.locate(&folder).ok(), Some(folder)]).flatten();
            let own = std::env::current_exe()
                .into_iter()
                .map(|program| (program, "buildprep itself is there".to_owned()));
            let held = host::processes::held_files(|path| {
                !self.system.is_foreign || is_within(&usual_spelling(path), &self.system.root)
            });
            let swap = host::swap_areas()
                .into_iter()
                .flatten()
                .map(|area| (area.path, "it holds active swap".to_owned()));
            on_path
                .filter_map(|folder| real_path(&folder))
                .map(|folder| (folder, "it is on PATH".to_owned()))
                .chain(held.into_iter().map(|held| (held.path, format!("{} is using it", held.holder))))
                .chain(own.chain(swap))
                .map(|(path, user)| (usual_spelling(&path), user))
                .collect()
        });
        used.iter().filter(|(used, _)| is_within(used, path)).cloned().collect()
    }

    /// Returns the fewest entries that cover `path`, leaving out what is kept, mounted or listed in `holes`.
    fn around_holes(&mut self, path: &Path, mut holes: Vec<PathBuf>) -> Result<Vec<PathBuf>> {
        for mount in self.mounts.iter().filter(|mount| is_within(mount, path)) {
            self.notes.push(format!("spared {}: something is mounted there", mount.display()));
            holes.push(mount.clone());
        }
        holes.extend(self.kept.iter().cloned());
        let mut entries = Vec::new();
        let mut pending = vec![path.to_owned()];
        while let Some(path) = pending.pop() {
            if holes.iter().any(|hole| is_within(&path, hole)) {
            } else if !holes.iter().any(|hole| is_within(hole, &path) && hole.symlink_metadata().is_ok()) {
                entries.push(path);
            } else if tree::find(&path)? == Found::Folder {
                pending.extend(children(&path)?);
            }
        }
        entries.sort();
        Ok(entries)
    }
}

/// A group's paths, present or not. Those under `~` are left out where there is no home.
pub fn paths_of(system: &System, group: &Group) -> Result<Vec<PathBuf>> {
    let known = group.paths.iter().filter(|path| !path.starts_with('~') || caller::home().is_some());
    Ok(known.map(|path| system.expand(Path::new(path))).collect::<Result<Vec<_>>>()?.concat())
}
