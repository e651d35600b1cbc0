//! Adds a claim's mount to a container that is running already, for `docker exec`.

use super::{bundle, claim::Folder};
use crate::{hook::variables, host::files, units::MIB};
use rustix::{
    fs::CWD,
    mount::{
        MountFlags, MoveMountFlags, OpenTreeFlags, UnmountFlags, mount_remount, move_mount, open_tree,
        unmount,
    },
    thread::{LinkNameSpaceType, move_into_link_name_space},
};
use std::{
    fs::{self, File},
    os::{fd::AsFd, unix::fs::MetadataExt},
    path::{Path, PathBuf},
};

/// The folder of its first process in /proc.
pub struct Container(PathBuf);

impl Container {
    /// `runtime_root` is where runc or crun keeps its containers' states.
    pub fn find(runtime_root: Option<&Path>, id: &str) -> Option<Self> {
        let of_the_user = std::env::var_os("XDG_RUNTIME_DIR").map(PathBuf::from);
        let usual = of_the_user
            .into_iter()
            .chain(["/run".into()])
            .flat_map(|run| ["runc", "crun"].map(|name| run.join(name)));
        let pid_in = |root: PathBuf| {
            [("state.json", "init_process_pid"), ("status", "pid")].into_iter().find_map(|(file, key)| {
                let text = files::read_regular_text(&root.join(id).join(file), 16 * MIB).ok()??;
                serde_json::from_str::<serde_json::Value>(&text).ok()?[key].as_u64()
            })
        };
        let pid = runtime_root.map(PathBuf::from).into_iter().chain(usual).find_map(pid_in)?;
        Some(Self(format!("/proc/{pid}").into()))
    }

    pub fn root(&self) -> PathBuf {
        self.0.join("root")
    }

    pub fn mount_points(&self) -> Vec<String> {
        let table = fs::read_to_string(self.0.join("mounts")).unwrap_or_default();
        table
            .lines()
            .filter_map(|line| line.split(' ').nth(1))
            .filter(|point| *point != "/")
            .map(Into::into)
            .collect()
    }

    /// It works on a thread of its own, which alone enters the container's mounts.
    pub fn mount(&self, claim: &Folder) -> Option<()> {
        let identity = |path: &Path| path.symlink_metadata().ok().map(|about| (about.dev(), about.ino()));
        let own = identity(&claim.mount())?;
        let tree =
            open_tree(CWD, claim.mount(), OpenTreeFlags::OPEN_TREE_CLONE | OpenTreeFlags::OPEN_TREE_CLOEXEC)
                .ok()?;
        let namespace = File::open(self.0.join("ns/mnt")).ok()?;
        let inside = move || {
            nix::sched::unshare(nix::sched::CloneFlags::CLONE_FS).ok()?;
            move_into_link_name_space(namespace.as_fd(), Some(LinkNameSpaceType::Mount)).ok()?;
            if identity(variables::MOUNT.as_ref()) == Some(own) {
                return Some(());
            }
            // Nothing can be mounted over an earlier claim whose folder has been deleted.
            if !Path::new(variables::MOUNT).join(bundle::FOLDER).exists() {
                let _ = unmount(variables::MOUNT, UnmountFlags::DETACH | UnmountFlags::NOFOLLOW);
            }
            let _ = fs::create_dir(variables::MOUNT);
            move_mount(&tree, "", CWD, variables::MOUNT, MoveMountFlags::MOVE_MOUNT_F_EMPTY_PATH).ok()?;
            mount_remount(
                variables::MOUNT,
                MountFlags::BIND | MountFlags::RDONLY | MountFlags::NOSUID | MountFlags::NODEV,
                "",
            )
            .ok()?;
            if fs::create_dir(variables::SCRATCH).is_ok() {
                let flags = MountFlags::NOSUID | MountFlags::NODEV | MountFlags::NOEXEC;
                let _ =
                    rustix::mount::mount("tmpfs", variables::SCRATCH, "tmpfs", flags, c"mode=1777,size=64m");
            }
            Some(())
        };
        std::thread::spawn(inside).join().ok()?
    }
}
