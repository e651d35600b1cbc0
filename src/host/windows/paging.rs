//! Pagefiles: the live ones through the native API, and the setting that is read at boot.
#![allow(unsafe_code)]

use super::{registry, security, sys::wide};
use crate::host::{SwapArea, SwapKind};
use anyhow::{Context, Result, bail};
use std::ptr::null_mut;
use windows_sys::{
    Wdk::System::SystemInformation::NtQuerySystemInformation,
    Win32::Foundation::{STATUS_INVALID_INFO_CLASS, STATUS_PRIVILEGE_NOT_HELD, UNICODE_STRING},
};

const KEY: &str = r"SYSTEM\CurrentControlSet\Control\Session Manager\Memory Management";
const PAGE: u64 = 4096;
/// SystemPageFileInformationEx, which adds the two bounds to SystemPageFileInformation.
const WITH_BOUNDS: i32 = 144;
const WITHOUT_BOUNDS: i32 = 18;

#[link(name = "ntdll")]
unsafe extern "system" {
    fn NtCreatePagingFile(name: *const UNICODE_STRING, min: *const u64, max: *const u64, flags: u32) -> i32;
}

/// Sizes are in bytes.
pub struct Active {
    pub path: String,
    pub size: u64,
    pub used: u64,
    pub minimum: u64,
    pub maximum: u64,
}

pub fn active() -> Result<Vec<Active>> {
    let mut words = vec![0_u64; 8 << 10];
    for class in [WITH_BOUNDS, WITHOUT_BOUNDS] {
        let size = size_of_val(words.as_slice()) as u32;
        // SAFETY: the buffer is aligned for the answer, and has the size given.
        match unsafe { NtQuerySystemInformation(class, words.as_mut_ptr().cast(), size, null_mut()) } {
            0 => {
                let bytes: Vec<u8> = words.iter().flat_map(|word| word.to_ne_bytes()).collect();
                return parse(&bytes, words.as_ptr().addr(), class == WITH_BOUNDS)
                    .context("cannot make sense of Windows' list of pagefiles");
            }
            STATUS_INVALID_INFO_CLASS => {}
            status => bail!("cannot list the pagefiles (status {status:#010X})"),
        }
    }
    Ok(Vec::new())
}

/// Each entry is: the offset of the next, the size, the use and the peak in pages; a name, as a
/// length and a pointer into the buffer at `address`; and then the bounds, in pages.
fn parse(bytes: &[u8], address: usize, has_bounds: bool) -> Option<Vec<Active>> {
    let mut files = Vec::new();
    let mut entry = bytes;
    loop {
        let number = |at: usize| Some(u32::from_le_bytes(*entry.get(at..)?.first_chunk()?));
        let in_bytes = |at| Some(u64::from(number(at)?) * PAGE);
        let name_length = number(16)? as usize & 0xffff;
        if name_length > 0 {
            let start = usize::from_le_bytes(*entry.get(24..)?.first_chunk()?).checked_sub(address)?;
            let units = bytes.get(start..start + name_length)?.as_chunks().0;
            let name =
                String::from_utf16_lossy(&units.iter().copied().map(u16::from_le_bytes).collect::<Vec<_>>());
            files.push(Active {
                path: name.trim_start_matches(r"\??\").into(),
                size: in_bytes(4)?,
                used: in_bytes(8)?,
                minimum: in_bytes(if has_bounds { 32 } else { 4 })?,
                maximum: in_bytes(if has_bounds { 36 } else { 4 })?,
            });
        }
        match number(0)? {
            0 => return Some(files),
            next => entry = entry.get(next as usize..)?,
        }
    }
}

pub fn swap_areas() -> Result<Vec<SwapArea>> {
    let area = |file: Active| SwapArea {
        path: file.path.into(),
        kind: SwapKind::File,
        size_bytes: file.size,
        used_bytes: file.used,
        priority: None,
    };
    Ok(active()?.into_iter().map(area).collect())
}

/// Creates or grows a pagefile, and returns the kernel's own status: Win32's errors merge several.
pub fn create(path: &str, minimum: u64, maximum: u64) -> u32 {
    if security::enable_privilege("SeCreatePagefilePrivilege").is_err() {
        return STATUS_PRIVILEGE_NOT_HELD as u32;
    }
    let mut units = wide(format!(r"\??\{path}"));
    let bytes = units.len() as u16 * 2;
    let name = UNICODE_STRING { Length: bytes - 2, MaximumLength: bytes, Buffer: units.as_mut_ptr() };
    // SAFETY: the name and both sizes outlive the call, which only reads them.
    unsafe { NtCreatePagingFile(&name, &minimum, &maximum, 0) as u32 }
}

pub fn boot_setting() -> Result<Vec<String>> {
    registry::texts(KEY, "PagingFiles").context("cannot read PagingFiles in the registry")
}

pub fn set_boot_setting(entries: &[String]) -> Result<()> {
    registry::set_texts(KEY, "PagingFiles", entries).context("cannot write PagingFiles in the registry")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_the_kernels_layout() {
        #[repr(C)]
        struct Entry([u32; 4], UNICODE_STRING, [u32; 2]);
        let name: Vec<u8> = r"\??\D:\pagefile.sys".encode_utf16().flat_map(u16::to_le_bytes).collect();
        let mut bytes = [0_u32, 512, 3, 9, name.len() as u32, 0].map(u32::to_le_bytes).concat();
        bytes.extend((1000 + size_of::<Entry>()).to_le_bytes());
        bytes.extend([256_u32, 1024].map(u32::to_le_bytes).concat());
        bytes.extend(name);

        let [file] = &parse(&bytes, 1000, true).unwrap()[..] else { panic!() };
        assert_eq!((file.path.as_str(), file.used), (r"D:\pagefile.sys", 3 * PAGE));
        assert_eq!([file.minimum, file.size, file.maximum], [1 << 20, 2 << 20, 4 << 20]);
        assert!(parse(&[0; 64], 1000, true).unwrap().is_empty());
        assert!(parse(&bytes, 2000, true).is_none());
    }
}
