//! Whether a compile is left for another run: another shard's, or one with more time.

use super::{
    call::Call,
    config::{Deadline, Timings},
    journal::{Note, Reader, WrapperEvent},
    source_name::name_in_project,
};
use crate::{
    build_tools::ninja,
    cache::{Piece, Shard},
    govern::model::stage,
};
use std::{collections::BTreeMap, fs::File, path::Path, time::SystemTime};

/// Whether `shard` is the one that compiles this source. `name` is the source's path in its project,
/// which is the same on every machine.
pub fn is_ours(shard: Shard, timings: &Timings, source: &Path, name: &str, output: &Path) -> bool {
    let seconds = |source: &Path| {
        Some(timings.get(&name_in_profile(source))?.iter().map(|timing| timing.work_secs).sum())
    };
    let here = std::env::current_dir().unwrap_or_default();
    let steps = cuda_steps(&here);
    if let Some(own) = steps.iter().position(|step| here.join(&step.output) == here.join(output)) {
        let piece = |step: &ninja::Step| Piece {
            name: name_in_project(&step.input),
            seconds: seconds(&step.input),
            bytes: step.input.metadata().map_or(0, |found| found.len()),
        };
        return shard.takes(&steps.iter().map(piece).collect::<Vec<_>>(), own);
    }
    // make tells nobody what else it will compile, so only an earlier build's files can be dealt out.
    let own = name_in_profile(source);
    let known =
        timings.keys().map(|name| Piece { name: name.clone(), seconds: seconds(Path::new(name)), bytes: 0 });
    match timings.keys().position(|name| *name == own) {
        Some(own) => shard.takes(&known.collect::<Vec<_>>(), own),
        None => shard.takes_by_name(name),
    }
}

fn name_in_profile(source: &Path) -> String {
    let name = stage::source_name(&source.to_string_lossy()).unwrap_or_default();
    stage::short_name(&name).into()
}

fn cuda_steps(folder: &Path) -> Vec<ninja::Step> {
    let mut steps = ninja::steps(folder).unwrap_or_default();
    steps.retain(|step| {
        let rule = step.rule.to_lowercase();
        step.input.extension().is_some_and(|end| end == "cu")
            || (rule.starts_with("cuda_") && rule.contains("compile"))
    });
    steps
}

/// Returns whether the compile can finish before the deadline, if there is one, and notes the answer in the journal.
pub fn admit(call: &Call, source: &Path) -> bool {
    let Some(deadline) = call.config.deadline else { return true };
    let folder = std::env::current_dir().unwrap_or_default();
    // A shard cannot tell how many of the compiles that it has not yet seen are its own.
    if call.config.shard.is_none() {
        call.note(WrapperEvent::Planned { compiles: cuda_steps(&folder).len() as u32, folder });
    }
    // Decide under a lock, so that each of several compiles that arrive together counts those admitted before it.
    let _turn = File::create(call.folder.join("admission")).inspect(|file| _ = file.lock());
    let notes = Reader::of(call.folder).more();
    let numbers: Vec<String> = call.targets.iter().flat_map(|target| target.numbers()).collect();
    let learned = call.config.timings.get(&name_in_profile(source)).map(|stages| {
        stages
            .iter()
            .filter(|timing| timing.arch.is_none_or(|arch| numbers.contains(&arch.number())))
            .map(|timing| timing.work_secs)
            .sum()
    });
    let expected = learned.or_else(|| shortest(&notes));
    let fits = expected.is_none_or(|seconds| can_finish(seconds, &notes, deadline, SystemTime::now()));
    call.note(if fits { WrapperEvent::Started { expected } } else { WrapperEvent::NoTime { expected } });
    fits
}

/// The seconds of the quickest compile so far. They stand in for a file that was never timed, so that
/// such a file is refused only if even the quickest would not fit.
fn shortest(notes: &[Note]) -> Option<f64> {
    let finished = notes.iter().filter_map(|note| match note.what {
        WrapperEvent::Finished { seconds } => Some(seconds),
        _ => None,
    });
    finished.min_by(f64::total_cmp)
}

/// Whether a compile of `seconds` would end before the deadline. The journal is played back, with the
/// CPUs shared among the running compiles, to see what work those have left.
fn can_finish(seconds: f64, notes: &[Note], deadline: Deadline, now: SystemTime) -> bool {
    let cpus = f64::from(deadline.cpus.max(1));
    let (mut left, mut last) = (BTreeMap::<u32, f64>::new(), now);
    let mut advance = |left: &mut BTreeMap<u32, f64>, to: SystemTime| {
        let passed = to.duration_since(std::mem::replace(&mut last, to)).unwrap_or_default().as_secs_f64();
        let share = (cpus / left.len() as f64).min(1.0);
        for work in left.values_mut() {
            *work = (*work - passed * share).max(0.0);
        }
    };
    for note in notes {
        advance(&mut left, note.at);
        match note.what {
            WrapperEvent::Started { expected } => {
                _ = left.insert(note.call, expected.or_else(|| shortest(notes)).unwrap_or(0.0))
            }
            WrapperEvent::Finished { .. } | WrapperEvent::Failed => _ = left.remove(&note.call),
            _ => {}
        }
    }
    advance(&mut left, now);
    // Each compile goes to the CPU that is free first, and the new compile is placed last.
    let mut busy_for = vec![0.0; cpus as usize];
    for work in left.into_values().chain([seconds]) {
        busy_for.sort_by(f64::total_cmp);
        busy_for[0] += work;
    }
    deadline.at.duration_since(now).is_ok_and(|time| busy_for[0] <= time.as_secs_f64())
}

#[cfg(test)]
#[test]
fn a_compile_must_fit_behind_those_that_run() {
    let at = |seconds| SystemTime::UNIX_EPOCH + std::time::Duration::from_secs(seconds);
    let started = |call| Note { call, at: at(0), what: WrapperEvent::Started { expected: Some(60.0) } };
    let fits =
        |seconds, notes: &[Note], now| can_finish(seconds, notes, Deadline { at: at(100), cpus: 2 }, at(now));
    assert!(fits(90.0, &[started(1)], 0) && !fits(90.0, &[started(1)], 20));
    let both = [started(1), started(2)];
    assert!(fits(39.0, &both, 30) && !fits(41.0, &both, 30));
    let ended = Note { call: 1, at: at(10), what: WrapperEvent::Finished { seconds: 10.0 } };
    assert!(fits(69.0, &[started(1), started(2), ended], 30));
}
