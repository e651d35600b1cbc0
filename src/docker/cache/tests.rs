//! A cache with the tags `old` and `new`, and a blob that neither reaches.

use super::*;
use crate::{converge::Convergence, testing::folder_with};
use serde_json::json;
use std::{fs::File, path::Path, time::SystemTime};

const STRAY: &str = "blobs/sha256/dd";

fn cache() -> tempfile::TempDir {
    let manifest = |layer: &str| json!({"layers": [{"digest": format!("sha256:{layer}")}]}).to_string();
    let index = json!({"manifests": [{"digest": "sha256:a0"}, {"digest": "sha256:b0"}]}).to_string();
    let files = [
        ("index.json", index.as_str()),
        ("blobs/sha256/a0", &manifest("a1")),
        ("blobs/sha256/a1", &"old".repeat(1 << 20)),
        ("blobs/sha256/b0", &manifest("b1")),
        ("blobs/sha256/b1", "new"),
        (STRAY, "stray"),
    ];
    let cache = folder_with(&files);
    for (name, _) in files {
        File::open(cache.path().join(name)).unwrap().set_modified(SystemTime::UNIX_EPOCH).unwrap();
    }
    cache
}

fn trim(cache: &Path) -> Result<()> {
    let mut convergence = Convergence::default();
    convergence.add(Trim::new(&TrimSettings { path: cache.into(), grace: None, max_size: Some(Size(MIB)) })?);
    convergence.apply(&mut Ledger::default(), &|_, _| Ok(false))
}

#[test]
fn what_is_unreachable_or_over_the_size_goes() {
    let cache = cache();
    trim(cache.path()).unwrap();
    let exists = |name| cache.path().join(name).exists();
    assert_eq!(
        [STRAY, "blobs/sha256/a1", "index.json.lock", "blobs/sha256/b1"].map(exists),
        [false, false, false, true]
    );
}

#[test]
fn an_export_that_is_running_may_reuse_any_blob() {
    for sign in ["blobs/sha256/ee", "ingest/1/data"] {
        let cache = cache();
        std::fs::create_dir_all(cache.path().join(sign).parent().unwrap()).unwrap();
        std::fs::write(cache.path().join(sign), "just written").unwrap();
        trim(cache.path()).unwrap();
        assert!(cache.path().join(STRAY).exists() && cache.path().join("blobs/sha256/a1").exists(), "{sign}");
    }
}

#[test]
fn the_index_is_left_alone_while_buildkit_has_locked_it() {
    let cache = cache();
    let index = || std::fs::read(cache.path().join("index.json")).unwrap();
    let before = index();
    let lock = File::create(cache.path().join("index.json.lock")).unwrap();
    lock.lock().unwrap();
    assert!(trim(cache.path()).unwrap_err().to_string().contains("an export holds index.json.lock"));
    assert!(index() == before && cache.path().join("blobs/sha256/a1").exists());
    drop(lock);
    trim(cache.path()).unwrap();
    assert!(index() != before);
}

#[test]
fn an_export_that_has_written_nothing_yet_is_known_by_its_command_line() {
    let cache = cache();
    let parent = cache.path().parent().unwrap();
    let name = cache.path().file_name().unwrap();
    let mut client = std::process::Command::new("sh")
        .args(["-c", "echo; read line", &format!("--cache-to=type=local,dest={},mode=max", name.display())])
        .current_dir(parent)
        .stdin(std::process::Stdio::piped())
        .stdout(std::process::Stdio::piped())
        .spawn()
        .unwrap();
    std::io::Read::read_exact(client.stdout.as_mut().unwrap(), &mut [0]).unwrap();
    trim(cache.path()).unwrap();
    let was_spared = cache.path().join(STRAY).exists();
    client.wait().unwrap();
    trim(cache.path()).unwrap();
    assert!(was_spared && !cache.path().join(STRAY).exists());
}
