//! One compile as a file: a line of JSON, and then its manifest and its outputs, each a block of LZ4.
//!
//! The manifest comes first, so that an entry which does not fit is read no further.

use super::{key::Key, manifest::Manifest, miss::Miss};
use crate::units::{GIB, KIB};
use anyhow::{Result, ensure};
use serde::{Deserialize, Serialize};
use std::io::{BufRead, Read, Seek};

const LARGEST_BLOCK_BYTES: usize = 2 * GIB as usize - 1;
/// LZ4 packs no better, so a block that claims more is forged.
const BEST_RATIO: usize = 256;

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Entry {
    pub manifest: Manifest,
    pub outputs: Outputs,
}

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Outputs {
    pub object: Vec<u8>,
    pub stdout: Vec<u8>,
    pub stderr: Vec<u8>,
    /// The dependency file, or nothing if the compile writes none.
    pub dependencies: Vec<u8>,
}

#[derive(Serialize, Deserialize)]
struct Header {
    /// So that a file which has been given another entry's name is not taken for that entry.
    key: String,
    /// The manifest, stdout, stderr, the dependency file and the object.
    blocks: [Block; 5],
}

#[derive(Serialize, Deserialize)]
struct Block {
    packed_bytes: usize,
    bytes: usize,
    /// BLAKE3 of the packed bytes.
    digest: String,
}

/// Why a file's entry is not taken.
pub enum Unfit {
    /// Or it belongs to another key.
    Damaged,
    Inputs(Miss, Manifest),
}

impl Entry {
    pub fn pack(&self, key: Key) -> Result<Vec<u8>> {
        let Outputs { object, stdout, stderr, dependencies } = &self.outputs;
        let parts = [&serde_json::to_vec(&self.manifest)?, stdout, stderr, dependencies, object];
        ensure!(parts.iter().all(|part| part.len() <= LARGEST_BLOCK_BYTES), "it is larger than 2 GiB");
        let packed = parts.map(|part| lz4_flex::block::compress(part));
        let block = |at: usize| Block {
            packed_bytes: packed[at].len(),
            bytes: parts[at].len(),
            digest: blake3::hash(&packed[at]).to_string(),
        };
        let mut file =
            serde_json::to_vec(&Header { key: key.to_string(), blocks: std::array::from_fn(block) })?;
        file.push(b'\n');
        file.extend(packed.concat());
        Ok(file)
    }

    /// Returns the entry in `file` if `check` accepts its manifest.
    pub fn unpack_if(
        mut file: impl BufRead,
        key: Key,
        check: impl Fn(&Manifest) -> Result<(), Miss>,
    ) -> Result<Self, Unfit> {
        let header = Header::read(&mut file, key).ok_or(Unfit::Damaged)?;
        let mut next = |at: usize| header.blocks[at].read(&mut file).ok_or(Unfit::Damaged);
        let manifest: Manifest = serde_json::from_slice(&next(0)?).map_err(|_| Unfit::Damaged)?;
        if let Err(miss) = check(&manifest) {
            return Err(Unfit::Inputs(miss, manifest));
        }
        Ok(Self {
            manifest,
            outputs: Outputs { stdout: next(1)?, stderr: next(2)?, dependencies: next(3)?, object: next(4)? },
        })
    }

    /// Whether `file` begins as an entry of this key does, and is as long as it says.
    pub(super) fn is_whole(mut file: impl BufRead + Seek, key: Key, bytes: u64) -> bool {
        let Some(header) = Header::read(&mut file, key) else { return false };
        let end = header.blocks.iter().try_fold(file.stream_position().unwrap_or(0), |sum, block| {
            sum.checked_add(block.packed_bytes as u64)
        });
        end == Some(bytes)
    }
}

impl Header {
    fn read(file: &mut impl BufRead, key: Key) -> Option<Self> {
        let mut line = Vec::new();
        file.take(4 * KIB).read_until(b'\n', &mut line).ok()?;
        serde_json::from_slice(&line).ok().filter(|header: &Self| header.key == key.to_string())
    }
}

impl Block {
    fn read(&self, file: &mut impl Read) -> Option<Vec<u8>> {
        let mut packed = Vec::new();
        file.take(self.packed_bytes as u64).read_to_end(&mut packed).ok()?;
        if self.bytes > LARGEST_BLOCK_BYTES.min(packed.len().saturating_mul(BEST_RATIO))
            || blake3::hash(&packed).to_string() != self.digest
        {
            return None;
        }
        lz4_flex::block::decompress(&packed, self.bytes).ok().filter(|bytes| bytes.len() == self.bytes)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::cache::manifest::{Input, Place};
    use proptest::prelude::*;

    fn sample() -> Entry {
        let place = |path: &str| Place(Some(0), path.into());
        let inputs = vec![
            Input::Variable("CPATH".into(), None),
            Input::Program("gcc".into(), Place(None, "/usr/bin/gcc-12".into())),
            Input::Tool(place("/cicc"), "01".into()),
            Input::File(place("/a.h"), "02".into()),
            Input::Listing(place("/lib"), "03".into()),
            Input::Present(place("/sub"), true),
            Input::Absent(place("/b.h")),
        ];
        Entry {
            manifest: Manifest { inputs, folders: vec!["/old".into()], pinned: vec![0] },
            outputs: Outputs {
                object: b"object".into(),
                stdout: b"out".into(),
                stderr: b"err".into(),
                dependencies: b"deps".into(),
            },
        }
    }

    fn unpack(packed: &[u8], key: &[u8]) -> Option<Entry> {
        Entry::unpack_if(packed, blake3::hash(key), |_| Ok(())).ok()
    }

    #[test]
    fn format_2_opens_whole_and_only_under_its_own_key() {
        let packed = include_bytes!("../../tests/fixtures/formats/cache-entry-v2");
        assert_eq!(unpack(packed, b"key"), Some(sample()));
        assert_eq!(unpack(packed, b"another key"), None);
    }

    proptest! {
        #![proptest_config(crate::testing::seeded())]

        #[test]
        fn damage_never_gives_another_entry(at: prop::sample::Index, flip in 1..=255u8, cuts: bool) {
            let mut packed = sample().pack(blake3::hash(b"key")).unwrap();
            prop_assert_eq!(unpack(&packed, b"key"), Some(sample()));
            let at = at.index(packed.len());
            if cuts { packed.truncate(at) } else { packed[at] ^= flip }
            prop_assert!(unpack(&packed, b"key").is_none_or(|entry| entry == sample()));
        }
    }
}
