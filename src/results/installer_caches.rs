//! Gives pip and uv a cache of built wheels for each list of GPUs.
//!
//! Both keep a wheel under its source's name alone, whatever it was compiled for. So the build is pointed at a
//! cache of the list's own, inside the usual one. All its folders but the one for built wheels are links to the
//! usual cache's, which shares the downloads.

use super::Compiles;
use crate::{
    artifact::Artifact,
    cuda::python::{Choice, Python},
    host::{caller, command, files, packages},
    sizing::{BuildCommand, Installer},
};
use anyhow::{Context, Result};
use std::{
    collections::BTreeSet,
    ffi::OsString,
    fs::{self, File},
    io,
    path::{Path, PathBuf},
    time::{Duration, SystemTime},
};
use tempfile::TempDir;
use walkdir::WalkDir;

const LISTS_FOLDER: &str = "for-gpus";
const OPTION: &str = "--cache-dir";

#[derive(Clone, Copy, PartialEq)]
enum Tool {
    Pip,
    Uv,
}

struct Cache {
    tool: Tool,
    shared: Option<PathBuf>,
    own: PathBuf,
    /// Every run for the list holds it, and the last to end may rearrange the folder.
    lock: Option<File>,
    /// Holds `own`, where the usual cache cannot.
    _temporary: Option<TempDir>,
}

#[derive(Default)]
pub struct InstallerCaches(Vec<Cache>);

impl InstallerCaches {
    /// `may_write_to_home` is false for root in another user's home. A `--cache-dir` among `words` is replaced.
    pub fn open(
        list: &str,
        command: &BuildCommand,
        words: &mut [OsString],
        may_write_to_home: bool,
    ) -> Result<Self> {
        let mut caches = Vec::new();
        for tool in [Tool::Pip, Tool::Uv].into_iter().filter(|tool| !tool.is_turned_off()) {
            let named = named_cache(words).filter(|_| tool.is_run_by(command) && !command.has_other_commands);
            let shared = match &named {
                Some((_, _, folder)) => Some(folder.clone()),
                None if tool.is_run_by(command) && uses_no_cache(command) => None,
                None => tool.shared_cache(command).filter(|_| may_write_to_home),
            };
            let cache = match shared.and_then(|shared| Cache::inside(tool, &shared, list).ok()) {
                Some(cache) => cache,
                None => Cache::temporary(tool)?,
            };
            if let Some((at, start, _)) = named {
                words[at] = [start.as_ref(), cache.own.as_os_str()].into_iter().collect();
            }
            caches.push(cache);
        }
        Ok(Self(caches))
    }

    pub fn variables(&self) -> impl Iterator<Item = (String, String)> {
        self.0.iter().map(|cache| (cache.tool.variable().into(), cache.own.display().to_string()))
    }

    /// The packages that were built for this list, now or before.
    pub fn built_packages(&self) -> BTreeSet<String> {
        self.0
            .iter()
            .flat_map(|cache| built_wheels(&cache.own))
            .map(|wheel| packages::name_of_file(&wheel))
            .collect()
    }

    pub fn built_packages_of_all_lists(&self) -> BTreeSet<String> {
        let lists =
            self.0.iter().filter(|cache| cache.shared.is_some()).filter_map(|cache| cache.own.parent());
        let caches = lists.flat_map(|lists| folder_names(lists).map(|name| lists.join(name)));
        let wheels = caches.flat_map(|cache| built_wheels(&cache).collect::<Vec<_>>());
        wheels.map(|wheel| packages::name_of_file(&wheel)).collect()
    }

    /// Removes those of the list's wheels that are unfit, so that the next run builds them again.
    pub fn discard(&self, is_unfit: impl Fn(&Path) -> bool) {
        for wheel in self.0.iter().flat_map(|cache| built_wheels(&cache.own)) {
            if is_unfit(&wheel) {
                remove(&wheel);
            }
        }
    }

