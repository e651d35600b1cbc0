//! The time that a build has left: the work that is left, at the pace kept so far.
//!
//! Work is counted in whatever holds the build back: seconds of a CPU, or bytes times seconds.

/// A file or a stage that has outlasted all the others is taken to have this share of its work so far still to do.
pub const OVERRUN: f64 = 0.15;
/// The profile's times count for as much as this many finished files do, in judging the machine's speed.
const PROFILE_WEIGHT: f64 = 0.5;
/// Files say how long others of their kind take only once this share of that kind is timed. The first are the quickest.
const LEAST_TIMED_SHARE: f64 = 0.1;
const FEWEST_TIMED: usize = 3;
/// Nothing tells how long a file takes once it has worked this many times as long as any that was timed.
const BEYOND_ALL_OTHERS: f64 = 2.0;

/// The work that one file has done, and what is known of the rest.
#[derive(Debug, Clone, Copy, Default)]
pub struct Effort {
    pub worked: f64,
    /// The work that the file has left. It is known once the file is in its last stages, and zero when it has finished.
    pub rest: Option<f64>,
    /// What it took in an earlier build.
    pub before: Option<f64>,
    /// What files of similar names have taken in this build.
    pub of_relatives: Option<f64>,
    pub is_kernel: bool,
}

#[derive(Debug, Default)]
pub struct Work {
    pub begun: Vec<Effort>,
    pub to_come: Vec<Effort>,
    /// The share of those to come that will really be compiled, and not found in a cache.
    pub share_compiled: f64,
    /// The work done in each second, so far.
    pub pace: f64,
    /// The most work that one file gets done in a second.
    pub pace_of_one: f64,
}

impl Work {
    /// `None` until something tells how long a file takes.
    pub fn seconds_left(&self) -> Option<f64> {
        let slowness = self.slowness();
        let [of_hosts, of_kernels] = [false, true].map(|is_kernel| self.usual_lengths(is_kernel));
        let timed = self.begun.iter().chain(&self.to_come);
        let lengths = timed.filter_map(|file| file.rest.map(|rest| file.worked + rest).or(file.before));
        let longest = lengths.fold(0.0, f64::max);
        let by_kind = |file: &Effort| {
            if file.worked > longest * BEYOND_ALL_OTHERS {
                return None;
            }
            // A host file is seldom longer than a kernel.
            let of_hosts = of_hosts.as_ref().filter(|_| !file.is_kernel);
            let usual = of_hosts.or(of_kernels.as_ref())?.beyond(file.worked)?;
            Some(file.of_relatives.map_or(usual, |length| length.max(file.worked * (1.0 + OVERRUN))))
        };
        let left = |file: &Effort| {
            file.rest.or_else(|| {
                let whole = file.before.map(|before| before * slowness).or_else(|| by_kind(file))?;
                Some((whole - file.worked).max(whole * 0.02))
            })
        };
        let begun: Vec<f64> = self.begun.iter().map(left).collect::<Option<_>>()?;
        let to_come: Vec<f64> = self.to_come.iter().map(left).collect::<Option<_>>()?;
        let work = begun.iter().sum::<f64>() + to_come.iter().sum::<f64>() * self.share_compiled;
        let longest = begun.iter().chain(&to_come).copied().fold(0.0, f64::max) / self.pace_of_one;
        (self.pace > 0.0).then(|| (work / self.pace).max(longest))
    }

    /// How much longer files take now than they did before.
    fn slowness(&self) -> f64 {
        let pairs = || self.begun.iter().filter_map(|file| Some((file.worked + file.rest?, file.before?)));
        let (now, before) = pairs().fold((0.0, 0.0), |sums, pair| (sums.0 + pair.0, sums.1 + pair.1));
        let prior = PROFILE_WEIGHT * before / pairs().count().max(1) as f64;
        if before > 0.0 { (now + prior) / (before + prior) } else { 1.0 }
    }

    /// `None` while too few files of the kind have been timed, in this build or an earlier one.
    fn usual_lengths(&self, is_kernel: bool) -> Option<Lengths> {
        let all = || self.begun.iter().chain(&self.to_come).filter(|file| file.is_kernel == is_kernel);
        let is_enough =
            |timed: usize| timed >= FEWEST_TIMED && timed as f64 >= all().count() as f64 * LEAST_TIMED_SHARE;
        if is_enough(all().filter(|file| file.rest.is_some()).count()) {
            let length = |file: &Effort| (file.worked + file.rest.unwrap_or(0.0), file.rest.is_some());
            return Some(Lengths::of(
                self.begun.iter().filter(|file| file.is_kernel == is_kernel).map(length).collect(),
            ));
        }
        let known: Vec<(f64, bool)> = all().filter_map(|file| Some((file.before?, true))).collect();
        is_enough(known.len()).then(|| Lengths::of(known))
    }
}

/// For each file, longest first: its work so far, and the mean length of the files that get at least that far.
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

    fn seconds_left(begun: Vec<Effort>, to_come: Vec<Effort>, share_compiled: f64) -> Option<f64> {
        Work { begun, to_come, share_compiled, pace: 2.0, pace_of_one: 1.0 }.seconds_left()
    }

    #[test]
    fn nothing_is_said_until_a_file_has_been_timed() {
        let left = |before| {
            seconds_left(vec![Effort { worked: 30.0, before, ..Effort::default() }; 2], Vec::new(), 1.0)
        };
        assert_eq!([left(None), left(Some(100.0))], [None, Some(70.0)]);
    }

    #[test]
    fn neither_host_files_nor_the_first_few_kernels_say_how_long_kernels_take() {
        let kernel = Effort { is_kernel: true, ..Effort::default() };
        let left = |done: Effort, count| {
            seconds_left(vec![Effort { worked: 10.0, rest: Some(0.0), ..done }; count], vec![kernel; 40], 1.0)
                .is_some()
        };
        assert_eq!([left(Effort::default(), 30), left(kernel, 2), left(kernel, 5)], [false, false, true]);
    }

    #[test]
    fn nothing_is_said_of_a_file_that_has_far_outlasted_all_others() {
        let done = Effort { worked: 10.0, rest: Some(0.0), ..Effort::default() };
        let left = |worked| {
            seconds_left(vec![done, done, done, Effort { worked, ..Effort::default() }], Vec::new(), 1.0)
        };
        assert_eq!([left(15.0).is_some(), left(25.0).is_some()], [true, false]);
    }

    #[test]
    fn a_slower_machine_and_a_cache_both_count() {
        let known = Effort { before: Some(10.0), ..Effort::default() };
        let left =
            seconds_left(vec![Effort { worked: 20.0, rest: Some(0.0), ..known }; 50], vec![known; 100], 0.5);
        assert_eq!((left.unwrap() / 10.0).round(), 50.0);
    }

    proptest! {
        #![proptest_config(crate::testing::seeded())]

        #[test]
        fn one_more_file_never_brings_the_end_nearer(
            begun in prop::collection::vec((0.0..500.0, prop::option::of(0.0..50.0)), 0..30), to_come in 0..50usize,
        ) {
            let begun = begun.into_iter().chain([(300.0, Some(0.0)); 10]);
            let begun: Vec<Effort> = begun.map(|(worked, rest)| Effort { worked, rest, ..Effort::default() }).collect();
            let left = |to_come| seconds_left(begun.clone(), vec![Effort::default(); to_come], 1.0).unwrap();
            prop_assert!(left(to_come) >= 0.0 && left(to_come + 1) >= left(to_come) && left(to_come + 1).is_finite());
        }
    }
}
