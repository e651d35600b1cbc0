//! Decides which swap files to make and drop. New swap always comes up before old swap goes.

use crate::{
    converge::Plan,
    failure::{Failure, refuse},
    flags::IsOn,
    host::{Disk, SwapArea, SwapKind},
    swap::settings::{LEAST_PART, SwapSettings},
    units::{MIB, Size},
};
use anyhow::Result;
use serde::{Deserialize, Serialize};
use std::{cmp::Reverse, fmt, path::PathBuf};

/// Each area loses a header page, and on btrfs some alignment, so sizes this close count as equal.
pub const TOLERANCE: u64 = MIB;

/// Memory that must still be available once an area's pages are back in it.
const SWAPOFF_MARGIN: u64 = 128 * MIB;

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Record {
    pub files: Vec<PathBuf>,
    pub replaced: Vec<Replaced>,
}

/// Somebody else's area that `--replace` turned off.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Replaced {
    pub path: PathBuf,
    pub size_bytes: u64,
    pub priority: Option<i32>,
    /// Its file is yet to be deleted.
    pub deleting: bool,
}

#[derive(Debug, Clone, Default)]
pub struct Facts {
    pub areas: Vec<SwapArea>,
    pub record: Record,
    /// Our files that are whole but not in use, as after a reboot, with their sizes and disks.
    pub dormant: Vec<(PathBuf, u64, PathBuf)>,
    /// The disk and the size of each of our files that is in use.
    pub held: Vec<(PathBuf, u64)>,
    /// Where a new file could go, under a name that is free.
    pub places: Vec<(PathBuf, Disk)>,
    /// Our files that are not where `--path` wants them.
    pub misplaced: Vec<PathBuf>,
    /// The files named in /etc/fstab. The next boot would miss them, so `--replace` does not delete them.
    pub in_fstab: Vec<PathBuf>,
    pub available_memory: u64,
}

#[derive(Debug, Clone, PartialEq)]
pub enum Step {
    Create {
        path: PathBuf,
        size: u64,
    },
    Activate {
        path: PathBuf,
    },
    /// Turns off and deletes one of buildprep's swap files, or whatever is left of it.
    Remove {
        path: PathBuf,
    },
    Replace(Replaced),
    Restore(Replaced),
}

impl fmt::Display for Step {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Create { path, size } => write!(f, "create {} of swap at {}", Size(*size), path.display()),
            Self::Activate { path } => write!(f, "turn on the swap at {}", path.display()),
            Self::Remove { path } => write!(f, "remove the swap at {}", path.display()),
            Self::Replace(area) if area.deleting => {
                write!(f, "turn off and delete the swap at {}", area.path.display())
            }
            Self::Replace(area) => write!(f, "turn off the swap at {}", area.path.display()),
            Self::Restore(area) => {
                write!(f, "put back {} of swap at {}", Size(area.size_bytes), area.path.display())
            }
        }
    }
}

impl Facts {
    fn area(&self, path: &PathBuf) -> Option<&SwapArea> {
        self.areas.iter().find(|area| area.path == *path)
    }

    pub fn others(&self) -> impl Iterator<Item = &SwapArea> {
        self.areas
            .iter()
            .filter(|area| area.kind != SwapKind::Zram && !self.record.files.contains(&area.path))
    }
}

