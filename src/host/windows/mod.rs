mod drives;
mod enclosure;
pub mod handle;
pub mod job;
mod job_query;
mod memory;
pub mod paging;
pub mod processes;
mod registry;
mod security;
mod spelling;
pub mod sys;
pub mod users;

pub use drives::{disk_of, disks, local_mount_points, mount_points, space, state_folder, system_root};
pub use memory::{cpu, memory};
pub use paging::swap_areas;
pub use security::{is_private_folder, is_root, make_private_folder, only_admin_can_write};
pub use spelling::{usual_spelling, without_device_prefix};

use std::path::{Path, PathBuf};

pub fn config_file() -> PathBuf {
    state_folder().join("buildprep.toml")
}

/// Holds locks and progress.
pub fn runtime_folder() -> PathBuf {
    state_folder().join("run")
}

pub fn is_program(path: &Path) -> bool {
    path.is_file()
}

/// Whether other users are unable to rename a private folder inside this folder. That always holds on
/// Windows, where a rename needs a right on the entry itself, and a private folder gives that to no other
/// user.
pub fn others_cannot_rename_in(_: &Path) -> bool {
    true
}

/// Windows containers do not say which runtime made them.
pub fn container() -> Option<String> {
    registry::has_value(r"SYSTEM\CurrentControlSet\Control", "ContainerType").then(|| "unknown".to_owned())
}
