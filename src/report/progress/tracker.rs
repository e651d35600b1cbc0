//! Keeps count of one build's files, from the engine's events.

use super::{
    estimate::{Effort, OVERRUN, Work},
    ninja::{Follower, Listing, Output},
    standing::Standing,
};
use crate::govern::{
    events::{self, StageRecord},
    history::{Cost, Lengths, PastBuilds},
    model::{
        compile::CompileId,
        stage::{Identity, short_name},
    },
    os::Origin,
};
use std::{
    collections::{BTreeSet, HashMap, HashSet},
    path::Path,
    rc::Rc,
};

/// A longer gap between two surveys means that nothing was being compiled.
const LONGEST_SURVEY_GAP_SECS: f64 = 2.0;
/// This is a range for the share of the time in which memory leaves a CPU idle. Across it, the time left
/// shifts from the estimate in CPU seconds to the estimate in bytes times seconds.
const MEMORY_BOUND: std::ops::Range<f64> = 0.2..0.7;
/// A file is in its last stages when those usually take less than this share of its earlier ones.
const LAST_STAGES: f64 = 0.6;
const MOST_FILES: usize = 100_000;
const MOST_NINJAS: usize = 16;

/// All the compiles of one source.
#[derive(Default)]
struct File {
    /// What ninja's list and the profile know it by.
    name: String,
    is_live: bool,
    /// Seconds of work in the stages that have ended, and in the others.
    ended_work: f64,
    live_work: f64,
    /// The seconds that its present stages and those after them usually take, if that is known.
    usual_rest: Option<f64>,
    is_kernel: bool,
    /// The last of its stages to end only prepared it, so its work so far says nothing of its length.
    is_only_prepared: bool,
    byte_seconds: f64,
    /// A ninja file lists it, and so counts it.
    is_listed: bool,
}

#[derive(Default)]
pub struct Tracker {
    files: HashMap<Rc<CompileId>, File>,
    /// The compiles under way, links included, and when the last one finished.
    live_compiles: usize,
    last_finish_at: f64,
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
    pub fn started(
        &mut self,
        compile: &Rc<CompileId>,
        stage: &Identity,
        origin: &Origin,
        past_builds: &Rc<PastBuilds>,
    ) {
        self.live_compiles += 1;
        if !stage.has_source || self.files.len() >= MOST_FILES {
            return;
        }
        self.past_builds.get_or_insert_with(|| past_builds.clone());
        let file = self.files.entry(compile.clone()).or_default();
        file.name.clone_from(&stage.source);
        file.is_live = true;
        file.is_kernel = stage.path.ends_with(".cu") || stage.is_always_followed();
        if let Some(ninja) = &origin.ninja
            && !is_a_test_of_cmakes(&ninja.folder)
            && self.ninjas.len() < MOST_NINJAS
            && self.ninjas.iter().all(|known| known.ninja != *ninja)
        {
            self.ninjas.push(Follower::start(ninja.clone()));
        }
    }

    pub fn finished(&mut self, compile: &CompileId, now: f64) {
        self.live_compiles = self.live_compiles.saturating_sub(1);
        self.last_finish_at = now;
        if let Some(file) = self.files.get_mut(compile) {
            file.is_live = false;
            file.live_work = 0.0;
        }
    }

    /// For how long the build has had no compile.
    pub fn idle_secs(&self, now: f64) -> f64 {
        if self.live_compiles > 0 { 0.0 } else { now - self.last_finish_at }
    }

