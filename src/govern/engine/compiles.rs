//! The one table of compiles. It says which compile a stage is of, and when a compile is over.

use crate::govern::{
    history::{History, Shape},
    model::{
        compile::{BUILD_OVER_SECS, CompileId, LONGEST_HANDOVER_SECS},
        snapshot::Observed,
        stage::{Identity, StageKey},
    },
};
use std::{
    collections::{BTreeMap, HashMap},
    path::Path,
    rc::Rc,
};

/// A file has a few stages for each architecture. More means that one source is compiled over and over.
const MOST_STAGES: usize = 40;

#[derive(Default)]
pub struct Compiles {
    live: BTreeMap<Rc<CompileId>, Compile>,
    /// nvcc's later stages name only its own files, so they are traced to their source through the call.
    calls: HashMap<NvccCall, KnownCall>,
    started: u64,
}

#[derive(Default)]
struct Compile {
    number: u64,
    ended: Vec<EndedStage>,
    ended_work_secs: f64,
    live_stages: u32,
    /// Its last stage so far was one of nvcc's first, so it failed, or a busy machine is slow to start the next.
    is_cut_short: bool,
    last_end_at: f64,
}

struct EndedStage {
    key: StageKey,
    /// The work of the stages that have ended since.
    later_secs: f64,
}

/// One source in one call of nvcc.
#[derive(PartialEq, Eq, Hash)]
struct NvccCall {
    build: Rc<str>,
    /// How the call's temporary files begin. Under `--keep` they have plain names, and this is their folder.
    files: String,
    source: String,
}

struct KnownCall {
    compile: Rc<CompileId>,
    live_at: f64,
}

/// The compile that a new stage is of.
pub struct Membership {
    pub id: Rc<CompileId>,
    /// Counts the compiles as they start, and so tells two of one source apart.
    pub number: u64,
    pub is_first_stage: bool,
}

impl Compiles {
    pub fn live(&self) -> impl Iterator<Item = &Rc<CompileId>> {
        self.live.keys()
    }

    pub fn ended_work_secs(&self, id: &CompileId) -> f64 {
        self.live.get(id).map_or(0.0, |compile| compile.ended_work_secs)
    }

    pub fn stage_began(&mut self, stage: &Observed, now: f64) -> Membership {
        let id = self.identify(stage, now);
        let is_first_stage = !self.live.contains_key(&id);
        self.started += u64::from(is_first_stage);
        let compile =
            self.live.entry(id.clone()).or_insert(Compile { number: self.started, ..Compile::default() });
        compile.live_stages += 1;
        Membership { id, number: compile.number, is_first_stage }
    }

    fn identify(&mut self, stage: &Observed, now: f64) -> Rc<CompileId> {
        let identity = &stage.identity;
        let source = if identity.names_a_file() {
            Path::new(&identity.folder).join(&identity.path).components().collect()
        } else {
            format!("stage {}", stage.id).into()
        };
        let own = Rc::new(CompileId { build: stage.build.clone(), source });
        let is_traced = identity.nvcc_prefix.is_some() || identity.reads_an_intermediate();
        if !identity.has_source || !(is_traced || identity.path.ends_with(".cu")) {
            return own;
        }
        let call = NvccCall {
            build: stage.build.clone(),
            files: identity.nvcc_prefix.as_ref().unwrap_or(&identity.folder).clone(),
            source: identity.source.clone(),
        };
        match self.calls.get(&call) {
            Some(known) if is_traced => known.compile.clone(),
            _ => {
                self.calls.insert(call, KnownCall { compile: own.clone(), live_at: now });
                own
            }
        }
    }

    pub fn stage_ended(
        &mut self,
        id: &CompileId,
        stage: &Identity,
        shape: Shape,
        now: f64,
        history: &mut History,
    ) {
        let Some(compile) = self.live.get_mut(id) else { return };
        compile.live_stages -= 1;
        compile.last_end_at = now;
        compile.is_cut_short = stage.is_of_the_front_end();
        compile.ended_work_secs += shape.work_secs;
        for earlier in &mut compile.ended {
            earlier.later_secs += shape.work_secs;
        }
        let is_repeat = compile.ended.iter().any(|earlier| earlier.key == stage.key);
        if !is_repeat && compile.ended.len() < MOST_STAGES {
            compile.ended.push(EndedStage { key: stage.key.clone(), later_secs: 0.0 });
        }
        history.note_end(stage, shape, is_repeat);
    }

