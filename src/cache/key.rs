//! The digests by which an entry is found.

use blake3::{Hash, Hasher};

/// The digest of all that is known of a compile before anything runs.
pub type Key = Hash;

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

    #[cfg(windows)]
    pub fn of_file(path: &std::path::Path) -> std::io::Result<Hash> {
        Ok(Hasher::new().update_reader(fs_err::File::open(path)?)?.finalize())
    }
}
