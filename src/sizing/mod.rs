//! Turns facts and a project's conventions into build variables, each with its reason.

mod arch_list;
mod archs;
mod build_command;
mod certainty;
mod checks;
mod choices;
mod facts;
pub mod grammar;
mod inherited;
mod isolation;
mod jobs;
mod matrix;
mod outcome;
mod own_recipe;
mod parallelism;
mod project;
mod project_name;
mod projects;
mod switches;
#[cfg(test)]
mod tests;
mod threads;
mod tools;
mod variable;

pub use build_command::{BuildCommand, Installer};
pub use choices::{ArchPolicy, Choices};
pub use facts::{Facts, MEMORY_VARIABLE, Stated, TorchBuild, memory_cap};
pub use matrix::matrix;
pub use outcome::{Findings, Sizing};
pub use parallelism::JOBS_A_CPU;
pub use project::{Name, Project};
pub use projects::{Projects, Recognised};
pub use variable::Variable;

use anyhow::Result;

/// Sizes for one command that builds all these projects. Where they share a variable, the first wins.
pub fn size(projects: &[Project], facts: &Facts, choices: &Choices) -> Result<Sizing> {
    let mut sizing = size_one(&projects[0], facts, choices)?;
    for project in &projects[1..] {
        let other = size_one(project, facts, choices)?;
        for variable in other.variables {
            if sizing.variables.iter().all(|known| known.name != variable.name) {
                sizing.variables.push(variable);
            }
        }
        let add = |to: &mut Vec<String>, mut more: Vec<String>| {
            more.retain(|text| !to.contains(text));
            to.extend(more);
        };
        add(&mut sizing.findings.notes, other.findings.notes);
        add(&mut sizing.findings.warnings, other.findings.warnings);
        add(&mut sizing.findings.conflicts, other.findings.conflicts);
    }
    let marker = facts.inherited.marker(&sizing.variables);
    sizing.variables.push(Variable::stated(
        inherited::MARKER,
        marker,
        "marks these as buildprep's, so that a later step picks them afresh",
    ));
    Ok(sizing)
}

fn size_one(project: &Project, facts: &Facts, choices: &Choices) -> Result<Sizing> {
    let compile_memory = choices.job_memory.unwrap_or(project.compile_memory.0);
    let mut sizing = Sizing { compile_memory, ..Sizing::default() };
    let list = arch_list::settle(project, facts, choices, &mut sizing)?;
    let compiles =
        certainty::of(project, facts, switches::needs_source_build(project, facts, choices, &sizing));
    checks::check_tools(project, facts, compiles, &mut sizing.findings);
    checks::check_driver(facts, compiles, &list.archs, &mut sizing.findings);
    checks::check_ninja(project, facts, choices, compiles, &mut sizing);
    if compiles == certainty::Compiles::Never {
        sizing.findings.conflicts.clear();
    } else {
        checks::check_missing_tools(project, facts, list.is_unknown, &mut sizing.findings);
        isolation::check(project, facts, &mut sizing.findings);
    }
    parallelism::size(project, facts, choices, list.archs.len(), &mut sizing)?;
    list.write(project, facts, choices, &mut sizing);
    switches::set(project, facts, choices, &list.archs, &mut sizing);
    if let Some(options) = &project.options {
        let options = options
            .replace("{jobs}", &sizing.jobs.to_string())
            .replace("{threads}", &sizing.threads.to_string())
            .replace("{archs}", &project.grammar.write(&list.archs));
        sizing.findings.notes.push(format!("{} takes these only as options: {options}", project.name));
    }
    sizing.archs = list.archs;
    Ok(sizing)
}
