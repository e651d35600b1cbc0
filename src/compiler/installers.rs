//! The caches that the pip or uv above a compile uses. A script may choose its own, which `run` cannot foresee.

use crate::host::caller;
use std::path::PathBuf;

pub fn caches_in_use(run_pid: u32) -> Vec<PathBuf> {
    let in_variables = ["PIP_CACHE_DIR", "UV_CACHE_DIR"].into_iter().filter_map(caller::path);
    in_variables.chain(on_command_lines(run_pid)).collect()
}

#[cfg(target_os = "linux")]
fn on_command_lines(run_pid: u32) -> Vec<PathBuf> {
    use crate::host::proc;
    let named_cache = |pid: i32| {
        let words = proc::words(pid, "cmdline")?;
        let words: Vec<_> = words.iter().map(|word| word.to_string_lossy()).collect();
        let at = words.iter().rposition(|word| word.starts_with("--cache-dir"))?;
        let folder = words[at].strip_prefix("--cache-dir=").or(words.get(at + 1).map(AsRef::as_ref))?;
        Some(std::fs::read_link(format!("/proc/{pid}/cwd")).ok()?.join(folder))
    };
    proc::callers(run_pid).filter(|pid| *pid != run_pid as i32).filter_map(named_cache).collect()
}

#[cfg(windows)]
fn on_command_lines(_run_pid: u32) -> Vec<PathBuf> {
    Vec::new()
}
