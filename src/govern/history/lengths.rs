//! How long a file is likely to take, from itself or from files of similar names, and so which to start next.

use super::relatives::{Group, family_of, twin_of};
use std::collections::HashMap;

#[derive(Debug, Clone, Copy)]
struct Sample {
    files: f64,
    total_secs: f64,
    shortest_secs: f64,
    longest_secs: f64,
}

/// Files are named by their `short_name`, and their lengths are seconds of a CPU.
#[derive(Debug, Clone, Default)]
pub struct Lengths {
    own: HashMap<String, f64>,
    twins: HashMap<Group, Sample>,
    families: HashMap<Group, Sample>,
    all: Option<Sample>,
}

impl Sample {
    const EMPTY: Self = Self { files: 0.0, total_secs: 0.0, shortest_secs: f64::INFINITY, longest_secs: 0.0 };

    fn add(&mut self, seconds: f64) {
        self.files += 1.0;
        self.total_secs += seconds;
        self.shortest_secs = self.shortest_secs.min(seconds);
        self.longest_secs = self.longest_secs.max(seconds);
    }
}

impl Lengths {
    pub fn add(&mut self, name: &str, seconds: f64) {
        self.own.insert(name.into(), seconds);
        self.twins.entry(twin_of(name)).or_insert(Sample::EMPTY).add(seconds);
        self.families.entry(family_of(name)).or_insert(Sample::EMPTY).add(seconds);
        self.all.get_or_insert(Sample::EMPTY).add(seconds);
    }

    fn of_relatives(&self, name: &str) -> Option<Sample> {
        self.twins.get(&twin_of(name)).or_else(|| self.families.get(&family_of(name))).copied()
    }

    /// `None` if no file of its family has been timed.
    pub fn expected_secs(&self, name: &str) -> Option<f64> {
        self.own
            .get(name)
            .copied()
            .or_else(|| self.of_relatives(name).map(|sample| sample.total_secs / sample.files))
    }

    /// The mean of its twins, or of its family unless that is all the files, and so says nothing of this one.
    pub fn of_close_relatives(&self, name: &str) -> Option<f64> {
        let family = || self.families.get(&family_of(name)).filter(|_| self.families.len() > 1);
        self.twins.get(&twin_of(name)).or_else(family).map(|sample| sample.total_secs / sample.files)
    }

    /// The least that a file which was never timed is likely to take.
    pub fn shortest_secs(&self, name: &str) -> Option<f64> {
        Some(self.of_relatives(name).or(self.all)?.shortest_secs)
    }

    pub fn longest_secs(&self) -> Option<f64> {
        Some(self.all?.longest_secs)
    }

    /// The indexes of the `waiting` files, in the order in which they should start.
    ///
    /// Families that have not been timed come first, since one of them may be the longest. They take turns, so that
    /// each is soon tried. The other files follow, the longest first. Among equals a second twin goes last, since
    /// the first will tell its length.
    pub fn order<'a>(&self, waiting: &[&str], running: impl Iterator<Item = &'a str>) -> Vec<usize> {
        let mut begun = HashMap::<Group, usize>::new();
        let mut relatives_before = |name: &str| {
            [twin_of(name), family_of(name)].map(|group| {
                let count = begun.entry(group).or_default();
                *count += 1;
                *count - 1
            })
        };
        for name in running {
            relatives_before(name);
        }
        let mut places: Vec<(usize, f64, [usize; 2])> = Vec::new();
        for (at, name) in waiting.iter().enumerate() {
            places.push((at, self.expected_secs(name).unwrap_or(f64::INFINITY), relatives_before(name)));
        }
        places.sort_by(|a, b| b.1.total_cmp(&a.1).then(a.2.cmp(&b.2)));
        places.into_iter().map(|(at, ..)| at).collect()
    }
}

#[cfg(test)]
#[test]
fn each_untimed_family_is_tried_first_and_then_the_longest_go() {
    let waiting =
        ["fwd_64_fp16", "fwd_96_fp16", "bwd_64_bf16", "bwd_96_fp16", "split_64_fp16", "split_96_fp16"];
    let mut lengths = Lengths::default();
    assert_eq!(lengths.order(&waiting, ["bwd_32_fp16"].into_iter()), [0, 4, 1, 2, 5, 3]);
    for (name, seconds) in
        [("fwd_32_fp16", 100.0), ("bwd_32_fp16", 150.0), ("bwd_64_fp16", 50.0), ("fwd_96_fp16", 300.0)]
    {
        lengths.add(name, seconds);
    }
    assert_eq!(lengths.order(&waiting, std::iter::empty()), [4, 5, 1, 0, 3, 2]);
    assert_eq!(
        ["fwd_64_fp16", "split_64_fp16"].map(|name| lengths.shortest_secs(name)),
        [Some(100.0), Some(50.0)]
    );
}

#[cfg(test)]
#[test]
fn a_file_whose_twin_has_begun_goes_after_those_that_are_still_unknown() {
    let waiting = ["fwd_32_bf16", "fwd_64_bf16", "fwd_64_fp16", "fwd_96_bf16"];
    assert_eq!(Lengths::default().order(&waiting, ["fwd_32_fp16"].into_iter()), [1, 3, 0, 2]);
}
