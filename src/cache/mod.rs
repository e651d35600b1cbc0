//! The compile cache: its entries, the folder that holds them, and how a build is split into shards.

mod bypass;
mod claims;
#[cfg(target_os = "linux")]
mod digests;
mod entry;
mod key;
mod manifest;
mod miss;
pub mod remote;
mod shard;
mod store;
mod upkeep;

pub use bypass::{Bypass, BypassReason};
pub use claims::LEASE;
#[cfg(target_os = "linux")]
pub use digests::Digests;
pub use entry::{Entry, Outputs, Unfit};
pub use key::{Ingredients, Key};
pub use manifest::Manifest;
#[cfg(target_os = "linux")]
pub use manifest::{Input, Place};
pub use miss::{Miss, MissReason, Outline};
pub use shard::{Piece, Shard};
pub use store::{ProfileDir, Slots, Store};
pub use upkeep::{Limits, Usage};