    pub fn working<'a>(&mut self, stages: impl Iterator<Item = &'a events::Work>, now: f64) {
        let elapsed = (now - std::mem::replace(&mut self.last_survey, now)).min(LONGEST_SURVEY_GAP_SECS);
        let mut by_file = HashMap::<&CompileId, Vec<&events::Work>>::new();
        for work in stages.filter(|work| self.files.contains_key(&work.compile)) {
            by_file.entry(&work.compile).or_default().push(work);
        }
        let all = || by_file.values().flatten();
        let Some(cpus) = all().next().map(|work| work.cpus as usize) else { return };
        let running = all().filter(|work| !work.is_paused).count();
        self.busy_seconds += elapsed;
        if running < cpus && running < all().count() {
            self.memory_bound_seconds += elapsed;
        }
        for (compile, stages) in &by_file {
            let Some(file) = self.files.get_mut(*compile) else { continue };
            let running = || stages.iter().filter(|work| !work.is_paused);
            file.live_work = stages.iter().map(|work| work.worked_secs).sum();
            file.usual_rest = stages.iter().map(|work| work.usual_rest_secs).sum();
            file.byte_seconds += running().map(|work| work.size_bytes as f64).sum::<f64>() * elapsed;
            self.widest_file = self.widest_file.max(running().count());
        }
    }

    pub fn stage_ended(&mut self, record: &StageRecord) {
        if let Some(file) = self.files.get_mut(&record.compile) {
            file.is_only_prepared = record.stage.is_of_the_front_end();
            file.ended_work += record.curve.work_secs;
            file.live_work = (file.live_work - record.curve.work_secs).max(0.0);
        }
    }

    /// `None` until the first compile.
    pub fn standing(&mut self) -> Option<Standing> {
        let past_builds = self.past_builds.clone()?;
        let listings = self.live_listings();
        let begun = self.files.values().filter(|file| file.is_live).map(|file| file.name.as_str()).collect();
        let unlisted = self.files.values().filter(|file| !file.is_listed && !file.is_live);
        let count = if listings.is_empty() {
            self.count_by_file_list(&past_builds)
        } else {
            self.count_listed(&listings, &begun)
        };
        let files_done = self.done_by_earlier_ninjas.len() + unlisted.count() + count.done;
        let Some(left) = &count.left else { return Some(Standing { files_done, ..Standing::default() }) };

        let to_come: Vec<&str> = left.iter().copied().filter(|source| !begun.contains(source)).collect();
        let seconds_left =
            |unit| self.work(unit, &past_builds, &to_come, count.supplied, &listings).seconds_left();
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

    fn work(
        &self,
        unit: Unit,
        past_builds: &PastBuilds,
        to_come: &[&str],
        supplied: usize,
        listings: &[Listing],
    ) -> Work {
        let before = |source: &str| past_builds.costs.get(short_name(source)).map(|cost| unit.of(*cost));
        let is_telling = |file: &&File| file.is_live || !file.is_only_prepared;
        let rest = |file: &File| if file.is_live { file.rest().map(|rest| unit.of(rest)) } else { Some(0.0) };
        let mut lengths = Lengths::default();
        for (file, rest) in
            self.files.values().filter(is_telling).filter_map(|file| Some((file, rest(file)?)))
        {
            lengths.add(&file.name, unit.of(file.cost()) + rest);
        }
        let effort = |file: &File| Effort {
            worked: unit.of(file.cost()),
            rest: rest(file),
            before: before(&file.name),
            of_relatives: lengths.of_close_relatives(&file.name),
            is_kernel: file.is_kernel,
        };
        let to_come_effort = |source: &&str| Effort {
            before: before(source),
            of_relatives: lengths.of_close_relatives(source),
            is_kernel: listings.iter().any(|listing| listing.kernels.contains(*source)),
            ..Effort::default()
        };
        // Files that no ninja lists are tests of the compiler, and unlike the rest, so finished ones are left out.
        let seen = self.files.values().filter(|file| file.is_listed || file.is_live || listings.is_empty());
        Work {
            begun: seen.filter(is_telling).map(effort).collect(),
            to_come: to_come.iter().map(to_come_effort).collect(),
            share_compiled: self.files.len() as f64 / (self.files.len() + supplied) as f64,
            pace: self.files.values().map(|file| unit.of(file.cost())).sum::<f64>()
                / self.busy_seconds.max(0.5),
            pace_of_one: if unit == Unit::Seconds { self.widest_file.max(1) as f64 } else { f64::INFINITY },
        }
    }

    fn names(&self) -> HashSet<&str> {
        self.files.values().map(|file| file.name.as_str()).collect()
    }

    /// Returns the listings of running ninjas. A ninja that has ended has its files counted, and is dropped.
    fn live_listings(&mut self) -> Vec<Listing> {
        let mut live = Vec::new();
        for follower in std::mem::take(&mut self.ninjas) {
            let listing = follower.listing();
            let listed: HashSet<&str> = listing.files.iter().map(|(source, _)| source.as_str()).collect();
            for file in self.files.values_mut() {
                file.is_listed |= listed.contains(file.name.as_str());
            }
            if listing.has_ended {
                let seen = self.names();
                let done = listing
                    .files
                    .iter()
                    .filter(|(source, output)| seen.contains(source.as_str()) || *output != Output::Due);
                let done: Vec<String> = done.map(|(source, _)| source.clone()).collect();
                self.done_by_earlier_ninjas.extend(done);
                continue;
            }
            self.ninjas.push(follower);
            if !listing.files.is_empty() {
                live.push(listing);
            }
        }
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
        let seen = self.names();
        Count {
            done: files().filter(is_done).count(),
            supplied: with(Output::Written).filter(|source| !seen.contains(source.as_str())).count(),
            left: Some(files().filter(|file| !is_done(file)).map(|(source, _)| source.as_str()).collect()),
            is_a_guess: listings.iter().any(|listing| listing.has_targets),
        }
    }

    fn count_by_file_list<'a>(&'a self, past_builds: &'a PastBuilds) -> Count<'a> {
        let known = self.names().into_iter().chain(self.done_by_earlier_ninjas.iter().map(String::as_str));
        let known: BTreeSet<&str> = known.map(short_name).collect();
        let begun =
            self.files.values().filter(|file| file.is_live && !file.is_listed).map(|file| file.name.as_str());
        let Some(file_list) = past_builds.file_list_with(&known) else {
            let is_over = !self.done_by_earlier_ninjas.is_empty() && begun.count() == 0;
            return Count { left: is_over.then(Vec::new), ..Count::default() };
        };
        let left: Vec<&str> =
            file_list.iter().map(String::as_str).filter(|file| !known.contains(file)).chain(begun).collect();
        Count { is_a_guess: !left.is_empty(), left: Some(left), ..Count::default() }
    }
}

