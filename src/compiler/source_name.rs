//! The name by which a source is known on every machine.

use std::path::{Component, Path, PathBuf};

/// A source's path from the top of its project, or else from the working folder.
pub fn name_in_project(source: &Path) -> String {
    name_from(&std::env::current_dir().unwrap_or_default(), source)
}

/// The same for a compile that runs in the folder `here`.
pub fn name_from(here: &Path, source: &Path) -> String {
    let mut path = PathBuf::new();
    for part in here.join(source).components() {
        if part == Component::ParentDir { _ = path.pop() } else { path.push(part) }
    }
    let holding = |names: &'static [&str]| {
        path.ancestors().filter(move |folder| names.iter().any(|name| folder.join(name).is_file()))
    };
    let top = holding(&["pyproject.toml", "setup.py"])
        .next()
        .or_else(|| holding(&["CMakeLists.txt", "meson.build", "Makefile"]).last())
        .or(Some(here).filter(|here| path.starts_with(here)))
        .or(path.parent());
    let name = top.and_then(|top| path.strip_prefix(top).ok()).unwrap_or(&path);
    name.to_string_lossy().replace('\\', "/")
}

/// A Makefile does not count, since each folder may have one of its own.
pub fn is_in_a_project(source: &Path) -> bool {
    let tops = ["pyproject.toml", "setup.py", "CMakeLists.txt", "meson.build"];
    source.ancestors().any(|folder| tops.iter().any(|name| folder.join(name).is_file()))
}
