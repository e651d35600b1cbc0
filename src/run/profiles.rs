//! The profiles of one run: the user's own file, and the one that a cache carries.
//!
//! Shards divide a build by the cache's profile, so no shard may change what another will read. What a shard
//! learns is kept in a file of its own, until an unsharded build merges it in.

use crate::{
    cache::{ProfileDir, Store},
    govern::history::{Profile, ProfileName, ProjectProfile, profile_file},
    sizing::Project,
};
use anyhow::Result;
use std::{fs, path::PathBuf};

pub struct ProfilePlan {
    pub file: Option<PathBuf>,
    /// The user named the file, so it is not this machine's default one.
    pub is_named: bool,
    pub project: ProfileName,
    /// Shards must agree on this name, so it never comes from what their folders are called.
    pub project_in_cache: ProfileName,
}

/// Many projects can share a generic recipe, and must not share its timings.
pub fn name_of(recipe: &Project, project_name: &str) -> ProfileName {
    if recipe.is_generic() {
        ProfileName { own: format!("{}: {project_name}", recipe.name), formerly: Some(recipe.name.clone()) }
    } else {
        ProfileName { own: recipe.name.clone(), formerly: None }
    }
}

pub struct Profiles<'a> {
    plan: &'a ProfilePlan,
    store: Option<&'a Store>,
    is_shard: bool,
    /// The cache's profile of every project, with the user's own of this one merged in.
    merged: Profile,
    /// The cache's files that went into `merged`.
    cache_files: Vec<PathBuf>,
}

impl<'a> Profiles<'a> {
    /// `from_remote` are the texts of the profiles that a remote store has, the oldest first.
    pub fn load(
        plan: &'a ProfilePlan,
        store: Option<&'a Store>,
        from_remote: &[String],
        is_shard: bool,
    ) -> Self {
        let mut profiles =
            Self { plan, store, is_shard, merged: Profile::default(), cache_files: Vec::new() };
        let folders: &[_] =
            if is_shard { &[ProfileDir::Merged] } else { &[ProfileDir::Merged, ProfileDir::PerShard] };
        for file in
            store.iter().flat_map(|store| folders.iter().flat_map(|folder| store.profiles_in(*folder)))
        {
            if let Ok(profile) = profile_file::read(&file) {
                profiles.merged.merge(profile);
                profiles.cache_files.push(file);
            }
        }
        for profile in from_remote.iter().filter_map(|text| profile_file::parse(text)) {
            profiles.merged.merge(profile);
        }
        // The default profile differs from machine to machine, so shards that divided the build by it would overlap.
        if let Some(file) = &plan.file
            && (plan.is_named || !is_shard)
        {
            profiles.merged.project(&plan.project_in_cache).merge(profile_file::load(file, &plan.project));
        }
        profiles
    }

    pub fn known(&mut self) -> ProjectProfile {
        self.merged.project(&self.plan.project_in_cache).clone()
    }

    /// The profile to leave in a remote store: all that is known of the project, or from a shard only what it has learned.
    pub fn text_for_remote(&mut self, learned: &ProjectProfile) -> String {
        let mut project = if self.is_shard { ProjectProfile::default() } else { self.known() };
        project.merge(learned.clone());
        profile_file::text_of(&Profile([(self.plan.project_in_cache.own.clone(), project)].into()))
            .unwrap_or_default()
    }

    /// A profile only saves time, so a failure is only a warning.
    pub fn save(mut self, learned: ProjectProfile) {
        let saved = match self.store {
            Some(store) if self.is_shard => self.save_shards(store, learned),
            Some(store) => {
                self.merged.project(&self.plan.project_in_cache).merge(learned);
                let known = self.known();
                self.save_own(known).and(self.save_merged(store))
            }
            None => self.save_own(learned),
        };
        if let Err(error) = saved {
            tracing::warn!("cannot save what was learned: {error:#}");
        }
    }

    fn save_own(&self, learned: ProjectProfile) -> Result<()> {
        self.plan.file.as_ref().map_or(Ok(()), |file| profile_file::save(file, &self.plan.project, learned))
    }

    fn save_shards(&self, store: &Store, learned: ProjectProfile) -> Result<()> {
        if !learned.is_empty() {
            let profile = Profile([(self.plan.project_in_cache.own.clone(), learned)].into());
            store.add_profile(ProfileDir::PerShard, &profile_file::text_of(&profile)?)?;
        }
        Ok(())
    }

    fn save_merged(&self, store: &Store) -> Result<()> {
        if self.merged.0.values().all(ProjectProfile::is_empty) {
            return Ok(());
        }
        let new = store.add_profile(ProfileDir::Merged, &profile_file::text_of(&self.merged)?)?;
        for old in self.cache_files.iter().filter(|old| **old != new) {
            let _ = fs::remove_file(old);
        }
        Ok(())
    }
}
