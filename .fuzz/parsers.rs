//! Feeds libFuzzer's bytes to the check in `src/fuzzing.rs` that the variable PARSER names.
#![no_main]

use std::sync::LazyLock;

static CHECK: LazyLock<fn(&[u8])> = LazyLock::new(|| {
    let wanted = std::env::var("PARSER").unwrap_or_default();
    let found = buildprep::fuzzing::PARSERS.into_iter().find(|(name, _)| *name == wanted);
    found.expect("PARSER names a folder in tests/fixtures/fuzz").1
});

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| CHECK(bytes));
