//! The options of gcc and clang that the cache cannot take. An option that only reads files needs no entry here,
//! since the hook sees those reads.

use anyhow::{Result, bail};

/// These write further files, or put the output's path in the object.
const UNCACHEABLE_STARTS: &[&str] = &[
    "--coverage",
    "-coverage",
    "-fprofile",
    "-ftest-coverage",
    "-fcoverage",
    "-fauto-profile",
    "-fbranch-probabilities",
    "-fplugin",
    "-fpass-plugin",
    "-fdump",
    "-fstack-usage",
    "-fopt-info",
    "-fsave-optimization",
    "-fcallgraph",
    "-ftime-",
    "-fmodule",
    "-fdeps",
    "-fcxx-modules",
    "-fprebuilt",
    "-fdiagnostics-format=sarif-file",
    "-fdiagnostics-format=json-file",
    "-fdiagnostics-add-output",
    "-fcompare-debug",
    "-frecord",
    "-grecord-command-line",
    "-gsplit-dwarf",
    "-save-temps",
    "--save-temps",
    "-dumpbase",
    "-dumpdir",
    "-aux-info",
    "--serialize-diagnostics",
    "--analyze",
    "-emit-ast",
    "-emit-interface",
    "-MJ",
    "-MG",
    "-Wp,-M",
    "-Wa,-a",
    "-Wa,--MD",
];

pub fn check(word: &str) -> Result<()> {
    if is_for_this_machine(word) {
        bail!("it has {word:.40}, which depends on the machine");
    }
    if UNCACHEABLE_STARTS.iter().any(|start| word.starts_with(start)) {
        bail!("it has the host compiler's option {:.40}", word.split('=').next().unwrap_or(""));
    }
    Ok(())
}

pub fn is_for_this_machine(word: &str) -> bool {
    word.starts_with("-m") && word.contains("=native")
}

/// Whether the debug information ends up compressed, or inside code for link-time optimisation.
pub fn hide_debug_paths(words: &[&str]) -> bool {
    let has = |start: &str| words.iter().any(|word| word.starts_with(start));
    let debugs = words.iter().any(|word| word.starts_with("-g") && *word != "-g0");
    debugs
        && (has("-flto")
            || has("-gz")
            || has("-emit-llvm")
            || words.iter().any(|word| word.contains("compress-debug")))
}
