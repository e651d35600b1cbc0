//! Trees that are built, or changed, to lead a deletion astray.

use crate::sandbox::{BUILDPREP, Sandbox, ran};
use rustix::fs::{CWD, Mode, OFlags, RenameFlags, mkdirat, openat, renameat_with};
use std::{ffi::OsStr, fs, os::unix::ffi::OsStrExt, os::unix::fs::symlink, process::Stdio};

#[test]
fn no_link_is_followed() {
    let sandbox = Sandbox::with(&["precious/inner/file", "data/file"]);
    for link in ["data/link", "top", "way"] {
        symlink(sandbox.path("precious"), sandbox.path(link)).unwrap();
    }
    fs::write(sandbox.path("data").join(OsStr::from_bytes(b"\xff\n")), "").unwrap();
    sandbox.run("free --path /way/inner").exits(3, "is a link");
    sandbox.run("free --workspace=/way").exits(3, "a file or a link");
    sandbox.run("free --path /data --path /top/").ok();
    assert!(sandbox.has("precious/inner/file") && !sandbox.has("data") && !sandbox.has("top"));
}

#[test]
fn folders_swapped_for_links_during_deletion_lose_nothing_outside() {
    let sandbox = Sandbox::with(&["precious/file", "precious/inner/file"]);
    let mut swaps = 0;
    while swaps < 2000 {
        let pairs: Vec<_> = (0..200).map(|n| [format!("data/{n}"), format!("data/{n}.link")]).collect();
        for [folder, link] in &pairs {
            sandbox.write(&format!("{folder}/inner/file"), "");
            symlink(sandbox.path("precious"), sandbox.path(link)).unwrap();
        }
        let mut deletion = sandbox.command("free --path /data -q").stdout(Stdio::null()).spawn().unwrap();
        while deletion.try_wait().unwrap().is_none() {
            let swap = |[a, b]: &&[String; 2]| {
                renameat_with(CWD, sandbox.path(a), CWD, sandbox.path(b), RenameFlags::EXCHANGE).is_ok()
            };
            swaps += pairs.iter().filter(swap).count();
        }
        assert!(sandbox.has("precious/file") && sandbox.has("precious/inner/file"));
        sandbox.run("free --path /data").ok();
    }
}

#[test]
fn a_tree_5000_deep_goes_with_few_descriptors() {
    let sandbox = Sandbox::with(&["data/file"]);
    // Without CLOEXEC, a program that another test starts would inherit these, and count as a user of the tree.
    let [enter, create] = [OFlags::DIRECTORY, OFlags::CREATE].map(|flag| flag | OFlags::CLOEXEC);
    let mut folder = openat(CWD, sandbox.path("data"), enter, Mode::empty()).unwrap();
    for _ in 0..5000 {
        mkdirat(&folder, "d", Mode::RWXU).unwrap();
        openat(&folder, "file", create, Mode::RUSR).unwrap();
        folder = openat(&folder, "d", enter, Mode::empty()).unwrap();
    }
    drop(folder);
    let script = r#"ulimit -n 256 && "$0" free --root . --path /data"#;
    ran(sandbox.program("sh").args(["-c", script, BUILDPREP])).ok();
    assert!(!sandbox.has("data"));
}

#[test]
fn a_folder_that_a_process_works_in_is_refused_by_name() {
    let sandbox = Sandbox::with(&["data/busy/file", "data/idle"]);
    let mut user =
        sandbox.program("cat").current_dir(sandbox.path("data/busy")).stdin(Stdio::piped()).spawn().unwrap();
    sandbox.run("free --path /data").exits(3, &format!("(pid {}) is using it", user.id()));
    assert!(user.wait().unwrap().success());
    sandbox.run("free --path /data").ok();
}
