//! Where a wrapper finds and keeps entries. It uses the cache's folder itself, unless it is in a container. Only the
//! coordinator talks to a remote store.

use crate::{
    cache::{Entry, Key, Manifest, Miss, Outline, Store, Unfit, remote::Name},
    compiler::{
        config::WrapperConfig,
        connection::Connection,
        protocol::{Origin, Request},
    },
};
use anyhow::Result;

const MOST_VARIANTS: usize = 64;

pub struct Entries<'a> {
    /// `None` in a container.
    folder: Option<Store>,
    config: &'a WrapperConfig,
    connection: &'a Connection,
}

/// Tells whether an entry fits this build.
pub trait Judge {
    fn check(&self, manifest: &Manifest) -> Result<(), Miss>;

    /// A digest of what this build has in the place of the inputs that do not hold.
    fn difference(&self, manifest: &Manifest) -> blake3::Hash;
}

pub struct Missed {
    /// What differed from the nearest entry, if there is one.
    pub miss: Option<Miss>,
    /// The name that is free for this compile in a remote store.
    pub name: Name,
}

impl<'a> Entries<'a> {
    /// `None` if the run has no cache.
    pub fn open(config: &'a WrapperConfig, connection: &'a Connection) -> Option<Self> {
        let folder = Some(Store::at(config.cache.as_ref()?)).filter(|_| !config.is_in_container);
        Some(Self { folder, config, connection })
    }

    pub fn find(&self, key: Key, judge: &impl Judge) -> Result<Entry, Missed> {
        let local = self.find_locally(key, judge);
        // A shard's share has to be in the remote store, whatever this machine has.
        if !self.config.has_remote || (local.is_ok() && !self.config.is_shard) {
            return local.map_err(|miss| Missed { miss, name: Name::first(key) });
        }
        match (self.find_remotely(key, judge), local) {
            (Ok(entry), _) => Ok(entry),
            (Err(Missed { name, .. }), Ok(entry)) => {
                let _ = self.put(key, &entry, name);
                Ok(entry)
            }
            (Err(remote), Err(local)) => Err(Missed { miss: local.or(remote.miss), name: remote.name }),
        }
    }

    fn find_locally(&self, key: Key, judge: &impl Judge) -> Result<Entry, Option<Miss>> {
        if let Some(folder) = &self.folder {
            return folder.find(key, |manifest| judge.check(manifest));
        }
        let mut nearest = None;
        for packed in
            (0..).map_while(|nth| self.connection.bytes_for(&Request::Entry { key: key.to_string(), nth }))
        {
            match Entry::unpack_if(&packed[..], key, |manifest| judge.check(manifest)) {
                Ok(entry) => return Ok(entry),
                Err(Unfit::Inputs(miss, _)) => _ = nearest.get_or_insert(miss),
                Err(Unfit::Damaged) => {}
            }
        }
        Err(nearest)
    }

    fn find_remotely(&self, key: Key, judge: &impl Judge) -> Result<Entry, Missed> {
        let mut missed = Missed { miss: None, name: Name::first(key) };
        for _ in 0..MOST_VARIANTS {
            let Some(packed) = self.connection.bytes_for(&Request::Fetch(missed.name.clone())) else { break };
            match Entry::unpack_if(&packed[..], key, |manifest| judge.check(manifest)) {
                Ok(entry) => {
                    let _ = self.connection.put(missed.name, Origin::Fetched, &packed);
                    return Ok(entry);
                }
                Err(Unfit::Inputs(miss, manifest)) => {
                    missed = Missed { miss: Some(miss), name: missed.name.next(judge.difference(&manifest)) }
                }
                // GitHub would not let a damaged entry be replaced.
                Err(Unfit::Damaged) => missed.name = missed.name.next(blake3::hash(b"damaged")),
            }
        }
        Err(missed)
    }

    pub fn put(&self, key: Key, entry: &Entry, name: Name) -> Result<()> {
        match self.folder.as_ref().filter(|_| !self.config.has_remote) {
            Some(folder) => folder.put(key, entry),
            None => self.connection.put(name, Origin::Compiled, &entry.pack(key)?),
        }
    }

    /// Keeps a source's outline, and returns the one before.
    pub fn swap_outline(&self, source_name: &str, outline: &Outline) -> Option<Outline> {
        match &self.folder {
            Some(folder) => folder.swap_outline(source_name, outline),
            None => self.connection.swap_outline(source_name, outline),
        }
    }
}
