//! What earlier stages did, and from that, what the next one will do. Losing it costs only speed.

mod lengths;
pub mod node_profile;
mod past_builds;
mod profile;
pub mod profile_file;
mod profile_format;
mod relatives;
mod shape;
mod totals;

pub use lengths::Lengths;
pub use past_builds::{Cost, PastBuilds};
pub use profile::{Profile, ProfileName, ProjectProfile, Timing, Timings};
pub use shape::Shape;

use super::model::stage::{Identity, StageKey};
use profile::FileList;
use relatives::{Group, family_of, twin_of};
use std::collections::{HashMap, HashSet};
use totals::Totals;

/// A node's governor runs for months, so past this many stages it starts afresh.
const MOST_STAGES: usize = 50_000;
/// In the peak to reserve for, the peak that the project's recipe states weighs as much as this many files that were really seen.
const STATED_PEAK_WEIGHT: u64 = 8;
/// On a node, the seconds in which a program's highest peak loses half of its weight.
const HALF_LIFE_SECS: f64 = 3600.0;
/// On a node, a file's peak keeps this share of itself when a run of the file stays below it.
const KEPT_SHARE: f64 = 0.75;
/// A stage's reserve, as a multiple of the highest peak of its twins, or of its family.
const ABOVE_A_TWIN: f64 = 1.08;
const ABOVE_A_FAMILY: f64 = 1.2;

#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Estimate {
    pub likely: Shape,
    /// The highest peak to expect. Memory is reserved for this one.
    pub reserve_bytes: u64,
    /// The highest of the project's stated peak and of every peak of this program.
    pub highest_of_kind_bytes: u64,
    /// This very file was seen before.
    pub is_known: bool,
    /// This very file's stage was seen to its end, so its duration is known too.
    pub is_timed: bool,
    /// Its duration comes from itself, from a twin or from the size of its PTX, and not from a mere mean.
    pub is_close: bool,
    /// The seconds of this stage and of those after it, if any compile has shown them.
    pub usual_rest_secs: Option<f64>,
}

#[derive(Debug, Default, Clone)]
pub struct History {
    /// The bytes that the project says one compile needs.
    pub project_peak_bytes: u64,
    shapes: HashMap<StageKey, Shape>,
    totals: HashMap<String, Totals>,
    of_relatives: HashMap<Group, Totals>,
    /// The PTX that this run has assembled, and the seconds which that took.
    assembled_bytes: f64,
    assembling_secs: f64,
    /// It is of all the builds on a node. Nothing then tells whether a stage ran to its end, so a known peak
    /// comes down only by degrees.
    is_of_a_node: bool,
    loaded_peaks: HashMap<StageKey, u64>,
    /// The keys that were learned in this run, and not only loaded.
    fresh: HashSet<StageKey>,
    earlier_builds: Vec<FileList>,
    /// The files that this run has compiled.
    compiled: FileList,
    /// `compiled`, once the build is known to have ended with them.
    whole_build: Option<FileList>,
}

impl History {
    pub fn empty(project_peak_bytes: u64) -> Self {
        Self { project_peak_bytes, ..Self::default() }
    }

    pub fn new(project_peak_bytes: u64, earlier: ProjectProfile) -> Self {
        let mut history = Self { earlier_builds: earlier.builds, ..Self::empty(project_peak_bytes) };
        for (key, shape) in earlier.stages {
            history.set(&key, shape);
            history.loaded_peaks.insert(key, shape.peak_bytes);
        }
        history
    }

    pub fn of_a_node(project_peak_bytes: u64, earlier: ProjectProfile) -> Self {
        let mut history = Self { is_of_a_node: true, ..Self::new(project_peak_bytes, earlier) };
        history.fade(f64::INFINITY);
        history
    }

    pub fn is_of_a_node(&self) -> bool {
        self.is_of_a_node
    }

    /// Lets `seconds` pass. Each program's highest peak sinks towards what nine in ten of its files stay
    /// within, so that one huge link does not raise the reserve for every later one.
    pub fn fade(&mut self, seconds: f64) {
        let mut peaks = HashMap::<&str, Vec<u64>>::new();
        for (key, shape) in &self.shapes {
            peaks.entry(&key.program).or_default().push(shape.peak_bytes);
        }
        for (program, totals) in &mut self.totals {
            let usual = peaks.get_mut(program.as_str()).map_or(0, |peaks| {
                let rank = (peaks.len() - 1) * 9 / 10;
                *peaks.select_nth_unstable(rank).1
            });
            totals.highest_bytes =
                usual.max((totals.highest_bytes as f64 * 0.5f64.powf(seconds / HALF_LIFE_SECS)) as u64);
        }
    }

