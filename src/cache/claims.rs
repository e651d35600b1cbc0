//! Shards that share a cache say in it which compiles they have begun, so that one which is done can take the others.
//!
//! A claim is only advice: two shards that take one compile waste time and nothing else.

use super::{
    key::Key,
    shard::Shard,
    store::{self, Store},
};
use serde::{Deserialize, Serialize};
use std::time::{Duration, SystemTime};

/// A shard renews its claims well within this time, so one that has run out is a lost shard's.
pub const LEASE: Duration = Duration::from_secs(60);

#[derive(Serialize, Deserialize)]
struct Claim {
    by: Shard,
    until: SystemTime,
}

impl Store {
    /// A claim under this shard's own number is left from an earlier attempt.
    pub fn is_claimed_by_another(&self, key: Key, shard: Shard) -> bool {
        let claim: Option<Claim> = store::read_json(&self.path_of("claims", key, "json"));
        claim.is_some_and(|claim| claim.by != shard && claim.until > SystemTime::now())
    }

    pub fn claim(&self, key: Key, shard: Shard) {
        let claim = serde_json::to_vec(&Claim { by: shard, until: SystemTime::now() + LEASE });
        let _ = store::write(&self.path_of("claims", key, "json"), claim.unwrap_or_default());
    }

    pub fn release(&self, key: Key) {
        let _ = std::fs::remove_file(self.path_of("claims", key, "json"));
    }
}
