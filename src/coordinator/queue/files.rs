//! The kernels that a build is known to have: how long each took before, which shard has it, and which are still to come.

use crate::{
    cache::{Piece, Shard},
    compiler::events::Planned,
    govern::{
        history::{Timing, Timings},
        model::stage,
    },
};
use std::collections::{HashMap, HashSet};

pub struct Files {
    shard: Option<Shard>,
    timings: Timings,
    /// What ninja files list, by the name in the project.
    listed: HashMap<String, Listed>,
    /// make tells nobody what it will compile, so there the files of the profile are dealt out. By `short_name`.
    ours_by_profile: HashMap<String, bool>,
    /// The short names that the profile or a setup.py has, and the build has not come to.
    foreseen: HashSet<String>,
    in_setup_py: HashSet<String>,
    met: HashSet<String>,
}

struct Listed {
    is_ours: bool,
    /// How many compiles of this source ninja has still to start.
    due: u32,
}

/// What the profile knows a source by.
pub fn short_name(name: &str) -> String {
    stage::short_name(&stage::source_name(name).unwrap_or_default()).into()
}

fn total_secs<'a>(stages: impl IntoIterator<Item = &'a Timing>) -> f64 {
    stages.into_iter().map(|timing| timing.work_secs).sum()
}

impl Files {
    pub fn new(shard: Option<Shard>, timings: Timings) -> Self {
        let piece = |(name, stages): (&String, _)| Piece {
            name: name.clone(),
            seconds: Some(total_secs(stages)),
            bytes: 0,
        };
        let pieces: Vec<Piece> = timings.iter().map(piece).collect();
        let share = shard.map(|shard| shard.share_of(&pieces)).unwrap_or_default();
        Self {
            shard,
            listed: HashMap::new(),
            ours_by_profile: timings.keys().cloned().zip(share).collect(),
            foreseen: timings.keys().cloned().collect(),
            in_setup_py: HashSet::new(),
            met: HashSet::new(),
            timings,
        }
    }

    pub fn timed(&self) -> impl Iterator<Item = (&str, f64)> {
        self.timings.iter().map(|(name, stages)| (name.as_str(), total_secs(stages)))
    }

    /// What the file took before, in the stages that these architectures need. If none of them was timed, or
    /// the compile names none, the quickest that was stands in.
    pub fn known_secs(&self, short_name: &str, archs: &[String]) -> Option<f64> {
        let stages = self.timings.get(short_name)?;
        let secs_for = |archs: &[String]| {
            total_secs(
                stages.iter().filter(|timing| timing.arch.is_none_or(|arch| archs.contains(&arch.number()))),
            )
        };
        let timed = || stages.iter().filter_map(|timing| Some(timing.arch?.number()));
        if timed().any(|arch| archs.contains(&arch)) {
            Some(secs_for(archs))
        } else {
            timed().map(|arch| secs_for(&[arch])).min_by(f64::total_cmp)
        }
    }

    pub fn add_list(&mut self, planned: &[Planned]) {
        let piece = |file: &Planned| Piece {
            name: file.name.clone(),
            seconds: self.timings.get(&short_name(&file.name)).map(total_secs),
            bytes: file.bytes,
        };
        let pieces: Vec<Piece> = planned.iter().map(piece).collect();
        let share = self.shard.map_or(vec![true; pieces.len()], |shard| shard.share_of(&pieces));
        let mut listed = HashMap::<String, Listed>::new();
        for (file, is_ours) in planned.iter().zip(share) {
            listed.entry(file.name.clone()).or_insert(Listed { is_ours, due: 0 }).due +=
                u32::from(file.is_due);
            self.meet(&file.name);
        }
        self.listed.extend(listed);
    }

    pub fn foresee(&mut self, names: &[String]) {
        self.in_setup_py.extend(names.iter().map(|name| short_name(name)));
        self.foreseen
            .extend(names.iter().map(|name| short_name(name)).filter(|name| !self.met.contains(name)));
    }

    pub fn note_call(&mut self, name: &str) {
        self.meet(name);
        if let Some(listed) = self.listed.get_mut(name) {
            listed.due = listed.due.saturating_sub(1);
        }
    }

    fn meet(&mut self, name: &str) {
        self.foreseen.remove(&short_name(name));
        self.met.insert(short_name(name));
    }

    pub fn is_listed(&self, name: &str) -> bool {
        self.listed.contains_key(name)
    }

    pub fn is_named_by_the_project(&self, name: &str) -> bool {
        self.is_listed(name) || self.in_setup_py.contains(&short_name(name))
    }

    pub fn is_ours(&self, name: &str) -> bool {
        let Some(shard) = self.shard else { return true };
        let dealt = self.listed.get(name).map(|listed| listed.is_ours);
        dealt
            .or_else(|| self.ours_by_profile.get(&short_name(name)).copied())
            .unwrap_or_else(|| shard.takes_by_name(name))
    }

    /// The name of each listed compile that ninja has not started, and whether it is this shard's.
    pub fn due(&self) -> impl Iterator<Item = (&str, bool)> {
        self.listed.iter().flat_map(|(name, listed)| {
            std::iter::repeat_n((name.as_str(), listed.is_ours), listed.due as usize)
        })
    }

    pub fn foreseen(&self) -> impl Iterator<Item = &str> {
        self.foreseen.iter().map(String::as_str)
    }
}
