//! The OS layer for a whole machine: every stage on it, under the cgroups that limit it.

use super::{
    aliases::{self, Aliases},
    capabilities::Capabilities,
    ninja,
    oom::Kills,
    process_table::ProcessTable,
    stages::{self, Stages},
    witness::RunInfos,
};
use crate::{
    build_tools::clients,
    govern::{
        model::{
            compile::BUILD_OVER_SECS,
            snapshot::{Budget, Snapshot, StageId},
            stage::Identity,
        },
        os::{Origin, Os},
        policy::{self, Order},
    },
    host::{
        self, Memory,
        cgroup::{self, Groups, Hierarchy, Limits},
        proc::{self, Fields, Stat},
        processes, sys,
    },
    text,
};
use anyhow::Result;
use std::{
    collections::BTreeMap,
    fs::File,
    io,
    os::{
        fd::BorrowedFd,
        unix::fs::{FileExt, MetadataExt},
    },
    path::Path,
    rc::Rc,
    time::Instant,
};

/// Seconds between checks of which cgroups above a build have limits.
const LIMITS_INTERVAL_SECS: f64 = 3.0;

/// Which stages the node's governor takes charge of.
#[derive(Debug, Clone, Default)]
pub struct Scope {
    /// Cgroups, as paths or patterns. A stage must be in or below one of `only`, if there are any,
    /// and none of `except`.
    pub only: Vec<String>,
    pub except: Vec<String>,
    /// Take only the containers that are known to be this process's build's.
    pub only_own_containers: bool,
    /// The machine serves one job, so every stage is that job's. Otherwise only this process's descendants
    /// are known to be the user's own, and the rest go by aliases and keep their priority.
    pub owns_machine: bool,
}

/// One user's stages in one cgroup.
struct Build {
    /// Its name in every snapshot.
    shown_name: Rc<str>,
    groups: Groups,
    limited: Groups,
    limits_due: f64,
    cpus: u32,
    /// When its first stage started, in the clock of `Stat::started`.
    began: u64,
    last_seen: f64,
}

struct Place {
    build: Rc<str>,
    user: u32,
    is_in_container: bool,
}

pub struct Node {
    epoch: Instant,
    scope: Scope,
    governs: bool,
    own_start: u64,
    cpus: u32,
    process_table: ProcessTable,
    run_infos: RunInfos,
    hierarchies: [Hierarchy; 2],
    /// Each stage's place is the name of its build.
    stages: Stages<Rc<str>>,
    builds: BTreeMap<Rc<str>, Build>,
    /// The IDs of the containers that this process's build has claimed.
    pub claimed: Vec<String>,
    aliases: Aliases,
    memory: Memory,
    swap_exists: bool,
    kills: Kills,
}

impl Scope {
    fn includes(&self, cgroup: &Path) -> bool {
        let is_under = |pattern: &String| {
            let pattern = format!("/{}", pattern.trim().trim_matches('/'));
            cgroup.ancestors().any(|above| text::matches(&pattern, &above.to_string_lossy()))
        };
        (self.only.is_empty() || self.only.iter().any(is_under)) && !self.except.iter().any(is_under)
    }
}

impl Node {
    pub fn new(capabilities: Capabilities, scope: Scope, epoch: Instant) -> Result<Self> {
        Ok(Self {
            epoch,
            scope,
            governs: capabilities.allows.pause,
            own_start: Stat::of(std::process::id() as i32).map_or(0, |stat| stat.started),
            cpus: host::online_cpus(),
            process_table: ProcessTable::new(),
            run_infos: RunInfos::default(),
            hierarchies: ["memory", "cpu"].map(Hierarchy::of_the_node),
            stages: Stages::new(capabilities),
            builds: BTreeMap::new(),
            claimed: Vec::new(),
            aliases: Aliases::default(),
            memory: host::machine_memory()?,
            swap_exists: false,
            kills: Kills::new(|| {
                let counters = std::fs::read_to_string("/proc/vmstat").unwrap_or_default();
                cgroup::sum(&counters, &["oom_kill"]).unwrap_or(0)
            }),
        })
    }

