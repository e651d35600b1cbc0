//! What the unit tests share.

use proptest::test_runner::{Config, RngSeed};

/// The same cases on every run; `PROPTEST_CASES` asks for more of them.
pub fn seeded() -> Config {
    Config { rng_seed: RngSeed::Fixed(0x00b1_11d5), failure_persistence: None, ..Config::default() }
}

/// A temporary folder that holds the given files.
pub fn folder_with(files: &[(&str, &str)]) -> tempfile::TempDir {
    let folder = tempfile::tempdir().unwrap();
    for (name, text) in files {
        let path = folder.path().join(name);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(path, text).unwrap();
    }
    folder
}

/// A ledger with every kind of record, as format 1 stores them.
pub fn ledger_v1() -> crate::converge::Ledger {
    let folder = folder_with(&[("ledger.json", include_str!("../tests/fixtures/formats/ledger-v1.json"))]);
    crate::converge::Ledger::load(folder.path()).unwrap()
}

/// Returns the total size of the swap areas other than zram, which lives in memory and so does not add to it.
#[cfg(target_os = "linux")]
pub fn disk_backed(areas: &[crate::host::SwapArea]) -> u64 {
    areas.iter().filter(|area| area.kind != crate::host::SwapKind::Zram).map(|area| area.size_bytes).sum()
}