/// CMake runs a ninja for each test of the compiler. Their tiny files say nothing of the project's.
fn is_a_test_of_cmakes(folder: &Path) -> bool {
    folder.iter().any(|name| name == "CMakeFiles")
}

impl File {
    fn cost(&self) -> Cost {
        Cost { seconds: self.ended_work + self.live_work, byte_seconds: self.byte_seconds }
    }

    /// The work that the file has left, if it is in its last stages. They hold little memory.
    fn rest(&self) -> Option<Cost> {
        let usual_rest = self.usual_rest?;
        let seconds = (usual_rest - self.live_work).max(self.live_work * OVERRUN);
        (usual_rest < LAST_STAGES * self.ended_work).then_some(Cost { seconds, byte_seconds: 0.0 })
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
    let rest =
        |live_work| File { ended_work: 100.0, usual_rest: Some(10.0), live_work, ..File::default() }.rest();
    assert_eq!([4.0, 200.0].map(|worked| rest(worked).unwrap().seconds), [6.0, 30.0]);
}

#[test]
fn ninjas_that_cmake_runs_to_test_the_compiler_are_not_followed() {
    let followed = |folder: &str| {
        let ninja =
            crate::govern::os::Ninja { pid: 0, folder: folder.into(), root: "/".into(), has_targets: false };
        let stage = Identity::of("cicc", &["a.cu".into()]).unwrap();
        let compile = CompileId { build: "".into(), source: "a.cu".into() }.into();
        let mut tracker = Tracker::default();
        tracker.started(
            &compile,
            &stage,
            &Origin { ninja: Some(ninja), ..Origin::default() },
            &Default::default(),
        );
        tracker.ninjas.len()
    };
    assert_eq!(["/build", "/build/CMakeFiles/CMakeScratch/TryCompile-a"].map(followed), [1, 0]);
}
