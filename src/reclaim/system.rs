//! The system being cleaned: this one, or one mounted somewhere, and the places in it that are
//! never deleted.

use crate::{
    failure::{refuse, usage},
    host::{self, caller, files::absent_is_none},
    text,
};
use anyhow::{Context, Result};
use std::path::{Component, Path, PathBuf};

/// These folders, and every folder above them, are never deleted. What is inside them may be named for deletion.
#[cfg(not(windows))]
const SYSTEM_FOLDERS: &[&str] = &[
    "home",
    "root",
    "media",
    "mnt",
    "opt",
    "srv",
    "tmp",
    "snap",
    "usr/include",
    "usr/lib",
    "usr/share",
    "usr/src",
    "usr/local/bin",
    "usr/local/sbin",
    "usr/local/etc",
    "usr/local/include",
    "usr/local/lib",
    "usr/local/share",
    "var/cache",
    "var/lib",
    "var/log",
    "var/tmp",
    "var/spool",
    "var/mail",
    "var/backups",
    "etc/skel",
];
#[cfg(windows)]
const SYSTEM_FOLDERS: &[&str] = &["Users", "Program Files", "Program Files (x86)", "ProgramData"];

/// These trees are never deleted, in whole or in part, except inside a `SYSTEM_FOLDERS` entry such as `etc/skel`.
#[cfg(not(windows))]
const SYSTEM_TREES: &[&str] = &[
    "bin",
    "boot",
    "dev",
    "efi",
    "etc",
    "lib",
    "lib32",
    "lib64",
    "proc",
    "run",
    "sbin",
    "sys",
    "usr/bin",
    "usr/sbin",
    "usr/lib32",
    "usr/lib64",
    "usr/libexec",
    "usr/lib/x86_64-linux-gnu",
    "usr/lib/aarch64-linux-gnu",
    "usr/lib/apt",
    "usr/lib/dpkg",
    "usr/lib/modules",
    "usr/lib/systemd",
    "usr/lib/udev",
    "var/lib/buildprep",
    "var/lib/dpkg",
    "var/lib/rpm",
    "var/lib/docker",
    "var/lib/containerd",
];
#[cfg(windows)]
const SYSTEM_TREES: &[&str] = &[
    "Windows",
    "Boot",
    "Recovery",
    "System Volume Information",
    "ProgramData/Microsoft",
    "Program Files/buildprep",
];

#[derive(Debug, Clone)]
pub struct System {
    pub root: PathBuf,
    /// Given by `--root`, so every path is taken to be inside it.
    pub is_foreign: bool,
}

impl System {
    pub fn at(root: Option<&Path>) -> Result<Self> {
        let own = Self { root: host::system_root(), is_foreign: false };
        let Some(root) = root else { return Ok(own) };
        match real_path(root).filter(|root| root.is_dir()) {
            Some(root) if root == own.root => Ok(own),
            Some(root) => Ok(Self { root, is_foreign: true }),
            None => usage!(
                "--root {} is not a folder; name the folder where the system is mounted",
                root.display()
            ),
        }
    }

    /// Maps one of this machine's paths to the same path under the system's root.
    pub fn under_root(&self, path: &Path) -> PathBuf {
        self.root
            .join(path.components().filter(|part| matches!(part, Component::Normal(_))).collect::<PathBuf>())
    }

    /// Each link on the way to `path`, and where the way ends. An absolute link starts at this system's root.
    pub fn links_and_target(&self, path: &Path) -> Vec<PathBuf> {
        const MAX_LINKS: usize = 40;
        let mut links = Vec::new();
        let mut path = path.to_owned();
        while links.len() < MAX_LINKS {
            let inside = path.ancestors().take_while(|above| *above != self.root);
            let Some(link) = inside.filter(|above| above.is_symlink()).last() else { break };
            let (Ok(target), Ok(rest)) = (link.read_link(), path.strip_prefix(link)) else { break };
            let folder = link.parent().and_then(|folder| folder.strip_prefix(&self.root).ok());
            let Some(Ok(next)) =
                folder.map(|folder| self.locate(&Path::new("/").join(folder).join(target).join(rest)))
            else {
                break;
            };
            links.push(link.to_owned());
            path = next;
        }
        [links, vec![path]].concat()
    }

    /// A path as the user or the catalogue wrote it, made absolute and given its usual spelling without
    /// following any link.
    pub fn locate(&self, path: &Path) -> Result<PathBuf> {
        if path.as_os_str().is_empty() {
            usage!("a path is empty; is a variable unset?");
        }
        let path = match (path.strip_prefix("~"), caller::home()) {
            (Ok(rest), Some(home)) => home.join(rest),
            (Ok(_), None) => {
                usage!("cannot tell where {} is: HOME is not set; write the whole path", path.display())
            }
            (Err(_), _) => path.to_owned(),
        };
        #[cfg(windows)]
        let path = host::without_device_prefix(&path);
        let rooted = path.has_root() && !matches!(path.components().next(), Some(Component::Prefix(_)));
        let path = if rooted || self.is_foreign { path } else { std::path::absolute(&path)? };
        let mut plain = PathBuf::new();
        for part in path.components() {
            if part == Component::ParentDir {
                plain.pop();
            } else {
                plain.push(part);
            }
        }
        Ok(usual_spelling(&if self.is_foreign || rooted { self.under_root(&plain) } else { plain }))
    }

    /// As `locate`, with a pattern in the last part standing for what it matches.
    pub fn expand(&self, path: &Path) -> Result<Vec<PathBuf>> {
        expand_last_part(self.locate(path)?)
    }

