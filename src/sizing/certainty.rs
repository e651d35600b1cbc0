//! Whether a command will compile at all. A mismatch between tools may refuse only a build that it is sure to fail.

use super::{build_command::BuildCommand, facts::Facts, project::Project, switches};
use crate::{host::packages, text::join};

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Compiles {
    Never,
    /// The installer may find a prebuilt wheel, or an earlier step may bring other tools.
    Perhaps,
    Surely,
}

/// `forbids_prebuilt` says that buildprep sets the project's variables that force a build from source.
pub fn of(project: &Project, facts: &Facts, forbids_prebuilt: bool) -> Compiles {
    let build = &facts.build;
    if build.changes_tools {
        return Compiles::Perhaps;
    }
    let is_source = |requirement: &String| !requirement.ends_with(".whl") && !is_by_name(requirement);
    if build.installer.is_none()
        || build.has_other_commands
        || !build.folders.is_empty()
        || build.requirements.iter().any(is_source)
    {
        return Compiles::Surely;
    }
    if build.requirements.iter().all(|requirement| needs_no_build(requirement, build, facts)) {
        return Compiles::Never;
    }
    let is_forced = |requirement: &String| covers(&build.no_binary, requirement);
    let downloads_its_own =
        project.prebuilt.is_some() && !forbids_prebuilt && !switches::user_forbids_prebuilt(project, facts);
    let is_from_source = project.has_no_wheels() || build.requirements.iter().any(is_forced);
    if is_from_source && !downloads_its_own { Compiles::Surely } else { Compiles::Perhaps }
}

fn is_by_name(requirement: &str) -> bool {
    !requirement.contains(['/', '\\', '@'])
        && ![".tar.gz", ".zip"].iter().any(|end| requirement.ends_with(end))
}

fn covers(list: &[String], requirement: &str) -> bool {
    list.iter().any(|item| item == ":all:" || packages::name_in(item) == packages::name_in(requirement))
}

fn needs_no_build(requirement: &str, build: &BuildCommand, facts: &Facts) -> bool {
    let in_variable = facts
        .inherited
        .0
        .get("PIP_ONLY_BINARY")
        .map_or(Vec::new(), |list| list.split(',').map(str::to_owned).collect());
    let is_binary = covers(&[&build.only_binary[..], &in_variable].concat(), requirement)
        && !covers(&build.no_binary, requirement);
    is_binary || requirement.ends_with(".whl") || is_installed(requirement, build, facts)
}

fn is_installed(requirement: &str, build: &BuildCommand, facts: &Facts) -> bool {
    if !build.installs || build.reinstalls || !build.output_folders.is_empty() {
        return false;
    }
    let sites = facts.python.iter().flat_map(|python| &python.sites);
    sites.flat_map(|site| packages::installed_in(site)).any(|(name, version)| {
        let spellings = [name.clone(), join([name, version], "==")];
        spellings.iter().any(|spelling| packages::normalised(spelling) == packages::normalised(requirement))
    })
}
