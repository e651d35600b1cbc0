//! Keeps count of one build's files, from the engine's events.

use super::{
    estimate::{Effort, Work},
    ninja::{Follower, Listing, Output},
    standing::Standing,
};
use crate::govern::{
    Recalled,
    events::{self, StageRecord},
    os::Origin,
    stages::{Identity, short_name},
};
use std::{
    collections::{BTreeSet, HashMap},
    rc::Rc,
};

/// A compile is out of sight between two of its stages, but never for this many seconds.
const LONGEST_HANDOVER: f64 = 1.0;
const MOST_FILES: usize = 100_000;
const MOST_NINJAS: usize = 16;

/// All the compiles of sources of one name.
#[derive(Default)]
struct File {
    live_stages: u32,
    /// Seconds of work in the stages that have ended, and in the others.
    ended_work: f64,
    live_work: f64,
    last_end: f64,
    /// A ninja file lists it, and so counts it.
    is_listed: bool,
}

#[derive(Default)]
pub struct Tracker {
    files: HashMap<String, File>,
    recalled: Option<Rc<Recalled>>,
    ninjas: Vec<Follower>,
    done_by_earlier_ninjas: Vec<String>,
    /// The seconds in which any file was being compiled, and when that was last added to.
    busy_seconds: f64,
    last_survey: f64,
    /// Summed over the surveys: the stages at work, and the files that they were of.
    stages_at_work: f64,
    files_at_work: f64,
}

/// The files of the ninjas that are running, or else of an earlier build.
#[derive(Default)]
struct Count<'a> {
    done: usize,
    /// Of those, the ones that were finished without a compile being seen.
    supplied: usize,
    /// `None` if that is not known.
    left: Option<Vec<&'a str>>,
    is_a_guess: bool,
}

impl Tracker {
    pub fn began(&mut self, stage: &Identity, origin: &Origin, recalled: &Rc<Recalled>) {
        if !stage.has_source || self.files.len() >= MOST_FILES {
            return;
        }
        self.recalled.get_or_insert_with(|| recalled.clone());
        self.files.entry(stage.source.clone()).or_default().live_stages += 1;
        let is_new = |ninja: &_| self.ninjas.iter().all(|known| known.ninja != *ninja);
        let new = origin.ninja.clone().filter(|ninja| is_new(ninja) && self.ninjas.len() < MOST_NINJAS);
        self.ninjas.extend(new.map(Follower::start));
    }

