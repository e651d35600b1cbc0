//! The limits of every cgroup above a process, in v1, v2 and hybrid layouts.

use super::mounts::Mount;
use std::{
    fs,
    path::{Path, PathBuf},
};

/// v1 spells "no limit" as a huge number, whose low bits depend on the page size.
const UNLIMITED: u64 = 1 << 62;

/// Where one controller's groups are mounted.
pub struct Hierarchy {
    controller: &'static str,
    mounts: Vec<Mount>,
}

/// The cgroups of one process, from its own group up to the highest one that can be seen.
pub struct Groups {
    /// Its own group, as the kernel names it.
    pub name: PathBuf,
    levels: Vec<Group>,
}

#[derive(Clone)]
pub struct Group {
    folder: PathBuf,
    /// Any groups above it cannot be seen from here.
    is_top: bool,
}

#[derive(Debug, Default, PartialEq)]
pub struct Limits {
    pub limit: Option<u64>,
    pub available: Option<u64>,
    pub swap_available: Option<u64>,
}

impl Hierarchy {
    pub fn of(controller: &'static str) -> Self {
        let mut mounts = super::mounts::all().unwrap_or_default();
        mounts.retain(|mount| mount.filesystem.starts_with("cgroup"));
        Self { controller, mounts }
    }

    /// For other processes. A container has only its own groups mounted, so these are the first process's mounts.
    pub fn of_the_node(controller: &'static str) -> Self {
        let root = Path::new("/proc/1/root");
        let table = fs::read("/proc/1/mountinfo").ok().filter(|_| root.exists());
        let mut mounts = super::mounts::parse(&table.unwrap_or_default());
        mounts.retain(|mount| mount.filesystem.starts_with("cgroup"));
        for mount in &mut mounts {
            mount.point = root.join(mount.point.strip_prefix("/").unwrap_or(&mount.point));
        }
        if mounts.is_empty() { Self::of(controller) } else { Self { controller, mounts } }
    }

    /// `membership` is the text of /proc/PID/cgroup. A group outside the mounted ones shows no limits.
    pub fn above(&self, membership: &str) -> Groups {
        self.find(membership, false)
    }

    fn find(&self, membership: &str, is_this_process: bool) -> Groups {
        let entries = || membership.lines().filter_map(|line| line.split_once(':')?.1.split_once(':'));
        let names = |list: &str| list.split(',').any(|name| name == self.controller);
        let v1 = entries().find(|(controllers, _)| names(controllers));
        let group = v1.or_else(|| entries().find(|(controllers, _)| controllers.is_empty()));
        let name = PathBuf::from(group.map_or("/", |(_, group)| group));
        let serves = |mount: &&Mount| match v1 {
            Some(_) => mount.filesystem == "cgroup" && names(&mount.super_options),
            None => mount.filesystem == "cgroup2",
        };
        let Some(mount) = self.mounts.iter().rfind(serves) else {
            return Groups { name, levels: Vec::new() };
        };
        let below = name.strip_prefix(&mount.root).ok().filter(|below| !below.starts_with(".."));
        let level = |level: &Path| Group { folder: mount.point.join(level), is_top: level == Path::new("") };
        // A container mounts its own group as the top, while its membership may name the host's path.
        let below = below.or(is_this_process.then_some(Path::new("")));
        let levels = below.into_iter().flat_map(Path::ancestors).map(level).collect();
        Groups { name, levels }
    }
}

impl Group {
    pub fn folder(&self) -> &Path {
        &self.folder
    }

    pub fn memory(&self) -> Limits {
        let number = |name| number(&self.folder.join(name));
        let stat = || read(&self.folder.join("memory.stat"));
        let swap_left = |most: u64| most.saturating_sub(number("memory.swap.current").unwrap_or(0));
        let mut limits =
            Limits { swap_available: number("memory.swap.max").map(swap_left), ..Limits::default() };
        // Past memory.high the kernel throttles a build almost to a halt, so it is a limit too.
        let v2 = least(number("memory.max"), number("memory.high"));
        // v1 also tells the tightest limit above, which matters where those groups are hidden.
        let hidden = || sum(&stat(), &["hierarchical_memory_limit"]).filter(|limit| *limit < UNLIMITED);
        let v1 = || least(number("memory.limit_in_bytes"), self.is_top.then(hidden).flatten());
        let Some(limit) = v2.or_else(v1) else { return limits };
        let Some(usage) = number("memory.current").or_else(|| number("memory.usage_in_bytes")) else {
            return limits;
        };
        if let Some(both) = v2.map_or_else(|| number("memory.memsw.limit_in_bytes"), |_| None) {
            let swapped = number("memory.memsw.usage_in_bytes").unwrap_or(0).saturating_sub(usage);
            limits.swap_available = Some(both.saturating_sub(limit).saturating_sub(swapped));
        }
        let held = usage.saturating_sub(reclaimable(&stat(), v2.is_some()));
        Limits { limit: Some(limit), available: Some(limit.saturating_sub(held)), ..limits }
    }
}