pub fn plan(settings: &SwapSettings, facts: &Facts) -> Result<Plan<Step>> {
    let counted: u64 =
        if settings.replace.is_on() { 0 } else { facts.others().map(|area| area.size_bytes).sum() };
    let present: u64 =
        facts.areas.iter().filter(|area| area.kind != SwapKind::Zram).map(|area| area.size_bytes).sum();
    let total = if settings.only_grows { settings.bytes().max(present) } else { settings.bytes() };
    let mut missing = total.saturating_sub(counted);

    // Growing adds a file, which avoids a swapoff. Keep those of buildprep's files that fit, active ones first.
    let active = facts.record.files.iter().filter_map(|path| Some((path, facts.area(path)?.size_bytes)));
    let mut kept = Vec::new();
    for (path, size) in active.chain(facts.dormant.iter().map(|(path, size, _)| (path, *size))) {
        if size <= missing + TOLERANCE && missing >= TOLERANCE && !facts.misplaced.contains(path) {
            missing = missing.saturating_sub(size);
            kept.push(path);
        }
    }
    let dropped = facts.record.files.iter().filter(|path| !kept.contains(path));
    let (dropped_active, dropped_idle): (Vec<_>, Vec<_>) =
        dropped.partition(|path| facts.area(path).is_some());

    let mut plan = Plan::of(dropped_idle.iter().map(|path| Step::Remove { path: (*path).clone() }));
    let waking = facts.dormant.iter().filter(|(path, ..)| kept.contains(&path));
    let mut arriving: u64 = waking.clone().map(|(_, size, _)| size).sum();
    plan.steps.extend(waking.map(|(path, ..)| Step::Activate { path: path.clone() }));
    if missing >= TOLERANCE {
        let released = |disk: &Disk| {
            facts
                .dormant
                .iter()
                .filter(|(path, _, on)| *on == disk.mount && dropped_idle.contains(&path))
                .map(|file| file.1)
                .sum()
        };
        // Swap that is in use is given up only for the whole of what replaces it.
        if settings.may_stop_short() && dropped_active.is_empty() && could_ever_hold(facts, missing) {
            create_beside_the_build(settings, facts, missing, released, &mut plan);
        } else {
            let path = place(settings, facts, missing, released, !dropped_active.is_empty())?;
            plan.steps.push(Step::Create { path, size: missing });
            arriving += missing;
        }
    }

    let replaced: Vec<&SwapArea> = facts.others().filter(|_| settings.replace.is_on()).collect();
    let leaving: Vec<&SwapArea> =
        dropped_active.iter().filter_map(|path| facts.area(path)).chain(replaced.iter().copied()).collect();
    check_swapoff(&leaving, facts, arriving)?;
    plan.steps.extend(dropped_active.into_iter().map(|path| Step::Remove { path: path.clone() }));
    plan.steps.extend(replaced.into_iter().map(|area| {
        let deleting = area.kind == SwapKind::File && !facts.in_fstab.contains(&area.path);
        Step::Replace(Replaced {
            path: area.path.clone(),
            size_bytes: area.size_bytes,
            priority: area.priority,
            deleting,
        })
    }));
    let unfinished = facts
        .record
        .replaced
        .iter()
        .filter(|area| settings.replace.is_on() && area.deleting && facts.area(&area.path).is_none());
    plan.steps.extend(unfinished.cloned().map(Step::Replace));

    if counted > settings.bytes() + TOLERANCE {
        plan.notes
            .push(format!("{} of swap is not buildprep's and stays; --replace takes it over", Size(counted)));
    } else if total > settings.bytes() + TOLERANCE {
        plan.notes.push(settings.not_shrunk_note(total));
    }
    Ok(plan)
}

pub fn plan_undo(facts: &Facts) -> Result<Plan<Step>> {
    let returning = facts.record.replaced.iter().filter(|area| facts.area(&area.path).is_none());
    let leaving: Vec<&SwapArea> = facts.record.files.iter().filter_map(|path| facts.area(path)).collect();
    check_swapoff(&leaving, facts, returning.map(|area| area.size_bytes).sum())?;
    let restores = facts.record.replaced.iter().cloned().map(Step::Restore);
    Ok(Plan::of(restores.chain(facts.record.files.iter().map(|path| Step::Remove { path: path.clone() }))))
}

/// A size that no disk could hold even when empty is a mistake, which `place` reports.
fn could_ever_hold(facts: &Facts, size: u64) -> bool {
    facts.places.iter().any(|(_, disk)| unfit(disk).is_none() && disk.total_bytes > size)
}

/// Plans as much of `size` as the disks can spare beside a build: all on one disk if it fits, a second disk
/// first, and otherwise each disk's share.
fn create_beside_the_build(
    settings: &SwapSettings,
    facts: &Facts,
    size: u64,
    released: impl Fn(&Disk) -> u64,
    plan: &mut Plan<Step>,
) {
    let free = |disk: &Disk| disk.free_bytes + released(disk);
    let held = |disk: &Disk| {
        let dormant = facts.dormant.iter().map(|(_, size, on)| (on, size));
        let files = facts.held.iter().map(|(on, size)| (on, size)).chain(dormant);
        files.filter(|(on, _)| **on == disk.mount).map(|(_, size)| size).sum::<u64>() - released(disk)
    };
    let spare = |disk: &Disk| settings.spare_on(disk.is_root(), free(disk), held(disk));
    let mut places: Vec<_> = facts.places.iter().filter(|(_, disk)| unfit(disk).is_none()).collect();
    places.sort_by_key(|(_, disk)| Reverse((spare(disk) >= size && !disk.is_root(), spare(disk))));

    let mut missing = size;
    for (path, disk) in &places {
        let part = spare(disk).min(missing);
        if part >= LEAST_PART || (part == missing && part >= TOLERANCE) {
            plan.steps.push(Step::Create { path: path.clone(), size: part });
            missing -= part;
        }
    }
    if missing >= TOLERANCE {
        plan.notes.push(settings.stopped_short_note(settings.bytes().saturating_sub(missing)));
        // The root disk is where deleting toolchains makes room.
        if let Some((_, disk)) = places.iter().max_by_key(|(_, disk)| disk.is_root()) {
            let lacking = settings.lacking_on(disk.is_root(), free(disk), held(disk), size);
            plan.shortfall = Some((disk.mount.clone(), lacking));
        }
    }
}