    /// As `expand`, with a pattern in any part. It may go through links, so it is only for what is kept.
    pub fn expand_every_part(&self, path: &Path) -> Result<Vec<PathBuf>> {
        let mut found = vec![PathBuf::new()];
        for part in self.locate(path)?.components() {
            for folder in std::mem::take(&mut found) {
                if !folder.is_file() {
                    found.extend(expand_last_part(folder.join(part))?);
                }
            }
        }
        Ok(found.iter().map(|path| usual_spelling(path)).collect())
    }

    /// Refuses the root, system folders and whole homes.
    pub fn guard(&self, path: &Path) -> Result<()> {
        let shown = path.display();
        let below = |names: &'static [&str]| names.iter().map(|name| self.root.join(name));
        let holds = |inner: &Path| is_within(inner, path);
        let opened = below(SYSTEM_FOLDERS).filter(|folder| is_within(path, folder)).max();
        let in_tree = below(SYSTEM_TREES).any(|tree| {
            is_within(path, &tree) && opened.as_ref().is_none_or(|open| !open.starts_with(&tree))
        });
        if ["docker", "containerd"].iter().any(|name| path.starts_with(self.root.join("var/lib").join(name)))
        {
            refuse!(
                "cannot delete {shown}: Docker's data breaks when files go behind its back; use `buildprep docker prune`"
            );
        }
        if path.parent().is_none()
            || in_tree
            || below(SYSTEM_FOLDERS).chain(below(SYSTEM_TREES)).any(|folder| holds(&folder))
        {
            refuse!("cannot delete {shown}: the system needs it; name a toolchain or cache folder instead");
        }
        let homes = host::users::homes(&self.root)
            .into_iter()
            .chain(caller::home())
            .filter_map(|home| self.locate(&home).ok());
        let homes = homes.flat_map(|home| real_path(&home).into_iter().chain([home]));
        let beside_homes = ["home", "Users"]
            .iter()
            .any(|name| path.parent().is_some_and(|parent| is_within(&self.root.join(name), parent)));
        if (beside_homes && path.parent() != Some(&self.root)) || homes.into_iter().any(|home| holds(&home)) {
            refuse!(
                "cannot delete {shown}: it is, or holds, a whole home; name a folder inside the home instead"
            );
        }
        Ok(())
    }
}

fn expand_last_part(path: PathBuf) -> Result<Vec<PathBuf>> {
    let pattern =
        path.file_name().and_then(|name| name.to_str()).filter(|name| name.contains(['*', '?', '[']));
    let (Some(pattern), Some(folder), Err(_)) = (pattern, path.parent(), path.symlink_metadata()) else {
        return Ok(vec![path]);
    };
    let matching = |child: &PathBuf| {
        child
            .file_name()
            .is_some_and(|name| text::matches(&fold_case(pattern), &fold_case(&name.to_string_lossy())))
    };
    Ok(children(folder)?.into_iter().filter(matching).collect())
}

#[cfg(windows)]
pub use host::usual_spelling;

/// Apart from links, a path on Linux has one spelling.
#[cfg(not(windows))]
pub fn usual_spelling(path: &Path) -> PathBuf {
    path.to_owned()
}

fn fold_case(name: &str) -> String {
    if cfg!(windows) { name.to_lowercase() } else { name.to_owned() }
}

/// Whether `path` is `folder` or inside it. Windows ignores case.
pub fn is_within(path: &Path, folder: &Path) -> bool {
    let fold = |path: &Path| PathBuf::from(fold_case(&path.to_string_lossy()));
    if cfg!(windows) { fold(path).starts_with(fold(folder)) } else { path.starts_with(folder) }
}

/// Returns the path with every link resolved. On Windows, short names are expanded and the `C:\` spelling is used.
pub fn real_path(path: &Path) -> Option<PathBuf> {
    let real = path.canonicalize().ok()?;
    #[cfg(windows)]
    let real = host::without_device_prefix(&real);
    Some(real)
}

pub fn children(folder: &Path) -> Result<Vec<PathBuf>> {
    let list = || {
        absent_is_none(folder.read_dir())?
            .into_iter()
            .flatten()
            .map(|entry| Ok(entry?.path()))
            .collect::<std::io::Result<_>>()
    };
    let mut children: Vec<PathBuf> = list().with_context(|| format!("cannot list {}", folder.display()))?;
    children.sort();
    Ok(children)
}

#[cfg(all(test, unix))]
mod tests {
    use super::*;
    use proptest::prelude::*;

    #[test]
    fn guards_the_system_and_homes_but_not_what_is_inside_them() {
        let root =
            crate::testing::folder_with(&[("etc/passwd", "ci:x:1001:1001::/data/people/ci:/bin/sh\n")]);
        let system = System::at(Some(root.path())).unwrap();
        let allowed = |path: &str| system.guard(&system.locate(Path::new(path)).unwrap()).is_ok();
        for path in [
            "/",
            "/usr",
            "/usr/local/",
            "/opt/x/..",
            "/etc/ssh",
            "/usr/bin/gcc",
            "/var/lib/docker/overlay2",
            "/home/a",
            "/data",
            "/data/people/ci",
            "/etc/skel",
        ] {
            assert!(!allowed(path), "{path}");
        }
        for path in
            ["/opt/ghc", "/usr/lib/jvm", "/home/a/.cache", "/data/cache", "/etc/skel/.cargo", "/scratch"]
        {
            assert!(allowed(path), "{path}");
        }
    }

    proptest! {
        #![proptest_config(crate::testing::seeded())]

        #[test]
        fn no_spelling_leaves_a_foreign_root(path in "(/|\\.\\./|\\./|a/|\\.\\.|~/){1,12}") {
            let system = System { root: "/mnt/other".into(), is_foreign: true };
            let located = system.locate(Path::new(&path)).unwrap();
            prop_assert!(located.starts_with("/mnt/other") && located.components().all(|part| part != Component::ParentDir));
        }
    }
}
