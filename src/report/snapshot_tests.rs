//! The three forms of one simulated build's report, compared with the files in tests/snapshots.

use super::{CacheFigures, Format, Outcome, Progress, Recorder, Report, Subject};
use crate::{
    govern::{
        events::Event,
        history::History,
        model::disk::{DiskState, DiskUse},
        simulator::{
            run::run_with_events,
            what_if::Setup,
            workload::{MAMBA, shuffled},
        },
    },
    units::GIB,
};
use expect_test::expect_file;

#[test]
fn a_simulated_builds_report_is_as_it_was() {
    let mut recorder = Recorder::for_a_run(Progress::None);
    let disk = DiskState {
        mount: "/".into(),
        uses: vec![DiskUse::Work],
        first_free_bytes: 9 * GIB,
        least_free_bytes: 8 * GIB,
        ..DiskState::default()
    };
    recorder.record(Event::DiskRead(disk));
    let setup = Setup { memory: 8 * GIB, cpus: 2, jobs: 6, governed: true };
    run_with_events(&shuffled(&[MAMBA], 4, 1, 0.1), setup, &mut History::empty(3 * GIB), &mut |event| {
        recorder.record(event)
    });
    // A few points show the charts as well as two thousand would.
    recorder.timeline.samples = recorder.timeline.samples.iter().copied().step_by(100).collect();
    let subject = Subject {
        command: ["pip", "wheel", "."].map(String::from).into(),
        project: "mamba-ssm".into(),
        variables: [("MAX_JOBS".into(), "6".into())].into(),
        ..Subject::default()
    };
    let outcome = Outcome {
        exit_code: Some(0),
        governed: true,
        cpu_secs: recorder.stage_cpu_secs(),
        built_archs: vec!["8.0".into()],
        cache: Some(CacheFigures { hits: 5, misses: 4, ..CacheFigures::default() }),
        ..Outcome::default()
    };
    let report = Report {
        start: "START".into(),
        end: "END".into(),
        platform: "PLATFORM".into(),
        platform_arch: "ARCH",
        ..Report::new(subject, &recorder, outcome)
    };
    expect_file!["../../tests/snapshots/report.json"].assert_eq(&report.text(Format::Json).unwrap());
    expect_file!["../../tests/snapshots/report.md"].assert_eq(&report.markdown());
    expect_file!["../../tests/snapshots/report.html"].assert_eq(&report.html().replace("><", ">\n<"));
}
