//! Remembers the list of GPUs under which CMake first configured a folder.
//!
//! CMake keeps that list as the folder's targets. A later run for other GPUs must not take them for the project's choice.

use crate::{host::files, units::KIB};
use std::path::{Path, PathBuf};

const RECORDS_FOLDER: &str = "cmake-folders-v1";

/// Call this for each test of the compiler. CMake makes the first in `FOLDER/CMakeFiles/VERSION/CompilerIdCUDA`.
pub fn note_probe(lasting_folder: &Path, here: &Path, list_tag: &str) {
    if let Some(folder) = here.ancestors().nth(3).filter(|_| here.ends_with("CompilerIdCUDA")) {
        // A lost record costs a failed check, whose message names the remedy.
        let _ = files::write_for(files::Readers::Owner, &record_of(lasting_folder, folder), list_tag);
    }
}

pub fn first_list_tag(lasting_folder: &Path, here: &Path) -> Option<String> {
    let folder = here.ancestors().find(|folder| folder.join("CMakeCache.txt").is_file())?;
    files::read_text(&record_of(lasting_folder, folder), KIB).ok()?
}

fn record_of(lasting_folder: &Path, folder: &Path) -> PathBuf {
    let digest = blake3::hash(folder.as_os_str().as_encoded_bytes());
    lasting_folder.join(RECORDS_FOLDER).join(&digest.to_hex()[..32])
}
