//! Values under HKEY_LOCAL_MACHINE.
#![allow(unsafe_code)]

use super::sys::wide;
use crate::host::files::absent_is_none;
use std::{io, ptr::null_mut};
use windows_sys::Win32::System::Registry::*;

fn check(status: u32) -> io::Result<()> {
    if status == 0 { Ok(()) } else { Err(io::Error::from_raw_os_error(status as i32)) }
}

fn read(key: &str, name: &str, kinds: u32) -> io::Result<Vec<u16>> {
    let (key, name, mut units) = (wide(key), wide(name), vec![0_u16; 32 << 10]);
    let (buffer, mut bytes) = (units.as_mut_ptr().cast(), units.len() as u32 * 2);
    // SAFETY: the names end in NUL, and the buffer has the size given.
    check(unsafe {
        RegGetValueW(HKEY_LOCAL_MACHINE, key.as_ptr(), name.as_ptr(), kinds, null_mut(), buffer, &mut bytes)
    })?;
    units.truncate(bytes as usize / 2);
    Ok(units)
}

pub fn has_value(key: &str, name: &str) -> bool {
    read(key, name, RRF_RT_ANY).is_ok()
}

/// A list of texts, or a single one. A missing value is an empty list.
pub fn texts(key: &str, name: &str) -> io::Result<Vec<String>> {
    let units = absent_is_none(read(key, name, RRF_RT_REG_SZ | RRF_RT_REG_MULTI_SZ))?.unwrap_or_default();
    Ok(units.split(|unit| *unit == 0).filter(|text| !text.is_empty()).map(String::from_utf16_lossy).collect())
}

pub fn set_texts(key: &str, name: &str, texts: &[String]) -> io::Result<()> {
    let (key, name) = (wide(key), wide(name));
    let units: Vec<u16> = texts.iter().flat_map(wide).chain([0]).collect();
    let (data, bytes) = (units.as_ptr().cast(), units.len() as u32 * 2);
    // SAFETY: the names end in NUL, and the data has the size given.
    check(unsafe {
        RegSetKeyValueW(HKEY_LOCAL_MACHINE, key.as_ptr(), name.as_ptr(), REG_MULTI_SZ, data, bytes)
    })
}
