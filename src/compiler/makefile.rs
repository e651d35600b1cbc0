//! Decides whether a Makefile may be handed the wrapper in `NVCC`.
//!
//! The variable would replace a default such as `NVCC ?= nvcc -DWIDE`, and with it the flags or the toolkit
//! that the project chose. Where in doubt it is not set, and make still finds the wrapper on PATH.

use crate::{host::files, units::MIB};
use std::path::PathBuf;

const NAMES: [&str; 3] = ["GNUmakefile", "makefile", "Makefile"];
const PLAIN_DEFAULTS: [&str; 2] = ["nvcc", "$(CUDA_HOME)/bin/nvcc"];

/// Whether there is a Makefile in `folders`, and each such file uses `NVCC` as nvcc and no more.
pub fn takes_nvcc_variable(folders: &[PathBuf]) -> bool {
    let paths = folders.iter().flat_map(|folder| NAMES.map(|name| folder.join(name)));
    let texts: Vec<String> = paths.filter_map(|path| files::read_text(&path, 4 * MIB).ok()?).collect();
    !texts.is_empty() && texts.iter().all(|text| text.lines().all(is_harmless))
}

fn is_harmless(line: &str) -> bool {
    let line =
        line.split('#').next().unwrap_or(line).replace('{', "(").replace('}', ")").replace("$(NVCC)", "");
    if let Some(("NVCC", default)) = line.split_once("?=").map(|(name, value)| (name.trim(), value.trim())) {
        return PLAIN_DEFAULTS.contains(&default);
    }
    let words: Vec<&str> = line
        .split(|c: char| !c.is_ascii_alphanumeric() && c != '_')
        .filter(|word| !word.is_empty())
        .collect();
    let names_a_toolkit = words.first() == Some(&"CUDA_HOME") && !line.contains("?=");
    // Another Makefile, which is not read here, may have a default of its own.
    let reads_another =
        words.first() == Some(&"include") || words.contains(&"MAKE") || words.contains(&"make");
    !names_a_toolkit && !reads_another && !words.contains(&"NVCC")
}

#[cfg(test)]
#[test]
fn only_a_plain_default_may_be_replaced() {
    for line in
        ["NVCC ?= nvcc", "NVCC?=${CUDA_HOME}/bin/nvcc # usual", "\t$(NVCC) $(NVCC_FLAGS) -I a/include -c $<"]
    {
        assert!(is_harmless(line), "{line}");
    }
    for line in [
        "NVCC ?= nvcc -DWIDE",
        "NVCC ?= /opt/cuda-11/bin/nvcc",
        "ifndef NVCC",
        "CUDA_HOME := /opt/cuda-11",
        "-include common.mk",
        "\t$(MAKE) -C kernels",
    ] {
        assert!(!is_harmless(line), "{line}");
    }
}
