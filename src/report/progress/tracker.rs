//! Keeps count of one build's files, from the engine's events.

use super::{
    estimate::{Effort, OVERRUN, Work},
    ninja::{Follower, Listing, Output},
    standing::Standing,
};
use crate::govern::{
    Cost, PastBuilds,
    events::{self, StageRecord},
    model::stage::{Identity, short_name},
    os::Origin,
};
use std::{
    collections::{BTreeSet, HashMap},
    rc::Rc,
};

/// A compile is out of sight between two of its stages, but never for this many seconds.
const LONGEST_HANDOVER: f64 = 1.0;
/// This is a range for the share of the time in which memory leaves a CPU idle. Across it, the time left
/// shifts from the estimate in CPU seconds to the estimate in bytes times seconds.
const MEMORY_BOUND: std::ops::Range<f64> = 0.2..0.7;
/// A file is in its last stages when those usually take less than this share of its earlier ones.
const LAST_STAGES: f64 = 0.6;
const MOST_FILES: usize = 100_000;
const MOST_NINJAS: usize = 16;

/// All the compiles of sources of one name.
#[derive(Default)]
struct File {
    live_stages: u32,
    /// Seconds of work in the stages that have ended, and in the others.
    ended_work: f64,
    live_work: f64,
    /// The seconds that its present stages and those after them usually take.
    usual_rest: f64,
    byte_seconds: f64,
    last_end: f64,
    /// A ninja file lists it, and so counts it.
    is_listed: bool,
}

#[derive(Default)]
pub struct Tracker {
    files: HashMap<String, File>,
    /// The source behind each alias, which is all that the record of a stage has.
    aliased: HashMap<String, String>,
    past_builds: Option<Rc<PastBuilds>>,
    ninjas: Vec<Follower>,
    done_by_earlier_ninjas: Vec<String>,
    /// The seconds in which any file was being compiled, and when that was last added to.
    busy_seconds: f64,
    last_survey: f64,
    /// The part of `busy_seconds` in which stages waited although a CPU was idle.
    memory_bound_seconds: f64,
    /// The most stages that one file has had at work at once, as with nvcc's threads.
    widest_file: usize,
}

#[derive(Clone, Copy, PartialEq)]
enum Unit {
    Seconds,
    ByteSeconds,
}

/// The files of the ninjas that are running, or else of an earlier build.
#[derive(Default)]
struct Count<'a> {
    done: usize,
    /// How many of the files in `done` were finished without a compile being seen, as from a cache.
    supplied: usize,
    /// The sources that are not done yet, or `None` if they are not known.
    left: Option<Vec<&'a str>>,
    is_a_guess: bool,
}

impl Tracker {
    pub fn began(&mut self, stage: &Identity, origin: &Origin, past_builds: &Rc<PastBuilds>) {
        if !stage.has_source || self.files.len().max(self.aliased.len()) >= MOST_FILES {
            return;
        }
        if let Some(alias) = &stage.alias {
            self.aliased.insert(alias.clone(), stage.source.clone());
        }
        self.past_builds.get_or_insert_with(|| past_builds.clone());
        self.files.entry(stage.source.clone()).or_default().live_stages += 1;
        let is_new = |ninja: &_| self.ninjas.iter().all(|known| known.ninja != *ninja);
        let new = origin.ninja.clone().filter(|ninja| is_new(ninja) && self.ninjas.len() < MOST_NINJAS);
        self.ninjas.extend(new.map(Follower::start));
    }

