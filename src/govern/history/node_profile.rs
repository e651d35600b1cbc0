//! The profile of the node's governor, which holds the stages of every project and names no file.

use super::{
    profile::{MOST_ENTRIES, ProfileName, ProjectProfile},
    profile_file,
};
use crate::host::files::Readers;
use anyhow::Result;
use std::path::Path;

fn name() -> ProfileName {
    ProfileName { own: "node".into(), formerly: None }
}

/// A profile that names files is rewritten at once, so that it no longer does.
pub fn load(path: &Path) -> ProjectProfile {
    let earlier = profile_file::load(path, &name());
    let names_files = !earlier.builds.is_empty() || earlier.stages.keys().any(|key| !key.is_digested());
    if names_files && let Err(error) = save(path, ProjectProfile::default()) {
        tracing::warn!("cannot take the files' names out of the profile: {error:#}");
    }
    without_names(earlier)
}

/// Saves it for root alone. What was learned lately has the first claim to the room, and the digests' order
/// picks a fair sample of the rest. Keeping the heaviest would keep old peaks for ever.
pub fn save(path: &Path, learned: ProjectProfile) -> Result<()> {
    profile_file::update(path, Readers::Owner, |profile| {
        let project = profile.project(&name());
        let mut earlier = Vec::from_iter(without_names(std::mem::take(project)).stages);
        earlier.retain(|(key, _)| !learned.stages.contains_key(key));
        earlier.sort_by(|a, b| a.0.source.cmp(&b.0.source));
        project.stages.extend(learned.stages.into_iter().chain(earlier).take(MOST_ENTRIES));
    })
}

/// A bare name does not say whose file it was, so it matches no stage. Its figures still count for its program.
fn without_names(project: ProjectProfile) -> ProjectProfile {
    let stages = project.stages.into_iter().map(|(key, shape)| {
        (if key.is_digested() { key } else { key.digested(key.source.as_bytes()) }, shape)
    });
    ProjectProfile { stages: stages.collect(), builds: Vec::new() }
}

#[cfg(test)]
#[test]
fn it_loses_its_names_and_keeps_its_figures() {
    let named = include_str!("../../../tests/fixtures/formats/profile-v2.json").replace("flash-attn", "node");
    let folder = crate::testing::folder_with(&[("p", &named)]);
    let path = folder.path().join("p");
    let loaded = load(&path);
    assert!(!std::fs::read_to_string(&path).unwrap().contains("flash"));
    assert_eq!(load(&path), loaded);
    let mut peaks: Vec<u64> = loaded.stages.values().map(|shape| shape.peak_bytes >> 20).collect();
    peaks.sort_unstable();
    assert_eq!(peaks, [3189, 5442]);
}