    pub fn endings(&self) -> Vec<BorrowedFd<'_>> {
        self.stages.endings()
    }

    pub fn has_lost_a_stage(&self) -> bool {
        self.kills.has_lost_one
    }

    /// Returns the stage and its size, if a stage that a `run` governs is by itself about to outgrow the
    /// machine's memory and swap. That `run` has no privilege to add swap.
    pub fn others_stage_short_of_swap(&self) -> Option<(Identity, u64)> {
        let Memory { total_bytes, available_bytes, swap_available_bytes, .. } = self.memory;
        let margin_bytes = policy::margin(total_bytes);
        let unused_bytes = (available_bytes + swap_available_bytes).saturating_sub(margin_bytes);
        // No stage is read unless even one with the whole machine for its room would be short.
        if !policy::is_short_of_swap(total_bytes, total_bytes, unused_bytes) {
            return None;
        }
        let is_others = |(pid, stat): &(i32, &Stat)| {
            Self::is_taken(&self.process_table, &self.run_infos, *pid)
                && stages::stage_program(*pid, stat).is_some()
        };
        let sized = |(pid, stat)| Some((Fields::of(pid, "status")?.bytes("RssAnon")?, pid, stat));
        let stages: Vec<_> = self.process_table.all().filter(is_others).filter_map(sized).collect();
        let (size, pid, stat) = *stages.iter().max_by_key(|(size, ..)| *size)?;
        let all: u64 = stages.iter().map(|(size, ..)| size).sum();
        let room_bytes = (available_bytes + all).saturating_sub(margin_bytes);
        if !policy::is_short_of_swap(size, room_bytes, unused_bytes + all - size) {
            return None;
        }
        let mut identity = stages::identify(pid, stat)?;
        if !self.is_own(pid) {
            identity.alias = Some(self.aliases.of_source(&pid.to_string(), &identity.source));
        }
        Some((identity, size))
    }

    pub fn pid_of(&self, stage: StageId) -> Option<i32> {
        self.stages.get(stage).map(|stage| stage.process.pid)
    }

    /// How many `run`s leave their containers to the node's governor.
    pub fn runs_that_rely_on_it(&self) -> usize {
        // The process table learns of a process's end only after some seconds.
        let is_alive = |run: i32| {
            self.process_table
                .get(run)
                .is_some_and(|stat| processes::start_time(run as u32) == Some(stat.started))
        };
        self.run_infos.all().filter(|(run, run_info)| run_info.leaves_containers && is_alive(*run)).count()
    }

    fn is_own(&self, pid: i32) -> bool {
        let own = std::process::id() as i32;
        // The first process of a PID namespace is above everybody's.
        self.scope.owns_machine
            || self.is_claimed(pid)
            || (own != 1 && self.process_table.ancestors(pid).any(|above| above == own))
    }

    fn is_claimed(&self, pid: i32) -> bool {
        let cgroups = || std::fs::read_to_string(format!("/proc/{pid}/cgroup")).unwrap_or_default();
        !self.claimed.is_empty()
            && Some(cgroups()).is_some_and(|cgroups| {
                self.claimed.iter().any(|id| cgroups.contains(id.trim_end_matches('.')))
            })
    }

    /// Whether a `run` above the process governs it.
    fn is_taken(process_table: &ProcessTable, run_infos: &RunInfos, pid: i32) -> bool {
        let depth = |pid| Fields::of(pid, "status").map(|status| status.container_depth());
        let user = |pid| Fields::of(pid, "status")?.number("Uid");
        // A `run` cannot pause another user's stages, such as those under sudo, unless it is root's.
        let may_pause = |run| user(run).is_none_or(|own| own == 0 || Some(own) == user(pid));
        process_table.ancestors(pid).any(|run| {
            run_infos.of(run).is_some_and(|run_info| {
                run_info.governs
                    && may_pause(run)
                    && (!run_info.leaves_containers || depth(run) == depth(pid))
            })
        })
    }

    /// Finds the build that a new stage is of. Returns `None` if the stage is not this governor's.
    fn place(&mut self, pid: i32, is_own: bool, now: f64) -> Option<Place> {
        if Self::is_taken(&self.process_table, &self.run_infos, pid) {
            return None;
        }
        let status = Fields::of(pid, "status")?;
        let is_in_container = status.container_depth() > 0;
        let user = status.number("Uid")? as u32;
        let membership = std::fs::read(format!("/proc/{pid}/cgroup")).unwrap_or_default();
        let [groups, cpu] =
            self.hierarchies.each_ref().map(|tree| tree.above(&String::from_utf8_lossy(&membership)));
        if !self.scope.includes(&groups.name) {
            return None;
        }
        let name: Rc<str> = aliases::build_name(&groups.name, user).into();
        let started = self.process_table.get(pid)?.started;
        let build = self.builds.entry(name.clone()).or_insert_with(|| Build {
            shown_name: if is_own { name.clone() } else { self.aliases.next_build(is_in_container) },
            limited: groups.limited(),
            groups,
            limits_due: now + LIMITS_INTERVAL_SECS,
            cpus: host::cpus_of(pid, &cpu),
            began: started,
            last_seen: now,
        });
        build.began = build.began.min(started);
        build.last_seen = now;
        let is_new = build.began >= self.own_start;
        let is_own_container = is_in_container && is_own && (is_new || self.is_claimed(pid));
        (is_own_container || !self.scope.only_own_containers).then_some(Place {
            build: name,
            user,
            is_in_container,
        })
    }

    fn notice(&mut self, pid: i32, now: f64) {
        if !self.stages.is_new_stage(pid, &self.process_table) {
            return;
        }
        let is_own = self.is_own(pid);
        let Some(Place { build, user, is_in_container }) = self.place(pid, is_own, now) else { return };
        let Some(stage) = self.stages.add(pid, &self.process_table, build) else { return };
        if !is_own {
            let alias = self.aliases.of_source(&stage.place, &stage.identity.source);
            Rc::make_mut(&mut stage.identity).alias = Some(alias);
        }
        if !self.governs {
            return;
        }
        // A container's users and paths are its own: every image has a root and a /src.
        let owner = if is_in_container { stage.place.to_string() } else { user.to_string() };
        let key = stage.identity.key_for(&owner);
        Rc::make_mut(&mut stage.identity).key = key;
        // The file is opened before the check below, so that it cannot belong to a later process with the same pid.
        let score = File::options().read(true).write(true).open(format!("/proc/{pid}/oom_score_adj"));
        if !stage.process.gauge.is_alive() {
            return;
        }
        let _ = score.and_then(drop_oom_protection);
        let began = self.builds[&stage.place].began;
        if is_own && is_in_container && self.is_asked_to_nice(began, user) {
            for thread in proc::numbered(&format!("/proc/{pid}/task")) {
                sys::lower_priority_of(thread);
            }
        }
    }

    /// Nothing links a container to the client that asked for it. So on a machine of one job, `run --nice` counts
    /// for the containers that begin to compile while its build has a client running, if its user could stop them anyway.
    fn is_asked_to_nice(&self, began: u64, owner: u32) -> bool {
        let may_control = |run: i32| {
            let status = Fields::of(run, "status")?;
            let docker_group =
                std::fs::metadata("/run/docker.sock").map(|socket| socket.gid().to_string()).ok();
            let in_docker_group = status.words("Groups").any(|group| Some(group) == docker_group.as_deref());
            Some(in_docker_group || [0, owner].contains(&(status.number("Uid")? as u32)))
        };
        let has_client = |run: i32| {
            let mut running = self
                .process_table
                .all()
                .filter(|(_, stat)| clients::named(&stat.name).is_some_and(|client| client.runs_containers));
            running.any(|(client, _)| self.process_table.ancestors(client).any(|above| above == run))
        };
        self.run_infos.all().any(|(run, run_info)| {
            run_info.nices_containers
                && self.process_table.get(run).is_some_and(|stat| stat.started <= began)
                && has_client(run)
                && may_control(run) == Some(true)
        })
    }

    /// Returns budgets for the machine, each cgroup with a limit and each build, and the index of each build's own.
    fn budgets(&mut self, now: f64) -> (Vec<Budget>, BTreeMap<Rc<str>, usize>) {
        let machine = Budget {
            name: "the machine".into(),
            limit_bytes: self.memory.available_bytes,
            swap_free_bytes: self.memory.swap_available_bytes,
            more_swap_helps: true,
            cpus: self.cpus,
            ..Budget::default()
        };
        let mut budgets = vec![machine];
        let mut of_builds = BTreeMap::new();
        for stage in self.stages.iter() {
            let innermost = *of_builds.entry(stage.place.clone()).or_insert_with(|| {
                let build = self.builds.get_mut(&stage.place).expect("a build outlasts its stages");
                build.add_budgets(&stage.place, &mut budgets, now)
            });
            stage.process.gauge.charge(&mut budgets, innermost);
        }
        // Each budget was made with only the memory that is available, to which its own stages' is now added.
        // What other builds hold is not taken off: the budget that they share accounts for it.
        for at in 0..budgets.len() {
            let limit_above = budgets[at].parent.map_or(u64::MAX, |parent| budgets[parent].limit_bytes);
            let available_bytes = budgets[at].limit_bytes;
            budgets[at].limit_bytes = available_bytes.saturating_add(budgets[at].used_bytes).min(limit_above);
        }
        self.builds
            .retain(|name, build| of_builds.contains_key(name) || now - build.last_seen < BUILD_OVER_SECS);
        (budgets, of_builds)
    }
}

