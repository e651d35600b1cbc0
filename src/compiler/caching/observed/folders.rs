//! The folders that may be others in a later build: those searched for headers, the source's, the toolkit and the working folder.
//!
//! A path in one of them is kept as that folder's index and the rest. Relative paths stay as they are.

use crate::{
    cache::Place,
    compiler::caching::compile::{Compile, Word},
    host::caller,
};
use anyhow::{Context, Result};
use std::path::{Path, PathBuf};

/// A compiler searches these by itself, and then ignores an option that names one.
const SYSTEM_FOLDERS: &[&str] = &["", "/usr", "/usr/include", "/usr/local", "/usr/local/include"];
const SYSTEM_MARKS: &[&str] = &["/lib/gcc/", "/lib/clang/", "/include/c++/", "/sysroot/"];
/// Variables that give a compiler more folders to search.
const SEARCH_VARIABLES: &[&str] = &[
    "CPATH",
    "C_INCLUDE_PATH",
    "CPLUS_INCLUDE_PATH",
    "COMPILER_PATH",
    "GCC_EXEC_PREFIX",
    "INCLUDES",
    "SYSTEM_INCLUDES",
];

pub struct Folders {
    /// None but the working folder, which is last, lies in another.
    paths: Vec<String>,
    /// The index of the working folder, unless that cannot move.
    working_index: Option<usize>,
    /// What else of the folders bears on the result, such as that two of them are the same.
    pub relations: Vec<String>,
}

impl Folders {
    pub fn of(compile: &Compile) -> Result<Self> {
        // A path that a flag or a variable spells out stays the same when the build moves, and so must any folder in or around it.
        let mut fixed: Vec<PathBuf> = compile.texts().flat_map(paths_in).collect();
        for value in SEARCH_VARIABLES.iter().filter_map(|name| caller::var(name)) {
            fixed.extend(
                paths_in(&value).chain(std::env::split_paths(&value).flat_map(|path| path.canonicalize())),
            );
        }
        let may_move =
            |folder: &str| is_of_the_build(folder) && !fixed.iter().any(|path| overlaps(folder, path));
        let searched: Vec<&str> = (compile.words.iter())
            .filter_map(|word| if let Word::Folder { path, .. } = word { Some(path.as_str()) } else { None })
            .filter(|path| !is_missing(path))
            .collect();
        let toolkit = compile.program.compiler().ancestors().nth(2).filter(|_| compile.is_cuda);
        let others = [compile.source.parent(), toolkit].into_iter().flatten().filter_map(Path::to_str);
        let named: Vec<&str> = searched
            .iter()
            .copied()
            .chain(others)
            .map(|path| path.trim_end_matches('/'))
            .filter(|path| may_move(path))
            .collect();
        let mut paths: Vec<String> = Vec::new();
        for path in &named {
            let is_inner =
                named.iter().any(|outer| rest_in(outer, path).is_some_and(|rest| !rest.is_empty()));
            if !is_inner && !paths.iter().any(|known| known == path) {
                paths.push(path.to_string());
            }
        }

        let real: Vec<Option<PathBuf>> =
            searched.iter().map(|path| Path::new(path).canonicalize().ok()).collect();
        let twin_of = |at: usize| {
            Some((real[..at].iter().position(|other| other.is_some() && *other == real[at])?, at))
        };
        let mut relations: Vec<String> = (0..real.len())
            .filter_map(twin_of)
            .map(|(first, at)| format!("(folder {at} is folder {first})"))
            .collect();
        let here = working_folder()?;
        if let Some(at) = paths.iter().position(|path| *path == here) {
            relations.push(format!("(in FOLDER{at})"));
        } else if may_move(&here) {
            paths.push(here.clone());
        } else {
            relations.push(format!("(in {here})"));
        }
        Ok(Self { working_index: paths.iter().position(|path| *path == here), paths, relations })
    }

    pub fn working_index(&self) -> Option<usize> {
        self.working_index
    }

    pub fn paths(&self) -> &[String] {
        &self.paths
    }

    pub fn place_of(&self, path: &str) -> Place {
        let inside =
            self.paths.iter().enumerate().find_map(|(at, folder)| Some((at, rest_in(folder, path)?)));
        inside.map_or(Place(None, path.into()), |(at, rest)| Place(Some(at), rest.into()))
    }

    /// An index past the end, which only a forged entry has, gives a path that is nowhere.
    pub fn path_of(&self, Place(at, rest): &Place) -> PathBuf {
        let folder = at.map_or("", |at| self.paths.get(at).map_or("\0", String::as_str));
        format!("{folder}{rest}").into()
    }

    /// The path as it is in a key. No path has a NUL, so none can pass for one of another kind.
    pub fn shown(&self, path: &str) -> String {
        match self.place_of(path) {
            Place(Some(at), rest) => format!("FOLDER{at}{rest}"),
            Place(None, path) if path.starts_with("FOLDER") => format!("\0{path}"),
            Place(None, path) => path,
        }
    }
}

pub fn is_missing(folder: &str) -> bool {
    folder.starts_with('/') && !Path::new(folder).exists()
}

fn rest_in<'a>(folder: &str, path: &'a str) -> Option<&'a str> {
    path.strip_prefix(folder).filter(|rest| rest.is_empty() || rest.starts_with('/'))
}

/// The absolute paths in a flag or a variable's value, as in `--sysroot=/a` and `-B/a`.
pub fn paths_in(text: &str) -> impl Iterator<Item = PathBuf> {
    let parts = text.split([':', '=', ',', ' ', '"', '\'']);
    let path = |part: &str| {
        part.find('/').filter(|at| *at == 0 || part.starts_with('-')).map(|at| PathBuf::from(&part[at..]))
    };
    parts.filter_map(path).filter(|path| path.parent().is_some())
}

/// Whether one is inside the other, as they are spelled or behind their links.
pub fn overlaps(folder: &str, path: &Path) -> bool {
    let nest = |one: &Path, other: &Path| one.starts_with(other) || other.starts_with(one);
    let real = Path::new(folder).canonicalize().ok().zip(path.canonicalize().ok());
    // `-fdebug-prefix-map` takes /a/work for a prefix of /a/work-2.
    let is_a_prefix = folder.starts_with(&*path.to_string_lossy());
    is_a_prefix || nest(folder.as_ref(), path) || real.is_some_and(|(folder, path)| nest(&folder, &path))
}

fn is_of_the_build(folder: &str) -> bool {
    let with_slash = format!("{folder}/");
    let is_of_the_system = SYSTEM_FOLDERS.contains(&folder)
        || SYSTEM_MARKS.iter().any(|mark| with_slash.contains(mark))
        || (folder.starts_with("/usr/include/") && folder.ends_with("-linux-gnu"));
    // Compilers differ in how they write these in a dependency file.
    let needs_escaping = folder.contains(['$', '#', '\\', ':', '\n', '\t']);
    folder.starts_with('/') && !is_of_the_system && !needs_escaping
}

/// As a compiler writes it in debug information: from `PWD`, if that leads here.
fn working_folder() -> Result<String> {
    let real = std::env::current_dir()?;
    let spelled = caller::path("PWD")
        .filter(|path| path.is_absolute() && path.canonicalize().is_ok_and(|path| path == real));
    Ok(spelled
        .unwrap_or(real)
        .to_str()
        .context("the working folder's name is not UTF-8")?
        .trim_end_matches('/')
        .into())
}
