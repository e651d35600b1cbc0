//! The compile cache: its keys, the folder that holds it, and how a build is split into shards.

mod bypass;
mod entry;
mod key;
mod shard;
mod store;

pub use bypass::{Bypass, BypassReason};
pub use entry::Entry;
pub use key::{Ingredients, Key};
pub use shard::{Piece, Shard};
pub use store::{ProfileDir, Store};
