//! Does the work of the removal script that Debian generates for Python packages.
//!
//! That script only deletes the package's bytecode, but starts Python and dpkg to do it, and a
//! cloud CLI brings a hundred such packages.

use super::database::Package;
use crate::{
    host::files,
    reclaim::{System, system::children},
    tree,
    units::KIB,
};
use anyhow::Result;
use std::{
    collections::{HashMap, HashSet},
    ffi::OsString,
    path::{Path, PathBuf},
    sync::atomic::{AtomicBool, Ordering::Relaxed},
};

/// Deletes the bytecode, and then the scripts that have nothing left to do. After any failure the
/// scripts stay, and dpkg runs them as usual.
pub fn remove_ahead(system: &System, packages: &[Package]) {
    let mut scripts = Vec::new();
    let mut modules: HashMap<PathBuf, HashSet<OsString>> = HashMap::new();
    for package in packages {
        let Some(script) = package.record(system, "prerm") else { continue };
        if !matches!(files::read_text(&script, 64 * KIB), Ok(Some(text)) if only_cleans_bytecode(&text)) {
            continue;
        }
        scripts.push(script);
        for file in package.files(system).iter().filter(|file| file.extension() == Some("py".as_ref())) {
            modules
                .entry(file.with_file_name("__pycache__"))
                .or_default()
                .extend(file.file_prefix().map(Into::into));
        }
    }
    let failed = AtomicBool::new(false);
    tree::each_at_once(&Vec::from_iter(modules), |(cache, modules)| {
        failed.fetch_or(clean(cache, modules).is_err(), Relaxed);
    });
    if !failed.into_inner() {
        let _ = tree::remove(&scripts, &0.into());
    }
}

fn clean(cache: &Path, modules: &HashSet<OsString>) -> Result<()> {
    let all = children(cache)?;
    if all.is_empty() && !cache.is_dir() {
        return Ok(());
    }
    let (own, others): (Vec<_>, Vec<_>) = all.into_iter().partition(|file| {
        file.extension() == Some("pyc".as_ref())
            && file.file_prefix().is_some_and(|name| modules.contains(name))
    });
    tree::remove(&if others.is_empty() { vec![cache.into()] } else { own }, &0.into())
}

fn only_cleans_bytecode(script: &str) -> bool {
    let Some((before, rest)) = script.split_once("# Automatically added by dh_python3") else { return false };
    let Some((_, after)) = rest.split_once("# End automatically added section") else { return false };
    before.lines().chain(after.lines()).all(|line| matches!(line.trim(), "" | "#!/bin/sh" | "set -e"))
}

#[cfg(test)]
mod tests {
    use super::{super::Database, *};
    use crate::testing::folder_with;

    const GENERATED: &str = "#!/bin/sh\nset -e\n\n# Automatically added by dh_python3\npy3clean -p a\n# End automatically added section\n";

    #[test]
    fn only_the_packages_own_bytecode_goes_and_a_script_with_more_to_do_stays() {
        let stanza = |name| format!("Package: {name}\nStatus: install ok installed\nArchitecture: all\n\n");
        let (goes, stays) = (
            ["lib/a/__pycache__", "lib/__pycache__/a.cpython-311.opt-1.pyc", "var/lib/dpkg/info/a.prerm"],
            [
                "lib/__pycache__/ab.cpython-311.pyc",
                "lib/b/__pycache__/m.cpython-311.pyc",
                "var/lib/dpkg/info/b.prerm",
            ],
        );
        let root = folder_with(&[
            ("var/lib/dpkg/status", &(stanza("a") + &stanza("b"))),
            ("var/lib/dpkg/info/a.list", "/lib/a.py\n/lib/a/m.py\n/lib/uncompiled/m.py\n"),
            ("var/lib/dpkg/info/b.list", "/lib/b/m.py\n"),
            ("lib/a/__pycache__/m.cpython-311.pyc", ""),
            (goes[1], ""),
            (goes[2], GENERATED),
            (stays[0], ""),
            (stays[1], ""),
            (stays[2], &format!("{GENERATED}service b stop\n")),
        ]);
        let system = System::at(Some(root.path())).unwrap();
        remove_ahead(&system, &Database::read(&system).unwrap().packages);
        let exists = |path: &str| system.root.join(path).exists();
        assert_eq!((goes.map(exists), stays.map(exists)), ([false; 3], [true; 3]));
    }
}
