//! Fat binaries: NVIDIA's container for one module's code in every form that it was compiled to.
//!
//! NVIDIA documents only the outer header. The rest was read off the output of nvcc 12 and 13, and
//! `tests/suites/check.sh` compares it with cuobjdump. All numbers are little-endian.
//!
//! ```text
//! fat binary   0: u32 magic   4: u16 version   6: u16 header size   8: u64 size of the entries
//! entry        0: u16 kind    4: u32 header size   8: u64 payload size   16: u32 compressed size
//!             28: u32 architecture   40: u64 flags   56: u64 uncompressed size
//! ```

use super::cubin;
use crate::{
    cuda::{
        arch::Variant,
        code::{Code, Form},
    },
    units::KIB,
    version::Version,
};
use anyhow::{Context, Result, bail, ensure};
use std::{
    hash::{DefaultHasher, Hash, Hasher},
    io::{BufRead, BufReader, Read, Seek, SeekFrom},
    ops::Range,
};

pub const MAGIC: [u8; 4] = 0xba55_ed50_u32.to_le_bytes();
const HEADER_BYTES: u64 = 16;
const ENTRY_HEADER_BYTES: u64 = 64;
const MAX_ENTRIES: usize = 1024;
pub const MAX_MODULES: usize = 200_000;

const KIND_PTX: u64 = 1;
const KIND_CUBIN: u64 = 2;
const KIND_LTO: u64 = 8;

const FLAG_LZ4: u64 = 0x2000;
const FLAG_ZSTD: u64 = 0x8000;
const FLAG_A_SUFFIX: u64 = 0x10_0000;
const FLAG_F_SUFFIX: u64 = 0x20_0000;

/// A payload with no function in it takes a few KiB. A larger one is not opened.
const LARGEST_EMPTY_PAYLOAD: u64 = 32 * KIB;
/// NVIDIA's device runtime has an entry of under 1 MiB for every architecture, whose sections are named after its source.
const DEVICE_RUNTIME_MIN_ENTRIES: usize = 6;
const DEVICE_RUNTIME_MAX_PAYLOAD: u64 = 2048 * KIB;
const DEVICE_RUNTIME_MARK: &[u8] = b"cuda_device_runtime_cu";

/// The code of one source file, or of one device link. The driver loads the one entry that suits the GPU best.
#[derive(Debug, Clone, PartialEq)]
pub struct Module {
    pub code: Vec<Code>,
    /// Targets that it was compiled for, and that have no function.
    pub empty_targets: Vec<Code>,
    /// The linker copies a module unchanged, so this finds an object's module again in a library.
    pub fingerprint: u64,
}

struct Entry {
    code: Code,
    flags: u64,
    payload: Range<u64>,
    uncompressed_bytes: u64,
}

/// Reads the fat binaries that lie one after another in `section`.
///
/// An entry with no function is not code. nvcc adds such a module to whatever it links, for its default target,
/// and a device link makes such an entry for each target that its objects lack.
pub fn read_section<R: Read + Seek>(
    reader: &mut R,
    section: Range<u64>,
    skips_device_runtime: bool,
) -> Result<Vec<Module>> {
    let mut modules = Vec::new();
    let mut position = section.start;
    for _ in 0..MAX_MODULES {
        position += padding(reader, position..section.end)?;
        if position == section.end {
            return Ok(modules);
        }
        let body = read_header(reader, position..section.end)
            .with_context(|| format!("the fat binary at byte {position} is damaged"))?;
        let entries = read_entries(reader, body.clone())
            .with_context(|| format!("the fat binary at byte {position} is damaged"))?;
        let module = module_of(reader, &entries)?;
        if !(module.code.is_empty() || (skips_device_runtime && is_device_runtime(reader, &entries)?)) {
            modules.push(module);
        }
        position = body.end;
    }
    bail!("it has more than {MAX_MODULES} modules, which is the limit")
}

/// Linkers put zeros between the sections that they join.
fn padding<R: Read + Seek>(reader: &mut R, range: Range<u64>) -> Result<u64> {
    reader.seek(SeekFrom::Start(range.start))?;
    let mut rest = BufReader::new(reader.take(range.end - range.start));
    let mut zeros = 0;
    loop {
        let bytes = rest.fill_buf()?;
        let leading = bytes.iter().take_while(|byte| **byte == 0).count();
        if leading == 0 {
            return Ok(zeros);
        }
        zeros += leading as u64;
        rest.consume(leading);
    }
}

/// Returns where the entries are.
fn read_header<R: Read + Seek>(reader: &mut R, range: Range<u64>) -> Result<Range<u64>> {
    let header = read_range(reader, first_part(&range, HEADER_BYTES)?)?;
    ensure!(header.starts_with(&MAGIC), "it does not begin as one");
    ensure!(number(&header[4..6]) == 1, "its version is not 1");
    let header_bytes = number(&header[6..8]).max(HEADER_BYTES);
    first_part(&(first_part(&range, header_bytes)?.end..range.end), number(&header[8..16]))
}

