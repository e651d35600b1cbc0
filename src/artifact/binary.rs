//! Finds the fat binaries in one ELF, PE or COFF file, or in an archive of them.

use super::{
    cubin,
    fatbin::{self, MAX_MODULES, Module},
};
use crate::cuda::code::{Code, Form};
use anyhow::{Context, Result, ensure};
use object::{FileKind, Object, ObjectKind, ObjectSection, ReadCache, ReadRef, read::archive::ArchiveFile};
use std::{
    collections::BTreeSet,
    io::{Read, Seek, SeekFrom},
    ops::Range,
};

/// The starts of the sections' names, since PE cuts a name to eight bytes.
const LOADABLE_SECTION: &[u8] = b".nv_fatb";
const RELOCATABLE_SECTION: &[u8] = b"__nv_rel";

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Kind {
    /// What a compile writes: an object, a cubin or a bare fat binary.
    Object,
    Archive,
    /// A shared library or a program.
    Linked,
}

#[derive(Debug, Clone)]
pub struct Binary {
    pub name: String,
    pub kind: Kind,
    pub modules: Vec<Module>,
}

/// Where a file's GPU code is.
#[derive(Default)]
struct Layout {
    loadable: Vec<Range<u64>>,
    /// Code that was compiled with `-rdc`, and has yet to be linked.
    relocatable: Vec<Range<u64>>,
    cubins: Vec<Code>,
}

/// Whether a file of that name and with those first bytes may be one that `Binary::read` knows.
pub fn is_likely(name: &str, start: &[u8]) -> bool {
    let signatures: [&[u8]; 5] = [b"\x7fELF", b"MZ", b"!<arch>\n", b"!<thin>\n", &fatbin::MAGIC];
    signatures.iter().any(|signature| start.starts_with(signature)) || is_named_as_object(name)
}

fn is_named_as_object(name: &str) -> bool {
    name.ends_with(".obj") || name.ends_with(".o")
}

impl Binary {
    /// Returns `None` for a file of another type.
    pub fn read<R: Read + Seek>(name: &str, reader: &mut R) -> Result<Option<Self>> {
        let length = reader.seek(SeekFrom::End(0))?;
        let Some((kind, layout)) = locate(name, &ReadCache::new(&mut *reader), length)? else {
            return Ok(None);
        };
        let sections = || layout.loadable.iter().chain(&layout.relocatable);
        ensure!(sections().all(|section| section.end <= length), "it is cut short");
        // Sections that overlap could have the same bytes read many thousands of times.
        let total = sections().fold(0, |sum: u64, section| sum.saturating_add(section.end - section.start));
        ensure!(total <= length, "its sections overlap");

        let mut modules = read_sections(reader, &layout.loadable, false)?;
        // libcudadevrt serves every GPU, and would hide that the code that it was linked into does not.
        let relocatable = read_sections(reader, &layout.relocatable, kind == Kind::Linked)?;
        let relocatable = if kind == Kind::Linked { after_link(relocatable) } else { relocatable };
        modules.extend(relocatable);
        modules.extend(layout.cubins.into_iter().map(|code| Module {
            code: vec![code],
            empty_targets: Vec::new(),
            fingerprint: 0,
        }));
        Ok(Some(Self { name: name.into(), kind, modules }))
    }

    pub fn code(&self) -> BTreeSet<Code> {
        self.modules.iter().flat_map(|module| module.code.iter().copied()).collect()
    }
}

fn read_sections<R: Read + Seek>(
    reader: &mut R,
    sections: &[Range<u64>],
    skips_device_runtime: bool,
) -> Result<Vec<Module>> {
    let mut modules = Vec::new();
    for section in sections {
        modules.extend(fatbin::read_section(reader, section.clone(), skips_device_runtime)?);
        ensure!(modules.len() <= MAX_MODULES, "it has more than {MAX_MODULES} modules, which is the limit");
    }
    Ok(modules)
}

/// A linked file keeps the relocatable modules that went into it. The driver can link them at load time,
/// from machine code or from PTX, but it cannot finish link-time optimisation.
fn after_link(mut relocatable: Vec<Module>) -> Vec<Module> {
    for module in &mut relocatable {
        module.code.retain(|code| code.form != Form::Lto);
    }
    relocatable.retain(|module| !module.code.is_empty());
    relocatable
}

fn locate<R: Read + Seek>(name: &str, data: &ReadCache<R>, length: u64) -> Result<Option<(Kind, Layout)>> {
    let mut layout = Layout::default();
    let start = data.read_bytes_at(0, length.min(4)).unwrap_or_default();
    if start == fatbin::MAGIC {
        layout.loadable.push(0..length);
        return Ok(Some((Kind::Object, layout)));
    }
    let kind = match FileKind::parse(data) {
        Ok(FileKind::Archive) => {
            layout.add_archive(data)?;
            Kind::Archive
        }
        Ok(FileKind::Elf32 | FileKind::Elf64 | FileKind::Pe32 | FileKind::Pe64) => {
            layout.add_file(data, 0)?
        }
        // COFF has no signature, so other files can begin as one does.
        Ok(FileKind::Coff | FileKind::CoffBig) if is_named_as_object(name) => layout.add_file(data, 0)?,
        _ => return Ok(None),
    };
    Ok(Some((kind, layout)))
}

impl Layout {
    fn add_archive<R: Read + Seek>(&mut self, data: &ReadCache<R>) -> Result<()> {
        let archive = ArchiveFile::parse(data)?;
        ensure!(!archive.is_thin(), "it is a thin archive, which only names its objects");
        for member in archive.members() {
            let member = member?;
            let (offset, size) = member.file_range();
            ensure!(data.len().is_ok_and(|length| offset.saturating_add(size) <= length), "it is cut short");
            let content = data.range(offset, size);
            let is_object = |kind| matches!(kind, FileKind::Elf64 | FileKind::Coff | FileKind::CoffBig);
            if FileKind::parse(content).is_ok_and(is_object) {
                self.add_file(content, offset)
                    .with_context(|| format!("in {}", String::from_utf8_lossy(member.name())))?;
            }
        }
        Ok(())
    }

    /// `offset` is where `data` begins in the whole file.
    fn add_file<'a>(&mut self, data: impl ReadRef<'a>, offset: u64) -> Result<Kind> {
        let file = object::File::parse(data)?;
        if let Some(code) = cubin::code_of(data)
            && file.format() == object::BinaryFormat::Elf
        {
            self.cubins.push(code);
            return Ok(Kind::Object);
        }
        for section in file.sections() {
            // A file of debugging symbols lists the sections, and has no content for them.
            let Some((start, size)) = section.file_range() else { continue };
            let start = offset.saturating_add(start);
            let name = section.name_bytes()?;
            let range = start..start.saturating_add(size);
            if name.starts_with(LOADABLE_SECTION) {
                self.loadable.push(range);
            } else if name.starts_with(RELOCATABLE_SECTION) {
                self.relocatable.push(range);
            }
        }
        Ok(if file.kind() == ObjectKind::Relocatable { Kind::Object } else { Kind::Linked })
    }
}
