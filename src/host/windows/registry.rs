//! Values under HKEY_LOCAL_MACHINE.

use crate::host::files::absent_is_none;
use std::io;
use windows_registry::{LOCAL_MACHINE, Value};

fn read(key: &str, name: &str) -> windows_registry::Result<Value> {
    LOCAL_MACHINE.open(key)?.get_value(name)
}

pub fn has_value(key: &str, name: &str) -> bool {
    read(key, name).is_ok()
}

/// A list of texts, or a single one. A missing value is an empty list.
pub fn texts(key: &str, name: &str) -> io::Result<Vec<String>> {
    let mut texts = absent_is_none(read(key, name).and_then(Vec::<String>::try_from))?.unwrap_or_default();
    texts.retain(|text| !text.is_empty());
    Ok(texts)
}

pub fn set_texts(key: &str, name: &str, texts: &[String]) -> io::Result<()> {
    let texts: Vec<&str> = texts.iter().map(String::as_str).collect();
    Ok(LOCAL_MACHINE.create(key)?.set_multi_string(name, &texts)?)
}
