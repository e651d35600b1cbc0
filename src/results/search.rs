//! Lists the files that may be a build's results, in the folders that it is known to write to.

use super::Compiles;
use crate::{compiler::CommandLine, cuda::python::Python, host::files, sizing::BuildCommand, units::MIB};
use std::{
    collections::BTreeSet,
    ffi::OsStr,
    fs::Metadata,
    path::{Path, PathBuf},
    time::SystemTime,
};
use walkdir::{DirEntry, WalkDir};

/// For each folder. A build may be started in a home folder, or in the root of an image.
const MAX_ENTRIES: usize = 300_000;
const SKIPPED_FOLDERS: &[&str] = &[".git", ".cache", "__pycache__", "node_modules"];
const SITE_FOLDERS: &[&str] = &["site-packages", "dist-packages"];
const BINARY_EXTENSIONS: &[&str] = &["so", "pyd", "dll", "exe", "a", "lib", "o", "obj", "cubin", "fatbin"];

#[derive(Debug, Default)]
pub struct Found {
    /// Wheels, and the `.dist-info` folders of installed packages.
    pub packages: BTreeSet<PathBuf>,
    /// Libraries, programs and objects that the build wrote, and those that were there before it.
    pub new_binaries: BTreeSet<PathBuf>,
    pub old_binaries: BTreeSet<PathBuf>,
    pub cuda_sources: BTreeSet<PathBuf>,
    /// What `cmake --install` says that it has just installed.
    pub installed_by_cmake: BTreeSet<PathBuf>,
    walked: Vec<PathBuf>,
}

impl Found {
    pub fn after(command: &BuildCommand, compiles: &Compiles, started: SystemTime) -> Self {
        let mut found = Self::default();
        let is_only_an_installer = command.installer.is_some() && !command.has_other_commands;
        let working_folder = (!is_only_an_installer).then_some(&command.working_folder);
        for folder in command.build_folders.iter().chain(&command.folders).chain(working_folder) {
            found.walk(folder, started);
        }
        // An object may be in a folder that those walks skipped, as when uv builds inside its cache.
        found.walked.clear();
        for output in compiles.outputs.keys().filter_map(|output| output.canonicalize().ok()) {
            // setuptools keeps its objects in build/temp.*, and its libraries beside that.
            let is_temp = |folder: &&Path| {
                folder.file_name().is_some_and(|name| name.to_string_lossy().starts_with("temp."))
            };
            let inside = output.ancestors().find(is_temp).unwrap_or(&output);
            found.walk(inside.parent().unwrap_or(inside), started);
            found.new_binaries.insert(output);
        }
        if is_only_an_installer {
            // It has said where its packages go. Any others are from a build that runs beside this one.
            found.packages.clear();
        }
        for folder in &command.output_folders {
            found.add_packages_in(folder);
            if command.installs {
                // Under --prefix and --root, the packages are some folders down.
                found.walked.clear();
                found.walk(folder, started);
            }
        }
        if command.installs || (command.has_other_commands && !command.is_native()) {
            for site in Python::detect(&command.python).into_iter().flat_map(|python| python.sites) {
                found.add_packages_in(&site);
            }
        }
        found
    }

    fn walk(&mut self, folder: &Path, started: SystemTime) {
        let Ok(folder) = folder.canonicalize() else { return };
        if self.walked.iter().any(|walked| folder.starts_with(walked)) {
            return;
        }
        let mut entries = WalkDir::new(&folder).same_file_system(true).into_iter();
        for _ in 0..MAX_ENTRIES {
            match entries.next() {
                Some(Ok(entry)) if entry.file_type().is_dir() && entry.depth() > 0 => {
                    if !self.add_folder(&entry) {
                        entries.skip_current_dir();
                    }
                }
                Some(Ok(entry)) if entry.file_type().is_file() => self.add_file(&entry, started),
                Some(_) => {}
                None => return self.walked.push(folder),
            }
        }
    }

    /// Returns whether to go into it.
    fn add_folder(&mut self, entry: &DirEntry) -> bool {
        let name = entry.file_name().to_string_lossy();
        if SITE_FOLDERS.contains(&&*name) {
            self.add_packages_in(entry.path());
            return false;
        }
        !SKIPPED_FOLDERS.contains(&&*name) && !CommandLine::is_probe_file(&name) && !is_cache(entry.path())
    }

    fn add_file(&mut self, entry: &DirEntry, started: SystemTime) {
        let path = entry.path();
        let name = entry.file_name().to_string_lossy();
        match path.extension().and_then(OsStr::to_str) {
            Some("whl") => _ = self.packages.insert(path.into()),
            Some("cu") => _ = self.cuda_sources.insert(path.into()),
            Some("txt") if name.starts_with("install_manifest") => {
                if files::is_modified_since(path, started) {
                    let text = files::read_text(path, 64 * MIB).ok().flatten().unwrap_or_default();
                    self.installed_by_cmake
                        .extend(text.lines().flat_map(|line| Path::new(line).canonicalize()));
                }
            }
            _ if CommandLine::is_probe_file(&name) || name.starts_with("CMakeDetermineCompiler") => {}
            extension => {
                let Ok(about) = path.metadata() else { return };
                let is_binary = extension.is_some_and(|extension| BINARY_EXTENSIONS.contains(&extension));
                if is_binary || name.contains(".so.") || is_executable(&about) {
                    let is_new = about.modified().is_ok_and(|modified| modified >= started);
                    if is_new { &mut self.new_binaries } else { &mut self.old_binaries }.insert(path.into());
                }
            }
        }
    }

    fn add_packages_in(&mut self, folder: &Path) {
        let paths =
            folder.canonicalize().and_then(|folder| folder.read_dir()).into_iter().flatten().flatten();
        let is_package =
            |path: &PathBuf| path.extension().is_some_and(|end| end == "whl" || end == "dist-info");
        self.packages.extend(paths.map(|entry| entry.path()).filter(is_package));
    }
}

/// uv marks its cache so. It marks a virtual environment too, and cargo its `target`, and those hold results.
fn is_cache(folder: &Path) -> bool {
    folder.join("CACHEDIR.TAG").exists()
        && folder.join(".lock").exists()
        && !folder.join("pyvenv.cfg").exists()
}

#[cfg(unix)]
fn is_executable(about: &Metadata) -> bool {
    std::os::unix::fs::PermissionsExt::mode(&about.permissions()) & 0o111 != 0
}

#[cfg(windows)]
fn is_executable(_: &Metadata) -> bool {
    false
}
