//! Shards that share a cache say in it which compiles they have begun, so that one which is done can take the others.
//!
//! A claim is only advice: two shards that take one compile waste time and nothing else.

use super::{
    key::Key,
    shard::Shard,
    store::{self, Store},
};
use crate::{host::files, units::KIB};
use serde::{Deserialize, Serialize};
use std::time::{Duration, SystemTime};

/// A shard renews its claims well within this time, so one that has run out is a lost shard's.
pub const LEASE: Duration = Duration::from_secs(60);
/// A claim that lasts longer comes from a wrong clock.
const LONGEST_LEASE: Duration = Duration::from_secs(600);

#[derive(Serialize, Deserialize)]
pub(super) struct Claim {
    by: Shard,
    until: SystemTime,
}

impl Claim {
    pub fn text(by: Shard, lease: Duration) -> Vec<u8> {
        serde_json::to_vec(&Self { by, until: SystemTime::now() + lease }).unwrap_or_default()
    }

    /// A claim under this shard's own number is left from an earlier attempt.
    pub fn is_anothers(text: &[u8], shard: Shard) -> bool {
        let is_live = |claim: &Self| {
            claim.until.duration_since(SystemTime::now()).is_ok_and(|left| left < LONGEST_LEASE)
        };
        serde_json::from_slice(text).is_ok_and(|claim: Self| claim.by != shard && is_live(&claim))
    }
}

impl Store {
    pub fn is_claimed_by_another(&self, key: Key, shard: Shard) -> bool {
        let text = files::read_regular_text(&self.path_of("claims", key, "json"), KIB).ok().flatten();
        text.is_some_and(|text| Claim::is_anothers(text.as_bytes(), shard))
    }

    pub fn claim(&self, key: Key, shard: Shard) {
        let _ = store::write(&self.path_of("claims", key, "json"), Claim::text(shard, LEASE));
    }

    pub fn release(&self, key: Key) {
        let _ = std::fs::remove_file(self.path_of("claims", key, "json"));
    }
}
