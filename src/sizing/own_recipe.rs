//! The recipe that a repository carries itself, as `[tool.buildprep]` in its pyproject.toml.

use super::project::{Project, built_in};
use crate::{failure::usage, host::files, text::matches, units::MIB};
use anyhow::Result;
use std::path::Path;
use toml::{Table, Value};

/// A shell or a CI runner acts on these, so `eval "$(buildprep env)"` must not take them from a checkout.
const FORBIDDEN: &[&str] = &[
    "*PATH",
    "LD_*",
    "BASH*",
    "ENV",
    "IFS",
    "HOME",
    "SHELL*",
    "PS[0-4]",
    "PROMPT*",
    "ZDOTDIR",
    "NODE_*",
    "GIT*",
    "RUNNER_*",
    "ACTIONS_*",
    "PYTHON*",
    "SUDO_*",
    "SSH_*",
    "DOCKER_*",
    "XDG_*",
    "BUILDPREP*",
    "COMSPEC",
];

/// Reads the recipe in `folder`, if it has one. Its table is laid over the built-in recipe that it
/// `extends`, which by default is `base`.
pub fn read(folder: &Path, base: &str) -> Result<Option<Project>> {
    let path = folder.join("pyproject.toml");
    let text = files::read_text(&path, MIB).ok().flatten();
    // A file that never mentions buildprep is not parsed, so any error in it is left for the build to report.
    let Some(text) = text.filter(|text| text.contains("buildprep")) else { return Ok(None) };
    match parse(&text, base) {
        Ok(project) => Ok(project),
        Err(problem) => usage!(
            "{}, [tool.buildprep]: {problem:.600}; correct it, or name a project with --for",
            path.display()
        ),
    }
}

fn parse(text: &str, base: &str) -> Result<Option<Project>, String> {
    let file = text.parse::<Table>().map_err(|error| error.message().to_owned())?;
    let Some(own) = file.get("tool").and_then(|tools| tools.get("buildprep")) else { return Ok(None) };
    let mut own = own.as_table().ok_or("it must be a table")?.clone();
    let mut recipes = built_in::<Table>();
    let mut recipe = match own.remove("extends") {
        Some(name) => {
            let known = name.as_str().and_then(|name| recipes.remove(name));
            known.ok_or_else(|| format!("it extends {name}, which is no built-in project"))?
        }
        None => recipes.remove(base).unwrap_or_default(),
    };
    if own.contains_key("compile_memory") {
        recipe.insert("memory_source".into(), "from pyproject.toml".into());
    }
    recipe.extend(own);
    let project: Project = recipe.try_into().map_err(|error| error.message().to_owned())?;
    let is_forbidden = |name: &str| FORBIDDEN.iter().any(|pattern| matches(pattern, &name.to_uppercase()));
    if let Some(name) = project.names().find(|name| is_forbidden(&name.0)) {
        return Err(format!("a repository may not set {}", name.0));
    }
    let name = file.get("project").and_then(|project| project.get("name")).and_then(Value::as_str);
    Ok(Some(project.called(name.unwrap_or("this-repository"))))
}

#[cfg(test)]
#[test]
fn a_recipe_changes_only_what_it_names_and_cannot_reach_the_shell() {
    let read =
        |table: &str| parse(&format!("[project]\nname = 'My_Ops'\n[tool.buildprep]\n{table}"), "torch");
    let project = read("compile_memory = '9G'").unwrap().unwrap();
    assert_eq!(
        (&*project.name, project.compile_memory.0 >> 30, &*project.jobs[0].0),
        ("my-ops", 9, "MAX_JOBS")
    );
    assert!(!read("extends = 'cmake'").unwrap().unwrap().uses_torch());
    for (table, problem) in [
        ("constants = { LD_PRELOAD = 'x' }", "may not set LD_PRELOAD"),
        ("flags = [{ variable = 'Path', text = '.' }]", "may not set Path"),
        ("extends = 'nothing'", "no built-in project"),
        ("swap = '8G'", "unknown field `swap`"),
    ] {
        assert!(read(table).unwrap_err().contains(problem), "{table}");
    }
}
