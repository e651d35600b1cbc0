//! The files in `tests/fixtures/fuzz/artifact` are one small kernel, from nvcc 12.8 and 13.0.

use super::*;
use crate::cuda::arch::tests::list;
use proptest::prelude::*;
use std::io::{Cursor, Write};
use zip::{ZipWriter, write::SimpleFileOptions};

/// sm_80 and compute_80.
const OBJECT: &[u8] = include_bytes!("../../tests/fixtures/fuzz/artifact/lz4.o");
/// sm_90a and sm_100f.
const FATBIN: &[u8] = include_bytes!("../../tests/fixtures/fuzz/artifact/zstd.fatbin");
const CUBIN: &[u8] = include_bytes!("../../tests/fixtures/fuzz/artifact/hopper.cubin");
const COFF: &[u8] = include_bytes!("../../tests/fixtures/fuzz/artifact/coff.obj");
const ARCHIVE: &[u8] = include_bytes!("../../tests/fixtures/fuzz/artifact/k.a");
const WHEEL: &[u8] = include_bytes!("../../tests/fixtures/fuzz/artifact/k.whl");

fn read(bytes: &[u8]) -> anyhow::Result<Artifact> {
    Artifact::of_content("k.obj".as_ref(), &mut Cursor::new(bytes))
}

fn error_of(bytes: &[u8]) -> String {
    format!("{:#}", read(bytes).unwrap_err())
}

fn wheel_of(members: &[(&str, &[u8])]) -> Vec<u8> {
    let mut wheel = ZipWriter::new(Cursor::new(Vec::new()));
    for (name, content) in members {
        wheel.start_file(*name, SimpleFileOptions::default()).unwrap();
        wheel.write_all(content).unwrap();
    }
    wheel.finish().unwrap().into_inner()
}

#[test]
fn every_container_gives_up_its_targets() {
    for (bytes, targets) in [
        (OBJECT, "sm_80 compute_80"),
        (COFF, "sm_80 compute_80"),
        (ARCHIVE, "sm_80 compute_80"),
        (FATBIN, "sm_90a sm_100f"),
        (CUBIN, "sm_90a"),
        (WHEEL, "sm_80 compute_80 sm_90a sm_100f"),
        (&wheel_of(&[("dist/k.whl", WHEEL)]), "sm_80 compute_80 sm_90a sm_100f"),
        (&wheel_of(&[("k.whl", &wheel_of(&[("data/k.whl", WHEEL), ("k.cubin", CUBIN)]))]), "sm_90a"),
    ] {
        assert_eq!(read(bytes).unwrap().summary(&[]).targets.join(" "), targets);
    }
}

#[test]
fn gpus_are_judged_as_the_driver_does() {
    let gpus = list("7.5 8.0 8.9 9.0 9.0+PTX 10.0 10.3 12.0");
    let modules = |bytes| {
        let summary = read(bytes).unwrap().summary(&gpus);
        summary.gpus.iter().map(|gpu| (gpu.modules, gpu.ptx_only)).collect::<Vec<_>>()
    };
    assert_eq!(gpus.len(), 7, "9.0 and 9.0+PTX are one item");
    assert_eq!(modules(OBJECT), [(0, 0), (1, 0), (1, 0), (1, 1), (1, 1), (1, 1), (1, 1)]);
    assert_eq!(modules(FATBIN), [(0, 0), (0, 0), (0, 0), (0, 0), (1, 0), (1, 0), (0, 0)]);
    assert_eq!(read(FATBIN).unwrap().summary(&list("9.0")).gpus[0].share, 1.0);
    assert_eq!(read(WHEEL).unwrap().summary(&list("8.0")).gpus[0].share, 0.5);
}

#[test]
fn a_vendored_library_does_not_hide_that_the_packages_own_code_is_missing() {
    let repaired = wheel_of(&[("k.libs/libcublas.so", OBJECT), ("k/k.fatbin", FATBIN)]);
    assert_eq!(read(&repaired).unwrap().summary(&list("8.0")).unserved(), list("8.0"));
}

#[test]
fn a_damaged_file_is_an_error_that_names_the_place() {
    assert!(error_of(&FATBIN[..FATBIN.len() - 9]).contains("at byte 0 is damaged: it is cut short"));
    assert!(error_of(&wheel_of(&[("k/k.so", &OBJECT[..OBJECT.len() / 2])])).contains("in k/k.so"));
    assert!(error_of(b"plain text, of a length that no header has").contains("not a wheel"));
    assert!(read(&WHEEL[..WHEEL.len() - 30]).is_err());
}

#[test]
fn a_file_past_a_limit_is_refused() {
    let empty_module = [&fatbin::MAGIC[..], &[1, 0, 16, 0], &[0; 8]].concat();
    assert!(error_of(&empty_module.repeat(fatbin::MAX_MODULES + 1)).contains("which is the limit"));

    // The size is stated in the zip64 field that follows the name, in the central directory.
    let mut wheel = ZipWriter::new(Cursor::new(Vec::new()));
    wheel.start_file("huge.so", SimpleFileOptions::default().large_file(true)).unwrap();
    wheel.write_all(OBJECT).unwrap();
    let mut wheel = wheel.finish().unwrap().into_inner();
    let size_at = memchr::memmem::rfind(&wheel, b"huge.so").unwrap() + "huge.so".len() + 4;
    wheel[size_at..size_at + 8].copy_from_slice(&(9_u64 << 30).to_le_bytes());
    assert!(error_of(&wheel).contains("unpacks to 9 GiB, and the limit is 8 GiB"), "{}", error_of(&wheel));
}

proptest! {
    #![proptest_config(crate::testing::seeded())]

    #[test]
    fn a_file_that_is_cut_short_never_passes_for_one_with_other_targets(
        bytes in prop::sample::select(vec![OBJECT, FATBIN, ARCHIVE, WHEEL]),
        length: prop::sample::Index,
    ) {
        let whole = read(bytes).unwrap().summary(&[]).targets;
        if let Ok(cut) = read(&bytes[..length.index(bytes.len())]) {
            prop_assert!(cut.binaries.is_empty() || cut.summary(&[]).targets == whole);
        }
    }
}
