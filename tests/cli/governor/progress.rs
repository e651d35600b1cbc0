//! Progress, in a log and on a terminal.

use super::support::*;
use crate::sandbox::{Sandbox, eventually};
use nix::pty::{Winsize, openpty};
use std::{
    fs::File,
    io::Read,
    process::{Command, Stdio},
    sync::{Arc, Mutex},
    thread,
};

/// Compiles a.cu, and then b.cu for as long as the returned lock is held.
const BUILD: &str = "./cicc a.cu -o a.o 3t 10 && ./cicc b.cu -o b.log 3t 10 lock && touch b.o";

fn comes_to_log(sandbox: &Sandbox, mut build: Command, wanted: &str) {
    let lock = hold_lock(sandbox);
    let mut build = build.stderr(File::create(sandbox.path("log")).unwrap()).spawn().unwrap();
    eventually(|| sandbox.read("log").contains(wanted));
    drop(lock);
    assert!(build.wait().unwrap().success() && !sandbox.read("log").contains('\x1b'));
}

#[test]
fn the_total_is_unknown_at_first_and_then_comes_from_the_profile() {
    let sandbox = with_compiler();
    let build = || run(&sandbox, "--progress plain", BUILD);
    comes_to_log(&sandbox, build(), "buildprep: 1 file done of an unknown total; ");
    comes_to_log(&sandbox, build(), "buildprep: 1 of about 2 files; ");
    assert!(sandbox.read("log").contains("s left\n"), "{}", sandbox.read("log"));
}

#[test]
fn the_total_comes_from_the_folder_where_ninja_runs() {
    let sandbox = with_compiler();
    sandbox.write("build/build.ninja", "build ../a.o: cc a.cu\nbuild ../b.o: cc b.cu\nbuild c.o: cc c.cu\n");
    // The kernel names a script's process after the script.
    sandbox.write("ninja", format!("#!/bin/sh\ncd build\n(cd .. && {BUILD})\nexit\n"));
    comes_to_log(
        &sandbox,
        run(&sandbox, "--progress plain", "chmod +x ninja; ./ninja; true"),
        "buildprep: 1 of 3 files; ",
    );
}

#[test]
fn none_and_quiet_show_nothing() {
    let sandbox = with_compiler();
    let logged = |start: &str, name: &str| {
        let mut build =
            sandbox.command(&format!("{start} --cuda 12.8 -- ./cicc a.cu -o {name}.o 20 10 lock"));
        build.stderr(File::create(sandbox.path(name)).unwrap()).spawn().unwrap()
    };
    let lock = hold_lock(&sandbox);
    let silent = [logged("run --progress none", "none"), logged("run -q", "quiet")];
    eventually(|| sandbox.has("none.o") && sandbox.has("quiet.o"));
    // This one begins last, so by its first line the others have had their time.
    let usual = logged("run", "usual");
    eventually(|| sandbox.read("usual").contains("unknown total"));
    drop(lock);
    for mut build in silent.into_iter().chain([usual]) {
        assert!(build.wait().unwrap().success());
    }
    assert!(!(sandbox.read("none") + &sandbox.read("quiet")).contains("unknown total"));
}

#[test]
fn on_a_terminal_it_keeps_to_the_last_two_rows_and_leaves_no_trace() {
    let sandbox = with_compiler();
    let size = Winsize { ws_row: 10, ws_col: 100, ws_xpixel: 0, ws_ypixel: 0 };
    let (pty, lock) = (openpty(&size, None).unwrap(), hold_lock(&sandbox));
    let script = "seq 20; printf half; ./cicc b.cu -o log 300 10 lock & until [ -e seen ]; do sleep 0.1; done; \
                  echo ' a line'; seq 21 23; wait";
    let mut build = (sandbox.command("run --cuda 12.8 -- bash -c").arg(script).env("TERM", "xterm"))
        .stdin(Stdio::null())
        .stdout(pty.slave.try_clone().unwrap())
        .stderr(pty.slave)
        .spawn()
        .unwrap();
    let (sent, mut master) = (Arc::new(Mutex::new(Vec::new())), File::from(pty.master));
    let (received, mut piece) = (sent.clone(), [0; 4096]);
    thread::spawn(move || {
        while let Ok(length @ 1..) = master.read(&mut piece) {
            sent.lock().unwrap().extend(&piece[..length]);
        }
    });
    let rows = |more: &str| {
        // This emulator lacks the code that moves down a row, and takes a bare line feed for the same.
        let codes = String::from_utf8_lossy(&received.lock().unwrap()).replace("\x1bD", "\n") + more;
        let mut terminal = vt100::Parser::new(size.ws_row, size.ws_col, 0);
        terminal.process(codes.as_bytes());
        terminal.screen().rows(0, size.ws_col).collect::<Vec<_>>()
    };

    eventually(|| rows("")[9].contains("; memory "));
    assert!(rows("")[8].starts_with("buildprep: 0 files done of an unknown total ["), "{:?}", rows(""));
    sandbox.write("seen", "");
    eventually(|| rows("")[6] == "23");
    assert_eq!(rows("")[1..8], ["19", "20", "half a line", "21", "22", "23", ""]);
    assert!(rows("")[8].contains("unknown total"));
    drop(lock);
    assert!(build.wait().unwrap().success());
    eventually(|| rows("").concat().contains("buildprep: time"));
    assert!(!rows("").concat().contains("unknown total"), "{:?}", rows(""));
    assert_eq!(rows(&format!("{}last", "\r\n".repeat(10)))[9], "last");
}
