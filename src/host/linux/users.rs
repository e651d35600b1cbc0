//! Root, the user behind `sudo`, and whom a path can be trusted to.

use crate::{failure::refuse, host::caller::Environment};
use anyhow::{Context, Result};
use nix::unistd::{self, Uid, User};
use procfs::process::Process;
use std::{
    ffi::CString,
    fs,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
};

pub fn is_root() -> bool {
    Uid::effective().is_root()
}

/// The ordinary user for whom root is acting.
fn sudo_caller() -> Option<User> {
    let uid = Uid::from_raw(std::env::var("SUDO_UID").ok()?.parse().ok()?);
    (is_root() && !uid.is_root()).then(|| User::from_uid(uid).ok()?)?
}

/// The user and group of whoever asked for this run.
pub fn calling_ids() -> (u32, u32) {
    let (uid, gid) = sudo_caller().map_or((Uid::current(), unistd::getgid()), |user| (user.uid, user.gid));
    (uid.as_raw(), gid.as_raw())
}

/// Under `sudo buildprep`, the environment that sudo itself was started with. What was passed
/// through on purpose (`sudo NAME=value`) wins, apart from what sudo sets for root.
pub fn environment_before_sudo() -> Option<Environment> {
    let user = sudo_caller()?;
    let parent = |process: &Process| Process::new(process.stat().ok()?.ppid).ok();
    let sudo = std::iter::successors(Process::myself().ok(), parent).find(|process| {
        super::processes::name(process).starts_with("sudo") && process.status().is_ok_and(|s| s.euid == 0)
    });
    let mut environment: Environment =
        sudo.and_then(|sudo| sudo.environ().ok()).into_iter().flatten().collect();
    environment.entry("HOME".into()).or_insert(user.dir.into());
    for (name, value) in std::env::vars_os() {
        if ["PATH", "HOME", "USER", "LOGNAME", "SHELL"].iter().any(|own| name == *own) {
            environment.entry(name).or_insert(value);
        } else {
            environment.insert(name, value);
        }
    }
    Some(environment)
}

/// Gives up root for good, if it came from sudo.
pub fn become_caller() -> Result<()> {
    let Some(user) = sudo_caller() else { return Ok(()) };
    let name = CString::new(user.name.as_str())?;
    unistd::initgroups(&name, user.gid)
        .and_then(|()| unistd::setgid(user.gid))
        .and_then(|()| unistd::setuid(user.uid))
        .with_context(|| format!("cannot go back from root to {}", user.name))
}

/// The home of root and of every person in `root`'s /etc/passwd.
pub fn homes(root: &Path) -> Vec<PathBuf> {
    let table = fs::read(root.join("etc/passwd")).unwrap_or_default();
    let home = |line: &str| {
        let fields: Vec<&str> = line.split(':').collect();
        let uid = fields.get(2)?.parse::<u32>().ok()?;
        let home = fields.get(5)?;
        let service = (1..1000).contains(&uid) && ["nologin", "false"].iter().any(|end| line.ends_with(end));
        (!service && home.len() > 1).then(|| PathBuf::from(home))
    };
    String::from_utf8_lossy(&table).lines().filter_map(home).collect()
}

/// Reads `user`, `user:group` or the numbers.
pub fn parse_owner(owner: &str) -> Result<(u32, u32)> {
    let (user, group) = owner.trim().split_once(':').unwrap_or((owner.trim(), ""));
    let known = User::from_name(user)?;
    let uid = known.as_ref().map(|user| user.uid.as_raw()).or(user.parse().ok());
    let gid = match group {
        "" => known.map(|user| user.gid.as_raw()).or(uid),
        name => unistd::Group::from_name(name)?.map(|group| group.gid.as_raw()).or(name.parse().ok()),
    };
    let Some(ids) = uid.zip(gid) else {
        crate::failure::usage!("there is no user or group {owner:?}; see `getent passwd`")
    };
    Ok(ids)
}

/// Refuses a folder that someone other than root or the caller could swap for another, since
/// root will go on using it by name. With `trust_shared`, only a symlink is refused.
pub fn require_trusted(folder: &Path, trust_shared: bool) -> Result<()> {
    let (caller, group) = calling_ids();
    let mut sticky_is_enough = false;
    for place in folder.ancestors() {
        let Ok(found) = fs::symlink_metadata(place) else { continue };
        if found.is_symlink() {
            let real = place.canonicalize().unwrap_or_default();
            refuse!("{} is a symlink; name the real folder, {}", place.display(), real.display());
        }
        // The group's write bit also reflects any ACL. By custom, a user's own group has no other member, so
        // the bit is allowed there.
        let others = if caller != 0 && (found.uid(), found.gid()) == (caller, group) { 0o002 } else { 0o022 };
        // In a sticky folder others cannot replace our entry, but could have made it first.
        let shared = found.mode() & others != 0 && !(sticky_is_enough && found.mode() & 0o1000 != 0);
        if !trust_shared && (shared || ![0, caller].contains(&found.uid())) {
            refuse!(
                "another user could redirect {}, because {} is theirs to change; make a folder that only root can write, and name that",
                folder.display(),
                place.display()
            );
        }
        sticky_is_enough = true;
    }
    Ok(())
}
