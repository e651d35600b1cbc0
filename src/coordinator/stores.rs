//! The cache as the coordinator has it: a folder, and perhaps a remote store behind that.

use crate::{
    cache::{
        self, Key, Shard, Slots, Store,
        remote::{self, Name, Remote},
    },
    compiler::protocol::Origin,
};
use anyhow::Result;
use std::{io::Read, time::Duration};

#[derive(Clone)]
pub struct Stores {
    pub folder: Store,
    pub remote: Option<Remote>,
}

/// A compile that another shard may be at work on.
pub struct Watched {
    pub key: Key,
    /// `None` once it has turned out that the entry of that name does not serve.
    name: Option<Name>,
    slots: Slots,
}

impl Stores {
    pub fn put(&self, name: Name, origin: Origin, packed: impl Read) -> Result<()> {
        let kept = self.folder.put_packed(name.key.parse()?, packed);
        match (&self.remote, origin) {
            (Some(remote), Origin::Fetched) => remote.note_hit(name),
            (Some(remote), Origin::Compiled) => {
                if let Ok((file, bytes)) = &kept {
                    remote.store(name, file.clone(), *bytes);
                }
            }
            (None, _) => {}
        }
        kept.map(drop)
    }

    pub fn watch(&self, key: Key, variant: Option<u64>) -> Watched {
        Watched {
            key,
            name: variant.map(|variant| Name { key: key.to_string(), variant }),
            slots: self.folder.slots(key),
        }
    }

    pub fn is_stored_since(&self, watched: &Watched) -> bool {
        self.folder.slots(watched.key) != watched.slots
            || self.remote.as_ref().zip(watched.name.as_ref()).is_some_and(|(remote, name)| remote.has(name))
    }

    pub fn is_claimed_by_another(&self, key: Key, shard: Shard) -> bool {
        match &self.remote {
            Some(remote) => remote.is_claimed_by_another(key, shard),
            None => self.folder.is_claimed_by_another(key, shard),
        }
    }

    pub fn claim(&self, key: Key, shard: Shard) {
        match &self.remote {
            Some(remote) => remote.claim(key, shard),
            None => self.folder.claim(key, shard),
        }
    }

    /// A remote claim is left to run out, since its entry may still be on its way.
    pub fn release(&self, key: Key) {
        self.folder.release(key);
    }

    pub fn lease(&self) -> Duration {
        if self.remote.is_some() { remote::LEASE } else { cache::LEASE }
    }
}
