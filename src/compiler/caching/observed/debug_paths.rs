//! Makes an object's debug information name this build's folders, so that a debugger finds the sources.
//!
//! The paths are in two sections of strings, which all else refers to through relocations. The new paths are added
//! to the end of those sections, and the relocations are pointed at them.

use crate::compiler::caching::moves::Moves;
use object::{
    LittleEndian as Le, Object, ObjectSection, elf,
    read::elf::{ElfFile64, ElfSection64, SectionHeader},
};
use std::collections::HashMap;

const STRING_SECTIONS: [&str; 2] = [".debug_str", ".debug_line_str"];
/// Offsets within ELF's 64-bit records.
const HEADER_BYTES: usize = 64;
const HEADER_OFFSET: usize = 24;
const HEADER_SIZE: usize = 32;
const RECORD_BYTES: usize = 24;
const SYMBOL_VALUE: usize = 8;
const RELOCATION_ADDEND: usize = 16;

/// A part of an object whose paths `relocate` does not change.
pub struct Part<'a> {
    /// `None` if it is compressed.
    pub bytes: Option<&'a [u8]>,
    pub is_for_debuggers: bool,
}

pub fn parts_that_stay(object: &[u8]) -> Vec<Part<'_>> {
    let Ok(file) = ElfFile64::<Le>::parse(object) else {
        return vec![Part { bytes: Some(object), is_for_debuggers: false }];
    };
    let stays = file.sections().filter(|section| !holds_strings(section, &file));
    let part = |section: ElfSection64<'_, '_, Le>| {
        let range =
            section.file_range().map_or(0..0, |(start, length)| start as usize..(start + length) as usize);
        let is_for_debuggers = section.name().is_ok_and(|name| name.contains("debug_"));
        Part { bytes: object.get(range).filter(|_| !is_compressed(&section)), is_for_debuggers }
    };
    stays.map(part).collect()
}

fn is_compressed(section: &ElfSection64<Le>) -> bool {
    section.compressed_file_range().is_ok_and(|range| range.format != object::CompressionFormat::None)
}

fn holds_strings(section: &ElfSection64<Le>, file: &ElfFile64<Le>) -> bool {
    let is_for_the_host =
        matches!(file.architecture(), object::Architecture::X86_64 | object::Architecture::Aarch64);
    is_for_the_host
        && section.name().is_ok_and(|name| STRING_SECTIONS.contains(&name))
        && !is_compressed(section)
}

pub fn relocate(object: &mut Vec<u8>, moves: &Moves) {
    let Some(Edits { added, numbers }) = edits(object, moves) else { return };
    object.extend(added);
    for (at, number) in numbers {
        object[at..at + 8].copy_from_slice(&number.to_le_bytes());
    }
}

#[derive(Default)]
struct Edits {
    /// What goes at the end of the file.
    added: Vec<u8>,
    /// Each offset in the file with the number to write there.
    numbers: Vec<(usize, u64)>,
}

fn edits(object: &[u8], moves: &Moves) -> Option<Edits> {
    let file = ElfFile64::<Le>::parse(object).ok()?;
    let mut edits = Edits::default();
    // By the section's index and the string's old offset.
    let mut new_offsets = HashMap::new();
    let mut changed_sections = Vec::new();
    for section in file.sections().filter(|section| holds_strings(section, &file)) {
        let old = section.data().ok()?;
        // With torch's headers `.debug_str` has megabytes of names, and gcc puts no path among them.
        if !moves.change(old) {
            continue;
        }
        changed_sections.push(section.index().0);
        let start = edits.added.len();
        edits.added.extend(old);
        let mut offset = 0;
        for string in old.split_inclusive(|byte| *byte == 0) {
            // clang names a lambda's type after the path of its source.
            if string.starts_with(b"/") || memchr::memmem::find(string, b" at /").is_some() {
                new_offsets.insert((section.index().0, offset), (edits.added.len() - start) as u64);
                edits.added.extend(moves.in_text(string));
            }
            offset += string.len() as u64;
        }
        let header = file.elf_header().e_shoff.get(Le) as usize + section.index().0 * HEADER_BYTES;
        edits.numbers.push((header + HEADER_OFFSET, (object.len() + start) as u64));
        edits.numbers.push((header + HEADER_SIZE, (edits.added.len() - start) as u64));
    }

    let symbols = file.elf_symbol_table();
    let symbols_start = file.elf_section_table().section(symbols.section()).ok()?.sh_offset(Le) as usize;
    let section_of = |at: usize| {
        Some(symbols.symbol_section(Le, symbols.symbols().get(at)?, object::SymbolIndex(at)).ok()??.0)
    };
    // For each symbol, the changed section that it stands for as a whole.
    let mut section_by_symbol = vec![None; symbols.len()];
    for (at, symbol) in symbols.symbols().iter().enumerate() {
        let Some(section) = section_of(at).filter(|section| changed_sections.contains(section)) else {
            continue;
        };
        if symbol.st_type() == elf::STT_SECTION {
            section_by_symbol[at] = Some(section);
        } else if let Some(new) = new_offsets.get(&(section, symbol.st_value.get(Le))) {
            edits.numbers.push((symbols_start + at * RECORD_BYTES + SYMBOL_VALUE, *new));
        }
    }
    for header in file.elf_section_table().iter() {
        let Some((relocations, _)) = header.rela(Le, object).ok()? else { continue };
        for (at, relocation) in relocations.iter().enumerate() {
            if let Some(Some(section)) = section_by_symbol.get(relocation.r_sym(Le, false) as usize)
                && let Some(new) = new_offsets.get(&(*section, relocation.r_addend.get(Le) as u64))
            {
                edits
                    .numbers
                    .push((header.sh_offset(Le) as usize + at * RECORD_BYTES + RELOCATION_ADDEND, *new));
            }
        }
    }
    Some(edits)
}
