//! What earlier stages did, and from that, what the next one will do. Losing it costs only speed.

use super::stages::{Identity, Key};
use std::collections::{HashMap, HashSet};

/// A node's governor runs for months, so past this many stages it starts afresh.
const MOST_STAGES: usize = 50_000;
/// A file has a few stages for each architecture. More means that many files share its name.
const LONGEST_CHAIN: usize = 40;
/// For safety, the project's figure weighs as much as this many files that were really seen.
const FIGURE_WEIGHT: u64 = 8;
/// A flash-attention kernel's cicc, which stands in for any stage until one has been timed.
const FIRST_GUESS: Shape = Shape { peak: 0, rest: 0, climb: 50.0, seconds: 170.0, later: 0.0 };
const FIRST_GUESS_REST: f64 = 0.3;

/// One stage's memory over time: it climbs to a peak, falls to a rest, and stays there until it ends.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct Shape {
    pub peak: u64,
    pub rest: u64,
    /// Seconds of work until the peak.
    pub climb: f64,
    /// Seconds of work in all. Zero if only the peak is known.
    pub seconds: f64,
    /// Seconds of work in the stages of the same file that come after it.
    pub later: f64,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Estimate {
    pub likely: Shape,
    /// The highest peak to expect. Memory is reserved for this one.
    pub most: u64,
    /// The highest of the project's figure and of every peak of this program.
    pub highest_of_kind: u64,
    /// This very file was seen before.
    pub is_known: bool,
}

/// Totals over the files that one program has compiled.
#[derive(Debug, Default)]
struct Totals {
    highest: u64,
    files: f64,
    peaks: f64,
    timed_files: f64,
    /// Peak, rest, climb, seconds and later seconds, over the timed files.
    timed: [f64; 5],
}

#[derive(Debug, Default)]
pub struct History {
    /// What the project says that one compile needs.
    figure: u64,
    shapes: HashMap<Key, Shape>,
    totals: HashMap<String, Totals>,
    loaded_peaks: HashMap<Key, u64>,
    /// The keys that were learned in this run, and not only loaded.
    fresh: HashSet<Key>,
    /// The stages that have ended in this run, by source and in order.
    chains: HashMap<String, Vec<Key>>,
}

impl History {
    pub fn new(figure: u64, earlier: impl IntoIterator<Item = (Key, Shape)>) -> Self {
        let mut history = Self { figure, ..Self::default() };
        for (key, shape) in earlier {
            history.set(&key, shape);
            history.loaded_peaks.insert(key, shape.peak);
        }
        history
    }

    pub fn learned(&self) -> impl Iterator<Item = (&Key, &Shape)> {
        self.shapes.iter().filter(|(key, _)| self.fresh.contains(key))
    }

    /// In a build that failed, any stage may have been cut short. So it may only raise a peak.
    pub fn distrust_this_run(&mut self) {
        self.fresh.retain(|key| self.loaded_peaks.get(key).is_none_or(|peak| self.shapes[key].peak > *peak));
    }

    /// Whether an earlier stage of this source has ended, so that its compile is under way.
    pub fn has_begun(&self, stage: &Identity) -> bool {
        self.chains.contains_key(&stage.source)
    }

    /// A stage that is still climbing already shows how high its like can go.
    pub fn note_size(&mut self, stage: &Identity, size: u64) {
        match self.totals.get_mut(&stage.key.stage) {
            Some(totals) => totals.highest = totals.highest.max(size),
            None => {
                _ = self.totals.insert(stage.key.stage.clone(), Totals { highest: size, ..Totals::default() })
            }
        }
    }

    /// For a stage that has fallen from its peak, or was cut short: the peak may only be raised.
    pub fn note_peak(&mut self, stage: &Identity, peak: u64) {
        let known = self.shapes.get(&stage.key).copied().unwrap_or_default();
        if peak > known.peak {
            self.set(&stage.key, Shape { peak, ..known });
            self.fresh.insert(stage.key.clone());
        }
    }

    pub fn note_end(&mut self, stage: &Identity, mut shape: Shape) {
        if self.shapes.len() >= MOST_STAGES {
            *self = Self::new(self.figure, []);
        }
        let mut chain = self.chains.remove(&stage.source).unwrap_or_default();
        for key in &chain {
            let earlier = self.shapes[key];
            self.set(key, Shape { later: earlier.later + shape.seconds, ..earlier });
        }
        if chain.contains(&stage.key) {
            // Two stages have one key, and the larger of them is the one to be ready for.
            let earlier = self.shapes[&stage.key];
            shape = if earlier.peak > shape.peak { earlier } else { Shape { later: earlier.later, ..shape } };
        } else if chain.len() < LONGEST_CHAIN {
            chain.push(stage.key.clone());
        }
        self.set(&stage.key, shape);
        self.fresh.insert(stage.key.clone());
        self.chains.insert(stage.source.clone(), chain);
    }

