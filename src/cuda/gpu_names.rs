//! GPUs by the names that people and nvidia-smi give them.

use crate::version::Version;
use serde::Deserialize;
use std::{collections::BTreeMap, sync::LazyLock};

/// The most words in a GPU's name, with room for one like "NVIDIA RTX PRO 6000 Blackwell Server Edition".
const MOST_WORDS: usize = 8;

#[derive(Deserialize)]
struct Names {
    before: Vec<String>,
    after: Vec<String>,
    capabilities: BTreeMap<Version, Vec<String>>,
}

static NAMES: LazyLock<Names> =
    LazyLock::new(|| toml::from_str(include_str!("gpu_names.toml")).expect("the built-in table is tested"));

pub struct NamedGpu {
    pub capability: Version,
    pub wants_ptx: bool,
    /// How many words its name takes.
    pub words: usize,
}

/// The GPU whose name these lower-case words begin with.
pub fn starting(words: &[&str]) -> Option<NamedGpu> {
    (1..=words.len().min(MOST_WORDS)).rev().find_map(|count| {
        let text = words[..count].join(" ");
        let (name, ptx) = text.strip_suffix("+ptx").map_or((text.as_str(), false), |name| (name, true));
        Some(NamedGpu { capability: capability_of(name)?, wants_ptx: ptx, words: count })
    })
}

fn capability_of(name: &str) -> Option<Version> {
    let is_in = |list: &[String], part: &str| list.iter().any(|word| word == part);
    let is_size = |part: &str| part.strip_suffix("gb").is_some_and(|number| number.parse::<u32>().is_ok());
    let mut parts: Vec<&str> = name.split([' ', '-', '_']).collect();
    while parts.pop_if(|part| is_in(&NAMES.after, part) || is_size(part)).is_some() {}
    let makers = parts.iter().take_while(|part| is_in(&NAMES.before, part)).count();
    (0..=makers).find_map(|skipped| {
        let typed = parts[skipped..].concat();
        // People leave out the RTX of an RTX 4090.
        let is_it = |known: &String| {
            let known = known.to_lowercase().replace(' ', "");
            known == typed || known.strip_prefix("rtx").or(known.strip_prefix("gtx")) == Some(&typed)
        };
        NAMES
            .capabilities
            .iter()
            .find(|(_, names)| names.iter().any(is_it))
            .map(|(capability, _)| *capability)
    })
}
