//! The digests by which an entry is found.

use blake3::{Hash, Hasher};
use fs_err::File;
use std::path::Path;

#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Key {
    /// The digest of the tools, the flags and the source. Entries that share it differ only in their headers.
    pub base_digest: Hash,
    /// The digest of `base_digest` and every header.
    pub full_digest: Hash,
}

#[derive(Default)]
pub struct Ingredients(Hasher);

impl Ingredients {
    /// Hashes `bytes` after their length, so that adding `ab`, `c` differs from adding `a`, `bc`.
    pub fn add(&mut self, bytes: impl AsRef<[u8]>) {
        self.0.update(&(bytes.as_ref().len() as u64).to_le_bytes()).update(bytes.as_ref());
    }

    pub fn digest(&self) -> Hash {
        self.0.finalize()
    }

    pub fn of_file(path: &Path) -> std::io::Result<Hash> {
        Ok(Hasher::new().update_reader(File::open(path)?)?.finalize())
    }
}