    /// Between builds: the next stage of any source begins a new compile.
    pub fn forget_compiles_under_way(&mut self) {
        self.chains.clear();
    }

    fn set(&mut self, key: &Key, shape: Shape) {
        let totals = self.totals.entry(key.stage.clone()).or_default();
        if let Some(replaced) = self.shapes.insert(key.clone(), shape) {
            totals.add(replaced, -1.0);
        }
        totals.add(shape, 1.0);
    }

    pub fn estimate(&self, stage: &Identity) -> Estimate {
        // Peaks are sampled, and vary a little from one run to the next.
        let padded = |peak: u64| peak + peak / 25;
        let nothing = Totals::default();
        let totals = self.totals.get(&stage.key.stage).unwrap_or(&nothing);
        let highest_of_kind = self.figure.max(totals.highest);
        if let Some(known) = self.shapes.get(&stage.key) {
            let likely = if known.seconds > 0.0 { *known } else { totals.typical(known.peak) };
            return Estimate { likely, most: padded(known.peak), highest_of_kind, is_known: true };
        }
        let faded_figure = self.figure / (FIGURE_WEIGHT + totals.files as u64) * FIGURE_WEIGHT;
        let likely_peak = (self.figure as f64 * stage.kind.share + totals.peaks) / (1.0 + totals.files);
        let most = padded(totals.highest).max(faded_figure);
        Estimate {
            likely: totals.typical((likely_peak as u64).min(most)),
            most,
            highest_of_kind,
            is_known: false,
        }
    }
}

impl Totals {
    fn add(&mut self, shape: Shape, sign: f64) {
        self.highest = self.highest.max(shape.peak);
        self.files += sign;
        self.peaks += sign * shape.peak as f64;
        if shape.seconds > 0.0 {
            self.timed_files += sign;
            let figures = [shape.peak as f64, shape.rest as f64, shape.climb, shape.seconds, shape.later];
            self.timed.iter_mut().zip(figures).for_each(|(total, figure)| *total += sign * figure);
        }
    }

    /// The mean shape, scaled to `peak`.
    fn typical(&self, peak: u64) -> Shape {
        if self.timed_files < 1.0 {
            return Shape { peak, rest: (peak as f64 * FIRST_GUESS_REST) as u64, ..FIRST_GUESS };
        }
        let [mean_peak, rest, climb, seconds, later] =
            self.timed.map(|total| total.max(0.0) / self.timed_files);
        Shape { peak, rest: (peak as f64 * rest / mean_peak.max(1.0)) as u64, climb, seconds, later }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::units::{GIB, MIB};

    fn stage(program: &str, source: &str) -> Identity {
        Identity::of(program, &[format!("{source}.cu")]).unwrap()
    }

    fn shape(mib: u64, seconds: f64) -> Shape {
        Shape { peak: mib * MIB, rest: mib * MIB / 2, climb: seconds / 4.0, seconds, later: 0.0 }
    }

    #[test]
    fn small_files_wear_the_projects_figure_down() {
        let mut history = History::new(3 * GIB, []);
        assert_eq!(history.estimate(&stage("cc1", "next")).most, 3 * GIB);
        (0..1000).for_each(|file| history.note_end(&stage("cc1", &file.to_string()), shape(25, 0.1)));
        let estimate = history.estimate(&stage("cc1", "next"));
        assert_eq!((estimate.most / MIB, estimate.likely.peak / MIB), (26, 25));
        assert_eq!(history.estimate(&stage("cicc", "next")).most, 3 * GIB);
    }

    #[test]
    fn a_stage_knows_how_much_work_follows_it() {
        let mut history = History::new(GIB, []);
        for (program, seconds) in [("cudafe++", 5.0), ("cicc", 100.0), ("ptxas", 20.0)] {
            history.note_end(&stage(program, "a"), shape(500, seconds));
        }
        let later = |program| history.estimate(&stage(program, "a")).likely.later;
        assert_eq!([later("cudafe++"), later("cicc"), later("ptxas")], [120.0, 20.0, 0.0]);
    }

    #[test]
    fn a_whole_run_replaces_a_peak_and_one_cut_short_only_raises_it() {
        let file = stage("cicc", "a");
        let mut history = History::new(GIB, [(file.key.clone(), shape(500, 10.0))]);
        history.note_peak(&file, 100 * MIB);
        assert_eq!((history.estimate(&file).likely.peak, history.learned().count()), (500 * MIB, 0));
        history.note_end(&file, shape(100, 10.0));
        assert_eq!(history.estimate(&file).most, 104 * MIB);
        assert_eq!(history.learned().count(), 1);
        history.distrust_this_run();
        assert_eq!(history.learned().count(), 0);
    }
}
