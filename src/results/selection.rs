//! Tells a build's own results from what it only downloaded, and from what was there before.

use super::{Compiles, Found, package::Package};
use crate::{
    artifact::{Artifact, Kind},
    host::packages,
    sizing::BuildCommand,
};
use std::{
    collections::BTreeSet,
    path::{Path, PathBuf},
    time::SystemTime,
};

pub struct Selector<'a> {
    pub command: &'a BuildCommand,
    pub compiles: &'a Compiles,
    pub found: &'a Found,
    pub started: SystemTime,
    /// The packages that an installer has built for this list, now or before.
    pub cached: BTreeSet<String>,
    pub cached_for_any_list: BTreeSet<String>,
    /// The files that runs for this list have written, now or before.
    pub own_files: BTreeSet<PathBuf>,
    /// The packages that are of no use without GPU code.
    pub with_kernels: &'a [String],
}

#[derive(Default)]
pub struct Selection {
    pub packages: Vec<Artifact>,
    /// Libraries and programs.
    pub linked: Vec<Artifact>,
    /// Files of which only one has to serve each GPU, since nothing shows which of them belong together.
    pub parts: Vec<Artifact>,
    /// The command found these up to date, and wrote none of them.
    pub are_old: bool,
    /// The names of those of `packages` that the installer left as they were.
    pub kept: BTreeSet<String>,
}

impl Selection {
    fn is_empty(&self) -> bool {
        self.packages.is_empty() && self.linked.is_empty() && self.parts.is_empty()
    }
}

