//! What the watching hook saw a compile do. `library/watch.c` writes these records, in the same binary's format.

use anyhow::{Context, Result};
use std::{fs::Metadata, os::unix::fs::MetadataExt};

const FIELDS: usize = 11;
const NANOSECONDS: u64 = 1_000_000_000;

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Kind {
    /// A process has begun, with the hook in it. The text is its executable, its path and its arguments.
    Started,
    /// A process is about to start that program.
    Starts,
    /// An executable or a library.
    Tool,
    Read,
    Written,
    Absent,
    Found,
    /// A path with a link in it, whose real path was asked for.
    Resolved,
    Listed,
    Variable,
    Calendar,
    /// A path that cannot be told, since it starts at an open folder.
    Unknown,
}

#[derive(Debug)]
pub struct Record<'a> {
    pub kind: Kind,
    pub pid: u64,
    pub text: &'a str,
    pub seen: Sighting,
}

/// A file as it was when the compile came to it. Times are in nanoseconds.
#[derive(Debug, Clone, Copy)]
pub struct Sighting {
    mode: u64,
    pub identity: (u64, u64),
    bytes: u64,
    links: u64,
    modified: u64,
    changed: u64,
    at: u64,
}

impl Sighting {
    pub fn is_file(&self) -> bool {
        self.mode as u32 & nix::libc::S_IFMT == nix::libc::S_IFREG
    }

    pub fn is_folder(&self) -> bool {
        self.mode as u32 & nix::libc::S_IFMT == nix::libc::S_IFDIR
    }

    /// Whether the file that is now at its path surely has the contents that the compile saw.
    pub fn is_still(&self, now: &Metadata) -> bool {
        let nanoseconds =
            |seconds: i64, part: i64| (seconds as u64).wrapping_mul(NANOSECONDS).wrapping_add(part as u64);
        // A second write within one step of the filesystem's clock would leave its times as they are.
        let step = if self.changed.is_multiple_of(NANOSECONDS) { 2 * NANOSECONDS } else { 0 };
        let was_fresh = self.modified.min(self.changed).saturating_add(step) >= self.at;
        // A new hard link changes the ctime, and not the contents.
        let is_untouched =
            nanoseconds(now.ctime(), now.ctime_nsec()) == self.changed || now.nlink() != self.links;
        (now.dev(), now.ino()) == self.identity
            && now.size() == self.bytes
            && nanoseconds(now.mtime(), now.mtime_nsec()) == self.modified
            && is_untouched
            && !was_fresh
    }
}

pub fn parse(mut bytes: &[u8]) -> Result<Vec<Record<'_>>> {
    let mut records = Vec::new();
    while !bytes.is_empty() {
        let (header, rest) = bytes.split_at_checked(FIELDS * 8).context("its trace is cut short")?;
        let field = |at: usize| u64::from_ne_bytes(header.as_chunks().0[at]);
        let [kind, pid, length, mode, device, inode, size, links, modified, changed, at] =
            std::array::from_fn(field);
        let (text, rest) = rest.split_at_checked(length as usize).context("its trace is cut short")?;
        records.push(Record {
            kind: kind_of(kind as u8),
            pid,
            text: str::from_utf8(text).ok().context("it names a file that is not UTF-8")?,
            seen: Sighting { mode, identity: (device, inode), bytes: size, links, modified, changed, at },
        });
        bytes = rest;
    }
    Ok(records)
}

fn kind_of(letter: u8) -> Kind {
    match letter {
        b'S' => Kind::Started,
        b'E' => Kind::Starts,
        b'T' => Kind::Tool,
        b'R' => Kind::Read,
        b'W' => Kind::Written,
        b'A' => Kind::Absent,
        b'F' => Kind::Found,
        b'P' => Kind::Resolved,
        b'D' => Kind::Listed,
        b'V' => Kind::Variable,
        b'C' => Kind::Calendar,
        _ => Kind::Unknown,
    }
}
