//! A copy of this program that runs in any image: it has this machine's own loader and C library beside it.

use crate::host::{files, processes};
use anyhow::{Context, Result, ensure};
use fs_err as fs;
use std::{
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
    process::Command,
};

/// The bundle's folder inside a claim's mount, and inside the runc wrapper's home. The hook knows these names too.
pub const FOLDER: &str = "lib";
pub const PROGRAM: &str = "buildprep";
pub const LOADER: &str = "ld.so";

/// Each file's name in the bundle, and where it is now.
fn parts() -> Result<Vec<(String, PathBuf)>> {
    let own = processes::own_program();
    let listing = Command::new(&own)
        .env_clear()
        .env("LD_TRACE_LOADED_OBJECTS", "1")
        .output()
        .context("cannot list buildprep's libraries")?;
    let part = |line: &str| {
        let (named, _) = line.trim().rsplit_once(" (0x")?;
        match named.split_once(" => ") {
            Some((name, path)) if !name.starts_with('/') => Some((name.to_owned(), path.into())),
            _ => named
                .split(" => ")
                .next()
                .filter(|path| path.starts_with('/'))
                .map(|path| (LOADER.to_owned(), path.into())),
        }
    };
    let mut parts: Vec<(String, PathBuf)> =
        String::from_utf8_lossy(&listing.stdout).lines().filter_map(part).collect();
    ensure!(parts.iter().any(|(name, _)| name == LOADER), "buildprep's own loader cannot be found");
    // It comes last, so that a bundle which has it is whole.
    parts.push((PROGRAM.into(), own));
    Ok(parts)
}

pub fn is_current(home: &Path) -> bool {
    fs::read(home.join(FOLDER).join(PROGRAM)).ok() == fs::read(processes::own_program()).ok()
}

pub fn exists(home: &Path) -> bool {
    home.join(FOLDER).join(PROGRAM).exists()
}

pub fn write(home: &Path) -> Result<()> {
    let folder = home.join(FOLDER);
    make_folder(&folder, 0o755)?;
    for (name, source) in parts()? {
        write_program(&folder.join(name), fs::read(source)?)?;
    }
    Ok(())
}

pub fn make_folder(path: &Path, mode: u32) -> Result<()> {
    fs::create_dir_all(path)?;
    Ok(fs::set_permissions(path, PermissionsExt::from_mode(mode))?)
}

/// It can be run from the moment that it is there.
pub fn write_program(path: &Path, content: impl AsRef<[u8]>) -> Result<()> {
    let staged = path.with_file_name(format!("{}{}", files::STAGED, std::process::id()));
    fs::write(&staged, content)?;
    fs::set_permissions(&staged, PermissionsExt::from_mode(0o755))?;
    Ok(fs::rename(staged, path)?)
}
