//! The names of projects, as a command or a source folder gives them.

use crate::{host::files, text::join, units::MIB};
use std::path::Path;

const LONGEST_NAME: usize = 100;
const QUOTES: [char; 2] = ['"', '\''];

/// It is the same for every version, and holds nothing of a URL's credentials.
pub fn of_requirement(requirement: &str) -> String {
    let place = requirement.split('#').next().unwrap_or(requirement);
    let names = package_names(place.split('@').next().filter(|name| !name.contains("://")).unwrap_or(place));
    names.first().map_or(String::new(), |name| name.chars().take(LONGEST_NAME).collect())
}

/// The name that the project in `folder` states, which is the same in every checkout.
pub fn stated_in(folder: &Path) -> Option<String> {
    let read = |name: &str| files::read_regular_text(&folder.join(name), MIB).ok()?;
    let script = |name: &str| Some(join(read(name)?.lines().filter_map(|line| line.split('#').next()), "\n"));
    let in_pyproject = || {
        let table: toml::Table = read("pyproject.toml")?.parse().ok()?;
        Some(table.get("project")?.get("name")?.as_str()?.to_owned())
    };
    let in_setup = || {
        let text = script("setup.py")?;
        let named = |argument: &String| name_at(argument.strip_prefix("name=")?.strip_prefix(QUOTES)?);
        arguments_of("setup", &text).iter().find_map(named)
    };
    let in_project =
        |file: &str| name_at(arguments_of("project", &script(file)?).first()?.trim_start_matches(QUOTES));
    let in_cmake_cache = || name_at(read("CMakeCache.txt")?.split_once("CMAKE_PROJECT_NAME:STATIC=")?.1);
    let name = in_pyproject()
        .or_else(in_setup)
        .or_else(|| in_project("CMakeLists.txt"))
        .or_else(|| in_project("meson.build"))
        .or_else(in_cmake_cache)?;
    Some(fold(&name).chars().take(LONGEST_NAME).collect())
}

/// A build folder is named after the folder that it is in.
pub fn of_folder(folder: &Path) -> String {
    let real = folder.canonicalize().unwrap_or(folder.into());
    let mut names = real.iter().rev().map(|name| fold(&name.to_string_lossy()));
    names
        .find(|name| !["build", "out"].contains(&name.as_str()))
        .unwrap_or_default()
        .chars()
        .take(LONGEST_NAME)
        .collect()
}

/// The arguments of the last call of `function` that has any, without whatever they have in brackets.
fn arguments_of(function: &str, text: &str) -> Vec<String> {
    let is_call = |(at, _): &(usize, &str)| {
        !text[..*at].ends_with(|letter: char| letter.is_alphanumeric() || letter == '_')
    };
    let calls = text.rmatch_indices(function).filter(is_call);
    let Some(inside) = calls
        .filter_map(|(at, _)| text[at + function.len()..].trim_start().strip_prefix('('))
        .find(|inside| !inside.starts_with(')'))
    else {
        return Vec::new();
    };
    let mut depth = 0;
    let mut outermost = String::new();
    for letter in inside.chars() {
        match letter {
            '(' | '[' | '{' => depth += 1,
            ')' | ']' | '}' if depth == 0 => break,
            ')' | ']' | '}' => depth -= 1,
            _ if depth == 0 => outermost.push(letter),
            _ => {}
        }
    }
    outermost.split(',').map(|argument| argument.trim().replace(" = ", "=")).collect()
}

fn name_at(text: &str) -> Option<String> {
    let name = text.split(|letter: char| !letter.is_alphanumeric() && !"-_.".contains(letter)).next()?;
    (!name.is_empty()).then(|| name.into())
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
            ("setup.py", "setup(author_name='x', ext_modules=[E(name='_C')], name='my_ops')", "my-ops"),
            ("CMakeLists.txt", "# project(template)\nproject(my_ops)\nmy_subproject(other)", "my-ops"),
            ("CMakeCache.txt", "CMAKE_PROJECT_NAME:STATIC=my_ops\n", "my-ops"),
            ("Makefile", "", "checkout"),
        ] {
            let folder = crate::testing::folder_with(&[(&format!("checkout/{file}"), text)]);
            let folder = folder.path().join("checkout");
            assert_eq!(stated_in(&folder).unwrap_or(of_folder(&folder.join("build"))), name, "{text}");
        }
    }
}