impl Groups {
    pub fn of_this_process(controller: &'static str) -> Self {
        Hierarchy::of(controller).find(&fs::read_to_string("/proc/self/cgroup").unwrap_or_default(), true)
    }

    /// Only the groups that limit memory or swap now, which are quicker to read again and again.
    pub fn limited(&self) -> Self {
        let levels = self.levels.iter().filter(|group| group.memory() != Limits::default());
        Self { name: self.name.clone(), levels: levels.cloned().collect() }
    }

    pub fn outermost_first(&self) -> impl Iterator<Item = &Group> {
        self.levels.iter().rev()
    }

    /// The tightest of each limit.
    pub fn memory(&self) -> Limits {
        self.levels.iter().map(Group::memory).fold(Limits::default(), |tightest, next| Limits {
            limit: least(tightest.limit, next.limit),
            available: least(tightest.available, next.available),
            swap_available: least(tightest.swap_available, next.swap_available),
        })
    }

    /// Whole CPUs, rounded up so that a quota of 1.5 is used in full.
    pub fn cpu_quota(&self) -> Option<u64> {
        let quota = |Group { folder: group, .. }: &Group| {
            let (quota, period): (u64, u64) = match fs::read_to_string(group.join("cpu.max")) {
                Ok(text) => {
                    text.trim().split_once(' ').and_then(|(q, p)| Some((q.parse().ok()?, p.parse().ok()?)))?
                }
                Err(_) => {
                    (number(&group.join("cpu.cfs_quota_us"))?, number(&group.join("cpu.cfs_period_us"))?)
                }
            };
            Some(quota.div_ceil(period.max(1)))
        };
        self.levels.iter().filter_map(quota).min()
    }

    /// How many processes of this process's own group the kernel has killed for memory.
    pub fn oom_kills(&self) -> Option<u64> {
        let files = self
            .levels
            .iter()
            .flat_map(|group| ["memory.events", "memory.oom_control"].map(|name| group.folder.join(name)));
        files.into_iter().find_map(|file| sum(&read(&file), &["oom_kill"]))
    }
}

fn number(file: &Path) -> Option<u64> {
    fs::read_to_string(file).ok()?.trim().parse().ok().filter(|value| *value < UNLIMITED)
}

fn read(file: &Path) -> String {
    fs::read_to_string(file).unwrap_or_default()
}

/// Returns the bytes that the kernel can drop. Shared memory and tmpfs are left out: they count as cache but
/// cannot be dropped. Pages already sent to swap are included: they stay charged, mapped by nobody, until
/// something needs the room.
fn reclaimable(stat: &str, is_v2: bool) -> u64 {
    let [cache, anonymous, in_use]: [&[&str]; 3] = if is_v2 {
        [
            &["active_file", "inactive_file", "slab_reclaimable"],
            &["active_anon", "inactive_anon"],
            &["anon", "shmem"],
        ]
    } else {
        [
            &["total_active_file", "total_inactive_file"],
            &["total_active_anon", "total_inactive_anon"],
            &["total_rss", "total_shmem"],
        ]
    };
    let total = |names| sum(stat, names).unwrap_or(0);
    total(cache).saturating_add(total(anonymous).saturating_sub(total(in_use)))
}

/// Adds up the named lines of a `name value` file.
pub fn sum(text: &str, names: &[&str]) -> Option<u64> {
    let lines = text.lines().filter_map(|line| line.split_once(' '));
    lines
        .filter(|(name, _)| names.contains(name))
        .filter_map(|(_, value)| value.parse().ok())
        .reduce(u64::saturating_add)
}

