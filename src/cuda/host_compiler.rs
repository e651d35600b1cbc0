//! The C++ compiler that nvcc will call, where nvcc insists on its version.

use super::toolkit::PATIENCE;
use crate::{
    host::{caller, command},
    version::Version,
};
use std::path::{Path, PathBuf};

#[derive(Debug, Clone)]
pub struct Gcc {
    pub path: PathBuf,
    pub major: u32,
}

/// `chosen` is the compiler that the build system will name with `-ccbin`, if it names one.
pub fn gcc(chosen: Option<String>) -> Option<Gcc> {
    let in_flags = |variable| {
        let flags = caller::var(variable)?;
        let words: Vec<&str> = flags.split([' ', '=']).filter(|word| !word.is_empty()).collect();
        let pair = words.windows(2).rfind(|pair| matches!(pair[0], "-ccbin" | "--compiler-bindir"))?;
        Some(pair[1].to_owned())
    };
    // nvcc obeys the last `-ccbin` on its command line, so the sources are tried from last to first.
    let chosen = in_flags("NVCC_APPEND_FLAGS")
        .or_else(|| in_flags("CUDAFLAGS"))
        .or(chosen)
        .or_else(|| in_flags("NVCC_PREPEND_FLAGS"))
        .or_else(|| caller::var("NVCC_CCBIN"));
    // `CC="ccache gcc"` names the compiler last.
    let name = chosen
        .as_deref()
        .and_then(|command| command.split_whitespace().rfind(|word| !word.starts_with('-')))
        .unwrap_or("gcc");
    let path =
        caller::which(name).or_else(|| Some(Path::new(name).join("gcc")).filter(|gcc| gcc.exists()))?;
    let ask = |flag| command::capture(command::user(&path).arg(flag), PATIENCE).ok();
    let major = ask("-dumpversion")?.parse::<Version>().ok()?.0;
    ask("--version")?.contains("Free Software Foundation").then_some(Gcc { path, major })
}

/// The minor version of the active MSVC. Toolset 14.44 holds cl 19.44, and gives 44.
pub fn msvc() -> Option<u32> {
    let tools: Version = caller::var("VCToolsVersion")?.parse().ok()?;
    (tools.0 == 14).then_some(tools.1)
}
