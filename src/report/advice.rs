//! What limited a build, and the one change that would help most.
//!
//! The simulator runs the build's own trace as it was, and then with each change. The ratio of the
//! two is applied to the time that the compiles really took.

use super::{disks, recorder::DiskWait, summary::roughly};
use crate::{
    govern::{
        events::StageRecord,
        simulator::what_if::{Setup, Trace},
    },
    sizing::JOBS_A_CPU,
    text::count,
    units::Size,
};
use std::collections::HashMap;

/// A change must save this share of the build, and this many seconds.
const LEAST_SHARE: f64 = 0.1;
const LEAST_SECONDS: f64 = 5.0;
/// The simulated time over the real one must be in this range. Otherwise the simulation has missed
/// something, such as files that wait for each other.
const FAITHFUL: std::ops::Range<f64> = 0.6..1.4;

pub struct Circumstances<'a> {
    /// The whole command's duration, if there is a command. The node's governor knows only of the compiles.
    pub seconds: Option<f64>,
    pub governed: bool,
    pub disk_wait: Option<&'a DiskWait>,
}

/// One build's compiles, as they really went.
struct Run {
    trace: Trace,
    setup: Setup,
    /// The seconds in which any compile was under way, and the rest of the command's seconds.
    compiling: f64,
    otherwise: f64,
}

/// `stages` are in the order in which they began.
pub fn advise(stages: &[StageRecord], around: &Circumstances) -> Option<String> {
    let run = Run::of(stages, around)?;
    let (Run { trace, setup, compiling, otherwise }, whole) = (&run, run.compiling + run.otherwise);
    let least_gain = LEAST_SECONDS.max(whole * LEAST_SHARE);
    if *compiling <= least_gain {
        return None;
    }
    let as_it_was = trace.seconds(*setup)?;
    let offer = |seconds: f64| {
        let gain = format!("about {} instead of {}", roughly(otherwise + seconds), roughly(whole));
        (compiling - seconds >= least_gain).then_some((seconds, gain))
    };
    if let Some(DiskWait { disk, .. }) = around.disk_wait.filter(|wait| wait.idle_secs >= least_gain) {
        let (_, gain) = offer(as_it_was)?;
        return Some(format!(
            "Room on {} limited the build. With more: {gain}. To get it, {}.",
            disks::name(disk),
            disks::remedy(disk)
        ));
    }
    if !FAITHFUL.contains(&(as_it_was / compiling)) {
        return None;
    }
    let with = |trace: &Trace, setup: Setup| offer(trace.seconds(setup)? / as_it_was * compiling);
    run.without_new_hardware(&with).or_else(|| run.with_new_hardware(&with))
}

/// Simulates a change. Returns the compiles' seconds and the gain in words, or `None` if it is not worth having.
type With<'a> = &'a dyn Fn(&Trace, Setup) -> Option<(f64, String)>;

impl Run {
    /// Where the stages belong to several builds, this takes the build that did the most work.
    fn of(stages: &[StageRecord], around: &Circumstances) -> Option<Self> {
        let mut builds = HashMap::<&str, Vec<&StageRecord>>::new();
        for stage in stages.iter().filter(|stage| stage.stage.has_source) {
            builds.entry(&stage.compile.build).or_default().push(stage);
        }
        let work = |stages: &Vec<&StageRecord>| stages.iter().map(|stage| stage.curve.work_secs).sum::<f64>();
        let stages = builds.into_values().max_by(|a, b| work(a).total_cmp(&work(b)))?;
        let mut budgets: Vec<u64> = stages.iter().map(|stage| stage.budget_bytes).collect();
        budgets.sort_unstable();
        let crowds = crowds(&stages);
        let compiling: f64 = crowds[1..].iter().sum();
        // Two sources of one name, or a driver's hand-over, can show an extra job for a moment, so rare
        // counts are ignored.
        let jobs = crowds.iter().rposition(|seconds| *seconds > compiling / 100.0)?;
        let setup = Setup {
            memory: budgets[budgets.len() / 2],
            cpus: stages[0].cpus,
            jobs,
            governed: around.governed,
        };
        let otherwise = around.seconds.map_or(0.0, |seconds| (seconds - compiling).max(0.0));
        Some(Self { trace: Trace::of(&stages, 2 * setup.cpus)?, setup, compiling, otherwise })
    }

    fn without_new_hardware(&self, with: With) -> Option<String> {
        let Self { trace, setup, .. } = self;
        let at_a_time =
            format!("it ran {} at a time on {}", count(setup.jobs, "compile"), count(setup.cpus, "CPU"));
        let cpus = setup.cpus as usize;
        let more_jobs = || {
            // With only a few files, it is the files that ran out, and not the jobs.
            let is_fixed = setup.jobs < cpus && trace.files >= 3 * setup.jobs;
            Some(match setup.governed {
                _ if !is_fixed => return None,
                true => format!(
                    "A fixed job count limited the build: {at_a_time}. With MAX_JOBS={cpus} or make -j{cpus}: {}. \
                     A container gets that from `-e MAX_JOBS` or, with an ARG, `--build-arg MAX_JOBS`.",
                    with(trace, Setup { jobs: cpus, ..*setup })?.1
                ),
                false => format!(
                    "The safe job count limited the build: {at_a_time}. Under the governor: {}.",
                    with(trace, Setup { jobs: cpus * JOBS_A_CPU as usize, governed: true, ..*setup })?.1
                ),
            })
        };
        let shorter_file = || {
            if trace.longest_secs < 0.7 * self.compiling {
                return None;
            }
            Some(format!(
                "One long file limited the build: {} took {}. If it were split in two: {}.",
                trace.longest_file,
                roughly(trace.longest_secs),
                with(&trace.with_longest_split(), Setup { jobs: setup.jobs.max(cpus), ..*setup })?.1
            ))
        };
        more_jobs().or_else(shorter_file)
    }

