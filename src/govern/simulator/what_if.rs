//! Runs a finished build again from its own trace, on another machine or with another job count.

use super::{
    machine::{Build, Machine, engine_settings},
    script::{Compile, Script},
};
use crate::govern::{driver::Driver, events::StageRecord, history::History};
use std::collections::HashMap;

/// Time is scaled so that the mean compile takes this long. Steps of one size then suit any build.
const MEAN_SECONDS: f64 = 60.0;
/// Of a larger build an even sample is run: this many compiles, or `COMPILES_A_CPU` if that is more.
const SAMPLE: usize = 150;
const COMPILES_A_CPU: usize = 8;
/// A simulation is given up after this many ticks of a stage, summed over the stages. That takes a few seconds.
const MOST_EFFORT: usize = 2_000_000;

#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Setup {
    pub memory: u64,
    pub cpus: u32,
    pub jobs: usize,
    pub governed: bool,
}

#[derive(Clone)]
pub struct Trace {
    compiles: Vec<Compile>,
    /// Real seconds for each simulated one.
    scale: f64,
    /// The whole build's work, as a multiple of the work in the sample that is run.
    stride: f64,
    /// The real duration of the longest compile, and its file.
    pub longest_secs: f64,
    pub longest_file: String,
    pub files: usize,
    were_known: bool,
}

impl Trace {
    /// `stages` are in the order in which they began. `None` if they did no work.
    pub fn of(stages: &[&StageRecord], cpus: u32) -> Option<Self> {
        let chains = chains(stages);
        let seconds =
            |chain: &Vec<&StageRecord>| chain.iter().map(|stage| stage.curve.work_secs).sum::<f64>();
        let longest = chains.iter().max_by(|a, b| seconds(a).total_cmp(&seconds(b)))?;
        let every = chains.len().div_ceil(SAMPLE.max(COMPILES_A_CPU * cpus as usize));
        let sample: Vec<_> = chains.iter().step_by(every).collect();
        let sampled_work =
            Some(sample.iter().copied().map(seconds).sum::<f64>()).filter(|work| *work > 0.0)?;
        let scale = sampled_work / sample.len() as f64 / MEAN_SECONDS;
        let compile = |(number, chain): (usize, &&Vec<&StageRecord>)| {
            let script = |(at, stage): (usize, &&StageRecord)| {
                // A compile's earlier runs of the same program only preprocess.
                let runs_again =
                    chain[at + 1..].iter().any(|later| later.stage.program == stage.stage.program);
                let program = format!("{}{}", stage.stage.program, if runs_again { " -E" } else { "" });
                let seconds = (stage.curve.work_secs / scale).max(0.001);
                Script { seconds, ..Script::new(&program, &number.to_string(), stage.curve.sizes()) }
            };
            chain.iter().enumerate().map(script).collect()
        };
        let known_work =
            stages.iter().map(|stage| if stage.was_known { 1.0 } else { -1.0 } * stage.curve.work_secs);
        Some(Self {
            compiles: sample.iter().enumerate().map(compile).collect(),
            scale,
            stride: chains.iter().map(seconds).sum::<f64>() / sampled_work,
            longest_secs: seconds(longest),
            longest_file: longest[0].stage.shown_source().into(),
            files: chains.len(),
            were_known: known_work.sum::<f64>() > 0.0,
        })
    }

    /// The same build, if its longest file were two of half the length.
    pub fn with_longest_split(&self) -> Self {
        let mut split = Self { longest_secs: self.longest_secs / 2.0, ..self.clone() };
        let seconds = |compile: &Compile| compile.iter().map(|script| script.seconds).sum::<f64>();
        let is_longest = |compile: &Compile| seconds(compile) * self.scale >= self.longest_secs * 0.999;
        if let Some(at) = split.compiles.iter().position(is_longest) {
            for script in &mut split.compiles[at] {
                script.seconds /= 2.0;
            }
            let twin = |script: &Script| Script {
                identity: Script::new(&script.identity.key.program, "twin", Vec::new()).identity,
                ..script.clone()
            };
            split.compiles.insert(at, split.compiles[at].iter().map(twin).collect());
        }
        split
    }

    /// The real seconds that the compiles would take, or `None` if finding out would take too long.
    pub fn seconds(&self, setup: Setup) -> Option<f64> {
        let sizes = self.compiles.iter().flatten().flat_map(|script| &script.sizes);
        let mut history = History::empty(sizes.copied().fold(0.0, f64::max) as u64);
        if self.were_known && setup.governed {
            let roomy = Setup { jobs: 4, cpus: 4, governed: false, ..setup };
            history = self.run(roomy, history)?.1;
        }
        Some((self.run(setup, history)?.0 * self.scale * self.stride).max(self.longest_secs))
    }

    fn run(&self, setup: Setup, history: History) -> Option<(f64, History)> {
        let build = Build::new("", &self.compiles, setup.jobs.max(1), setup.memory);
        let machine = Machine::new(vec![build], setup.cpus.max(1), setup.memory);
        let mut driver = Driver::new(machine, history, engine_settings(setup.governed));
        let mut effort = 0;
        while effort < MOST_EFFORT {
            let interval = driver.tick(&mut drop);
            if driver.os.is_done() {
                driver.finish(&mut drop);
                return Some((driver.os.now, driver.release()));
            }
            effort += driver.os.stages();
            driver.os.advance(interval.max(0.001));
        }
        None
    }
}

/// Groups the stages of one compile that followed each other. nvcc's threads work side by side, so each makes a chain.
fn chains<'a>(stages: &[&'a StageRecord]) -> Vec<Vec<&'a StageRecord>> {
    let mut chains = Vec::<Vec<&StageRecord>>::new();
    let mut of_compile = HashMap::<u64, Vec<usize>>::new();
    for stage in stages {
        let own = of_compile.entry(stage.compile_number).or_default();
        let last_end = |chain: &usize| chains[*chain].last().map_or(0.0, |last| last.ended_at);
        let ended = own.iter().copied().filter(|chain| last_end(chain) < stage.started_at);
        match ended.max_by(|a, b| last_end(a).total_cmp(&last_end(b))) {
            Some(chain) => chains[chain].push(stage),
            None => {
                own.push(chains.len());
                chains.push(vec![stage]);
            }
        }
    }
    chains
}