    pub fn working<'a>(&mut self, stages: impl Iterator<Item = &'a events::Work>, now: f64) {
        let mut totals = HashMap::<&str, f64>::new();
        for work in stages.filter(|work| work.stage.has_source) {
            *totals.entry(&work.stage.source).or_default() += work.worked;
        }
        let elapsed = (now - std::mem::replace(&mut self.last_survey, now)).min(2.0 * LONGEST_HANDOVER);
        self.busy_seconds += if totals.is_empty() { 0.0 } else { elapsed };
        for (source, worked) in totals {
            let Some(file) = self.files.get_mut(source) else { continue };
            let gained = worked - std::mem::replace(&mut file.live_work, worked);
            if gained > 0.0 {
                self.stages_at_work += gained;
                self.files_at_work += gained.min(elapsed);
            }
        }
    }

    pub fn ended(&mut self, record: &StageRecord) {
        let Some(file) = self.files.get_mut(&record.file).filter(|_| record.has_source) else { return };
        file.live_stages = file.live_stages.saturating_sub(1);
        file.ended_work += record.curve.seconds;
        file.live_work =
            if file.live_stages == 0 { 0.0 } else { (file.live_work - record.curve.seconds).max(0.0) };
        file.last_end = record.end;
    }

    /// `None` until the first compile.
    pub fn standing(&mut self, now: f64) -> Option<Standing> {
        let (recalled, listings) = (self.recalled.clone()?, self.live_listings());
        let is_begun = |file: &File| file.live_stages > 0 || now - file.last_end < LONGEST_HANDOVER;
        let begun =
            self.files.iter().filter(|(_, file)| is_begun(file)).map(|(source, _)| source.as_str()).collect();
        let unlisted = self.files.values().filter(|file| !file.is_listed && !is_begun(file));
        let done_otherwise = self.done_by_earlier_ninjas.len() + unlisted.count();
        let count = match listings.is_empty() {
            true => self.count_by_roster(&recalled, &begun),
            false => self.count_listed(&listings, &begun),
        };
        let files_done = done_otherwise + count.done;
        let Some(left) = &count.left else { return Some(Standing { files_done, ..Standing::default() }) };

        let effort = |source: &str| Effort {
            worked: self.files.get(source).map_or(0.0, File::worked),
            before: recalled.work.get(short_name(source)).copied(),
        };
        // Those that no ninja lists are tests of the compiler, and unlike the rest.
        let finished =
            self.files.iter().filter(|(_, file)| !is_begun(file) && (file.is_listed || listings.is_empty()));
        let to_come = left.iter().filter(|source| !begun.contains(*source));
        let work = Work {
            finished: finished.map(|(source, _)| effort(source)).collect(),
            begun: begun.iter().map(|source| effort(source)).collect(),
            to_come: to_come.map(|source| Effort { worked: 0.0, ..effort(source) }).collect(),
            share_compiled: self.files.len() as f64 / (self.files.len() + count.supplied) as f64,
            pace: self.files.values().map(File::worked).sum::<f64>()
                / self.busy_seconds.max(LONGEST_HANDOVER),
            width: self.stages_at_work / self.files_at_work.max(0.001),
        };
        Some(Standing {
            files_done,
            files_total: Some(files_done + left.len()),
            total_is_a_guess: count.is_a_guess,
            seconds_left: work.seconds_left().map(|seconds| seconds.ceil() as u64),
        })
    }

    /// Those of ninjas that have ended are counted and let go.
    fn live_listings(&mut self) -> Vec<Listing> {
        let mut live = Vec::new();
        self.ninjas.retain(|follower| {
            let listing = follower.listing();
            for (source, output) in &listing.files {
                let was_seen = self.files.get_mut(source).map(|file| file.is_listed = true).is_some();
                if listing.has_ended && (was_seen || *output != Output::Due) {
                    self.done_by_earlier_ninjas.push(source.clone());
                }
            }
            let goes_on = !listing.has_ended;
            live.extend(Some(listing).filter(|listing| goes_on && !listing.files.is_empty()));
            goes_on
        });
        live
    }

    fn count_listed<'a>(&self, listings: &'a [Listing], begun: &BTreeSet<&str>) -> Count<'a> {
        let files = || listings.iter().flat_map(|listing| &listing.files);
        let is_done = |(source, output): &&(String, Output)| match output {
            Output::Due => false,
            Output::Kept => true,
            Output::Written | Output::Rewritten => !begun.contains(source.as_str()),
        };
        let with =
            |wanted: Output| files().filter(move |(_, output)| *output == wanted).map(|(source, _)| source);
        // Then a header or a flag has changed, and only ninja knows which other files that touches.
        if with(Output::Rewritten).next().is_some() {
            let made = files().filter(is_done).filter(|(_, output)| *output != Output::Kept);
            return Count { done: made.count(), ..Count::default() };
        }
        Count {
            done: files().filter(is_done).count(),
            supplied: with(Output::Written).filter(|source| !self.files.contains_key(*source)).count(),
            left: Some(files().filter(|file| !is_done(file)).map(|(source, _)| source.as_str()).collect()),
            is_a_guess: listings.iter().any(|listing| listing.has_targets),
        }
    }

    fn count_by_roster<'a>(&'a self, recalled: &'a Recalled, begun: &BTreeSet<&'a str>) -> Count<'a> {
        let known = self.files.keys().chain(&self.done_by_earlier_ninjas);
        let known: BTreeSet<&str> = known.map(|source| short_name(source)).collect();
        let begun = begun.iter().copied().filter(|source| !self.files[*source].is_listed);
        let Some((_, roster)) = recalled.roster_with(&known) else {
            let is_over = !self.done_by_earlier_ninjas.is_empty() && begun.count() == 0;
            return Count { left: is_over.then(Vec::new), ..Count::default() };
        };
        let left: Vec<&str> =
            roster.iter().map(String::as_str).filter(|file| !known.contains(file)).chain(begun).collect();
        Count { is_a_guess: !left.is_empty(), left: Some(left), ..Count::default() }
    }
}

impl File {
    fn worked(&self) -> f64 {
        self.ended_work + self.live_work
    }
}
