use crate::sandbox::{Sandbox, eventually};

#[test]
fn trees_are_gone_from_their_place_at_once_and_wait_reports_the_rest() {
    let sandbox = Sandbox::with(&[]);
    for number in 0..300 {
        sandbox.write(&format!("data/{}/{number}", number % 7), "x");
    }
    sandbox.run("free --path /data --background").exits(0, "in the background");
    assert!(!sandbox.has("data"));
    let waited = sandbox.run("wait --json").json();
    assert_eq!(waited["background"]["running"], false);
    assert!(waited["freed_bytes"].as_u64().unwrap() >= 300);
    eventually(|| !sandbox.has(".buildprep-trash"));
    assert_eq!(sandbox.run("status --json").json()["deletion_pending"], false);
}

#[test]
fn the_next_run_finishes_what_a_kill_left() {
    let sandbox = Sandbox::with(&["data/file"]);
    // The second checkpoint is between moving the tree aside and starting the worker.
    let killed = sandbox.command("free --path /data --background").env("BUILDPREP_KILL_AT", "2").output();
    assert!(!killed.unwrap().status.success());
    sandbox.run("status").exits(0, "was interrupted");
    sandbox.run("free").exits(0, "finish an earlier background deletion");
    assert!(!sandbox.has("data") && !sandbox.has(".buildprep-trash"));
}

#[cfg(target_os = "linux")]
#[test]
fn the_worker_holds_none_of_the_steps_pipes() {
    let sandbox = Sandbox::with(&["data/file", "run/buildprep/background.lock"]);
    // While this is held the worker cannot end, so a pipe that it had inherited would never close.
    let turn = std::fs::File::open(sandbox.path("run/buildprep/background.lock")).unwrap();
    turn.lock().unwrap();
    let script = r#""$0" free --root . --path /data --background 3>&1 4>&2"#;
    crate::sandbox::ran(sandbox.program("sh").args(["-c", script, crate::sandbox::BUILDPREP])).ok();
    sandbox.run("status").exits(0, "so far");
    sandbox.run("wait --free 1M").ok();
    turn.unlock().unwrap();
    sandbox.run("wait").ok();
    assert!(!sandbox.has(".buildprep-trash"));
}

#[cfg(target_os = "linux")]
#[test]
fn a_trash_that_somebody_else_could_fill_is_left_alone() {
    let sandbox = Sandbox::with(&["precious/file", "data/file"]);
    std::os::unix::fs::symlink("precious", sandbox.path(".buildprep-trash")).unwrap();
    sandbox.run("free --path /data --background").ok();
    sandbox.run("wait").ok();
    assert!(sandbox.has("precious/file") && !sandbox.has("data"));

    // Whoever can write at the top could give somebody's private folder that name.
    let chmod = |name, mode| {
        std::fs::set_permissions(sandbox.path(name), std::os::unix::fs::PermissionsExt::from_mode(mode))
    };
    std::fs::remove_file(sandbox.path(".buildprep-trash")).unwrap();
    sandbox.write(".buildprep-trash/backup", "");
    chmod(".buildprep-trash", 0o700).and(chmod("", 0o770)).unwrap();
    sandbox.run("wait").ok();
    assert!(sandbox.has(".buildprep-trash/backup"));
}
