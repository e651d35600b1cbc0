//! What differs when the host compiler is MSVC. Whatever is not known here to be safe bypasses the cache.

use crate::{cache::Ingredients, host::caller};
use anyhow::{Context, Result, bail};
use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
};

/// cl's options that change nothing but the object and the messages, without their `/` or `-`.
const SAFE: &[&str] = &[
    "MD",
    "MDd",
    "MT",
    "MTd",
    "GR",
    "GR-",
    "GS",
    "GS-",
    "Gy",
    "Gy-",
    "Gw",
    "Gw-",
    "GF",
    "Gd",
    "J",
    "FS",
    "TP",
    "w",
    "bigobj",
    "nologo",
    "permissive",
    "permissive-",
    "sdl",
    "sdl-",
    "utf-8",
    "openmp",
];
/// Prefixes of cl's options that are safe with any ending.
const SAFE_STARTS: &[&str] = &[
    "D",
    "U",
    "O",
    "W",
    "wd",
    "we",
    "EH",
    "RTC",
    "Zc:",
    "Zm",
    "std:",
    "fp:",
    "arch:",
    "guard:",
    "openmp:",
    "diagnostics:",
    "external:W",
    "source-charset:",
    "execution-charset:",
];

pub fn check(word: &str) -> Result<()> {
    if !is_safe(word) {
        bail!("it has the host compiler's option {:.40}", word.split('=').next().unwrap_or(""));
    }
    Ok(())
}

/// A compile with debug information bypasses the cache here.
pub fn hide_debug_paths(_: &[&str]) -> bool {
    false
}

fn is_safe(word: &str) -> bool {
    word.strip_prefix(['/', '-'])
        .is_some_and(|name| SAFE.contains(&name) || SAFE_STARTS.iter().any(|start| name.starts_with(start)))
}

pub fn check_surroundings(asks_for_debug: bool) -> Result<()> {
    if asks_for_debug {
        bail!("MSVC writes its debug information to a file of its own");
    }
    match ["CL", "_CL_"].into_iter().find(|name| caller::var(name).is_some()) {
        Some(name) => bail!("the variable {name} gives MSVC options"),
        None => Ok(()),
    }
}

pub fn digest_of_cl(cl: &Path) -> Result<blake3::Hash> {
    let cl = caller::which(&cl.to_string_lossy()).context("cl cannot be found")?;
    let mut key = Ingredients::default();
    add_files(parts_of_cl(cl.parent().unwrap_or(&cl)), &mut key)?;
    Ok(key.digest())
}

/// The driver, the front ends for C and C++, and the back end.
fn parts_of_cl(folder: &Path) -> [PathBuf; 4] {
    ["cl.exe", "c1.dll", "c1xx.dll", "c2.dll"].map(|name| folder.join(name))
}

fn add_files(tools: impl IntoIterator<Item = PathBuf>, key: &mut Ingredients) -> Result<()> {
    for tool in tools {
        let name = tool.file_name().unwrap_or_default().display();
        key.add(Ingredients::of_file(&tool).with_context(|| format!("{name} cannot be read"))?.as_bytes());
    }
    Ok(())
}

/// Adds each option in nvcc's dry run, and the contents of every tool. Its steps are quoted for cmd,
/// so the tools are taken from their folders and not from the steps.
pub fn add_tools(dry_run: &str, key: &mut Ingredients) -> Result<()> {
    let mut settings = BTreeMap::new();
    for step in dry_run.lines().filter_map(|line| line.strip_prefix("#$ ")) {
        match step.split_once('=').filter(|(name, _)| !name.contains([' ', '"'])) {
            Some((name, value)) => _ = settings.insert(name, value.trim()),
            // Paths are quoted, and hold folders and temporary names. A whole step may be quoted too.
            None => {
                let step = step.replacen("\"\"", "\"", 1);
                for word in step.split('"').step_by(2).flat_map(str::split_whitespace) {
                    if word.starts_with(['-', '/']) && !word.contains("tmpxft") {
                        key.add(word);
                    }
                }
            }
        }
    }
    let setting = |name| settings.get(name).map(Path::new).context("nvcc's dry run names no toolkit");
    // The value of this option is cl's own folder, followed by `../` steps up to Visual Studio's, which are cut off.
    let (_, upwards) = dry_run.split_once("--compiler_bindir \"").context("nvcc's dry run names no MSVC")?;
    let msvc = Path::new(upwards.split('"').next().unwrap_or_default().trim_end_matches(['/', '.']));

    let here = setting("_HERE_")?;
    let own = ["nvcc.exe", "nvcc.profile", "cudafe++.exe", "ptxas.exe", "fatbinary.exe"]
        .map(|name| here.join(name));
    let mut libraries: Vec<PathBuf> =
        setting("NVVMIR_LIBRARY_DIR")?.read_dir()?.flatten().map(|entry| entry.path()).collect();
    libraries.sort();
    let cicc = setting("CICC_PATH")?.join("cicc.exe");
    add_files(own.into_iter().chain(libraries).chain([cicc]).chain(parts_of_cl(msvc)), key)
}

#[cfg(test)]
#[test]
fn options_that_read_or_write_other_files_are_not_safe() {
    for word in ["/MD", "-MD", "/wd4819", "/EHsc", "/Zc:__cplusplus", "/O2", "/std:c++17", "-Ob2", "/bigobj"]
    {
        assert!(is_safe(word), "{word}");
    }
    for word in
        ["/Zi", "/Z7", "/Yupch.h", "/FIa.h", "/Fa", "/GL", "/clr", "/Iinclude", "/MP", "@more.rsp", "a.cpp"]
    {
        assert!(!is_safe(word), "{word}");
    }
}
