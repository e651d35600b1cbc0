//! Follows the members of a job object, and tells its stages from the rest.

use super::{budget::Holdings, command_line, stage::Stage};
use crate::{
    govern::{
        model::{
            snapshot::{Snapshot, StageId, State},
            stage::Kind,
        },
        os::{Ninja, NvccCall, Origin, Os},
        policy::Order,
    },
    host::{
        self, Memory,
        handle::Process,
        job::Job,
        processes::{self, Launch},
    },
    units::MIB,
};
use anyhow::{Context, Result};
use std::{
    cell::OnceCell,
    collections::BTreeMap,
    path::{Path, PathBuf},
    rc::Rc,
    time::Instant,
};
use windows_sys::Win32::Foundation::{STATUS_COMMITMENT_LIMIT, STATUS_NO_MEMORY};

/// Compilers ask for memory in large pieces, so one can be refused with this much still left.
const EXHAUSTED: u64 = 256 * MIB;
/// A process joins its job before it is set up. Once it is this old, or holds this much, a command line
/// that still cannot be read is given up on.
const SETTLED_SECONDS: f64 = 2.0;
const SETTLED_SIZE: u64 = 16 * MIB;

/// A process of the build that is no stage, such as pip, ninja or nvcc itself.
struct Helper {
    process: Process,
    /// When it was found, for as long as it may yet turn out to be a stage.
    new_since: Option<f64>,
}

/// Dropping this lets every stage go on.
pub struct JobWatch {
    job: Rc<Job>,
    epoch: Instant,
    cap: u64,
    cpus: u32,
    memory: Memory,
    stages: BTreeMap<u32, Stage>,
    helpers: BTreeMap<u32, Helper>,
    /// The ninjas among the helpers, oldest first. Each is read at its first stage, when it has obeyed `-C`.
    ninjas: Vec<(u32, OnceCell<Option<Ninja>>)>,
    last_id: StageId,
    /// The command line of every nvcc that the build has run, until the caller takes them.
    pub nvcc_calls: Vec<NvccCall>,
    /// Commit ran out at some tick, or a process ended for lack of it.
    pub has_run_out: bool,
}

impl JobWatch {
    pub fn new(job: Rc<Job>, cap: Option<u64>, cpus: Option<u32>) -> Result<Self> {
        Ok(Self {
            job,
            epoch: Instant::now(),
            cap: cap.unwrap_or(u64::MAX),
            cpus: cpus.unwrap_or_else(|| host::cpu().usable),
            memory: host::memory()?,
            stages: BTreeMap::new(),
            helpers: BTreeMap::new(),
            ninjas: Vec::new(),
            last_id: 0,
            nvcc_calls: Vec::new(),
            has_run_out: false,
        })
    }

    /// Whether a stage is running, or waits only for its turn.
    pub fn is_compiling(&self) -> bool {
        self.stages.values().any(|stage| stage.state(self.now()) != State::Asleep)
    }

    /// The files that the linkers are writing.
    pub fn outputs(&self) -> Vec<PathBuf> {
        let links = self
            .stages
            .values()
            .map(|stage| &stage.identity)
            .filter(|stage| !stage.has_source && stage.program.contains("link"));
        links
            .filter(|stage| stage.names_a_file())
            .map(|stage| Path::new(&stage.folder).join(&stage.path))
            .collect()
    }

    pub fn note_exit(&mut self, code: i32) {
        self.has_run_out |= matches!(code, STATUS_NO_MEMORY | STATUS_COMMITMENT_LIMIT);
    }

    fn now(&self) -> f64 {
        self.epoch.elapsed().as_secs_f64()
    }

    fn forget_the_ended(&mut self) {
        let mut codes = Vec::new();
        let mut runs = |process: &Process| {
            let code = process.exit_code();
            codes.extend(code);
            code.is_none()
        };
        self.stages.retain(|_, stage| runs(&stage.process));
        self.helpers.retain(|_, helper| runs(&helper.process));
        self.ninjas.retain(|(pid, _)| self.helpers.contains_key(pid));
        for code in codes {
            self.note_exit(code);
        }
    }

    fn take_in_the_new(&mut self, now: f64) {
        for pid in self.job.members() {
            let is_known = self.stages.contains_key(&pid) || self.helpers.contains_key(&pid);
            if !is_known && let Some(process) = self.job.open(pid) {
                self.helpers.insert(pid, Helper { process, new_since: Some(now) });
            }
        }
        let new = self.helpers.iter().filter(|(_, helper)| helper.new_since.is_some());
        for launch in processes::launches(&new.map(|(pid, _)| *pid).collect::<Vec<_>>()) {
            self.recognise(launch, now);
        }
    }

    fn recognise(&mut self, launch: Launch, now: f64) -> Option<()> {
        let helper = self.helpers.get_mut(&launch.pid)?;
        let matters = launch.program == "nvcc" || Kind::of(&launch.program).is_some();
        let lacks_something = launch.program.is_empty() || (matters && launch.command.is_empty());
        if lacks_something
            && now - helper.new_since? < SETTLED_SECONDS
            && helper.process.footprint()?.committed < SETTLED_SIZE
        {
            return None;
        }
        helper.new_since = None;
        if launch.program == "nvcc" && !launch.command.is_empty() {
            self.nvcc_calls.push(NvccCall { command: [&["nvcc".into()], &launch.command[1..]].concat() });
        } else if launch.program == "ninja" {
            self.ninjas.push((launch.pid, OnceCell::new()));
        } else if matters {
            let identity = command_line::identity(&launch)?;
            let process = self.helpers.remove(&launch.pid)?.process;
            self.last_id += 1;
            self.stages.insert(launch.pid, Stage::new(self.last_id, identity, process, now));
        }
        Some(())
    }
}

impl Os for JobWatch {
    fn sample(&mut self) -> Snapshot {
        let now = self.now();
        self.take_in_the_new(now);
        self.forget_the_ended();
        let mut holdings = Holdings::default();
        for stage in self.stages.values_mut() {
            stage.read(now);
            holdings.add_stage(stage.footprint, stage.trimmed);
        }
        let helpers = self.helpers.values().filter_map(|helper| helper.process.footprint());
        for footprint in helpers {
            holdings.add_helper(footprint);
        }
        if let Ok(memory) = host::memory() {
            self.memory = memory;
        }
        self.has_run_out |= self.memory.commit_available_bytes.is_some_and(|left| left < EXHAUSTED);
        Snapshot {
            now,
            budgets: vec![holdings.budget(&self.memory, self.cap, self.cpus)],
            stages: self.stages.values().map(|stage| stage.observed(now)).collect(),
            disks: Vec::new(),
            has_new_processes: self.helpers.values().any(|helper| helper.new_since.is_some()),
        }
    }

    fn swap_on_disk_bytes(&self) -> u64 {
        host::swap_on_disk_bytes().unwrap_or(0)
    }

    fn apply(&mut self, id: StageId, order: Order) -> Result<()> {
        self.stages.values_mut().find(|stage| stage.id == id).context("it has ended")?.apply(order)
    }

    /// A job's list does not tell whose child a stage is, so each is taken for the newest ninja's.
    fn origin(&self, _: StageId) -> Origin {
        let read = |pid: u32| {
            let Launch { folder, command, .. } = processes::launches(&[pid]).pop()?;
            Some(Ninja {
                pid,
                root: folder.clone(),
                folder,
                has_targets: crate::build_tools::ninja::has_targets(&command)?,
            })
        };
        let ninja = self.ninjas.last().and_then(|(pid, known)| known.get_or_init(|| read(*pid)).clone());
        Origin { ninja, is_in_container: false }
    }
}
