use std::path::{Path, PathBuf};

/// The folders under `Users`, spelled from the top of the system at `root`.
pub fn homes(root: &Path) -> Vec<PathBuf> {
    let entries = root.join("Users").read_dir().into_iter().flatten().flatten();
    let folders = entries.filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir()));
    folders.map(|entry| Path::new(r"\Users").join(entry.file_name())).collect()
}