    pub fn known(&self) -> impl Iterator<Item = (&StageKey, &Shape)> {
        self.shapes.iter()
    }

    /// What this run adds to the profile.
    pub fn learned(&self) -> ProjectProfile {
        ProjectProfile {
            stages: self.fresh.iter().map(|key| (key.clone(), self.shapes[key])).collect(),
            builds: self.whole_build.iter().cloned().collect(),
        }
    }

    pub fn past_builds(&self) -> PastBuilds {
        PastBuilds::new(&self.shapes, self.earlier_builds.iter().chain(&self.whole_build).cloned().collect())
    }

    /// Lets the next run of this build expect the same files. The node's governor sees many builds, and the end of none.
    pub fn note_end_of_build(&mut self) {
        if !self.is_of_a_node && !self.compiled.is_empty() {
            self.whole_build = Some(std::mem::take(&mut self.compiled));
        }
    }

    /// A build that was stopped has not come to all of its files.
    pub fn forget_file_list(&mut self) {
        self.whole_build = None;
    }

    /// In a build that failed, any stage may have been cut short. So this stops the run's file list from being
    /// saved, and any shape that does not raise the peak that was loaded.
    pub fn distrust_this_run(&mut self) {
        self.forget_file_list();
        self.fresh
            .retain(|key| self.loaded_peaks.get(key).is_none_or(|peak| self.shapes[key].peak_bytes > *peak));
    }

    /// A stage that is still climbing already shows how high other stages of the same program can go.
    pub fn note_size(&mut self, stage: &Identity, size: u64) {
        let totals = self.totals.entry(stage.key.program.clone()).or_default();
        totals.highest_bytes = totals.highest_bytes.max(size);
    }

    /// Raises the known peak, and never lowers it. This is for a stage that has passed its peak, or was cut short.
    pub fn note_peak(&mut self, stage: &Identity, peak: u64) {
        let known = self.shapes.get(&stage.key).copied().unwrap_or_default();
        if peak > known.peak_bytes && stage.names_a_file() {
            self.set(&stage.key, Shape { peak_bytes: peak, ..known });
            self.fresh.insert(stage.key.clone());
        }
    }

    /// `is_repeat` says that an earlier stage of the same compile had the same key, as nvcc's two
    /// runs of the preprocessor do. The larger of the two is the one to be ready for.
    pub fn note_end(&mut self, stage: &Identity, shape: Shape, is_repeat: bool) {
        if stage.ptx_bytes > 0 {
            self.assembled_bytes += stage.ptx_bytes as f64;
            self.assembling_secs += shape.work_secs;
        }
        if !stage.names_a_file() {
            self.totals.entry(stage.key.program.clone()).or_default().add(shape, 1.0);
            return;
        }
        if self.shapes.len() >= MOST_STAGES {
            *self = Self { is_of_a_node: self.is_of_a_node, ..Self::empty(self.project_peak_bytes) };
        }
        let known = self.shapes.get(&stage.key).copied().unwrap_or_default();
        if !is_repeat && !self.is_of_a_node {
            self.set(&stage.key, Shape { later_secs: known.later_secs, ..shape });
        } else {
            let kept =
                if is_repeat { known.peak_bytes } else { (known.peak_bytes as f64 * KEPT_SHARE) as u64 };
            // A stage that stayed far below its peak may have been cut short, so its times are not believed.
            let timed = if shape.peak_bytes >= known.peak_bytes / 10 * 9 { shape } else { known };
            let peak = shape.peak_bytes.max(kept);
            self.set(
                &stage.key,
                Shape {
                    peak_bytes: peak,
                    bytes_after_peak: timed.bytes_after_peak.min(peak),
                    later_secs: known.later_secs,
                    ..timed
                },
            );
        }
        if stage.has_source && !self.is_of_a_node {
            self.compiled.insert(stage.key.source.clone());
        }
        self.fresh.insert(stage.key.clone());
    }

    /// Once a whole compile has ended, it is known how much work followed each of its stages.
    pub fn note_later_work(&mut self, key: &StageKey, later: f64) {
        if let Some(known) = self.shapes.get(key) {
            self.set(key, Shape { later_secs: later, ..*known });
        }
    }

