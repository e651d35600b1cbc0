//! Joins the stages of one source into a compile, to learn how much work follows each.

use crate::govern::{
    history::{History, Shape},
    model::stage::{Identity, Key},
};
use std::collections::HashMap;

/// A compile is out of sight between two of its stages, but never for this many seconds.
pub const LONGEST_HANDOVER: f64 = 1.0;
/// A file has a few stages for each architecture. More means that many files share its name.
const MOST_STAGES: usize = 40;

#[derive(Default)]
struct Compile {
    /// Each stage that has ended, and the seconds of work since.
    ended: Vec<(Key, f64)>,
    live_stages: u32,
    last_end: f64,
}

/// The compiles that are in progress, by the name of their source.
#[derive(Default)]
pub struct Compiles(HashMap<String, Compile>);

impl Compiles {
    pub fn has_ended_a_stage(&self, stage: &Identity) -> bool {
        self.0.get(&stage.source).is_some_and(|compile| !compile.ended.is_empty())
    }

    pub fn stage_began(&mut self, stage: &Identity) {
        self.0.entry(stage.source.clone()).or_default().live_stages += 1;
    }

    pub fn stage_ended(&mut self, stage: &Identity, shape: Shape, now: f64, history: &mut History) {
        let Some(compile) = self.0.get_mut(&stage.source) else { return };
        (compile.live_stages, compile.last_end) = (compile.live_stages - 1, now);
        for (_, since) in &mut compile.ended {
            *since += shape.seconds;
        }
        let is_repeat = compile.ended.iter().any(|(key, _)| *key == stage.key);
        if !is_repeat && compile.ended.len() < MOST_STAGES {
            compile.ended.push((stage.key.clone(), 0.0));
        }
        history.note_end(stage, shape, is_repeat);
    }

    /// Closes the compiles that no stage has carried on by `now`.
    pub fn settle(&mut self, now: f64, history: &mut History) {
        let is_over = |_: &String, compile: &mut Compile| {
            compile.live_stages == 0 && now - compile.last_end > LONGEST_HANDOVER
        };
        for (key, since) in self.0.extract_if(is_over).flat_map(|(_, compile)| compile.ended) {
            history.note_later_work(&key, since);
        }
    }
}

#[cfg(test)]
#[test]
fn a_stage_learns_how_much_work_follows_it_only_once_its_compile_is_over() {
    let (mut compiles, mut history) = (Compiles::default(), History::default());
    let stages =
        ["cudafe++", "cicc", "ptxas"].map(|program| Identity::of(program, &["a.cu".into()]).unwrap());
    for (stage, seconds) in stages.iter().zip([5.0, 100.0, 20.0]) {
        compiles.stage_began(stage);
        compiles.stage_ended(stage, Shape { seconds, ..Shape::default() }, 0.0, &mut history);
    }
    for (now, expected) in [(0.5, [0.0; 3]), (2.0, [120.0, 20.0, 0.0])] {
        compiles.settle(now, &mut history);
        assert_eq!(stages.each_ref().map(|stage| history.estimate(stage).likely.later), expected);
    }
}
