//! A profile: what is kept of each project's builds from one run to the next.

use super::shape::Shape;
use crate::{cuda::arch::Arch, govern::model::stage::StageKey};
use std::collections::{BTreeMap, BTreeSet};

/// The most stages that are kept for each project, and the most files in its lists.
pub(super) const MOST_ENTRIES: usize = 10_000;

/// The short names of the sources that one build compiled.
pub type FileList = BTreeSet<String>;
/// By the short name of each source.
pub type Timings = BTreeMap<String, Vec<Timing>>;

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Profile(pub BTreeMap<String, ProjectProfile>);

#[derive(Debug, Clone, Default, PartialEq)]
pub struct ProjectProfile {
    pub stages: BTreeMap<StageKey, Shape>,
    /// One project can have several builds, such as those of its subpackages. The latest is last.
    pub builds: Vec<FileList>,
}

/// What a project goes by in a profile.
#[derive(Debug, Clone)]
pub struct ProfileName {
    pub own: String,
    /// The name under which formats 1 and 2 kept it, together with every other project of its recipe.
    pub formerly: Option<String>,
}

/// The seconds of work in one source's stages for one architecture, or for the host.
#[derive(Debug, Clone, Copy, serde::Serialize, serde::Deserialize)]
pub struct Timing {
    pub arch: Option<Arch>,
    pub work_secs: f64,
}

impl Profile {
    /// Where both have a stage, `newer` wins.
    pub fn merge(&mut self, newer: Self) {
        for (name, project) in newer.0 {
            self.0.entry(name).or_default().merge(project);
        }
    }

    /// A project starts from a copy of the entries under its former name, since nothing says which of those are its own.
    pub fn project(&mut self, name: &ProfileName) -> &mut ProjectProfile {
        if !self.0.contains_key(&name.own) {
            let former = name.formerly.as_ref().and_then(|former| self.0.get(former).cloned());
            self.0.insert(name.own.clone(), former.unwrap_or_default());
        }
        self.0.entry(name.own.clone()).or_default()
    }
}

impl ProjectProfile {
    pub fn is_empty(&self) -> bool {
        self.stages.is_empty() && self.builds.is_empty()
    }

    /// Where both have a stage, `newer` wins. Past the limit, the stages that held the most memory for the longest stay.
    pub fn merge(&mut self, newer: Self) {
        self.stages.extend(newer.stages);
        if self.stages.len() > MOST_ENTRIES {
            let weight = |shape: &Shape| shape.peak_bytes as f64 * shape.work_secs.max(1.0);
            let mut stages = Vec::from_iter(std::mem::take(&mut self.stages));
            stages.sort_by(|a, b| weight(&b.1).total_cmp(&weight(&a.1)));
            self.stages.extend(stages.into_iter().take(MOST_ENTRIES));
        }
        for files in newer.builds {
            self.add_build(files);
        }
    }

    /// An incremental build compiles only some files, so they are added to the list of the build that they are of.
    pub fn add_build(&mut self, mut files: FileList) {
        if let Some(earlier) = build_with(&self.builds, &files.iter().map(String::as_str).collect()) {
            // The new list is added to the old and not the other way, so that merging many short ones stays linear.
            let new = std::mem::replace(&mut files, self.builds.remove(earlier));
            files.extend(new);
        }
        if (1..=MOST_ENTRIES).contains(&files.len()) {
            self.builds.push(files);
        }
        while self.builds.iter().map(FileList::len).sum::<usize>() > MOST_ENTRIES {
            self.builds.remove(0);
        }
    }

    /// The timings of the sources whose device code was timed, by their short names.
    pub fn timings(&self) -> Timings {
        let mut timings = Timings::new();
        for (key, shape) in self.stages.iter().filter(|(_, shape)| shape.work_secs > 0.0) {
            let timing = Timing { arch: key.arch, work_secs: shape.work_secs };
            timings.entry(key.source.clone()).or_default().push(timing);
        }
        timings.retain(|_, stages| stages.iter().any(|stage| stage.arch.is_some()));
        timings
    }
}

/// The index of the build that has the most of `files`, if it has over half of them.
pub(super) fn build_with(builds: &[FileList], files: &BTreeSet<&str>) -> Option<usize> {
    let shared = |at: &usize| files.iter().filter(|file| builds[*at].contains(**file)).count();
    (0..builds.len()).max_by_key(shared).filter(|at| 2 * shared(at) > files.len())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn list(files: &[&str]) -> FileList {
        files.iter().map(|file| file.to_string()).collect()
    }

    #[test]
    fn builds_that_share_a_project_keep_a_list_each() {
        let mut project = ProjectProfile::default();
        for files in [["common", "a", "b"], ["common", "x", "y"], ["a", "b", "c"]] {
            project.add_build(list(&files));
        }
        assert_eq!(project.builds, [list(&["common", "x", "y"]), list(&["a", "b", "c", "common"])]);
    }

    #[test]
    fn a_full_profile_drops_its_lightest_stages_and_keeps_its_lists() {
        let stage = |peak: u64| {
            let key = StageKey { program: "cicc".into(), source: peak.to_string(), arch: None };
            (key, Shape { peak_bytes: peak, ..Shape::default() })
        };
        let mut project = ProjectProfile { builds: vec![list(&["a"])], ..ProjectProfile::default() };
        project
            .merge(ProjectProfile { stages: (0..=MOST_ENTRIES as u64).map(stage).collect(), builds: vec![] });
        assert_eq!(project.stages.values().map(|shape| shape.peak_bytes).min(), Some(1));
        assert_eq!(project.builds, [list(&["a"])]);
    }

    #[test]
    fn each_project_starts_from_its_own_copy_of_what_was_kept_under_its_recipes_name() {
        let pooled = ProjectProfile { builds: vec![list(&["a"])], ..ProjectProfile::default() };
        let mut profile = Profile([("torch".to_owned(), pooled.clone())].into());
        let name = |own: &str| ProfileName { own: own.into(), formerly: Some("torch".into()) };
        assert_eq!(*profile.project(&name("torch: one")), pooled);
        *profile.project(&name("torch: one")) = ProjectProfile::default();
        assert_eq!(*profile.project(&name("torch: other")), pooled);
        assert!(profile.project(&name("torch: one")).is_empty());
    }
}
