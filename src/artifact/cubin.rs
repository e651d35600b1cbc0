//! Cubins: the ELF files that hold machine code for one architecture.

use crate::{
    cuda::{
        arch::Variant,
        code::{Code, Form},
    },
    version::Version,
};
use object::{Endianness, Object, ObjectSection, ReadRef, read::elf::ElfFile64};

const EM_CUDA: [u8; 2] = 190_u16.to_le_bytes();
/// In this version of the header, from CUDA 12.8 on, the architecture moved up by a byte.
const SECOND_LAYOUT_ABI: u8 = 8;
/// From CUDA 13 on, this attribute in `.nv.compat` marks the `a` suffix. Before, a flag in the header did.
const A_SUFFIX_ATTRIBUTE: [u8; 4] = [2, 9, 1, 0];

/// Whether `bytes` are a cubin with no function in it. Each function has a `.text` section of its own.
pub fn is_empty(bytes: &[u8]) -> bool {
    let Ok(file) = ElfFile64::<Endianness>::parse(bytes) else { return false };
    !file.sections().any(|section| section.name().is_ok_and(|name| name.starts_with(".text")))
}

/// What a cubin that stands alone is compiled for, or `None` if `data` is no cubin.
pub fn code_of<'a>(data: impl ReadRef<'a>) -> Option<Code> {
    let header = data.read_bytes_at(0, 64).ok()?;
    if header[18..20] != EM_CUDA {
        return None;
    }
    let file = ElfFile64::<Endianness, _>::parse(data).ok()?;
    let abi = header[8];
    let flags = &header[48..52];
    let (architecture, has_flag) =
        if abi >= SECOND_LAYOUT_ABI { (flags[1], flags[0] & 8 != 0) } else { (flags[0], flags[1] & 8 != 0) };
    let attributes = file.section_by_name(".nv.compat").and_then(|section| section.data().ok());
    let has_attribute = attributes.unwrap_or_default().as_chunks().0.contains(&A_SUFFIX_ATTRIBUTE);
    let variant = if has_flag || has_attribute { Variant::Exact } else { Variant::Plain };
    Some(Code { capability: Version::unpacked(architecture.into()), variant, form: Form::Machine })
}
