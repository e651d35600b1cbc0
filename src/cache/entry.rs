//! What one compile gave. As a file it is gzip of: a line of JSON, nvcc's two streams, and the object.

use crate::units::GIB;
use flate2::{Compression, read::GzDecoder, write::GzEncoder};
use serde::{Deserialize, Serialize};
use std::{
    collections::BTreeMap,
    io::{Read, Write},
};

const LARGEST: u64 = 4 * GIB;

#[derive(Debug, PartialEq)]
pub struct Entry {
    pub object: Vec<u8>,
    messages: [Vec<u8>; 2],
    /// The paths that the messages mention, each with its place in the list of headers.
    paths: BTreeMap<usize, String>,
}

#[derive(Serialize, Deserialize)]
struct Header {
    /// The whole key, so that a file which has been given another entry's name is not taken for that entry.
    key: String,
    /// BLAKE3 of all that follows this line.
    digest: String,
    stdout_bytes: usize,
    stderr_bytes: usize,
    paths: BTreeMap<usize, String>,
}

impl Entry {
    pub fn new(object: Vec<u8>, stdout: Vec<u8>, stderr: Vec<u8>, paths: &[String]) -> Self {
        let messages = [stdout, stderr];
        let is_mentioned =
            |path: &String| messages.iter().any(|text| memchr::memmem::find(text, path.as_bytes()).is_some());
        let paths = paths.iter().cloned().enumerate().filter(|(_, path)| is_mentioned(path)).collect();
        Self { object, messages, paths }
    }

    /// nvcc's stdout and stderr, as a compile of the files at these `paths` would have written them.
    pub fn messages_for(&self, paths: &[String]) -> [Vec<u8>; 2] {
        self.messages.each_ref().map(|text| {
            let mut rest = text.as_slice();
            let mut moved = Vec::new();
            while let Some((first, after)) = rest.split_first() {
                let starts_a_word = moved
                    .last()
                    .is_none_or(|last: &u8| !last.is_ascii_alphanumeric() && !b"/._-".contains(last));
                let here =
                    self.paths.iter().filter(|(_, old)| starts_a_word && rest.starts_with(old.as_bytes()));
                match here.max_by_key(|(_, old)| old.len()).and_then(|(at, old)| Some((old, paths.get(*at)?)))
                {
                    Some((old, new)) => {
                        moved.extend(new.as_bytes());
                        rest = &rest[old.len()..];
                    }
                    None => {
                        moved.push(*first);
                        rest = after;
                    }
                }
            }
            moved
        })
    }

    pub(super) fn pack(&self, key: &str) -> anyhow::Result<Vec<u8>> {
        let [stdout, stderr] = &self.messages;
        let digest =
            blake3::Hasher::new().update(stdout).update(stderr).update(&self.object).finalize().to_string();
        let header = Header {
            key: key.into(),
            digest,
            stdout_bytes: stdout.len(),
            stderr_bytes: stderr.len(),
            paths: self.paths.clone(),
        };
        let mut packed = GzEncoder::new(Vec::new(), Compression::new(3));
        for part in [&serde_json::to_vec(&header)?, &b"\n".to_vec(), stdout, stderr, &self.object] {
            packed.write_all(part)?;
        }
        Ok(packed.finish()?)
    }

    /// Reads an entry back. Returns `None` if it is damaged in any way, or belongs to another key.
    pub(super) fn unpack(packed: impl Read, key: &str) -> Option<Self> {
        let mut bytes = Vec::new();
        GzDecoder::new(packed).take(LARGEST).read_to_end(&mut bytes).ok()?;
        let (line, body) = bytes.split_at(bytes.iter().position(|byte| *byte == b'\n')? + 1);
        let header: Header = serde_json::from_slice(line).ok()?;
        let (stdout, rest) = body.split_at_checked(header.stdout_bytes)?;
        let (stderr, object) = rest.split_at_checked(header.stderr_bytes)?;
        (header.key == key && header.digest == blake3::hash(body).to_string()).then(|| Self {
            object: object.into(),
            messages: [stdout.into(), stderr.into()],
            paths: header.paths,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;

    fn sample() -> Entry {
        let paths = ["a.cu", "/old/data.cu", "/old/unused.h"].map(String::from);
        Entry::new(
            b"object".into(),
            b"out\n".into(),
            b"a.cu(1): in /old/data.cu, not extra.cu\n".into(),
            &paths,
        )
    }

    #[test]
    fn format_1_opens_and_its_messages_follow_the_files() {
        let packed = include_bytes!("../../tests/fixtures/formats/cache-entry-v1.gz");
        let entry = Entry::unpack(&packed[..], "key").unwrap();
        assert_eq!(entry, sample());
        let [_, stderr] = entry.messages_for(&["/new/a.cu", "/new/data.cu", "x"].map(String::from));
        assert_eq!(String::from_utf8(stderr).unwrap(), "/new/a.cu(1): in /new/data.cu, not extra.cu\n");
        assert_eq!(Entry::unpack(&packed[..], "another key"), None);
    }

    proptest! {
        #![proptest_config(crate::testing::seeded())]

        #[test]
        fn damage_never_gives_another_entry(at: prop::sample::Index, flip in 1..=255u8, cuts: bool) {
            let mut packed = sample().pack("key").unwrap();
            prop_assert_eq!(Entry::unpack(&packed[..], "key"), Some(sample()));
            let at = at.index(packed.len());
            if cuts { packed.truncate(at) } else { packed[at] ^= flip }
            prop_assert!(Entry::unpack(&packed[..], "key").is_none_or(|entry| entry == sample()));
        }
    }
}