fn read_entries<R: Read + Seek>(reader: &mut R, mut rest: Range<u64>) -> Result<Vec<Entry>> {
    let mut entries = Vec::new();
    for _ in 0..=MAX_ENTRIES {
        if rest.is_empty() {
            return Ok(entries);
        }
        let header = read_range(reader, first_part(&rest, ENTRY_HEADER_BYTES)?)?;
        ensure!(number(&header[4..8]) >= ENTRY_HEADER_BYTES, "an entry's header is too short");
        rest.start = first_part(&rest, number(&header[4..8]))?.end;
        let padded = first_part(&rest, number(&header[8..16]))?;
        rest.start = padded.end;

        let form = match number(&header[0..2]) {
            KIND_CUBIN => Form::Machine,
            KIND_PTX => Form::Ptx,
            KIND_LTO => Form::Lto,
            // Other kinds accompany one of those, as the index of a library does.
            _ => continue,
        };
        let architecture = number(&header[28..32]) as u32;
        let flags = number(&header[40..48]);
        ensure!((10..1000).contains(&architecture), "an entry is for architecture {architecture}");
        let variant = match flags {
            _ if flags & FLAG_A_SUFFIX != 0 => Variant::Exact,
            _ if flags & FLAG_F_SUFFIX != 0 => Variant::Family,
            _ => Variant::Plain,
        };
        let (payload, uncompressed_bytes) = match flags & (FLAG_LZ4 | FLAG_ZSTD) {
            0 => (padded.clone(), padded.end - padded.start),
            _ => (first_part(&padded, number(&header[16..20]))?, number(&header[56..64])),
        };
        let code = Code { capability: Version::unpacked(architecture), variant, form };
        entries.push(Entry { code, flags, payload, uncompressed_bytes });
    }
    bail!("it has more than {MAX_ENTRIES} entries")
}

/// A payload that cannot be understood counts as having functions, since its header says that it is code.
fn has_functions<R: Read + Seek>(reader: &mut R, entry: &Entry) -> Result<bool> {
    Ok(match (entry.code.form, start_of_payload(reader, entry, LARGEST_EMPTY_PAYLOAD)?) {
        (Form::Machine, Some(bytes)) => !cubin::is_empty(&bytes),
        (Form::Ptx, Some(text)) => {
            [".entry", ".func"].iter().any(|word| memchr::memmem::find(&text, word.as_bytes()).is_some())
        }
        _ => true,
    })
}

fn is_device_runtime<R: Read + Seek>(reader: &mut R, entries: &[Entry]) -> Result<bool> {
    if entries.len() < DEVICE_RUNTIME_MIN_ENTRIES {
        return Ok(false);
    }
    let start = start_of_payload(reader, &entries[0], DEVICE_RUNTIME_MAX_PAYLOAD)?;
    Ok(start.is_some_and(|start| memchr::memmem::find(&start, DEVICE_RUNTIME_MARK).is_some()))
}

/// At least the first `LARGEST_EMPTY_PAYLOAD` bytes. `None` if the whole is over `max_bytes`, or cannot be unpacked.
fn start_of_payload<R: Read + Seek>(
    reader: &mut R,
    entry: &Entry,
    max_bytes: u64,
) -> Result<Option<Vec<u8>>> {
    if entry.uncompressed_bytes.max(entry.payload.end - entry.payload.start) > max_bytes {
        return Ok(None);
    }
    Ok(uncompressed(entry, read_range(reader, entry.payload.clone())?))
}

fn uncompressed(entry: &Entry, payload: Vec<u8>) -> Option<Vec<u8>> {
    if entry.flags & FLAG_LZ4 != 0 {
        lz4_flex::block::decompress(&payload, entry.uncompressed_bytes as usize).ok()
    } else if entry.flags & FLAG_ZSTD != 0 {
        let mut bytes = Vec::new();
        let decoder = ruzstd::decoding::StreamingDecoder::new(payload.as_slice()).ok()?;
        decoder.take(entry.uncompressed_bytes.min(LARGEST_EMPTY_PAYLOAD)).read_to_end(&mut bytes).ok()?;
        Some(bytes)
    } else {
        Some(payload)
    }
}

fn module_of<R: Read + Seek>(reader: &mut R, entries: &[Entry]) -> Result<Module> {
    let mut hasher = DefaultHasher::new();
    let mut code = Vec::new();
    let mut empty_targets = Vec::new();
    for entry in entries {
        (entry.code.to_string(), entry.payload.end - entry.payload.start).hash(&mut hasher);
        if has_functions(reader, entry)? {
            code.push(entry.code);
        } else {
            empty_targets.push(entry.code);
        }
    }
    code.sort();
    code.dedup();
    Ok(Module { code, empty_targets, fingerprint: hasher.finish() })
}

fn first_part(range: &Range<u64>, bytes: u64) -> Result<Range<u64>> {
    ensure!(bytes <= range.end - range.start, "it is cut short");
    Ok(range.start..range.start + bytes)
}

fn read_range<R: Read + Seek>(reader: &mut R, range: Range<u64>) -> Result<Vec<u8>> {
    let mut bytes = vec![0; (range.end - range.start) as usize];
    reader.seek(SeekFrom::Start(range.start))?;
    reader.read_exact(&mut bytes).context("it is cut short")?;
    Ok(bytes)
}

fn number(bytes: &[u8]) -> u64 {
    bytes.iter().rfold(0, |high, byte| high << 8 | u64::from(*byte))
}