impl Selector<'_> {
    pub fn select(&self) -> Selection {
        let all = self.found.packages.iter().filter_map(|path| Package::at(path));
        let (new, old): (Vec<_>, Vec<_>) = all.partition(|package| package.modified >= self.started);
        let installed: BTreeSet<PathBuf> = new.iter().flat_map(Package::installed_files).collect();
        let (objects, linked) = read_binaries(self.found.new_binaries.difference(&installed));
        let mut compiles = self.compiles.clone();
        for object in objects.iter().filter(|object| self.is_compiled_here(object)) {
            compiles.add_object(object);
        }

        let mut selection = Selection::default();
        let mut without_code = Vec::new();
        for artifact in self.built_packages(&new, &compiles) {
            if artifact.binaries.is_empty() { &mut without_code } else { &mut selection.packages }
                .push(artifact);
        }
        let kept = self.kept_packages(&new, &old);
        let dependencies = self.kept_dependencies(&new, &kept, &old);
        selection.kept = kept.iter().chain(&dependencies).map(|package| package.name.clone()).collect();
        let unpublished = kept.iter().copied().chain(dependencies).filter(|package| !package.is_published());
        selection.packages.extend(with_code(unpublished));
        selection.are_old = compiles.is_empty() && new.is_empty();
        // A package holds copies of the libraries that were built for it.
        if selection.packages.is_empty() || self.command.has_other_commands {
            let is_own =
                |file: &Artifact| self.compiles.outputs.contains_key(&file.path) || compiles.went_into(file);
            let is_packaged = |file: &Artifact| selection.packages.iter().any(|package| holds(package, file));
            selection.linked = linked.into_iter().filter(|file| is_own(file) && !is_packaged(file)).collect();
        }
        selection.packages.extend(self.lacking_kernels(without_code, &selection, &compiles));

        let earlier = self.linked_by_earlier_runs(&selection);
        if selection.is_empty() && !compiles.is_empty() {
            selection.parts = self.with_their_neighbours(objects);
        } else if selection.is_empty() {
            let named = new.iter().filter(|package| self.is_named(package));
            selection.packages = with_code(named.chain(kept));
            if earlier.is_empty() {
                selection.parts = self.up_to_date();
            }
        }
        selection.linked.extend(earlier);
        selection
    }

    /// Under the wrapper, an object that no compile wrote was unpacked, or is from another build in that folder.
    fn is_compiled_here(&self, object: &Artifact) -> bool {
        let outputs = &self.compiles.outputs;
        outputs.contains_key(&object.path) || (outputs.is_empty() && !self.compiles.is_empty())
    }

    fn built_packages(&self, new: &[Package], compiles: &Compiles) -> Vec<Artifact> {
        let dependencies: BTreeSet<String> = new.iter().flat_map(Package::dependencies).collect();
        let mut built = Vec::new();
        for package in new {
            let is_published = package.is_published();
            let is_dependency = dependencies.contains(&package.name);
            let is_certain =
                package.is_built_by_installer() || (self.cached.contains(&package.name) && !is_published);
            let is_asked_for = !is_published && !is_dependency && !self.is_only_listed(package);
            // Published dependencies, such as cuBLAS, take long to unpack, and have modules for any one GPU.
            if !is_certain && !is_asked_for && (compiles.is_empty() || (is_published && is_dependency)) {
                continue;
            }
            let Some(artifact) = read(package) else { continue };
            let is_compiled =
                if is_published { compiles.account_for(&artifact) } else { compiles.went_into(&artifact) };
            if is_certain || is_asked_for || is_compiled {
                built.push((is_compiled, artifact));
            }
        }
        // Of two wheels of one package, the one that was not compiled here is from a build beside this one.
        let compiled = built.iter().filter(|(is_compiled, _)| *is_compiled);
        let compiled: BTreeSet<String> = compiled.map(|(_, artifact)| name_of(artifact)).collect();
        built.retain(|(is_compiled, artifact)| *is_compiled || !compiled.contains(&name_of(artifact)));
        built.into_iter().map(|(_, artifact)| artifact).collect()
    }

    fn is_named(&self, package: &Package) -> bool {
        self.command.named.iter().any(|requirement| packages::name_required(requirement) == package.name)
    }

    /// A requirements file lists a project's dependencies.
    fn is_only_listed(&self, package: &Package) -> bool {
        let is_it = |requirement: &String| packages::name_required(requirement) == package.name;
        self.command.requirements.iter().any(is_it) && !self.is_named(package)
    }

    /// What the command asks for, and the installer left as it was: "already satisfied", or "already downloaded".
    fn kept_packages<'p>(&self, new: &[Package], old: &'p [Package]) -> Vec<&'p Package> {
        let is_asked_for = |package: &&Package| {
            let is_its_kind =
                if package.is_wheel() { self.command.makes_wheels } else { self.command.installs };
            let is_from_folder =
                || self.command.folders.iter().any(|folder| package.is_installed_from(folder));
            is_its_kind
                && self.command.installer.is_some()
                && new.iter().all(|other| other.name != package.name)
                && (self.is_named(package) || is_from_folder())
        };
        let mut kept: Vec<&Package> = old.iter().filter(is_asked_for).collect();
        kept.sort_by(|a, b| a.name.cmp(&b.name).then(b.modified.cmp(&a.modified)));
        kept.dedup_by(|older, newest| older.name == newest.name);
        kept
    }

    /// The other installed packages that the command needs, and that an earlier command built from source.
    fn kept_dependencies<'p>(
        &self,
        new: &[Package],
        kept: &[&Package],
        old: &'p [Package],
    ) -> Vec<&'p Package> {
        if !self.command.installs {
            return Vec::new();
        }
        let installed: Vec<&Package> = old.iter().filter(|package| !package.is_wheel()).collect();
        let is_required =
            |package: &&&Package| self.command.syncs || package.is_among(&self.command.requirements);
        let asked_for = || new.iter().chain(kept.iter().copied());
        let mut unvisited: Vec<&Package> =
            asked_for().chain(installed.iter().filter(is_required).copied()).collect();
        let mut needed = BTreeSet::new();
        while let Some(package) = unvisited.pop() {
            if needed.insert(&package.name) && !self.command.skips_dependencies {
                let names = package.dependencies_without_extras();
                unvisited.extend(installed.iter().filter(|other| names.contains(&other.name)));
            }
        }
        let is_built = |package: &Package| {
            package.is_built_by_installer() || self.cached_for_any_list.contains(&package.name)
        };
        let is_other = |package: &Package| asked_for().all(|other| other.name != package.name);
        installed
            .into_iter()
            .filter(|package| needed.contains(&package.name) && is_other(package) && is_built(package))
            .collect()
    }

    /// The packages that ought to hold GPU code, of those that hold none.
    fn lacking_kernels(
        &self,
        mut packages: Vec<Artifact>,
        others: &Selection,
        compiles: &Compiles,
    ) -> Vec<Artifact> {
        let sources = real_folders(&self.command.folders);
        let has_kernels = self.found.cuda_sources.iter().any(|file| is_in(&sources, file));
        let has_skipped_them = has_kernels && compiles.is_empty() && others.is_empty();
        // An editable package holds only a pointer to its source folder, where its libraries are.
        packages.retain(|artifact| {
            let Some(package) = Package::at(&artifact.path).filter(|package| !package.is_editable()) else {
                return false;
            };
            let is_from_folder = if package.is_wheel() {
                !self.cached.contains(&package.name) && !self.is_named(&package)
            } else {
                sources.iter().any(|folder| package.is_installed_from(folder))
            };
            self.with_kernels.contains(&package.name)
                || (has_skipped_them && is_from_folder && !artifact.has_cuda_sources)
        });
        packages
    }

    /// A build that is partly up to date may have compiled only a file that is for one GPU.
    fn with_their_neighbours(&self, mut objects: Vec<Artifact>) -> Vec<Artifact> {
        objects.retain(|object| self.is_compiled_here(object));
        let folders: BTreeSet<Option<&Path>> = objects.iter().map(|object| object.path.parent()).collect();
        let neighbours = self.found.old_binaries.iter().filter(|file| folders.contains(&file.parent()));
        let (old, _) = read_binaries(neighbours.filter(|_| !self.command.is_native()));
        objects.extend(old);
        objects
    }

    /// These are known to be the build's own, so each is judged as it was when it was new.
    fn linked_by_earlier_runs(&self, selection: &Selection) -> Vec<Artifact> {
        if !self.found.installed_by_cmake.is_empty() {
            return Vec::new();
        }
        let folders = real_folders(&self.command.build_folders);
        let is_wanted = |file: &&PathBuf| {
            is_in(&folders, file) && selection.linked.iter().all(|other| other.path != **file)
        };
        read_binaries(self.own_files.iter().filter(is_wanted)).1
    }

    /// The results that make, ninja or an editable install had no need to build again.
    fn up_to_date(&self) -> Vec<Artifact> {
        let sources = self.command.folders.iter().filter(|_| self.command.installs);
        let folders = real_folders(self.command.build_folders.iter().chain(sources));
        // A library is new where only its host code was compiled again.
        let files = self.found.old_binaries.iter().chain(&self.found.new_binaries);
        let (objects, mut linked) = read_binaries(files.filter(|file| is_in(&folders, file)));
        if !self.found.installed_by_cmake.is_empty() {
            linked = read_binaries(self.found.installed_by_cmake.iter()).1;
        }
        let mut earlier = Compiles::default();
        for object in &objects {
            earlier.add_object(object);
        }
        linked.retain(|file| {
            if objects.is_empty() { !self.found.cuda_sources.is_empty() } else { earlier.went_into(file) }
        });
        if linked.is_empty() { objects } else { linked }
    }
}

