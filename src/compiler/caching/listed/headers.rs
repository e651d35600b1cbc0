//! The files that a compile reads, from nvcc's own list of them.

use crate::compiler::caching::compile::{Compile, Word};
use anyhow::{Context, Result, bail};
use memchr::memmem;
use std::{
    fs::{self, Metadata},
    path::{Path, PathBuf},
    time::{Duration, SystemTime},
};

/// A file that uses one of these gives another object each time, or reads a file that no list names.
const UNCACHEABLE: &[&str] = &["__DATE__", "__TIME__", "__TIMESTAMP__", ".incbin", "#embed", "#import"];

pub struct Header {
    pub path: PathBuf,
    pub content: blake3::Hash,
    /// For each `__has_include` in this file, whether the file that it names exists. nvcc does not list
    /// a file that is only tested for, so the key needs these answers.
    pub answers: Vec<u8>,
    changed: SystemTime,
}

/// Every file that a compile reads, with the source first.
pub struct Headers(pub Vec<Header>);

impl Headers {
    pub fn read(listing: &[u8], compile: &Compile) -> Result<Self> {
        let paths = str::from_utf8(listing).ok().and_then(parse).filter(|paths| paths.len() > 1);
        let folders = search_folders(compile);
        let read = |path: PathBuf| {
            let bytes = fs::read(&path).context("a header that nvcc lists cannot be read")?;
            if let Some(word) = UNCACHEABLE.iter().find(|word| uses(&bytes, word)) {
                bail!("{} uses {word}", path.file_name().unwrap_or_default().display());
            }
            let beside = path.parent().map(Path::to_owned);
            let is_there =
                |name| u8::from(folders.iter().chain(&beside).any(|folder| folder.join(name).exists()));
            let answers = asked_for(&bytes).map(is_there).collect();
            Ok(Header {
                content: blake3::hash(&bytes),
                answers,
                changed: last_change(&path.metadata()?)?,
                path,
            })
        };
        paths
            .context("nvcc's list of headers is not understood")?
            .into_iter()
            .map(read)
            .collect::<Result<_>>()
            .map(Self)
    }

    pub fn paths(&self) -> Vec<String> {
        self.0.iter().map(|header| header.path.to_string_lossy().into_owned()).collect()
    }

    pub fn has_changed_since(&self, start: SystemTime) -> bool {
        self.0.iter().any(|header| header.changed >= start)
    }
}

/// nvcc writes one file to a line, after `TARGET :`, and escapes only spaces.
fn parse(listing: &str) -> Option<Vec<PathBuf>> {
    let (_, files) = listing.split_once(" : ")?;
    let rule = files.replace("\r\n", "\n").replace("\\\n", "\0");
    Some(rule.lines().next()?.split('\0').map(|line| line.trim().replace("\\ ", " ").into()).collect())
}

fn search_folders(compile: &Compile) -> Vec<PathBuf> {
    let named = compile
        .words
        .iter()
        .filter_map(|word| if let Word::Folder { path, .. } = word { Some(path.into()) } else { None });
    let variables = std::env::var_os("INCLUDE").into_iter();
    let by_variable = variables.flat_map(|list| std::env::split_paths(&list).collect::<Vec<_>>());
    named.chain(by_variable).collect()
}

/// Whether `word` stands alone, on a line that is not plainly a comment.
fn uses(text: &[u8], word: &str) -> bool {
    let continues =
        |byte: Option<&u8>| byte.is_some_and(|byte| byte.is_ascii_alphanumeric() || *byte == b'_');
    memmem::find_iter(text, word).any(|at| {
        let line = text[..at].rsplit(|byte| *byte == b'\n').next().unwrap_or_default().trim_ascii_start();
        !line.starts_with(b"//") && !continues(text.get(at + word.len()))
    })
}

fn asked_for(text: &[u8]) -> impl Iterator<Item = &str> {
    memmem::find_iter(text, "__has_include").filter_map(|at| {
        let question = text[at..].split(|byte| b")\n".contains(byte)).next()?;
        str::from_utf8(question).ok()?.split(['<', '>', '"']).nth(1)
    })
}

/// The latest time at which the file can have changed. Some filesystems keep only every second second.
fn last_change(file: &Metadata) -> Result<SystemTime> {
    Ok(file.modified()? + Duration::from_secs(2))
}

#[cfg(test)]
#[test]
fn reads_nvccs_list_and_finds_what_no_list_shows() {
    let listing = "my\\ a.o : a.cu \\\n    /usr/b.h \\\n    c\\ d.h\n\n/usr/b.h:\n";
    assert_eq!(parse(listing).unwrap(), ["a.cu", "/usr/b.h", "c d.h"].map(PathBuf::from));
    assert!(uses(b"f(__TIME__); // x", "__TIME__") && !uses(b" // __TIME__\n__TIME__S", "__TIME__"));
    let text = b"#if __has_include(<a/b.h>) || __has_include ( \"c.h\" )\n#ifdef __has_include\n#include <d>";
    assert_eq!(asked_for(text).collect::<Vec<_>>(), ["a/b.h", "c.h"]);
}