    fn set(&mut self, key: &StageKey, shape: Shape) {
        let replaced = self.shapes.insert(key.clone(), shape);
        self.totals.entry(key.program.clone()).or_default().replace(replaced, shape);
        for group in self.groups_of(key).into_iter().flatten() {
            self.of_relatives.entry(group).or_default().replace(replaced, shape);
        }
    }

    /// The same stage of its twins, and of its family. A node's keys are digests, which have no relatives.
    fn groups_of(&self, key: &StageKey) -> Option<[Group; 2]> {
        let groups = [twin_of(&key.source), family_of(&key.source)];
        (!self.is_of_a_node).then(|| groups.map(|group| group.with((&key.program, key.arch))))
    }

    pub fn estimate(&self, stage: &Identity) -> Estimate {
        let nothing = Totals::default();
        let all = self.totals.get(&stage.key.program).unwrap_or(&nothing);
        let known = self.shapes.get(&stage.key);
        let timed = known.filter(|known| known.work_secs > 0.0);
        let groups = self.groups_of(&stage.key).filter(|_| timed.is_none_or(|timed| timed.later_secs <= 0.0));
        let [twins, family] = groups.map_or([&nothing; 2], |groups| {
            groups.map(|group| self.of_relatives.get(&group).unwrap_or(&nothing))
        });
        let nearest =
            |has: fn(&Totals) -> bool| [twins, family].into_iter().find(|totals| has(totals)).unwrap_or(all);

        let (peak_bytes, reserve_bytes) = match known {
            Some(known) => (known.peak_bytes, padded(known.peak_bytes)),
            None => self.unknown_peaks(stage, twins, family, all),
        };
        let mut likely = timed.copied().unwrap_or_else(|| nearest(Totals::is_timed).typical(peak_bytes));
        if timed.is_none_or(|timed| timed.later_secs <= 0.0) {
            likely.later_secs = nearest(Totals::is_followed).usual_later_work();
        }
        let is_sized = timed.is_none() && stage.ptx_bytes > 0 && self.assembled_bytes > 0.0;
        if is_sized {
            likely.work_secs = stage.ptx_bytes as f64 * self.assembling_secs / self.assembled_bytes;
        }
        let has_a_basis = all.is_timed() && (likely.later_secs > 0.0 || !stage.is_always_followed());
        Estimate {
            likely,
            usual_rest_secs: has_a_basis.then_some(likely.work_secs + likely.later_secs),
            reserve_bytes,
            highest_of_kind_bytes: self.project_peak_bytes.max(all.highest_bytes),
            is_known: known.is_some(),
            is_timed: timed.is_some(),
            is_close: timed.is_some() || twins.is_timed() || is_sized,
        }
    }

    /// The likely peak of a stage that was never seen, and the one to reserve for.
    fn unknown_peaks(&self, stage: &Identity, twins: &Totals, family: &Totals, all: &Totals) -> (u64, u64) {
        let faded_stated_peak =
            self.project_peak_bytes / (STATED_PEAK_WEIGHT + all.files as u64) * STATED_PEAK_WEIGHT;
        let of_any = padded(all.highest_bytes).max(faded_stated_peak);
        let like = |totals: &Totals, margin: f64| {
            (totals.peak_bytes / totals.files, of_any.min((totals.highest_bytes as f64 * margin) as u64))
        };
        let (likely, reserve) = if twins.files >= 1.0 {
            like(twins, ABOVE_A_TWIN)
        } else if family.files >= 1.0 {
            like(family, ABOVE_A_FAMILY)
        } else {
            ((self.project_peak_bytes as f64 * stage.share + all.peak_bytes) / (1.0 + all.files), of_any)
        };
        ((likely as u64).min(reserve), reserve)
    }
}

