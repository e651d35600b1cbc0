//! Builds to simulate, made from recorded compiles.

use super::script::{Compile, Script};
use crate::{govern::model::stage::Identity, units::MIB};
use serde_json::Value;

pub const EPYC: &str = include_str!("../../../tests/fixtures/traces/epyc.json");
pub const XEON: &str = include_str!("../../../tests/fixtures/traces/xeon.json");
pub const MAMBA: &str = include_str!("../../../tests/fixtures/traces/mamba.json");

/// `count` compiles in a seeded order, each scaled in size by a factor within `spread` of 1.
pub fn shuffled(sets: &[&str], count: usize, mut seed: u64, spread: f64) -> Vec<Compile> {
    let mut random = || {
        seed = seed.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1_442_695_040_888_963_407);
        (seed >> 33) as f64 / (1u64 << 31) as f64
    };
    let sets: Vec<Value> = sets.iter().map(|text| serde_json::from_str(text).unwrap()).collect();
    let traces: Vec<&Value> =
        sets.iter().flat_map(|set| set["traces"].as_object().unwrap().values()).collect();
    let mut order: Vec<(f64, &Value)> = (0..count).map(|at| (random(), traces[at % traces.len()])).collect();
    order.sort_by(|a, b| a.0.total_cmp(&b.0));
    let resized = |(file, (_, trace))| compile(trace, file, 1.0 + spread * (2.0 * random() - 1.0));
    order.into_iter().enumerate().map(resized).collect()
}

fn compile(trace: &Value, file: usize, factor: f64) -> Compile {
    let name = |stage: &Value| stage["stage"].as_str().unwrap().to_owned();
    let mut stages = trace.as_array().unwrap().clone();
    // Now and then a sample caught only the shell or the driver between two stages.
    stages.retain(|stage| Identity::of(&name(stage), &[]).is_some());
    let script = |(at, stage): (usize, &Value)| {
        let only_preprocesses = name(stage) == "cc1plus" && at + 1 < stages.len();
        let program = if only_preprocesses { "cc1plus -E".into() } else { name(stage) };
        let sizes = stage["rss_mib"].as_array().unwrap().iter();
        let sizes = sizes.map(|mib| mib.as_f64().unwrap() * MIB as f64 * factor).collect();
        Script::new(&program, &file.to_string(), sizes)
    };
    stages.iter().enumerate().map(script).collect()
}
