//! The time that a build has left: the work that is left, at the pace kept so far.

/// A file that has outlasted all its like is taken to have this share of its work again to do.
const OVERRUN: f64 = 0.15;
/// The profile's times count for as much as this many finished files do, in judging the machine's speed.
const PROFILE_WEIGHT: f64 = 0.5;

/// One file, in seconds of work.
#[derive(Debug, Clone, Copy, Default)]
pub struct Effort {
    pub worked: f64,
    /// What it took in an earlier build.
    pub before: Option<f64>,
}

#[derive(Debug, Default)]
pub struct Work {
    pub finished: Vec<Effort>,
    pub begun: Vec<Effort>,
    pub to_come: Vec<Effort>,
    /// The share of those to come that will really be compiled, and not found in a cache.
    pub share_compiled: f64,
    /// Seconds of work done in each second, so far.
    pub pace: f64,
    /// How many of a file's stages work at once, as nvcc's threads do.
    pub width: f64,
}

impl Work {
    /// `None` until something tells how long a file takes.
    pub fn seconds_left(&self) -> Option<f64> {
        let (slowness, usual) = (self.slowness(), self.usual_lengths());
        let left = |file: &Effort| {
            let whole = file.before.map(|before| before * slowness).or_else(|| usual.beyond(file.worked))?;
            Some((whole - file.worked).max(whole * 0.02))
        };
        let begun: Vec<f64> = self.begun.iter().map(left).collect::<Option<_>>()?;
        let to_come: Vec<f64> = self.to_come.iter().map(left).collect::<Option<_>>()?;
        let work = begun.iter().sum::<f64>() + to_come.iter().sum::<f64>() * self.share_compiled;
        let longest = begun.iter().chain(&to_come).copied().fold(0.0, f64::max) / self.width.max(1.0);
        (self.pace > 0.0).then(|| (work / self.pace).max(longest))
    }

    /// How much longer files take now than they did before.
    fn slowness(&self) -> f64 {
        let pairs = || self.finished.iter().filter_map(|file| Some((file.worked, file.before?)));
        let (now, before) = pairs().fold((0.0, 0.0), |sums, pair| (sums.0 + pair.0, sums.1 + pair.1));
        let prior = PROFILE_WEIGHT * before / pairs().count().max(1) as f64;
        if before > 0.0 { (now + prior) / (before + prior) } else { 1.0 }
    }

    fn usual_lengths(&self) -> Lengths {
        let mut files: Vec<(f64, bool)> = self.finished.iter().map(|file| (file.worked, true)).collect();
        if files.is_empty() {
            let known = self.begun.iter().chain(&self.to_come).filter_map(|file| file.before);
            files.extend(known.map(|before| (before, true)));
        } else {
            files.extend(self.begun.iter().map(|file| (file.worked, false)));
        }
        Lengths::of(files)
    }
}

/// From the longest file down: its work, and the mean length of the files that get at least that far.
struct Lengths(Vec<(f64, f64)>);

impl Lengths {
    /// Short files finish first, so the mean of the finished ones is too low. An unfinished one
    /// therefore counts as the mean of those that outlasted it.
    fn of(mut files: Vec<(f64, bool)>) -> Self {
        files.sort_by(|a, b| b.0.total_cmp(&a.0));
        let mut mean = 0.0;
        let add = |((worked, is_finished), earlier): ((f64, bool), u32)| {
            let length = if is_finished { worked } else { f64::max(mean, worked * (1.0 + OVERRUN)) };
            mean += (length - mean) / f64::from(earlier + 1);
            (worked, mean)
        };
        Self(files.into_iter().zip(0..).map(add).collect())
    }

    /// The likely length of a file that has not finished after that much work.
    fn beyond(&self, worked: f64) -> Option<f64> {
        let longer = self.0.partition_point(|(other, _)| *other >= worked);
        let mean = self.0.get(longer.saturating_sub(1))?.1;
        Some(mean.max(worked * (1.0 + OVERRUN)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;

    fn files(count: usize, worked: f64, before: Option<f64>) -> Vec<Effort> {
        vec![Effort { worked, before }; count]
    }

    #[test]
    fn nothing_is_said_until_a_file_has_been_timed() {
        let work =
            |before| Work { begun: files(2, 30.0, before), pace: 2.0, ..Work::default() }.seconds_left();
        assert_eq!([work(None), work(Some(100.0))], [None, Some(70.0)]);
    }

    #[test]
    fn a_slower_machine_and_a_cache_both_count() {
        let (finished, to_come) = (files(50, 20.0, Some(10.0)), files(100, 0.0, Some(10.0)));
        let work = Work { finished, to_come, share_compiled: 0.5, pace: 4.0, ..Work::default() };
        assert_eq!((work.seconds_left().unwrap() / 10.0).round(), 25.0);
    }

    proptest! {
        #![proptest_config(crate::testing::seeded())]

        #[test]
        fn one_more_file_never_brings_the_end_nearer(
            finished in prop::collection::vec(0.0..500.0, 1..20), begun in prop::collection::vec(0.0..500.0, 0..20),
            to_come in 0..50usize, pace in 0.1..64.0,
        ) {
            let efforts = |all: &[f64]| all.iter().map(|worked| Effort { worked: *worked, before: None }).collect();
            let left = |to_come| {
                let (finished, begun, to_come) = (efforts(&finished), efforts(&begun), files(to_come, 0.0, None));
                Work { finished, begun, to_come, share_compiled: 1.0, pace, width: 1.0 }.seconds_left().unwrap()
            };
            prop_assert!(left(to_come) >= 0.0 && left(to_come + 1) >= left(to_come) && left(to_come + 1).is_finite());
        }
    }
}
