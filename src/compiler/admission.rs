//! Whether a compile is left for another run: another shard's, or one with more time.

use super::{call::Call, config::Timings, events::WrapperEvent, source_name::name_in_project};
use crate::{
    build_tools::ninja,
    cache::{Piece, Shard},
    govern::model::stage,
};
use std::path::Path;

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

/// Returns whether the compile can finish before the deadline, if there is one.
pub fn admit(call: &Call, source: &Path) -> bool {
    if !call.config.has_deadline {
        return true;
    }
    let folder = std::env::current_dir().unwrap_or_default();
    // A shard cannot tell how many of the compiles that it has not yet seen are its own.
    if call.config.shard.is_none() {
        call.note(WrapperEvent::Planned { compiles: cuda_steps(&folder).len() as u32, folder });
    }
    let numbers: Vec<String> = call.targets.iter().flat_map(|target| target.numbers()).collect();
    let learned = call.config.timings.get(&name_in_profile(source)).map(|stages| {
        stages
            .iter()
            .filter(|timing| timing.arch.is_none_or(|arch| numbers.contains(&arch.number())))
            .map(|timing| timing.work_secs)
            .sum()
    });
    call.connection.admit(learned)
}
