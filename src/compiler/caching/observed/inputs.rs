//! Checks whether this build has the inputs of a stored compile.

use super::folders::Folders;
use crate::{
    cache::{Digests, Ingredients, Input, Manifest, Miss, MissReason::*, Place},
    host::{self, caller},
};
use std::{os::unix::fs::MetadataExt, path::Path, thread};

/// Most of a hit's time goes in asking the kernel about thousands of paths.
const WORTH_A_THREAD: usize = 500;

pub fn check(manifest: &Manifest, folders: &Folders, digests: &Digests) -> Result<(), Miss> {
    if let Some(at) =
        manifest.pinned.iter().find(|at| manifest.folders.get(**at) != folders.paths().get(**at))
    {
        let folder = manifest.folders.get(*at).map_or("", String::as_str);
        return Err(OtherFolder
            .with(format!("it was stored from {folder}, and its object or a source names that folder")));
    }
    let first_miss = |inputs: &[Input]| {
        inputs.iter().find(|input| !holds(input, folders, digests)).map(|input| miss_for(input, folders))
    };
    let (front, back) = manifest.inputs.split_at(manifest.inputs.len() / 2);
    let miss = thread::scope(|scope| {
        let helper = (back.len() >= WORTH_A_THREAD)
            .then(|| thread::Builder::new().spawn_scoped(scope, || first_miss(back)));
        first_miss(front).or_else(|| match helper {
            Some(Ok(helper)) => helper.join().expect("a panic ends the process"),
            _ => first_miss(back),
        })
    });
    miss.map_or(Ok(()), Err)
}

/// The same for all builds that differ from the manifest in the same way.
pub fn difference(manifest: &Manifest, folders: &Folders, digests: &Digests) -> blake3::Hash {
    let mut difference = Ingredients::default();
    for folder in manifest.pinned.iter().filter_map(|at| folders.paths().get(*at)) {
        difference.add(folder);
    }
    for (at, input) in manifest.inputs.iter().enumerate().filter(|(_, input)| !holds(input, folders, digests))
    {
        let now = match input {
            Input::Variable(name, _) => digest_of_variable(name),
            Input::Program(name, _) => program_on_path(name, folders).map(|place| place.1),
            Input::Library(name, _) => library_on_path(name, folders).map(|place| place.1),
            Input::Tool(place, _) | Input::File(place, _) | Input::Absent(place) => {
                digests.of(&folders.path_of(place)).ok().map(|digest| digest.to_string())
            }
            Input::Listing(place, _) => Some(digest_of_listing(&folders.path_of(place))),
            Input::Link(place, _) => real_place_of(&folders.path_of(place), folders).map(|place| place.1),
            Input::Twins(..) | Input::Present(..) | Input::Runnable(..) => None,
        };
        difference.add(format!("{at} {now:?}"));
    }
    difference.digest()
}

fn holds(input: &Input, folders: &Folders, digests: &Digests) -> bool {
    match input {
        Input::Variable(name, digest) => digest_of_variable(name) == *digest,
        Input::Program(name, place) => program_on_path(name, folders).as_ref() == Some(place),
        Input::Library(name, place) => library_on_path(name, folders) == *place,
        Input::Runnable(place, can_be_run) => host::is_program(&folders.path_of(place)) == *can_be_run,
        Input::Tool(place, digest) | Input::File(place, digest) => {
            digests.of(&folders.path_of(place)).is_ok_and(|now| now.to_hex().as_str() == digest)
        }
        Input::Link(place, real) => real_place_of(&folders.path_of(place), folders).as_ref() == Some(real),
        Input::Twins(one, other, likeness) => {
            likeness_of(&folders.path_of(one), &folders.path_of(other)) == Some(*likeness)
        }
        Input::Listing(place, digest) => digest_of_listing(&folders.path_of(place)) == *digest,
        Input::Present(place, is_folder) => {
            folders.path_of(place).metadata().is_ok_and(|found| found.is_dir() == *is_folder)
        }
        Input::Absent(place) => !folders.path_of(place).exists(),
    }
}

fn miss_for(input: &Input, folders: &Folders) -> Miss {
    let shown = |place| folders.path_of(place).display().to_string();
    let how = |place| if folders.path_of(place).exists() { "has changed" } else { "is gone" };
    match input {
        Input::Variable(name, _) => VariableChanged.with(format!("the variable {name} differs")),
        Input::Program(name, _) => ToolChanged.with(format!("PATH has another {name}")),
        Input::Library(name, _) => ToolChanged.with(format!("LD_LIBRARY_PATH leads to another {name}")),
        Input::Tool(place, _) | Input::Listing(place, _) | Input::Runnable(place, _) => {
            ToolChanged.with(format!("{} {}", shown(place), how(place)))
        }
        Input::File(place, _) | Input::Present(place, _) => {
            HeaderChanged.with(format!("{} {}", shown(place), how(place)))
        }
        Input::Link(place, _) => HeaderChanged.with(format!("{} leads elsewhere", shown(place))),
        Input::Twins(one, other, _) => HeaderChanged.with(format!(
            "#pragma once may now treat {} and {} differently",
            shown(one),
            shown(other)
        )),
        Input::Absent(place) => HeaderChanged.with(format!("{} is new", shown(place))),
    }
}

pub fn digest_of_variable(name: &str) -> Option<String> {
    std::env::var_os(name).map(|value| blake3::hash(value.as_encoded_bytes()).to_string())
}

pub fn program_on_path(name: &str, folders: &Folders) -> Option<Place> {
    real_place_of(&caller::which(name)?, folders)
}

pub fn library_on_path(name: &str, folders: &Folders) -> Option<Place> {
    std::env::split_paths(&caller::var_os("LD_LIBRARY_PATH")?)
        .find_map(|folder| real_place_of(&folder.join(name), folders))
}

pub fn real_place_of(path: &Path, folders: &Folders) -> Option<Place> {
    Some(folders.place_of(path.canonicalize().ok()?.to_str()?))
}

pub fn likeness_of(one: &Path, other: &Path) -> Option<[bool; 2]> {
    let (one, other) = (one.metadata().ok()?, other.metadata().ok()?);
    Some([(one.dev(), one.ino()) == (other.dev(), other.ino()), one.mtime() == other.mtime()])
}

pub fn digest_of_listing(folder: &Path) -> String {
    let mut names: Vec<_> =
        folder.read_dir().into_iter().flatten().flatten().map(|entry| entry.file_name()).collect();
    names.sort();
    let mut listing = Ingredients::default();
    for name in names {
        listing.add(name.as_encoded_bytes());
    }
    listing.digest().to_string()
}