    /// A script may have named a cache of its own, or ignored the variables. This build's wheels are taken out of those.
    pub fn close(self, compiles: &Compiles, started: SystemTime) {
        let shared = self.0.iter().filter_map(|cache| cache.shared.as_ref());
        let others: BTreeSet<&PathBuf> = compiles.installer_caches.iter().chain(shared).collect();
        for folder in others.into_iter().filter(|folder| self.0.iter().all(|cache| cache.own != **folder)) {
            if !compiles.is_empty() {
                for wheel in built_wheels(folder) {
                    let is_new = files::is_modified_since(&wheel, started);
                    if is_new && Artifact::read(&wheel).is_ok_and(|wheel| compiles.account_for(&wheel)) {
                        remove(&wheel);
                    }
                }
            }
        }
        for cache in &self.0 {
            cache.share_new_downloads();
        }
    }
}

/// Asking pip for its cache takes a third of a second. The pip that sets up an isolated build may use it all the same.
fn uses_no_cache(command: &BuildCommand) -> bool {
    let is_the_flag = |word: &String| ["--no-cache-dir", "--no-cache"].contains(&word.as_str());
    command.words.iter().any(is_the_flag) && command.turns_isolation_off && !command.has_other_commands
}

/// Where `--cache-dir`'s value is among the words, what comes before it in that word, and the folder.
fn named_cache(words: &[OsString]) -> Option<(usize, String, PathBuf)> {
    let at = words
        .iter()
        .rposition(|word| word.to_str().is_some_and(|word| word.split('=').next() == Some(OPTION)))?;
    match words[at].to_str()?.split_once('=') {
        Some((_, folder)) => Some((at, format!("{OPTION}="), folder.into())),
        None => Some((at + 1, String::new(), words.get(at + 1)?.into())),
    }
}

impl Tool {
    fn variable(self) -> &'static str {
        match self {
            Self::Pip => "PIP_CACHE_DIR",
            Self::Uv => "UV_CACHE_DIR",
        }
    }

    fn is_turned_off(self) -> bool {
        match self {
            // To pip, any value means "off".
            Self::Pip => caller::var("PIP_NO_CACHE_DIR").is_some(),
            Self::Uv => caller::var("UV_NO_CACHE")
                .is_some_and(|value| ["1", "true"].contains(&&*value.to_lowercase())),
        }
    }

    fn is_run_by(self, command: &BuildCommand) -> bool {
        match self {
            Self::Pip => command.installer == Some(Installer::Pip),
            Self::Uv => matches!(command.python, Choice::Uv { .. }),
        }
    }

    fn shared_cache(self, command: &BuildCommand) -> Option<PathBuf> {
        let named = caller::path(self.variable()).or_else(|| self.configured_cache(command));
        let folder = named.or_else(|| self.default_cache())?;
        // In a run inside another, the variable already names a list's cache.
        let outer = folder.ancestors().find(|above| above.ends_with(LISTS_FOLDER));
        let depth = if self == Self::Pip { 2 } else { 1 };
        Some(outer.and_then(|lists| lists.ancestors().nth(depth)).unwrap_or(&folder).into())
    }

    /// Only the tool knows all of its config files.
    fn configured_cache(self, build: &BuildCommand) -> Option<PathBuf> {
        let mut ask = match &build.python {
            _ if !self.is_run_by(build) => return None,
            Choice::Uv { program, .. } => command::user(program),
            choice => {
                let mut python = command::user(Python::program_of(choice)?);
                python.args(["-m", "pip"]);
                python
            }
        };
        ask.args(["cache", "dir"]).current_dir(&build.working_folder);
        let answer = command::capture(&mut ask, Some(Duration::from_secs(20))).ok()?;
        Some(build.working_folder.join(answer.lines().last()?))
    }

    fn default_cache(self) -> Option<PathBuf> {
        let name = if self == Self::Pip { "pip" } else { "uv" };
        if cfg!(windows) {
            return Some(caller::path("LOCALAPPDATA")?.join(name).join("cache"));
        }
        Some(caller::path("XDG_CACHE_HOME").or_else(|| Some(caller::home()?.join(".cache")))?.join(name))
    }
}