/// Peaks are sampled, and vary a little from one run to the next.
fn padded(peak: u64) -> u64 {
    peak + peak / 25
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::units::{GIB, MIB};

    fn stage(program: &str, source: &str) -> Identity {
        Identity::of(program, &[format!("{source}.cu")]).unwrap()
    }

    fn shape(mib: u64, seconds: f64) -> Shape {
        Shape {
            peak_bytes: mib * MIB,
            bytes_after_peak: mib * MIB / 2,
            climb_secs: seconds / 4.0,
            work_secs: seconds,
            later_secs: 0.0,
        }
    }

    fn profile_of(stage: &Identity, shape: Shape) -> ProjectProfile {
        ProjectProfile { stages: [(stage.key.clone(), shape)].into(), builds: Vec::new() }
    }

    #[test]
    fn a_stage_that_names_no_file_is_never_taken_for_one_that_was_seen() {
        let piped = Identity::of("cc1plus", &["-".into()]).unwrap();
        let mut history = History::empty(GIB);
        history.note_end(&piped, shape(20, 1.0), false);
        history.note_peak(&piped, 30 * MIB);
        assert!(!history.estimate(&piped).is_known && history.learned().is_empty());
    }

    #[test]
    fn a_new_file_is_judged_by_its_twin_then_by_its_family_and_by_the_size_of_its_ptx() {
        let mut history = History::empty(GIB);
        for (file, mib, seconds) in
            [("fwd_64_fp16", 100, 10.0), ("fwd_96_fp16", 300, 30.0), ("bwd_64_fp16", 900, 110.0)]
        {
            history.note_end(&stage("cicc", file), shape(mib, seconds), false);
        }
        let expected = ["fwd_64_bf16", "fwd_32_bf16", "split_64_fp16"].map(|file| {
            let estimate = history.estimate(&stage("cicc", file));
            (estimate.likely.work_secs, estimate.reserve_bytes / MIB)
        });
        assert_eq!(expected, [(10.0, 108), (20.0, 360), (50.0, 936)]);

        let assembling = |file, ptx_bytes| Identity { ptx_bytes, ..stage("ptxas", file) };
        history.note_end(&assembling("a", 1000), shape(10, 2.0), false);
        assert_eq!(history.estimate(&assembling("b", 4000)).likely.work_secs, 8.0);
    }

    #[test]
    fn small_files_wear_the_projects_stated_peak_down() {
        let mut history = History::empty(3 * GIB);
        assert_eq!(history.estimate(&stage("cc1", "next")).reserve_bytes, 3 * GIB);
        for file in 0..1000 {
            history.note_end(&stage("cc1", &file.to_string()), shape(25, 0.1), false);
        }
        let estimate = history.estimate(&stage("cc1", "next"));
        assert_eq!((estimate.reserve_bytes / MIB, estimate.likely.peak_bytes / MIB), (26, 25));
        assert_eq!(history.estimate(&stage("cicc", "next")).reserve_bytes, 3 * GIB);
    }

    #[test]
    fn a_whole_run_replaces_a_peak_and_one_cut_short_only_raises_it() {
        let file = stage("cicc", "a");
        let mut history = History::new(GIB, profile_of(&file, shape(500, 10.0)));
        history.note_peak(&file, 100 * MIB);
        assert_eq!(
            (history.estimate(&file).likely.peak_bytes, history.learned().stages.len()),
            (500 * MIB, 0)
        );
        history.note_end(&file, shape(100, 10.0), false);
        assert_eq!(history.estimate(&file).reserve_bytes, 104 * MIB);
        assert_eq!(history.learned().stages.len(), 1);
        history.distrust_this_run();
        assert_eq!(history.learned().stages.len(), 0);
    }

    #[test]
    fn on_a_node_a_files_peak_comes_down_by_degrees() {
        let file = stage("cicc", "a");
        let mut history = History::of_a_node(GIB, profile_of(&file, shape(400, 10.0)));
        let mut after_a_light_run = || {
            history.note_end(&file, shape(200, 1.0), false);
            let likely = history.estimate(&file).likely;
            (likely.peak_bytes / MIB, likely.work_secs)
        };
        assert_eq!(
            [(); 4].map(|()| after_a_light_run()),
            [(300, 10.0), (225, 10.0), (200, 10.0), (200, 1.0)]
        );
    }

    #[test]
    fn on_a_node_one_huge_link_is_forgotten_in_hours_and_by_a_restart() {
        let mut history = History::of_a_node(100 * MIB, ProjectProfile::default());
        for (file, mib) in (0..20).map(|file| (file, if file == 0 { 20_000 } else { 100 })) {
            history.note_end(&stage("ld", &file.to_string()), shape(mib, 1.0), false);
        }
        let reserve = |history: &History, file| history.estimate(&stage("ld", file)).reserve_bytes / MIB;
        let restarted = History::of_a_node(100 * MIB, history.learned());
        assert_eq!([reserve(&history, "new"), reserve(&restarted, "new")], [20_800, 104]);
        history.fade(HALF_LIFE_SECS);
        assert_eq!(reserve(&history, "new"), 10_400);
        history.fade(8.0 * HALF_LIFE_SECS);
        assert_eq!([reserve(&history, "new"), reserve(&history, "0")], [104, 20_800]);
    }
}
