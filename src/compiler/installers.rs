//! The caches that the pip or uv above a compile uses. A script may choose its own, which `run` cannot foresee.

use crate::host::caller;
use std::path::PathBuf;

pub fn caches_in_use(run_pid: u32) -> Vec<PathBuf> {
    let in_variables = ["PIP_CACHE_DIR", "UV_CACHE_DIR"].into_iter().filter_map(caller::path);
    in_variables.chain(on_command_lines(run_pid)).collect()
}

#[cfg(target_os = "linux")]
fn on_command_lines(run_pid: u32) -> Vec<PathBuf> {
    use procfs::process::Process;
    let parent = |process: &Process| Process::new(process.stat().ok()?.ppid).ok();
    let named_cache = |process: Process| {
        let words = process.cmdline().ok()?;
        let at = words.iter().rposition(|word| word.starts_with("--cache-dir"))?;
        let folder = words[at].strip_prefix("--cache-dir=").or(words.get(at + 1).map(String::as_str))?;
        Some(process.cwd().ok()?.join(folder))
    };
    let above = std::iter::successors(Process::new(std::os::unix::process::parent_id() as i32).ok(), parent);
    above.take_while(|process| process.pid != run_pid as i32).filter_map(named_cache).collect()
}

#[cfg(windows)]
fn on_command_lines(_run_pid: u32) -> Vec<PathBuf> {
    Vec::new()
}
