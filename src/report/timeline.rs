//! A build's memory and stages over time, in bounded memory however long it runs.

use crate::govern::events::{StageRecord, Usage};

/// About one sample for each pixel of the chart. When there are more, neighbours merge.
const MOST_SAMPLES: usize = 2000;
const FIRST_SPACING_SECS: f64 = 0.05;
/// Past this many stages, the half with the least duration times peak memory is dropped.
const MOST_STAGES: usize = 20_000;

#[derive(Default)]
pub struct Timeline {
    pub samples: Vec<Usage>,
    spacing_secs: f64,
    pub stages: Vec<StageRecord>,
    pub latest: Usage,
    /// The sample with the most memory in use.
    pub fullest: Usage,
    pub peak_swap_bytes: u64,
    /// Summed over the stages.
    pub paused_secs: f64,
    pub stage_cpu_secs: f64,
}

impl Timeline {
    pub fn add_sample(&mut self, sample: Usage) {
        self.paused_secs += sample.paused as f64 * (sample.at - self.latest.at);
        self.latest = sample;
        if sample.used_bytes >= self.fullest.used_bytes {
            self.fullest = sample;
        }
        self.peak_swap_bytes = self.peak_swap_bytes.max(sample.swapped_bytes);
        match self.samples.last_mut() {
            Some(last) if sample.at - last.at < self.spacing_secs.max(FIRST_SPACING_SECS) => {
                *last = merged(*last, sample)
            }
            _ => self.samples.push(sample),
        }
        if self.samples.len() > MOST_SAMPLES {
            self.samples = self.samples.chunks(2).map(|pair| merged(pair[0], pair[pair.len() - 1])).collect();
            self.spacing_secs = sample.at / (MOST_SAMPLES / 2) as f64;
        }
    }

    pub fn add_stage(&mut self, record: StageRecord) {
        self.stage_cpu_secs += record.cpu_secs;
        self.stages.push(record);
        if self.stages.len() > MOST_STAGES {
            let weight = |stage: &StageRecord| (stage.ended_at - stage.started_at) * stage.peak_bytes as f64;
            self.stages.sort_by(|a, b| weight(b).total_cmp(&weight(a)));
            self.stages.truncate(MOST_STAGES / 2);
        }
    }
}

fn merged(earlier: Usage, later: Usage) -> Usage {
    let fuller = if later.used_bytes > earlier.used_bytes { later } else { earlier };
    Usage { at: earlier.at, swapped_bytes: earlier.swapped_bytes.max(later.swapped_bytes), ..fuller }
}
