//! What one build leaves in a remote store for the next: its timings, and which entries it used.
//!
//! Shards deal the files out by the timings, so each leaves a file of its own, and only a whole build reads those.

use super::{Name, Remote};
use crate::cache::Shard;
use serde::{Deserialize, Serialize};
use std::{thread, time::SystemTime};

const VERSION: u32 = 1;
const SHARDS_AT_ONCE: usize = 8;
const MOST_SHARDS: usize = 256;

#[derive(Debug, PartialEq, Serialize, Deserialize)]
struct Summary {
    version: u32,
    written: SystemTime,
    /// The text of a profile.
    profile: String,
    entries: Vec<Name>,
}

/// Number 0 is the whole build's.
fn path_of(build: &str, shard: usize) -> String {
    format!("v2/builds/{}-{shard:03}", &blake3::hash(build.as_bytes()).to_hex()[..32])
}

fn parse(bytes: &[u8]) -> Option<Summary> {
    serde_json::from_slice(bytes).ok().filter(|summary: &Summary| summary.version == VERSION)
}

impl Remote {
    /// Returns the profiles that earlier builds have left, the oldest first, and begins to fetch the entries that they
    /// used and that are `wanted`.
    pub fn read_summaries(&self, build: &str, is_shard: bool, wanted: impl Fn(&Name) -> bool) -> Vec<String> {
        let read_all = |numbers: std::ops::Range<usize>| -> Vec<Option<Summary>> {
            let read = |number| parse(&self.0.read(|service| service.read_latest(&path_of(build, number)))?);
            thread::scope(|scope| {
                let threads: Vec<_> = numbers.map(|number| scope.spawn(move || read(number))).collect();
                threads.into_iter().map(|thread| thread.join().ok().flatten()).collect()
            })
        };
        let mut found = read_all(0..if is_shard { 1 } else { 3 });
        while !is_shard && found.len() <= MOST_SHARDS && found[found.len() - 2..].iter().any(Option::is_some)
        {
            found.extend(read_all(found.len()..found.len() + SHARDS_AT_ONCE));
        }
        let whole_written = found[0].as_ref().map(|whole| whole.written);
        let mut summaries: Vec<Summary> =
            found.into_iter().flatten().filter(|summary| Some(summary.written) >= whole_written).collect();
        summaries.sort_by_key(|summary| summary.written);
        self.fetch_ahead(
            summaries.iter().flat_map(|summary| summary.entries.clone()).filter(wanted).collect(),
        );
        summaries.into_iter().map(|summary| summary.profile).collect()
    }

    pub fn write_summary(&self, build: &str, shard: Option<Shard>, profile: String) {
        let entries: Vec<Name> = self.0.state().used.iter().cloned().collect();
        if !entries.is_empty() {
            let summary = Summary { version: VERSION, written: SystemTime::now(), profile, entries };
            self.replace_later(
                path_of(build, shard.map_or(0, Shard::number)),
                serde_json::to_vec(&summary).unwrap_or_default(),
            );
        }
    }
}

#[cfg(test)]
#[test]
fn version_1_opens_whole() {
    let text = include_str!("../../../tests/fixtures/formats/remote-summary-v1.json").trim();
    assert_eq!(serde_json::to_string(&parse(text.as_bytes()).unwrap()).unwrap(), text);
}
