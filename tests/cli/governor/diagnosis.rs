//! Failures that leave no kill to count. Full disks need a mount, so the guest has those.

use super::support::*;
use crate::sandbox::{Sandbox, ran};

#[test]
fn a_real_compiler_that_is_refused_memory_is_named_with_its_limit() {
    let sandbox = Sandbox::with(&[]);
    sandbox.write(
        "table.c",
        format!("#define ROW {}\nint table[] = {{{}}};", "1,2,".repeat(500), "ROW ".repeat(20_000)),
    );
    for flag in ["-v", "-d"] {
        let script = format!("ulimit -c 0 {flag} 200000; cc -c table.c || exit 1");
        ran(&mut run(&sandbox, "", &script)).exits(1, &format!("that `ulimit {flag}` allows; raise"));
        let diagnosis = &report(&sandbox)["diagnosis"];
        assert_eq!(diagnosis["cause"], "out_of_memory");
        assert!(diagnosis["message"].as_str().unwrap().contains("cc1 of table had reached"), "{diagnosis}");
    }
}

#[test]
fn a_limit_on_files_is_blamed_when_it_was_hit_and_otherwise_left_in_doubt() {
    let sandbox = Sandbox::with(&[]);
    for (script, code, cause, part) in [
        ("head -c 2M /dev/zero >big; exit $?", 153, "disk_full", "outgrew the 1 MiB"),
        ("exit 1", 1, "other", "Not ruled out: the 1 MiB that `ulimit -f` allows"),
    ] {
        let (build, mut shell) = (run(&sandbox, "", script), sandbox.program("bash"));
        shell
            .args(["-c", "ulimit -c 0 -f 1024; exec \"$@\"", "-"])
            .arg(build.get_program())
            .args(build.get_args());
        ran(&mut shell).exits(code, part);
        assert_eq!(report(&sandbox)["diagnosis"]["cause"], cause);
    }
}
