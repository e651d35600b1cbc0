//! Which disks may be given data that nobody sent there by name.

use crate::{
    converge::permissions::Permissions,
    host::{Disk, systemd, temporary_disks},
};
use anyhow::Result;

/// Returns why the disk is passed over, if data on it would not be there after every restart.
pub fn objection_to(disk: &Disk, permissions: Permissions) -> Result<Option<String>> {
    if permissions.use_temporary_disks || disk.is_root() {
        return Ok(None);
    }
    let reason = if temporary_disks::is_temporary(disk) {
        "it is the cloud's temporary disk, which is wiped when the machine is stopped"
    } else if systemd::is_running() && !systemd::mounts_at_boot(disk)? {
        "it is not in /etc/fstab, and so would be missing after a reboot"
    } else {
        return Ok(None);
    };
    Ok(Some(format!("passed over {}: {reason}", disk.mount.display())))
}
