//! Stand-ins for the names of files and builds that may be another user's, and the real names for those who may see them.

use super::stages;
use crate::host::{
    cgroup::Hierarchy,
    proc::{Fields, Stat},
};
use std::{
    hash::{BuildHasher, RandomState},
    path::Path,
    rc::Rc,
};

#[derive(Default)]
pub struct Aliases {
    /// Random, so that nobody can test a guess at a name against its alias.
    hasher: RandomState,
    builds: u64,
}

impl Aliases {
    /// The same for every stage of one source in one build.
    pub fn of_source(&self, build: &str, source: &str) -> String {
        format!("file-{:08x}", self.hasher.hash_one((build, source)) as u32)
    }

    pub fn next_build(&mut self, is_container: bool) -> Rc<str> {
        self.builds += 1;
        format!("{} {}", if is_container { "container" } else { "build" }, self.builds).into()
    }
}

pub fn build_name(cgroup: &Path, user: u32) -> String {
    format!("{} (uid {user})", cgroup.display())
}

pub struct RealNames {
    pub build: String,
    pub source: String,
}

impl RealNames {
    /// Reads them from a live stage, if it is this user's own or this user is root.
    pub fn of(pid: i32, program: &str) -> Option<Self> {
        let user = Fields::of(pid, "status")?.number("Uid")? as u32;
        let reader = nix::unistd::geteuid();
        let identity = stages::identify(pid, &Stat::of(pid)?)?;
        if !(reader.is_root() || reader.as_raw() == user) || identity.program != program {
            return None;
        }
        let membership = std::fs::read(format!("/proc/{pid}/cgroup")).ok()?;
        let groups = Hierarchy::of("memory").above(&String::from_utf8_lossy(&membership));
        Some(Self { build: build_name(&groups.name, user), source: identity.source })
    }
}
