//! Intercepts ninja on Windows. Builds start programs there without a shell, so no script will do. A
//! copy of buildprep goes by ninja's name instead, beside a file that names the real ninja.

use crate::{
    compiler::call::is_named,
    host::{caller, files},
};
use anyhow::{Context, Result};
use std::{
    env, fs,
    path::{self, Path, PathBuf},
};

const REAL: &str = "real-ninja.txt";

/// Writes the copy, and returns the folder to put on PATH. After the run the copy stays, and only passes calls on.
pub fn write(home: &Path) -> Result<PathBuf> {
    let own = env::current_exe()?;
    let real = path::absolute(caller::which("ninja").context("no ninja")?)?;
    // A copy must speak the protocol of the buildprep that made it.
    let digest = blake3::hash(format!("{own:?} {:?} {real:?}", own.metadata()?.modified()?).as_bytes());
    let folder = path::absolute(home.join("wrappers").join(&digest.to_hex()[..16]))?;
    if !folder.join("ninja.exe").is_file() {
        files::write_atomically(&folder.join(REAL), real.to_str().context("not UTF-8")?)?;
        files::write_for(files::Readers::ByUmask, &folder.join("ninja.exe"), fs::read(own)?)?;
    }
    Ok(folder)
}

/// If this process is the copy named ninja, returns the real one.
pub fn real_ninja() -> Option<PathBuf> {
    let own = env::current_exe().ok().filter(|own| is_named(own.as_os_str(), "ninja"))?;
    fs::read_to_string(own.with_file_name(REAL)).ok().map(PathBuf::from)
}