/// A BuildKit step inherits dockerd's score of -500, with which the kernel would kill the CI job before a
/// huge compiler. The score is raised no further than 0: any more would outweigh size, and small compilers
/// would die for another process's fault.
fn drop_oom_protection(score: File) -> io::Result<()> {
    if io::read_to_string(&score)?.starts_with('-') {
        score.write_all_at(b"0", 0)?;
    }
    Ok(())
}

impl Build {
    /// Adds a budget for each limited cgroup above the build that has none yet, then the build's own, and
    /// returns the index of the last.
    fn add_budgets(&mut self, name: &Rc<str>, budgets: &mut Vec<Budget>, now: f64) -> usize {
        self.last_seen = now;
        if now >= self.limits_due {
            self.limited = self.groups.limited();
            self.limits_due = now + LIMITS_INTERVAL_SECS;
        }
        let add = |budgets: &mut Vec<Budget>, name, parent: usize, limits: Limits, cpus| {
            let memory = limits.available.unwrap_or(u64::MAX);
            let above = &budgets[parent];
            let allowed = limits.swap_available.unwrap_or(u64::MAX);
            budgets.push(Budget {
                name,
                parent: Some(parent),
                limit_bytes: memory,
                swap_free_bytes: above.swap_free_bytes.min(allowed),
                more_swap_helps: above.more_swap_helps && allowed > above.swap_free_bytes,
                cpus,
                ..Budget::default()
            });
            budgets.len() - 1
        };
        let mut parent = 0;
        let all_cpus = budgets[0].cpus;
        for group in self.limited.outermost_first() {
            let name: Rc<str> = group.folder().to_string_lossy().into();
            let known = budgets.iter().position(|known| known.name == name);
            parent = known.unwrap_or_else(|| add(budgets, name, parent, group.memory(), all_cpus));
        }
        add(budgets, name.clone(), parent, Limits::default(), self.cpus)
    }
}

