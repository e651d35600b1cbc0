//! Catches a build that needs the installed torch, in an installer that will hide it.

use super::{
    build_command::{BuildCommand, Installer},
    facts::Facts,
    project::Project,
    variable::Findings,
};
use crate::{host::files, units::MIB, version::Version};
use std::path::Path;

/// Before this version, pip did not isolate a package that has no pyproject.toml.
const PIP_ALWAYS_ISOLATES: Version = Version(25, 3);
const SWITCHES: &[&str] =
    &["PIP_NO_BUILD_ISOLATION", "UV_NO_BUILD_ISOLATION", "UV_NO_BUILD_ISOLATION_PACKAGE"];

pub fn is_asked_for(build: &BuildCommand, facts: &Facts) -> bool {
    let is_switched = SWITCHES.iter().any(|name| facts.inherited.0.contains_key(*name));
    build.installer.is_some() && !build.turns_isolation_off && !is_switched
}

/// Whether the installer will build in an environment of its own, with another torch or none.
pub fn is_certain(build: &BuildCommand, facts: &Facts) -> bool {
    let has_old_pip =
        facts.python.as_ref().and_then(|python| python.pip).is_some_and(|pip| pip < PIP_ALWAYS_ISOLATES);
    let has_pyproject = build.folders.iter().any(|folder| folder.join("pyproject.toml").exists());
    is_asked_for(build, facts)
        && match build.installer {
            Some(Installer::Pip) => !has_old_pip || has_pyproject,
            installer => installer == Some(Installer::Isolating),
        }
}

pub fn check(project: &Project, facts: &Facts, findings: &mut Findings) {
    let build = &facts.build;
    let by_folder = build.folders.iter().any(|folder| imports_undeclared_torch(folder));
    let by_name = project.needs_installed_torch && !build.folders.iter().any(|folder| project.is_in(folder));
    if !is_asked_for(build, facts) || !(by_folder || by_name) {
        return;
    }
    let is_build = build.words.windows(2).any(|pair| pair == ["-m", "build"]);
    let option = if is_build { "--no-isolation" } else { "--no-build-isolation" };
    let remedy = format!("install torch first, and add {option} to the command");
    if is_certain(build, facts) && !build.has_other_commands && (by_folder || !build.has_other_sources) {
        findings
            .conflicts
            .push(format!("setup.py imports torch, which an isolated build does not have; {remedy}"));
    } else {
        findings
            .warnings
            .push(format!("setup.py imports torch, so it fails if the build is isolated; {remedy}"));
    }
}

fn read(folder: &Path, name: &str) -> String {
    files::read_text(&folder.join(name), 4 * MIB).ok().flatten().unwrap_or_default()
}

pub fn imports_torch(folder: &Path) -> bool {
    // An indented import may be guarded, or never reached.
    let is_import = |line: &str| {
        let mut words = line.split([' ', '.', ',']);
        matches!(words.next(), Some("import" | "from")) && words.next() == Some("torch")
    };
    read(folder, "setup.py").lines().any(is_import)
}

fn imports_undeclared_torch(folder: &Path) -> bool {
    let pyproject = read(folder, "pyproject.toml").parse::<toml::Table>().unwrap_or_default();
    // A backend of the project's own can ask for torch later.
    let may_bring_torch = pyproject.get("build-system").is_some_and(|system| {
        system.get("backend-path").is_some() || system.to_string().to_lowercase().contains("torch")
    });
    imports_torch(folder) && !may_bring_torch
}