    pub fn working<'a>(&mut self, stages: impl Iterator<Item = &'a events::Work>, now: f64) {
        let elapsed = (now - std::mem::replace(&mut self.last_survey, now)).min(2.0 * LONGEST_HANDOVER);
        let mut by_file = HashMap::<&str, Vec<&events::Work>>::new();
        for work in stages.filter(|work| work.stage.has_source) {
            by_file.entry(&work.stage.source).or_default().push(work);
        }
        let all = || by_file.values().flatten();
        let Some(cpus) = all().next().map(|work| work.cpus as usize) else { return };
        let running = all().filter(|work| !work.is_paused).count();
        self.busy_seconds += elapsed;
        if running < cpus && running < all().count() {
            self.memory_bound_seconds += elapsed;
        }
        for (source, stages) in &by_file {
            let Some(file) = self.files.get_mut(*source) else { continue };
            let running = || stages.iter().filter(|work| !work.is_paused);
            file.live_work = stages.iter().map(|work| work.worked).sum();
            file.usual_rest = stages.iter().map(|work| work.usual_rest_of_file).sum();
            file.byte_seconds += running().map(|work| work.size as f64).sum::<f64>() * elapsed;
            self.widest_file = self.widest_file.max(running().count());
        }
    }

    pub fn ended(&mut self, record: &StageRecord) {
        let source = self.aliased.get(&record.file).unwrap_or(&record.file);
        let Some(file) = self.files.get_mut(source).filter(|_| record.has_source) else { return };
        file.live_stages = file.live_stages.saturating_sub(1);
        file.ended_work += record.curve.seconds;
        file.live_work =
            if file.live_stages == 0 { 0.0 } else { (file.live_work - record.curve.seconds).max(0.0) };
        file.last_end = record.end;
    }

    /// `None` until the first compile.
    pub fn standing(&mut self, now: f64) -> Option<Standing> {
        let (past_builds, listings) = (self.past_builds.clone()?, self.live_listings());
        let is_begun = |file: &File| file.live_stages > 0 || now - file.last_end < LONGEST_HANDOVER;
        let begun =
            self.files.iter().filter(|(_, file)| is_begun(file)).map(|(source, _)| source.as_str()).collect();
        let unlisted = self.files.values().filter(|file| !file.is_listed && !is_begun(file));
        let done_otherwise = self.done_by_earlier_ninjas.len() + unlisted.count();
        let count = if listings.is_empty() {
            self.count_by_file_list(&past_builds, &begun)
        } else {
            self.count_listed(&listings, &begun)
        };
        let files_done = done_otherwise + count.done;
        let Some(left) = &count.left else { return Some(Standing { files_done, ..Standing::default() }) };

        // Files that no ninja lists are tests of the compiler, and unlike the rest, so finished ones are left out.
        let seen =
            || self.files.iter().filter(|(_, file)| file.is_listed || is_begun(file) || listings.is_empty());
        let seconds_left = |unit: Unit| {
            let before = |source: &str| past_builds.costs.get(short_name(source)).map(|cost| unit.of(*cost));
            let effort = |(source, file): (&String, &File)| Effort {
                worked: unit.of(file.cost()),
                rest: if is_begun(file) { file.rest().map(|rest| unit.of(rest)) } else { Some(0.0) },
                before: before(source),
            };
            let to_come = left.iter().filter(|source| !begun.contains(*source));
            let work = Work {
                begun: seen().map(effort).collect(),
                to_come: to_come
                    .map(|source| Effort { before: before(source), ..Effort::default() })
                    .collect(),
                share_compiled: self.files.len() as f64 / (self.files.len() + count.supplied) as f64,
                pace: self.files.values().map(|file| unit.of(file.cost())).sum::<f64>()
                    / self.busy_seconds.max(0.5),
                pace_of_one: if unit == Unit::Seconds {
                    self.widest_file.max(1) as f64
                } else {
                    f64::INFINITY
                },
            };
            work.seconds_left()
        };
        let share = self.memory_bound_seconds / self.busy_seconds.max(0.5);
        let weight = ((share - MEMORY_BOUND.start) / (MEMORY_BOUND.end - MEMORY_BOUND.start)).clamp(0.0, 1.0);
        let by_memory = seconds_left(Unit::ByteSeconds);
        let estimate = seconds_left(Unit::Seconds)
            .map(|by_cpus| by_cpus + weight * (by_memory.unwrap_or(by_cpus) - by_cpus));
        Some(Standing {
            files_done,
            files_total: Some(files_done + left.len()),
            total_is_a_guess: count.is_a_guess,
            seconds_left: estimate.map(|seconds| seconds.ceil() as u64),
        })
    }

    /// Returns the listings of running ninjas. A ninja that has ended has its files counted, and is dropped.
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
        // A rewritten output means that a header or a flag changed, and only ninja knows which other files
        // that touches.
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

    fn count_by_file_list<'a>(&'a self, past_builds: &'a PastBuilds, begun: &BTreeSet<&'a str>) -> Count<'a> {
        let known = self.files.keys().chain(&self.done_by_earlier_ninjas);
        let known: BTreeSet<&str> = known.map(|source| short_name(source)).collect();
        let begun = begun.iter().copied().filter(|source| !self.files[*source].is_listed);
        let Some((_, file_list)) = past_builds.file_list_with(&known) else {
            let is_over = !self.done_by_earlier_ninjas.is_empty() && begun.count() == 0;
            return Count { left: is_over.then(Vec::new), ..Count::default() };
        };
        let left: Vec<&str> =
            file_list.iter().map(String::as_str).filter(|file| !known.contains(file)).chain(begun).collect();
        Count { is_a_guess: !left.is_empty(), left: Some(left), ..Count::default() }
    }
}

impl File {
    fn cost(&self) -> Cost {
        Cost { seconds: self.ended_work + self.live_work, byte_seconds: self.byte_seconds }
    }

    /// The work that the file has left, if it is in its last stages. The governor keeps such short ends for
    /// last, so they must not be taken for long files. They hold little memory.
    fn rest(&self) -> Option<Cost> {
        let seconds = (self.usual_rest - self.live_work).max(self.live_work * OVERRUN);
        (self.usual_rest < LAST_STAGES * self.ended_work).then_some(Cost { seconds, byte_seconds: 0.0 })
    }
}

impl Unit {
    fn of(self, cost: Cost) -> f64 {
        if self == Self::Seconds { cost.seconds } else { cost.byte_seconds }
    }
}

/// causal-conv1d's ptxas runs for minutes, where seconds are usual.
#[test]
fn a_last_stage_that_outlasts_the_usual_is_not_always_about_to_end() {
    let rest = |live_work| File { ended_work: 100.0, usual_rest: 10.0, live_work, ..File::default() }.rest();
    assert_eq!([4.0, 200.0].map(|worked| rest(worked).unwrap().seconds), [6.0, 30.0]);
}
