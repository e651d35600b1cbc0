//! The names of projects, as a command or a source folder gives them.

use crate::{host::files, units::MIB};
use std::path::{Path, PathBuf};

const LONGEST_NAME: usize = 100;
/// The files that may state a project's name, and the text after which each does, less any spaces.
const DECLARATIONS: [(&str, &str); 3] =
    [("setup.py", "name="), ("CMakeLists.txt", "project("), ("meson.build", "project(")];

/// It is the same for every version, and holds nothing of a URL's credentials.
pub fn of_requirement(requirement: &str) -> String {
    let place = requirement.split('#').next().unwrap_or(requirement);
    let names = package_names(place.split('@').next().filter(|name| !name.contains("://")).unwrap_or(place));
    names.first().map_or(String::new(), |name| name.chars().take(LONGEST_NAME).collect())
}

/// The name that the first project among the folders states. That is the same in every checkout, so a folder's own
/// name is only the last resort.
pub fn of_folders(named: &[PathBuf], working_folder: &Path) -> String {
    let stated = named.iter().map(PathBuf::as_path).chain([working_folder]).find_map(stated_in);
    let of_folder = || Some(working_folder.canonicalize().ok()?.file_name()?.to_string_lossy().into_owned());
    fold(&stated.or_else(of_folder).unwrap_or_default()).chars().take(LONGEST_NAME).collect()
}

fn stated_in(folder: &Path) -> Option<String> {
    let read = |name: &str| files::read_regular_text(&folder.join(name), MIB).ok()?;
    let in_pyproject = || {
        let table: toml::Table = read("pyproject.toml")?.parse().ok()?;
        Some(table.get("project")?.get("name")?.as_str()?.to_owned())
    };
    let in_script = |(file, mark): (&str, &str)| {
        let text = read(file)?;
        // An extension has a `name=` too, and may come before the call of `setup`.
        let text = text.rsplit_once("setup(").map_or(text.as_str(), |(_, call)| call).replace(" = ", "=");
        let value = text.split_once(mark)?.1.trim_start();
        let is_literal = value.starts_with(['"', '\'']) || file == "CMakeLists.txt";
        let name = value
            .trim_start_matches(['"', '\''])
            .split(|c: char| !c.is_alphanumeric() && !"-_.".contains(c))
            .next()?;
        (is_literal && !name.is_empty()).then(|| name.to_owned())
    };
    in_pyproject().or_else(|| DECLARATIONS.into_iter().find_map(in_script))
}

/// What a pip argument could be naming: `flash_attn==2.8`, a git URL, or a source archive.
pub fn package_names(word: &str) -> Vec<String> {
    let word = fold(word.trim_matches(['"', '\'']));
    let (place, fragment) = word.split_once('#').unwrap_or((&word, ""));
    let name = |part: &str| {
        let name = part.split(['=', '<', '>', '~', '!', '[', '@', '.', ';', ' ']).next().unwrap_or("");
        let versioned = name
            .rsplit_once('-')
            .filter(|(_, last)| part.ends_with(".tar.gz") && last.starts_with(|c: char| c.is_ascii_digit()));
        versioned.map_or(name, |(name, _)| name).to_owned()
    };
    if place.ends_with(".whl") {
        return Vec::new();
    }
    // A URL's first part may be `name @ git+https:`, and its repository is anywhere after the owner.
    let parts: Vec<&str> = match place.split_once("://") {
        Some((scheme, path)) => path.split('/').skip(2).chain([scheme]).collect(),
        None => place.rsplit('/').take(1).collect(),
    };
    let fragments = fragment.split('&').map(|part| part.trim_start_matches("egg=").to_owned());
    parts.into_iter().map(name).chain(fragments).collect()
}

/// Unlike `packages::normalised`, this keeps dots, since it also takes the names of archives.
pub fn fold(name: &str) -> String {
    name.trim().to_lowercase().replace('_', "-")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_requirement_is_named_without_its_version_or_its_secrets() {
        for requirement in [
            "My_Ops==1.2",
            "my-ops @ git+https://x/y/z",
            "git+https://me:secret@host/me/my_ops.git@v1",
            "dist/my_ops-1.0.tar.gz",
        ] {
            assert_eq!(of_requirement(requirement), "my-ops", "{requirement}");
        }
    }

    #[test]
    fn a_folder_goes_by_the_name_that_it_states_and_otherwise_by_its_own() {
        for (file, text, name) in [
            ("pyproject.toml", "[project]\nname = 'My_Ops'", "my-ops"),
            ("setup.py", "e = Extension(name='_C')\nsetup(\n    name = \"my_ops\",\n)", "my-ops"),
            ("setup.py", "setup(name=PACKAGE_NAME)", "checkout"),
            ("CMakeLists.txt", "project( my_ops LANGUAGES CUDA)", "my-ops"),
            ("meson.build", "project('my_ops', 'cuda')", "my-ops"),
            ("Makefile", "", "checkout"),
        ] {
            let folder = crate::testing::folder_with(&[(&format!("checkout/{file}"), text)]);
            assert_eq!(of_folders(&[], &folder.path().join("checkout")), name, "{text}");
        }
    }
}