fn real_folders<'f>(folders: impl IntoIterator<Item = &'f PathBuf>) -> Vec<PathBuf> {
    folders.into_iter().filter_map(|folder| folder.canonicalize().ok()).collect()
}

fn is_in(folders: &[PathBuf], file: &Path) -> bool {
    folders.iter().any(|folder| file.starts_with(folder))
}

fn name_of(package: &Artifact) -> String {
    packages::name_of_file(&package.path)
}

fn holds(package: &Artifact, file: &Artifact) -> bool {
    file.binaries.iter().all(|own| package.binaries.iter().any(|packaged| packaged.modules == own.modules))
}

/// A package may hold damaged files on purpose, as test data, so one that cannot be read fails no build.
fn read(package: &Package) -> Option<Artifact> {
    package.read().inspect_err(|error| tracing::warn!("{error:#}; only its compiles are checked")).ok()
}

fn with_code<'p>(packages: impl Iterator<Item = &'p Package>) -> Vec<Artifact> {
    packages.filter_map(read).filter(|artifact| !artifact.binaries.is_empty()).collect()
}

/// Those with GPU code: the objects, and the libraries and programs.
fn read_binaries<'p>(paths: impl Iterator<Item = &'p PathBuf>) -> (Vec<Artifact>, Vec<Artifact>) {
    let with_code =
        paths.filter_map(|path| Artifact::read(path).ok()).filter(|file| !file.binaries.is_empty());
    with_code.partition(|file| file.binaries.iter().all(|binary| binary.kind == Kind::Object))
}