fn least(a: Option<u64>, b: Option<u64>) -> Option<u64> {
    a.into_iter().chain(b).min()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::folder_with;

    fn mount(point: &Path, filesystem: &str, root: &str, options: &str) -> Mount {
        Mount {
            point: point.into(),
            filesystem: filesystem.into(),
            root: root.into(),
            super_options: options.into(),
            ..Mount::default()
        }
    }

    fn find(controller: &'static str, membership: &str, mounts: &[Mount]) -> Groups {
        Hierarchy { controller, mounts: mounts.into() }.above(membership)
    }

    /// In the report below, the limit was on a parent that the container could not see.
    /// <https://github.com/VictoriaMetrics/VictoriaMetrics/issues/699>
    #[test]
    fn v1_finds_the_limit_of_a_hidden_parent() {
        let top = folder_with(&[
            ("memory.limit_in_bytes", "9223372036854771712\n"),
            ("memory.usage_in_bytes", "1000\n"),
            ("memory.stat", "hierarchical_memory_limit 4000\n"),
        ]);
        let groups = find("memory", "4:memory:/pod/a\n", &[mount(top.path(), "cgroup", "/pod/a", "memory")]);
        assert_eq!((groups.memory().limit, groups.memory().available), (Some(4000), Some(3000)));
    }

    /// In the report below, the limit was on an ancestor, far below the host's memory.
    /// <https://github.com/AMD-AGI/Hyperloom/pull/1461>
    #[test]
    fn v2_takes_the_tightest_ancestor_and_counts_cache_as_available() {
        let top = folder_with(&[
            ("pod/memory.max", "1000\n"),
            ("pod/memory.current", "900\n"),
            ("pod/memory.stat", "file 700\nshmem 200\nactive_file 100\ninactive_file 400\n"),
            ("pod/memory.swap.max", "0\n"),
            ("pod/cpu.max", "150000 100000\n"),
            ("pod/job/memory.max", "max\n"),
            ("pod/job/memory.high", "800\n"),
            ("pod/job/memory.current", "50\n"),
            ("pod/job/cpu.max", "max 100000\n"),
        ]);
        let groups = find("memory", "0::/pod/job\n", &[mount(top.path(), "cgroup2", "/", "rw")]);
        assert_eq!(
            groups.memory(),
            Limits { limit: Some(800), available: Some(600), swap_available: Some(0) }
        );
        assert_eq!(groups.cpu_quota(), Some(2));
    }

    #[test]
    fn what_is_already_in_swap_is_reclaimable_and_what_came_back_is_not() {
        assert_eq!(
            reclaimable("anon 120\nshmem 10\nswapcached 250\nactive_anon 130\ninactive_anon 214\n", true),
            214
        );
    }

    /// In the report below, a container sized itself from its host.
    /// <https://github.com/bazelbuild/bazel/issues/3886>
    #[test]
    fn v1_in_a_container_reads_the_top_of_its_mount() {
        let top = folder_with(&[
            ("memory.limit_in_bytes", "4000\n"),
            ("memory.usage_in_bytes", "3000\n"),
            ("memory.stat", "total_inactive_file 2500\n"),
            ("memory.memsw.limit_in_bytes", "4000\n"),
            ("cpu.cfs_quota_us", "300000\n"),
            ("cpu.cfs_period_us", "100000\n"),
        ]);
        let mounts = [
            mount(top.path(), "cgroup", "/docker/a1", "rw,cpu,memory"),
            mount(Path::new("/x"), "cgroup2", "/", ""),
        ];
        let groups = find("memory", "4:cpu,memory:/docker/a1\n0::/\n", &mounts);
        assert_eq!(
            groups.memory(),
            Limits { limit: Some(4000), available: Some(3500), swap_available: Some(0) }
        );
        assert_eq!(groups.cpu_quota(), Some(3));
    }

    #[test]
    fn another_pods_process_is_not_given_this_containers_limit() {
        let top = folder_with(&[("memory.limit_in_bytes", "4000\n"), ("memory.usage_in_bytes", "0\n")]);
        let own =
            Hierarchy { controller: "memory", mounts: vec![mount(top.path(), "cgroup", "/pod/a", "memory")] };
        let limits = [true, false]
            .map(|is_this_process| own.find("4:memory:/pod/b\n", is_this_process).memory().limit);
        assert_eq!(limits, [Some(4000), None]);
    }

    #[test]
    fn no_limit_is_none() {
        let top =
            folder_with(&[("memory.limit_in_bytes", "9223372036854771712\n"), ("cpu.cfs_quota_us", "-1\n")]);
        let groups = find("memory", "4:memory:/\n", &[mount(top.path(), "cgroup", "/", "memory")]);
        assert_eq!((groups.memory(), groups.cpu_quota()), (Limits::default(), None));
    }
}
