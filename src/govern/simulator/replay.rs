//! Shows an engine the snapshots of a recording, so that a user's build can become a test.
//!
//! The stages do what they did then, whatever they are told now. So after a change to the policy, the replay
//! holds only up to the first decision that differs.

use crate::govern::{
    driver::Driver,
    events::Event,
    history::{History, ProjectProfile},
    model::snapshot::{Snapshot, StageId},
    os::Os,
    policy::Order,
    recording::Entry,
};
use anyhow::{Context, Result, bail, ensure};

#[derive(Default)]
struct Replay {
    snapshot: Option<Snapshot>,
    unreclaimable: Vec<StageId>,
}

impl Os for Replay {
    fn sample(&mut self) -> Snapshot {
        self.snapshot.take().expect("each step is given a snapshot")
    }

    fn apply(&mut self, stage: StageId, order: Order) -> Result<()> {
        ensure!(
            !(order.reclaims_memory() && self.unreclaimable.contains(&stage)),
            "it failed in the recording"
        );
        Ok(())
    }
}

/// Returns a line for each change of order.
pub fn decisions(recording: &str) -> Result<Vec<String>> {
    // A kill may have cut the last line short.
    let lines = recording.split_inclusive('\n').filter(|line| line.ends_with('\n'));
    let entries: Vec<Entry> =
        lines.map(serde_json::from_str).collect::<Result<_, _>>().context("it is no recording")?;
    let mut entries = entries.into_iter().peekable();
    let Some(Entry::Start(start)) = entries.next() else { bail!("the recording lacks its first line") };
    let profile = ProjectProfile { stages: start.profile.into_iter().collect(), builds: Vec::new() };
    let history = if start.is_of_a_node {
        History::of_a_node(start.project_peak_bytes, profile)
    } else {
        History::new(start.project_peak_bytes, profile)
    };
    let mut driver = Driver::new(Replay::default(), history, start.settings);
    let mut decisions = Vec::new();
    while let Some(entry) = entries.next() {
        match entry {
            Entry::Snapshot(snapshot) => {
                let now = snapshot.now;
                driver.os = Replay { snapshot: Some(snapshot), unreclaimable: Vec::new() };
                while let Some(&Entry::ReclaimFailed(stage)) = entries.peek() {
                    driver.os.unreclaimable.push(stage);
                    entries.next();
                }
                driver.tick(&mut |event| decisions.extend(line_of(now, &event)));
            }
            Entry::Start(_) | Entry::ReclaimFailed(_) => bail!("{entry:?} is out of place"),
        }
    }
    Ok(decisions)
}

fn line_of(now: f64, event: &Event) -> Option<String> {
    let Event::Decided { stage, decision, .. } = event else { return None };
    Some(format!("at {now:.1} s, {} {stage}: {}", decision.order, decision.reason))
}

#[test]
fn a_replay_decides_as_the_recorded_engine_did() {
    use super::{
        machine::{Build, Machine},
        script::Script,
    };
    use crate::units::MIB;

    // Each file needs four times its estimate, so that some are redone.
    let climb = |file: u32| (1..=20).map(|second| (second * 20 * MIB) as f64 + f64::from(file)).collect();
    let compiles: Vec<_> =
        (0..6).map(|file| vec![Script::new("cicc", &format!("k{file}"), climb(file))]).collect();
    let machine = Machine::new(vec![Build::new("", &compiles, 6, 700 * MIB)], 4, 700 * MIB);
    let folder = tempfile::tempdir().unwrap();
    let mut driver = Driver::new(machine, History::empty(100 * MIB), super::machine::engine_settings(true));
    driver.record_in(folder.path());
    let mut live = Vec::new();
    while !driver.os.is_done() {
        let now = driver.os.now;
        let interval = driver.tick(&mut |event| live.extend(line_of(now, &event)));
        driver.os.advance(interval.max(0.001));
    }
    assert!(live.iter().any(|line| line.contains("redo")), "{live:?}");

    let file = folder.path().read_dir().unwrap().next().unwrap().unwrap().path();
    let recording = std::fs::read_to_string(file).unwrap();
    assert_eq!(decisions(&recording).unwrap(), live);
    assert_eq!(decisions(&(recording + "{\"Snapshot\":{\"no")).unwrap(), live);
}

/// `RECORDING=FILE cargo test --lib replay -- --ignored --nocapture`
#[test]
#[ignore = "prints the decisions in a recording"]
fn print() {
    let recording =
        std::fs::read_to_string(std::env::var("RECORDING").expect("RECORDING names the file")).unwrap();
    println!("{}", decisions(&recording).unwrap().join("\n"));
}