impl Cache {
    fn inside(tool: Tool, shared: &Path, list: &str) -> io::Result<Self> {
        let in_home = shared.strip_prefix("~").ok().and_then(|rest| Some(caller::home()?.join(rest)));
        let shared = std::path::absolute(in_home.as_deref().unwrap_or(shared))?;
        // `pip cache purge` and `pip cache remove` look only in `wheels`, and have to find these too.
        let own = if tool == Tool::Pip { shared.join("wheels") } else { shared.clone() }
            .join(LISTS_FOLDER)
            .join(list);
        fs::create_dir_all(&own)?;
        let lock = File::create(own.join("in-use"))?;
        lock.lock_shared()?;
        for name in download_folders(&own) {
            // The usual cache was emptied, and a tool cannot make a folder where a broken link is.
            if !own.join(&name).exists() {
                fs::create_dir_all(shared.join(name))?;
            }
        }
        for name in download_folders(&shared) {
            // It fails where the link is already there. Any other failure costs only a download.
            let _ = link_folder(shared.join(&name), own.join(&name));
        }
        Ok(Self { tool, shared: Some(shared), own, lock: Some(lock), _temporary: None })
    }

    fn temporary(tool: Tool) -> Result<Self> {
        let folder = tempfile::tempdir().context("cannot make a temporary folder")?;
        Ok(Self { tool, shared: None, own: folder.path().into(), lock: None, _temporary: Some(folder) })
    }

    /// The folders' names have versions, so one that the usual cache lacked is known only once the tool has made it.
    fn share_new_downloads(&self) {
        let (Some(shared), Some(lock)) = (&self.shared, &self.lock) else { return };
        if lock.unlock().is_err() || lock.try_lock().is_err() {
            return;
        }
        for name in download_folders(&self.own) {
            let own = self.own.join(&name);
            let shared = shared.join(&name);
            if !own.is_symlink() && !shared.exists() && fs::rename(&own, &shared).is_ok() {
                let _ = link_folder(&shared, &own).or_else(|_| fs::rename(&shared, &own));
            }
        }
    }
}

fn holds_built_wheels(folder_name: &str) -> bool {
    folder_name == "wheels"
        || folder_name.starts_with("sdists-v")
        || folder_name.starts_with("built-wheels-v")
}

fn folder_names(cache: &Path) -> impl Iterator<Item = String> + use<> {
    let entries = cache.read_dir().into_iter().flatten().flatten();
    let folders = entries.filter(|entry| entry.file_type().is_ok_and(|kind| !kind.is_file()));
    folders.filter_map(|entry| entry.file_name().into_string().ok()).filter(|name| !name.starts_with('.'))
}

/// The environments that uv keeps for tools have built wheels installed in them, so those are not shared.
fn download_folders(cache: &Path) -> Vec<String> {
    let is_built = |name: &str| holds_built_wheels(name) || name.starts_with("environments-v");
    folder_names(cache).filter(|name| name != LISTS_FOLDER && !is_built(name)).collect()
}

fn built_wheels(cache: &Path) -> impl Iterator<Item = PathBuf> {
    let folders = folder_names(cache).filter(|name| holds_built_wheels(name));
    // uv keeps each source, unpacked, beside the wheels of it.
    let walk = move |name| {
        let is_wanted =
            |entry: &walkdir::DirEntry| entry.file_name() != LISTS_FOLDER && entry.file_name() != "src";
        WalkDir::new(cache.join(name)).into_iter().filter_entry(is_wanted).flatten()
    };
    folders
        .flat_map(walk)
        .map(|entry| entry.into_path())
        .filter(|path| path.extension().is_some_and(|end| end == "whl"))
}

/// Beside a wheel, uv has a link of the same name to its unpacked files.
fn remove(wheel: &Path) {
    let _ = fs::remove_file(wheel.with_extension(""));
    if let Err(error) = fs::remove_file(wheel) {
        tracing::warn!("cannot remove {}: {error}; delete it before a build for other GPUs", wheel.display());
    }
}

#[cfg(unix)]
use std::os::unix::fs::symlink as link_folder;
#[cfg(windows)]
use std::os::windows::fs::symlink_dir as link_folder;
