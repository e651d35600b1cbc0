//! Lets the tests kill the process wherever a kill would matter.

use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

/// A place where a kill must be survivable. With `BUILDPREP_KILL_AT=N` the process dies at the
/// Nth that it passes, which lets the tests try every one on the binary that ships.
pub fn checkpoint() {
    static PASSED: AtomicU32 = AtomicU32::new(0);
    let number = PASSED.fetch_add(1, Relaxed) + 1;
    if std::env::var("BUILDPREP_KILL_AT").is_ok_and(|at| at.parse() == Ok(number)) {
        #[cfg(target_os = "linux")]
        let _ = nix::sys::signal::raise(nix::sys::signal::SIGKILL);
        std::process::abort();
    }
}
