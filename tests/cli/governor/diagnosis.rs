//! Failures that leave no kill to count. Full disks need a mount, so the guest has those.

use super::support::*;
use crate::sandbox::{Sandbox, ran};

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
