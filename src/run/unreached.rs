//! The compiles that the wrapper could not trim or cache, by the reason.

use crate::{
    compiler::events::Unreached,
    text::{count, join},
};
use std::collections::{BTreeMap, BTreeSet};

const MOST_NAMED: usize = 3;

#[derive(Default)]
pub struct UnreachedCompiles(BTreeMap<Unreached, BTreeSet<String>>);

impl UnreachedCompiles {
    pub fn add(&mut self, source: &str, why: Unreached) {
        self.0.entry(why).or_default().insert(source.into());
    }

    /// A sentence for each reason.
    pub fn in_words(&self) -> Vec<String> {
        let sentence = |(why, sources): (&Unreached, &BTreeSet<String>)| {
            let names =
                sources.iter().take(MOST_NAMED).map(|source| source.rsplit('/').next().unwrap_or(source));
            let more = if sources.len() > MOST_NAMED { ", .." } else { "" };
            let cause = match why {
                Unreached::NoHook => "a program above it cannot load the hook, or cleared LD_PRELOAD or the BUILDPREP_HOOK_ variables as Bazel and tox do; pass those on".into(),
                Unreached::OtherUser => "it ran as another user, as under sudo; call buildprep as that user".into(),
                Unreached::BehindACache(cache) => format!("{cache} had already made its key; build without {cache}"),
            };
            format!(
                "{} ({}{more}) could be neither trimmed nor cached: {cause}",
                count(sources.len(), "compile"),
                join(names, ", ")
            )
        };
        self.0.iter().map(sentence).collect()
    }
}