/// Chooses the path of a new swap file. A second disk with room is preferred, since the build needs the root
/// disk; otherwise the disk with the most room is used.
fn place(
    settings: &SwapSettings,
    facts: &Facts,
    size: u64,
    released: impl Fn(&Disk) -> u64,
    shrinking: bool,
) -> Result<PathBuf> {
    let free = |disk: &Disk| disk.free_bytes + released(disk);
    let room = |disk: &Disk| {
        i128::from(free(disk)) - i128::from(settings.floor_on(disk.is_root()) + size + TOLERANCE)
    };
    let fit = facts.places.iter().filter(|(_, disk)| unfit(disk).is_none());
    let Some((path, disk)) = fit.max_by_key(|(_, disk)| (room(disk) >= 0 && !disk.is_root(), room(disk)))
    else {
        let (path, reason) = facts.places.first().map_or((PathBuf::new(), String::new()), |(path, disk)| {
            (path.clone(), unfit(disk).unwrap_or_default())
        });
        refuse!(
            "cannot create swap at {}: {reason}; name a folder on ext4, xfs or btrfs with --path, or use --zram",
            path.display()
        );
    };
    if room(disk) >= 0 {
        return Ok(path.clone());
    }
    let remedy = if shrinking {
        "the old swap stays on until the new is up, so run `buildprep swap 0` first"
    } else {
        "lower the size, name another disk with --path, or use --zram"
    };
    let free = Size(free(disk));
    let floor = Size(settings.floor_on(disk.is_root()));
    let message = format!(
        "cannot create {} of swap at {}: {free} is free and {floor} must stay so; {remedy}",
        Size(size),
        path.display()
    );
    Err(Failure::Shortage { message, disk: disk.mount.clone(), missing: room(disk).unsigned_abs() as u64 }
        .into())
}

fn unfit(disk: &Disk) -> Option<String> {
    let why = match disk.filesystem.as_str() {
        _ if disk.read_only => "is read-only",
        // Paging through a loop device needs memory to make progress, and can deadlock.
        _ if disk.device.starts_with("/dev/loop") => "is itself a file on another disk",
        "ext2" | "ext3" | "ext4" | "xfs" | "btrfs" | "f2fs" => return None,
        "tmpfs" | "ramfs" => "is in memory",
        _ => "cannot hold a swap file",
    };
    Some(format!("its filesystem, {}, {why}", disk.filesystem))
}

/// Refuses to turn off areas that hold more than memory and the remaining swap can take. The kernel reads an
/// area back into memory, from where pages can move on to other swap. `arriving` is the swap, in bytes, that
/// comes up first.
pub fn check_swapoff(leaving: &[&SwapArea], facts: &Facts, arriving: u64) -> Result<()> {
    let staying = facts.areas.iter().filter(|area| area.kind != SwapKind::Zram && !leaving.contains(area));
    let other_swap =
        arriving + staying.map(|area| area.size_bytes.saturating_sub(area.used_bytes)).sum::<u64>();
    let used = leaving.iter().map(|area| area.used_bytes).sum::<u64>();
    let room = (facts.available_memory + other_swap).saturating_sub(SWAPOFF_MARGIN);
    if used > room {
        refuse!(
            "cannot turn off the swap at {}: it holds {}, and memory and other swap can take {}; stop what is using the memory, and rerun",
            crate::text::join(leaving.iter().map(|area| area.path.display()), ", "),
            Size(used),
            Size(room)
        );
    }
    Ok(())
}
