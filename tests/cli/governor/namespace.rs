//! A small machine for the node's governor: a PID namespace in which it sees only the test's processes,
//! with a read-only root, no config, and a /run and a /var/lib of its own.

use super::support::with_compiler;
use crate::sandbox::{BUILDPREP, Sandbox, ran};

const PRELUDE: &str = r#"
set -eEo pipefail
trap 'echo "line $LINENO: $BASH_COMMAND exited $?" >&2' ERR
[[ $$ == 1 ]]
# With this as process 2, the governor takes the namespace for a whole machine, even if the tests run in a container.
(printf kthreadd >/proc/self/comm && kill -STOP $BASHPID) &
mount --bind "$PWD" "$PWD" && cd "$PWD"
mount -o remount,bind,ro /
[[ ! -e /etc/buildprep.toml ]] || mount --bind config.toml /etc/buildprep.toml
export TMPDIR=$PWD
# The sandbox must be able to remove what root and the other users leave.
umask 0
mount -t tmpfs -o mode=755 none /run
mount -t tmpfs -o mode=755 none /var/lib
source "$CHECKS"
mkdir /run/bin && cp "$BUILDPREP" /run/bin/buildprep
chmod 755 /run/bin /run/bin/buildprep && chmod 777 .
PATH=/run/bin:$PATH
as_user() { setpriv --reuid "$1" --regid "$1" --clear-groups "${@:2}"; }
status_has() { [[ $(buildprep govern status) == *"$1"* ]]; }
governor_pid() { buildprep govern status --json | sed -n 's/^  "pid": \([0-9]*\),/\1/p'; }
is_paused() { grep -q '^State:.[Tt]' "/proc/$1/status"; }
# It works until it is killed.
endless=(5000 $(yes '10 40' | head -n 30 || true))
"#;

/// Runs a bash script as the namespace's first process, with the assertions of tests/support/checks.sh.
/// Whatever the script leaves running ends with it.
#[track_caller]
pub fn in_a_namespace(script: &str) {
    in_a_namespace_of(&with_compiler(), script);
}

#[track_caller]
pub fn in_a_namespace_of(sandbox: &Sandbox, script: &str) {
    let unshare = |arguments: &[&str]| {
        // The tests act as several users, which takes real root.
        let mut command = sandbox.program(if nix::unistd::geteuid().is_root() { "env" } else { "sudo" });
        if command.get_program() == "sudo" {
            command.args(["--non-interactive", "--preserve-env", "env", "-u", "SUDO_UID"]);
        }
        command.arg(format!("BUILDPREP={BUILDPREP}"));
        command.arg(concat!("CHECKS=", env!("CARGO_MANIFEST_DIR"), "/tests/support/checks.sh"));
        ran(command.args(["unshare", "--pid", "--kill-child", "--mount-proc", "setsid"]).args(arguments))
    };
    let has_sudo = sandbox.program("sudo").arg("--version").output().is_ok();
    if (nix::unistd::geteuid().is_root() || has_sudo) && unshare(&["true"]).code == Some(0) {
        unshare(&["bash", "-c", &format!("{PRELUDE}{script}")]).ok();
    } else {
        assert!(std::env::var_os("CI").is_none(), "a PID namespace needs root, or sudo without a password");
        // The harness hides what a test that passes prints with `eprintln!`.
        let name = std::thread::current().name().unwrap_or_default().to_owned();
        eprintln!("skipped {name}: a PID namespace needs root, or sudo without a password");
    }
}
