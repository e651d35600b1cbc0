//! Remembers the digest of each file that was read, so that a compiler of 100 MiB is hashed once and not at every hit.
//!
//! It is a table of slots in a sparse file, shared with no lock. A slot that two processes wrote at once fails its
//! check, and a lost slot costs only a read. It stays on this machine, since it goes by inodes and ctimes.

use blake3::{Hash, Hasher};
use std::{
    fs::{File, Metadata},
    io,
    os::unix::fs::{FileExt, MetadataExt, OpenOptionsExt},
    path::Path,
    time::{SystemTime, UNIX_EPOCH},
};

const FILE: &str = "digests-v1";
const SLOTS: u64 = 1 << 18;
/// A slot is the file's digest, and then a digest of that and of the file's metadata.
const SLOT_BYTES: usize = 64;
/// A file that changed more lately could change again within the same step of its filesystem's clock.
const SETTLED_SECS: i64 = 3;

pub struct Digests(Option<File>);

impl Digests {
    pub fn open(folder: &Path) -> Self {
        Self(
            File::options()
                .read(true)
                .write(true)
                .create(true)
                .truncate(false)
                .mode(0o600)
                .open(folder.join(FILE))
                .ok(),
        )
    }

    pub fn of(&self, path: &Path) -> io::Result<Hash> {
        let about = path.metadata()?;
        if !about.is_file() {
            return Err(io::ErrorKind::InvalidInput.into());
        }
        if let Some(known) = self.recall(&about) {
            return Ok(known);
        }
        let file = File::open(path)?;
        let before = file.metadata()?;
        let digest = Hasher::new().update_reader(&file)?.finalize();
        if stamp_of(&file.metadata()?) == stamp_of(&before) {
            self.remember(&before, digest);
        }
        Ok(digest)
    }

    fn recall(&self, about: &Metadata) -> Option<Hash> {
        let mut slot = [0; SLOT_BYTES];
        self.0.as_ref()?.read_exact_at(&mut slot, offset_of(about)).ok()?;
        let digest = Hash::from_slice(&slot[..blake3::OUT_LEN]).ok()?;
        (slot[..] == slot_for(about, digest)).then_some(digest)
    }

    /// `about` must be as the file was both before and after it was read.
    pub fn remember(&self, about: &Metadata, digest: Hash) {
        let now = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().as_secs() as i64;
        if let Some(table) = &self.0
            && about.ctime() + SETTLED_SECS < now
        {
            let _ = table.write_all_at(&slot_for(about, digest), offset_of(about));
        }
    }
}

fn stamp_of(about: &Metadata) -> Vec<u8> {
    let times =
        [about.mtime(), about.mtime_nsec(), about.ctime(), about.ctime_nsec()].map(|part| part as u64);
    [about.dev(), about.ino(), about.size()]
        .iter()
        .chain(&times)
        .flat_map(|number| number.to_le_bytes())
        .collect()
}

/// Files that were installed together have neighbouring inodes, and so share pages of the table.
fn offset_of(about: &Metadata) -> u64 {
    about.ino().wrapping_add(about.dev().wrapping_mul(SLOTS / 7)) % SLOTS * SLOT_BYTES as u64
}

fn slot_for(about: &Metadata, digest: Hash) -> Vec<u8> {
    let check = Hasher::new().update(digest.as_bytes()).update(&stamp_of(about)).finalize();
    [*digest.as_bytes(), *check.as_bytes()].concat()
}

#[cfg(test)]
#[test]
fn a_digest_is_recalled_only_for_a_settled_file_that_is_as_it_was() {
    let folder = crate::testing::folder_with(&[("fresh", "one")]);
    let digests = Digests::open(folder.path());
    let fresh = folder.path().join("fresh");
    assert_eq!(digests.of(&fresh).unwrap(), blake3::hash(b"one"));
    assert_eq!(digests.recall(&fresh.metadata().unwrap()), None);

    let settled = Path::new("/bin/sh");
    let digest = digests.of(settled).unwrap();
    assert_eq!(Digests::open(folder.path()).recall(&settled.metadata().unwrap()), Some(digest));
    let table = digests.0.as_ref().unwrap();
    table
        .write_all_at(&slot_for(&settled.metadata().unwrap(), digest), offset_of(&fresh.metadata().unwrap()))
        .unwrap();
    assert_eq!(digests.of(&fresh).unwrap(), blake3::hash(b"one"));
}
