//! The variables that bring each build system to call the wrapper, with no edit to the project.

use super::ninja_copy;
use crate::{
    compiler::{
        call::{COORDINATOR_VARIABLE, is_named},
        config::WrapperConfig,
        trim::Trim,
    },
    host::caller,
    text::join,
};
use anyhow::{Context, Result};
use std::{ffi::OsString, path::Path};

pub const NVCC_WORD: &str = "__nvcc";
/// These come before the tag, in CMake's launcher and where the nvcc is the one that torch would find by itself.
pub const CMAKE_TAG_PREFIX: &str = "cmake_";
pub const TORCH_TAG_PREFIX: &str = "torch_";

pub fn variables(config: &WrapperConfig, address: &str) -> Result<Vec<(String, String)>> {
    let for_cmake =
        launcher(CMAKE_TAG_PREFIX, config)?.into_iter().chain(caller::var("CMAKE_CUDA_COMPILER_LAUNCHER"));
    let mut variables = vec![
        (COORDINATOR_VARIABLE, address.to_owned()),
        ("CMAKE_CUDA_COMPILER_LAUNCHER", join(for_cmake, ";")),
    ];
    // A launcher of the user's own is most often another cache.
    for name in ["CMAKE_C_COMPILER_LAUNCHER", "CMAKE_CXX_COMPILER_LAUNCHER"] {
        if config.cache.is_some() && caller::var(name).is_none() {
            variables.push((name, join(launcher("", config)?, ";")));
        }
    }
    // With no toolkit in sight, a build that brings its own must be left to find it.
    if let Some(found) = config.nvcc.as_deref().and_then(Path::to_str) {
        let (prefix, nvcc) =
            caller::var("PYTORCH_NVCC").map_or((TORCH_TAG_PREFIX, quoted(found)), |own| ("", own));
        variables.push(("PYTORCH_NVCC", format!("{} {nvcc}", launcher_for_ninja(prefix, config)?)));
    }
    // CMake remembers where it found ninja, so the copy goes in a folder that lasts if there is one.
    let mut homes = config.lasting_folder.iter().chain([&config.scratch_folder]);
    if let Some(folder) = homes.find_map(|home| ninja_copy::write(home).ok()) {
        let path = std::env::join_paths([folder].into_iter().chain(caller::search_path()));
        variables.extend(path.ok().and_then(|path| Some(("PATH", path.into_string().ok()?))));
    }
    Ok(variables.into_iter().map(|(name, value)| (name.to_owned(), value)).collect())
}

/// Returns the build's command, with the wrapper put in front if the command is a compiler itself.
pub fn command_through_the_wrapper(command: &[OsString], config: &WrapperConfig) -> Result<Vec<OsString>> {
    let launcher = launcher("", config)?
        .into_iter()
        .filter(|_| ["nvcc", "cl"].iter().any(|name| is_named(&command[0], name)));
    Ok(launcher.map(OsString::from).chain(command.iter().cloned()).collect())
}

/// The tag differs whenever the objects would, so that ninja compiles again when the list changes.
fn launcher(tag_prefix: &str, config: &WrapperConfig) -> Result<[String; 3]> {
    let own = std::env::current_exe()?;
    let own = own.to_str().context("buildprep's own path is not UTF-8; move it")?;
    let tag = config.trim.as_ref().map_or("as_is".into(), Trim::tag);
    Ok([own.into(), NVCC_WORD.into(), format!("{tag_prefix}{tag}")])
}

/// The words that call the wrapper, escaped for a ninja file.
pub fn launcher_for_ninja(tag_prefix: &str, config: &WrapperConfig) -> Result<String> {
    Ok(join(launcher(tag_prefix, config)?.map(|word| quoted(&word)), " ").replace('$', "$$"))
}

fn quoted(word: &str) -> String {
    if word.contains(' ') { format!("\"{word}\"") } else { word.into() }
}
