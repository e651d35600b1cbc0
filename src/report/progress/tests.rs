//! The estimate, against whole builds in the simulator.

use super::{tracker::Tracker, trackers::Trackers};
use crate::{
    govern::{
        events::Event,
        history::History,
        model::compile::CompileId,
        os::{Ninja, Origin},
        simulator::{
            run::run_with_events,
            what_if::Setup,
            workload::{FLASH_ATTN, MAMBA, project},
        },
    },
    testing::folder_with,
    units::{GIB, MIB},
};

#[derive(Debug, Default, Clone, Copy)]
struct Accuracy {
    /// As a share of the true time left.
    worst_error: f64,
    readings: u32,
    without_a_figure: u32,
}

impl Accuracy {
    fn add(&mut self, error: Option<f64>) {
        self.readings += 1;
        match error {
            Some(error) if error.abs() > self.worst_error.abs() => self.worst_error = error,
            Some(_) => {}
            None => self.without_a_figure += 1,
        }
    }
}

/// For a first and a second build. The time left is read every ten seconds, from when a fifth of the files are
/// done until a fifth of the time is left.
fn accuracy(set: &str, cpus: u32, gib: u64, seed: u64) -> [Accuracy; 2] {
    let compiles = project(set, seed);
    let setup = Setup { memory: gib * GIB, cpus, jobs: 3 * cpus as usize, governed: true };
    let mut history = History::empty(if set == MAMBA { 3 * GIB } else { 6656 * MIB });
    [false, true].map(|is_second| {
        let mut events = Vec::new();
        let earlier = history.clone();
        let seconds = run_with_events(&compiles, setup, &mut history, &mut |event| events.push(event));
        // A real first build gets its total from ninja. Here a file list without any times stands in for that.
        let mut past_builds = if is_second { earlier.past_builds() } else { history.past_builds() };
        past_builds.costs.retain(|_, _| is_second);
        let known: std::rc::Rc<_> = past_builds.into();
        let mut trackers = Trackers::as_one();
        let (mut next_look, mut accuracy) = (0.0, Accuracy::default());
        for mut event in events {
            match &mut event {
                Event::Tick(usage) if usage.at >= next_look && usage.at < seconds * 0.8 => {
                    next_look += 10.0;
                    if let Some(standing) =
                        trackers.standing("").filter(|seen| seen.files_done * 5 >= compiles.len())
                    {
                        accuracy
                            .add(standing.seconds_left.map(|left| left as f64 / (seconds - usage.at) - 1.0));
                    }
                }
                Event::CompileStarted { past_builds, .. } => *past_builds = known.clone(),
                _ => {}
            }
            trackers.record(&event);
        }
        accuracy
    })
}

#[test]
fn once_a_fifth_is_done_the_time_left_is_within_25_percent() {
    for build in accuracy(FLASH_ATTN, 16, 32, 0) {
        assert!(
            build.readings > 0 && build.without_a_figure == 0 && build.worst_error.abs() <= 0.25,
            "{build:?}"
        );
    }
}

#[test]
fn ninjas_outputs_count_although_no_compile_of_them_was_seen() {
    let rules =
        "build a.o: cuda a.cu\nbuild b.o: cuda b.cu\nbuild old.o: cxx old.cpp\nbuild x.so: link a.o\n";
    let folder = folder_with(&[("build.ninja", rules), ("old.cpp", ""), ("old.o", "")]);
    for name in ["old.cpp", "old.o"] {
        let file = std::fs::File::options().write(true).open(folder.path().join(name)).unwrap();
        file.set_modified(std::time::UNIX_EPOCH).unwrap();
    }
    let ninja =
        Ninja { pid: std::process::id(), folder: folder.path().into(), root: "/".into(), has_targets: false };
    let mut tracker = Tracker::default();
    let stage = crate::govern::model::stage::Identity::of("cicc", &["a.cu".into()]);
    tracker.started(
        &CompileId { build: "".into(), source: "a.cu".into() }.into(),
        &stage.unwrap(),
        &Origin { ninja: Some(ninja), ..Origin::default() },
        &Default::default(),
    );
    let mut comes_to = |wanted: &str| {
        let is_so = |_| {
            std::thread::sleep(std::time::Duration::from_millis(10));
            tracker.standing().unwrap().files() == wanted
        };
        assert!((0..6000).any(is_so), "it never came to {wanted}");
    };
    comes_to("1 of 3 files");
    std::fs::write(folder.path().join("b.o"), "from a cache").unwrap();
    comes_to("2 of 3 files");
    std::fs::write(folder.path().join("old.o"), "a header has changed").unwrap();
    comes_to("2 files done of an unknown total");
}

#[test]
#[ignore = "a benchmark"]
fn benchmarked_simulator_time_left() {
    let seeds = std::env::var("ORDERS").map_or(20, |orders| orders.parse().unwrap());
    println!("| Project | CPUs | GiB | Worst error, first | Worst error, second | No figure, first |");
    let flash = [(4, 16), (8, 15), (16, 32), (16, 64)].map(|size| ("flash-attention", FLASH_ATTN, size));
    for (name, set, (cpus, gib)) in flash.into_iter().chain([("mamba-ssm", MAMBA, (2, 4))]) {
        let runs: Vec<[Accuracy; 2]> = (0..seeds).map(|seed| accuracy(set, cpus, gib, seed)).collect();
        let cells = [0, 1].map(|build| {
            let errors = || runs.iter().map(|run| run[build].worst_error * 100.0);
            let worst = errors().max_by(|a, b| a.abs().total_cmp(&b.abs())).unwrap();
            format!("{worst:+.0}% ({:.0}%)", errors().map(f64::abs).sum::<f64>() / seeds as f64)
        });
        let [without, readings] = [|run: &Accuracy| run.without_a_figure, |run: &Accuracy| run.readings]
            .map(|count| runs.iter().map(|run| count(&run[0])).sum::<u32>());
        println!("| {name} | {cpus} | {gib} | {} | {}% |", cells.join(" | "), 100 * without / readings);
    }
}
