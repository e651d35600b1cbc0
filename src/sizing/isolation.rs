//! Catches a build that needs the installed torch, in an installer that will hide it.

use super::{facts::Facts, outcome::Findings, project::Project};
use crate::{host::files, units::MIB};
use std::path::Path;

pub fn check(project: &Project, facts: &Facts, findings: &mut Findings) {
    let build = &facts.build;
    let by_folder = build.folders.iter().any(|folder| imports_undeclared_torch(folder));
    let by_name = project.needs_installed_torch && !build.folders.iter().any(|folder| project.is_in(folder));
    if !facts.is_isolated() || !(by_folder || by_name) {
        return;
    }
    let is_build = build.words.windows(2).any(|pair| pair == ["-m", "build"]);
    let option = if is_build { "--no-isolation" } else { "--no-build-isolation" };
    let remedy = format!("install torch first, and add {option} to the command");
    if facts.is_surely_isolated() && !build.has_other_commands && (by_folder || !build.has_other_sources) {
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