    fn with_new_hardware(&self, with: With) -> Option<String> {
        let Self { trace, setup, .. } = self;
        // A job count that is fixed would have to be raised too, and no simulation could say how far it may be.
        if setup.jobs < setup.cpus as usize && !setup.governed {
            return None;
        }
        let memory = (2 * setup.memory).next_multiple_of((2 * setup.memory).next_power_of_two().div_ceil(4));
        let cpus = 2 * setup.cpus;
        let jobs = 2 * setup.jobs;
        let more_memory = with(trace, Setup { memory, ..*setup }).map(|(seconds, gain)| {
            (seconds, format!("Memory limited the build. With {}: {gain}.", Size(memory)))
        });
        let more_cpus = with(trace, Setup { cpus, jobs, governed: true, ..*setup })
            .map(|(seconds, gain)| (seconds, format!("CPUs limited the build. With {cpus}: {gain}.")));
        let best = more_memory.into_iter().chain(more_cpus).min_by(|a, b| a.0.total_cmp(&b.0));
        best.map(|(_, advice)| advice).or_else(|| {
            let (_, gain) = with(trace, Setup { memory, cpus, jobs, governed: true })?;
            Some(format!(
                "Memory and CPUs both limited the build. With {} and {cpus} CPUs: {gain}.",
                Size(memory)
            ))
        })
    }
}

/// Entry N is the seconds for which exactly N stages existed, counted from the first stage's start.
fn crowds(stages: &[&StageRecord]) -> Vec<f64> {
    let mut changes: Vec<(f64, isize)> =
        stages.iter().flat_map(|stage| [(stage.started_at, 1), (stage.ended_at, -1)]).collect();
    changes.sort_by(|a, b| a.0.total_cmp(&b.0).then(b.1.cmp(&a.1)));
    let mut crowds = vec![0.0; stages.len() + 1];
    let mut present = 0usize;
    for pair in changes.windows(2) {
        present = present.saturating_add_signed(pair[0].1);
        crowds[present] += pair[1].0 - pair[0].0;
    }
    crowds
}

#[cfg(all(test, target_os = "linux"))]
mod tests {
    use super::*;
    use crate::{
        govern::{
            events::Event,
            history::History,
            simulator::{
                run::run_with_events,
                workload::{EPYC, MAMBA, shuffled},
            },
        },
        units::GIB,
    };

    /// Returns the advice on a simulated build, and the minutes that it took.
    fn advice(traces: &str, files: usize, setup: Setup) -> (String, f64) {
        let mut stages = Vec::new();
        let seconds = run_with_events(
            &shuffled(&[traces], files, 1, 0.1),
            setup,
            &mut History::empty(6 * GIB),
            &mut |event| {
                if let Event::StageEnded(record) = event {
                    stages.push(record);
                }
            },
        );
        stages.sort_by(|a, b| a.started_at.total_cmp(&b.started_at));
        let around = Circumstances { seconds: Some(seconds), governed: setup.governed, disk_wait: None };
        (advise(&stages, &around).unwrap_or_default(), seconds / 60.0)
    }

    #[test]
    fn it_names_the_limit_and_the_change_takes_about_as_long_as_it_says() {
        let tight = Setup { memory: 15 * GIB, cpus: 8, jobs: 24, governed: true };
        let roomy = Setup { memory: 64 * GIB, ..tight };
        let small = Setup { cpus: 2, jobs: 6, ..roomy };
        for (traces, setup, said, changed) in [
            (EPYC, tight, "Memory limited the build. With 32 GiB", Setup { memory: 32 * GIB, ..tight }),
            (MAMBA, small, "CPUs limited the build. With 4", Setup { cpus: 4, jobs: 12, ..roomy }),
            (
                MAMBA,
                Setup { jobs: 2, ..roomy },
                "2 compiles at a time on 8 CPUs. With MAX_JOBS=8 or make -j8",
                Setup { jobs: 8, ..roomy },
            ),
            (EPYC, Setup { jobs: 2, governed: false, ..tight }, "Under the governor", tight),
        ] {
            let (advice_given, _) = advice(traces, 48, setup);
            let promise = advice_given.split_once(&format!("{said}: about ")).expect(&advice_given).1;
            let minutes: f64 = promise.split_once(" min").unwrap().0.parse().unwrap();
            let real = advice(traces, 48, changed).1;
            assert!((minutes / real - 1.0).abs() < 0.15, "{advice_given} It took {real} min.");
        }
    }

    #[test]
    fn a_build_of_few_files_is_limited_by_the_longest_or_by_nothing() {
        let roomy = Setup { memory: 64 * GIB, cpus: 8, jobs: 24, governed: true };
        let said = advice(EPYC, 6, roomy).0;
        assert!(said.starts_with("One long file limited the build") && said.contains("took 6 min"), "{said}");
        // The two longest are nearly equal, so splitting one gains nothing.
        assert_eq!(advice(EPYC, 3, roomy).0, "");
    }
}