impl Os for Node {
    fn sample(&mut self) -> Snapshot {
        let now = self.epoch.elapsed().as_secs_f64();
        let mut news = self.process_table.refresh(now);
        if self.run_infos.refresh(&news, &self.process_table) {
            self.stages
                .retain(|stage| !Self::is_taken(&self.process_table, &self.run_infos, stage.process.pid));
        }
        // The oldest first, since a build is dated by its first stage.
        news.sort_by_key(|pid| self.process_table.get(*pid).map(|stat| stat.started));
        for pid in &news {
            self.notice(*pid, now);
        }

        self.swap_exists |= self.memory.swap_available_bytes > 0;
        let ended = self.stages.refresh(now, self.swap_exists).into_iter().max();
        if !self.governs {
            // In a container with its own limit, the OOM victim need not be the largest stage, so `left` is 0.
            self.kills.note(ended.unwrap_or(0), 0, now);
        }
        if let Ok(memory) = host::machine_memory() {
            self.memory = memory;
        }
        let (budgets, of_builds) = self.budgets(now);
        let stages = self.stages.iter().map(|stage| {
            stage.observed(self.builds[&stage.place].shown_name.clone(), of_builds[&stage.place])
        });
        Snapshot {
            now,
            stages: stages.collect(),
            budgets,
            disks: Vec::new(),
            has_new_processes: !news.is_empty(),
        }
    }

    fn swap_on_disk_bytes(&self) -> u64 {
        host::swap_on_disk_bytes().unwrap_or(0)
    }

    fn apply(&mut self, stage: StageId, order: Order) -> Result<()> {
        self.stages.apply(stage, order, self.epoch.elapsed().as_secs_f64())
    }

    fn origin(&self, stage: StageId) -> Origin {
        let Some(pid) = self.pid_of(stage) else {
            return Origin::default();
        };
        Origin {
            is_in_container: Fields::of(pid, "status").is_some_and(|status| status.container_depth() > 0),
            ninja: ninja::above(pid, &self.process_table),
        }
    }
}

#[cfg(test)]
#[test]
fn a_scope_takes_whole_cgroups_and_an_exception_wins() {
    let scope = Scope {
        only: vec![" system.slice/ ".into(), "/user.slice/user-*.slice".into()],
        except: vec!["system.slice/db*.service".into()],
        ..Scope::default()
    };
    let includes = |cgroup: &str| scope.includes(Path::new(cgroup));
    assert!(includes("/system.slice/docker-1.scope") && includes("/user.slice/user-7.slice/session-1.scope"));
    assert!(
        !includes("/system.slice2") && !includes("/") && !includes("/system.slice/db-main.service/worker")
    );
}