    /// Closes the compiles that no stage has carried on by `now`, and returns them.
    pub fn close_finished(&mut self, now: f64, history: &mut History) -> Vec<Rc<CompileId>> {
        let is_over =
            |compile: &Compile| compile.live_stages == 0 && now - compile.last_end_at > LONGEST_HANDOVER_SECS;
        if !self.live.values().any(is_over) {
            return Vec::new();
        }
        // A call outlasts its compile, since nvcc may be slow to start a last stage.
        for call in self.calls.values_mut().filter(|call| self.live.contains_key(&call.compile)) {
            call.live_at = now;
        }
        self.calls.retain(|_, call| now - call.live_at < BUILD_OVER_SECS);
        let mut finished = Vec::new();
        for (id, compile) in self.live.extract_if(.., |_, compile| is_over(compile)) {
            for stage in compile.ended.iter().filter(|_| !compile.is_cut_short) {
                history.note_later_work(&stage.key, stage.later_secs);
            }
            finished.push(id);
        }
        finished
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn stage(build: &str, folder: &str, line: &str) -> Observed {
        let words: Vec<String> = line.split(' ').map(Into::into).collect();
        let identity = Identity::of(&words[0], &words[1..]).unwrap().in_folder(folder.as_ref());
        Observed { build: build.into(), ..Observed::running(0, identity) }
    }

    /// The number of each stage's compile, if they begin in this order.
    fn numbers(stages: &[Observed]) -> Vec<u64> {
        let mut compiles = Compiles::default();
        stages.iter().map(|stage| compiles.stage_began(stage, 0.0).number).collect()
    }

    #[test]
    fn sources_of_one_name_are_told_apart_by_folder_and_by_build() {
        let stages = [
            stage("a", "/src", "cc1 x/util.c"),
            stage("a", "/src", "cc1 y/util.c"),
            stage("a", "/other", "cc1 x/util.c"),
            stage("b", "/src", "cc1 x/util.c"),
            stage("a", "/src/x", "cc1 ./util.c"),
        ];
        assert_eq!(numbers(&stages), [1, 2, 3, 4, 1]);
    }

    #[test]
    fn a_stage_that_names_only_nvccs_own_file_joins_the_compile_of_its_call() {
        let stages = [
            stage(
                "",
                "/src",
                "cicc --orig_src_file_name x/k.cu /tmp/tmpxft_0a_00-7_k.cpp1.ii -o /tmp/tmpxft_0a_00-6_k.ptx",
            ),
            stage("", "/src", "cc1plus -E y/k.cu -o /tmp/tmpxft_0b_00-7_k.cpp1.ii"),
            stage("", "/src", "ptxas -arch=sm_80 /tmp/tmpxft_0b_00-6_k.ptx -o /tmp/tmpxft_0b_00-8_k.cubin"),
            stage("", "/src", "cc1plus /tmp/tmpxft_0a_00-6_k.cudafe1.cpp -o /tmp/cc.s"),
            stage("", "/kept", "cicc --orig_src_file_name ../k.cu k.cpp1.ii -o k.ptx"),
            stage("", "/kept", "ptxas -arch=sm_80 k.ptx -o k.cubin"),
        ];
        assert_eq!(numbers(&stages), [1, 2, 2, 1, 3, 3]);
    }

    #[test]
    fn a_stage_learns_how_much_work_follows_it_only_once_its_compile_is_over() {
        let mut compiles = Compiles::default();
        let mut history = History::default();
        let stages = ["cudafe++ a.cu", "cicc a.cu", "ptxas a.cu"].map(|line| stage("", "/", line));
        for (stage, seconds) in stages.iter().zip([5.0, 100.0, 20.0]) {
            let id = compiles.stage_began(stage, 0.0).id;
            compiles.stage_ended(
                &id,
                &stage.identity,
                Shape { work_secs: seconds, ..Shape::default() },
                0.0,
                &mut history,
            );
        }
        for (now, finished, expected) in [(0.5, 0, [0.0; 3]), (2.0, 1, [120.0, 20.0, 0.0])] {
            assert_eq!(compiles.close_finished(now, &mut history).len(), finished);
            assert_eq!(
                stages.each_ref().map(|stage| history.estimate(&stage.identity).likely.later_secs),
                expected
            );
        }
    }
}
