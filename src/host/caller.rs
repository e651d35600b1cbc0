//! The environment of whoever asked for this run, which `sudo` would otherwise hide.

use std::{
    collections::BTreeMap,
    ffi::{OsStr, OsString},
    path::PathBuf,
    sync::OnceLock,
};

pub type Environment = BTreeMap<OsString, OsString>;

static RECOVERED: OnceLock<Environment> = OnceLock::new();

/// Makes `environment` the caller's for the rest of the run. The first one given stays.
#[cfg(target_os = "linux")]
pub fn adopt(environment: Environment) {
    RECOVERED.get_or_init(|| environment);
}

pub fn is_recovered() -> bool {
    RECOVERED.get().is_some()
}

pub(super) fn recovered() -> Option<&'static Environment> {
    RECOVERED.get()
}

/// Unlike `var`, this tells an empty variable from an absent one.
pub fn var_os(name: &str) -> Option<OsString> {
    match recovered() {
        Some(environment) => environment.get(&OsString::from(name)).cloned(),
        None => std::env::var_os(name),
    }
}

/// An empty variable counts as unset: CI systems fill in missing inputs that way.
pub fn var(name: &str) -> Option<String> {
    let value = var_os(name)?.into_string().ok()?;
    (!value.trim().is_empty()).then_some(value)
}

/// Every variable that `var` would return.
pub fn variables() -> BTreeMap<String, String> {
    let all = recovered().cloned().unwrap_or_else(|| std::env::vars_os().collect());
    let texts = all
        .into_iter()
        .filter_map(|(name, value)| Some((name.into_string().ok()?, value.into_string().ok()?)));
    texts.filter(|(_, value)| !value.trim().is_empty()).collect()
}

pub fn path(name: &str) -> Option<PathBuf> {
    var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from)
}

/// An empty `TMPDIR` counts as none.
pub fn temp_folder() -> PathBuf {
    if cfg!(windows) { std::env::temp_dir() } else { path("TMPDIR").unwrap_or("/tmp".into()) }
}

pub fn home() -> Option<PathBuf> {
    path(if cfg!(windows) { "USERPROFILE" } else { "HOME" })
}

pub fn search_path() -> Vec<PathBuf> {
    var_os("PATH").map(|path| std::env::split_paths(&path).collect()).unwrap_or_default()
}

/// Finds a program as the caller's shell would.
pub fn which(name: &str) -> Option<PathBuf> {
    which_in(name, var_os("PATH"))
}

pub fn which_in(name: impl AsRef<OsStr>, search_path: Option<impl AsRef<OsStr>>) -> Option<PathBuf> {
    which::which_in(name, search_path, std::env::current_dir().unwrap_or_default()).ok()
}

/// Sets a variable for this process and all that it starts. Call it before any thread is started.
#[allow(unsafe_code)]
pub fn set(name: &str, value: &OsStr) {
    // SAFETY: with one thread, nothing reads the environment while it changes.
    unsafe { std::env::set_var(name, value) }
}

/// The same for removing one.
#[cfg(target_os = "linux")]
#[allow(unsafe_code)]
pub fn unset(name: &str) {
    // SAFETY: with one thread, nothing reads the environment while it changes.
    unsafe { std::env::remove_var(name) }
}
