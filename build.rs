//! Builds the hook, and the one that also watches a compile. The binary embeds both.

use std::{env, path::PathBuf, process::Command};

const FOLDER: &str = "src/hook/library";
const SOURCES: [&str; 4] = ["exec.c", "programs.c", "start.c", "variables.c"];

fn main() {
    println!("cargo::rerun-if-changed={FOLDER}");
    if env::var("CARGO_CFG_TARGET_OS").as_deref() != Ok("linux") {
        return;
    }
    let out = PathBuf::from(env::var_os("OUT_DIR").expect("cargo sets it"));
    let mut build = cc::Build::new();
    build.opt_level(2).debug(false).pic(true).warnings_into_errors(false).inherit_rustflags(false);
    // These would call functions that older C libraries, and musl, do not have.
    build.flags(["-std=gnu11", "-U_FORTIFY_SOURCE", "-fno-stack-protector", "-fvisibility=hidden"]);
    let link = || {
        let mut command = Command::new(build.get_compiler().path());
        command.args(["-shared", "-nostdlib", "-Wl,-z,lazy", "-s", "-o"]);
        command
    };

    // With no C library in the link, the hook's symbols have no versions, and it loads beside any glibc and musl.
    // Before glibc 2.34 it still needs libdl, for `dlsym`. An empty library of that name puts just the name in.
    let empty = out.join("empty.c");
    std::fs::write(&empty, "void *dlsym(void) { return 0; }").expect("cannot write to OUT_DIR");
    let libdl = out.join("libdl.so.2");
    let objects = build.clone().flag("-fvisibility=default").file(empty).compile_intermediates();
    run(link().arg(&libdl).arg("-Wl,-soname,libdl.so.2").args(objects));

    let mut hook = build.clone();
    hook.files(SOURCES.map(|name| format!("{FOLDER}/{name}")));
    run(link().arg(out.join("hook.so")).args(hook.compile_intermediates()).arg(&libdl));
    hook.define("WATCHES", None).file(format!("{FOLDER}/watch.c"));
    run(link().arg(out.join("watching-hook.so")).args(hook.compile_intermediates()).arg(&libdl));
}

fn run(command: &mut Command) {
    assert!(command.status().is_ok_and(|status| status.success()), "cannot link the hook: {command:?}");
}
