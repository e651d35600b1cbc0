//! Builds to simulate, made from recorded compiles.

use super::script::{Compile, Script};
use crate::{govern::model::stage::Identity, units::MIB};
use serde_json::Value;
use std::rc::Rc;

pub const EPYC: &str = include_str!("../../../tests/fixtures/traces/epyc.json");
pub const XEON: &str = include_str!("../../../tests/fixtures/traces/xeon.json");
pub const FLASH_ATTN: &str = include_str!("../../../tests/fixtures/traces/flash-attn.json");
pub const MAMBA: &str = include_str!("../../../tests/fixtures/traces/mamba.json");

/// Numbers from 0 to 1.
fn random_from(mut seed: u64) -> impl FnMut() -> f64 {
    move || {
        seed = seed.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1_442_695_040_888_963_407);
        (seed >> 33) as f64 / (1u64 << 31) as f64
    }
}

/// A whole project under its files' own names, in the order in which its build starts them, which is that of the names.
/// A bf16 kernel that was not recorded is its fp16 twin, changed by up to 5% in size and in length.
pub fn project(set: &str, seed: u64) -> Vec<Compile> {
    let mut random = random_from(seed);
    let mut near_1 = || 0.95 + 0.1 * random();
    let set: Value = serde_json::from_str(set).unwrap();
    let traces = set["traces"].as_object().unwrap();
    let mut compiles = Vec::new();
    for (name, trace) in traces {
        compiles.push(compile(trace, name, 1.0));
        let twin_name = name.replace("fp16", "bf16");
        if !traces.contains_key(&twin_name) {
            let stretch = near_1();
            let stretched = |script: Script| Script { seconds: script.seconds * stretch, ..script };
            compiles.push(compile(trace, &twin_name, near_1()).into_iter().map(stretched).collect());
        }
    }
    compiles.sort_by(|a: &Compile, b| a[0].source().cmp(b[0].source()));
    compiles
}

/// `count` compiles in a seeded order, each scaled in size by a factor within `spread` of 1.
pub fn shuffled(sets: &[&str], count: usize, seed: u64, spread: f64) -> Vec<Compile> {
    let mut random = random_from(seed);
    let sets: Vec<Value> = sets.iter().map(|text| serde_json::from_str(text).unwrap()).collect();
    let traces: Vec<&Value> =
        sets.iter().flat_map(|set| set["traces"].as_object().unwrap().values()).collect();
    let mut order: Vec<(f64, &Value)> = (0..count).map(|at| (random(), traces[at % traces.len()])).collect();
    order.sort_by(|a, b| a.0.total_cmp(&b.0));
    let resized = |(file, (_, trace)): (usize, _)| {
        compile(trace, &file.to_string(), 1.0 + spread * (2.0 * random() - 1.0))
    };
    order.into_iter().enumerate().map(resized).collect()
}

fn compile(trace: &Value, file: &str, factor: f64) -> Compile {
    let name = |stage: &Value| stage["stage"].as_str().unwrap().to_owned();
    let mut stages = trace.as_array().unwrap().clone();
    // Now and then a sample caught only the shell or the driver between two stages.
    stages.retain(|stage| Identity::of(&name(stage), &[]).is_some());
    let script = |(at, stage): (usize, &Value)| {
        let only_preprocesses = name(stage) == "cc1plus" && at + 1 < stages.len();
        let program = if only_preprocesses { "cc1plus -E".into() } else { name(stage) };
        let sizes = stage["rss_mib"].as_array().unwrap().iter();
        let sizes = sizes.map(|mib| mib.as_f64().unwrap() * MIB as f64 * factor).collect();
        let mut script = Script::new(&program, file, sizes);
        Rc::make_mut(&mut script.identity).ptx_bytes = stage["ptx_bytes"].as_u64().unwrap_or(0);
        script
    };
    stages.iter().enumerate().map(script).collect()
}
