//! The running build.

use super::{
    containers::Containers,
    refusals::Refusals,
    signals::{self, Received},
    way_in::WayIn,
};
use crate::{
    build_tools::clients,
    containers::Claim,
    coordinator::Gate,
    docker,
    govern::{
        Driver,
        events::Event,
        model::disk::DiskUse,
        os::Activity,
        os::linux::{
            Tree, Wakeups,
            half_written::HalfWritten,
            interrupt,
            witness::{RunInfo, Witness},
        },
    },
    host::{self, sys},
    report::Evidence,
    run::{
        command::Launch,
        os::ending::{Ending, GRACE},
        plan::RunPlan,
    },
};
use anyhow::{Context, Result};
use nix::{
    sys::{
        resource::{Resource, UsageWho, getrlimit, getrusage, setrlimit},
        signal::{self, SigSet, Signal::*},
        time::TimeValLike,
    },
    unistd::Pid,
};
use std::{
    collections::HashSet,
    os::{fd::AsFd, unix::process::ExitStatusExt},
    process::ExitStatus,
    time::{Duration, Instant},
};

/// A command that succeeds more than this long after a cancelling signal has ignored it, and is not cancelled.
const CANCEL_IGNORED_AFTER: Duration = Duration::from_secs(10);
/// The processes that the command left get this long to end by themselves, before they are signalled.
const HEAD_START: Duration = Duration::from_millis(300);

/// While this exists, the signals that it handles arrive only through `wait`.
pub struct Build<'a> {
    plan: &'a RunPlan,
    epoch: Instant,
    wakeups: Wakeups,
    witness: Witness,
    gate: Option<Gate>,
    claim: Option<Claim>,
    /// `None` before the command starts, and once it has been reaped.
    command: Option<Pid>,
    status: Option<ExitStatus>,
    cancel: Option<(Received, Instant)>,
    job_control: JobControl,
    signalled_leftovers: HashSet<Pid>,
    half_written: HalfWritten,
    containers: Option<Containers>,
    refusals: Refusals,
    has_own_stages: bool,
    earlier_cpu_secs: f64,
    open_files_limit: (u64, u64),
}

#[derive(PartialEq)]
enum JobControl {
    Running,
    GotCtrlZ,
    CommandStopped,
}

impl<'a> Build<'a> {
    /// Call this before any thread starts, since threads inherit the signals that are blocked.
    pub fn prepare(plan: &'a RunPlan, way_in: WayIn) -> Result<(Self, Tree)> {
        sys::restore_default_action(SIGCHLD);
        let wakeups = Wakeups::on(signals::handled())?;
        // Orphans, such as an sccache server that the build starts, then stay in our tree.
        let _ = rustix::process::set_child_subreaper(Some(rustix::process::getpid()));
        let powers = &plan.governance.powers;
        let run_info = RunInfo {
            governs: powers.governs,
            leaves_containers: powers.node_is_governed,
            nices_containers: plan.nice,
            memory: plan.memory_cap_bytes,
            cpus: plan.cpus,
        };
        let build = Self {
            plan,
            witness: Witness::start(run_info).context("cannot start buildprep's own helper process")?,
            epoch: Instant::now(),
            wakeups,
            gate: way_in.gate,
            claim: way_in.claim,
            command: None,
            status: None,
            cancel: None,
            job_control: JobControl::Running,
            signalled_leftovers: HashSet::new(),
            half_written: HalfWritten::default(),
            containers: None,
            refusals: Refusals::new(),
            has_own_stages: false,
            earlier_cpu_secs: cpu_secs_of_children()?,
            open_files_limit: getrlimit(Resource::RLIMIT_NOFILE)?,
        };
        let tree = Tree::new(powers.capabilities, run_info, build.epoch)?;
        Ok((build, tree))
    }

    pub fn spawn(&mut self, launch: &Launch) -> Result<()> {
        let child = launch.spawn(|command| {
            sys::before_build(command, self.wakeups.earlier_mask, self.plan.nice);
            if self.plan.may_leave_compiles_out() {
                sys::let_be_interrupted(command);
            }
        })?;
        self.command = Some(Pid::from_raw(child.id() as i32));
        // The limit is raised only now, so that the build keeps the one that it would have had.
        let (_, hard) = self.open_files_limit;
        let _ = setrlimit(Resource::RLIMIT_NOFILE, hard, hard);
        Ok(())
    }

    /// Returns the seconds until the next tick is due.
    pub fn tick(&mut self, driver: &mut Driver<Tree>, emit: &mut impl FnMut(Event)) -> f64 {
        if let Some(containers) = &mut self.containers {
            containers.tick(self.claim.as_ref().map(Claim::containers).unwrap_or_default(), emit);
        }
        let arrivals = self.gate.as_ref().map(Gate::arrivals).unwrap_or_default();
        for arrival in &arrivals {
            driver.os.expect_stage(arrival.pid);
        }
        let interval_secs = driver.tick(&mut |event| self.pass_on(event, emit));
        drop(arrivals);
        let programs = std::mem::take(&mut driver.os.programs);
        let client =
            programs.iter().find_map(|program| clients::named(program)).or(self.plan.governance.client);
        // sudo hides its client, and a job's later steps start theirs elsewhere.
        let client = client.or_else(|| {
            clients::named("docker")
                .filter(|_| self.claim.as_ref().is_some_and(|claim| !claim.containers().is_empty()))
        });
        if self.containers.is_none()
            && let Some(client) = client
        {
            self.containers =
                Containers::watch(client, self.plan, driver.engine().history().clone(), self.epoch).ok();
            if client.uses_docker && docker::shares_this_kernel() {
                for root in docker::configured_roots().into_iter().filter(|root| root.exists()) {
                    driver.disks.watch(DiskUse::Docker, root);
                }
            }
        }
        interval_secs
    }

    fn pass_on(&mut self, mut event: Event, emit: &mut impl FnMut(Event)) {
        self.has_own_stages |= matches!(event, Event::StageEnded(_));
        if let Event::Tick(usage) = &mut event {
            if let Some(containers) = &self.containers {
                containers.add_usage_to(usage);
            }
            self.refusals.note(usage);
        }
        emit(event);
    }

    /// Waits for up to that long, and handles the signals and exits that came meanwhile.
    pub fn wait(&mut self, tree: &mut Tree, seconds: f64) -> Result<()> {
        let arrived = self.wakeups.wait(seconds, &tree.endings(), self.gate.as_ref().map(Gate::as_fd))?;
        for received in signals::for_the_build(arrived, &self.wakeups, &mut self.witness)? {
            self.signal_command(received, tree);
        }
        for (pid, status) in Wakeups::reap() {
            if self.command == Some(Pid::from_raw(pid)) {
                self.note_status(status);
            }
        }
        Ok(())
    }

    fn signal_command(&mut self, received: Received, tree: &mut Tree) {
        if received.cancels() {
            self.half_written.note(tree.descendants());
        }
        // This run is to be carried on. If only Python were interrupted, it would kill make before that has cleaned up.
        if received.signal == SIGINT && !received.reached_the_group && self.plan.may_leave_compiles_out() {
            interrupt::interrupt(&mut self.half_written, &[]);
        } else if let Some(command) = self.command {
            received.pass_to(command);
        }
        if received.signal == SIGTSTP {
            self.job_control = JobControl::GotCtrlZ;
        } else if received.cancels() {
            self.cancel = Some((received, Instant::now()));
        }
        tree.expect_signal();
    }

    fn note_status(&mut self, status: rustix::process::WaitStatus) {
        if !status.stopped() {
            let status = ExitStatus::from_raw(status.as_raw());
            self.command = None;
            self.status = Some(status);
            if self
                .cancel
                .take_if(|(_, at)| status.success() && at.elapsed() > CANCEL_IGNORED_AFTER)
                .is_some()
            {
                self.half_written = HalfWritten::default();
            }
            return;
        }
        // A ptrace event stop has extra bits above the signal's number, and a job-control stop has none.
        if status.as_raw() >> 16 == 0 && self.job_control == JobControl::GotCtrlZ {
            self.job_control = JobControl::CommandStopped;
        }
    }

    pub fn status(&self) -> Option<ExitStatus> {
        self.status
    }

    pub fn is_cancelled(&self) -> bool {
        self.cancel.is_some()
    }

    pub fn activity(&self, _: &Tree, in_containers: &[i32]) -> Activity {
        interrupt::activity(in_containers)
    }

    pub fn interrupt(&mut self, tree: &mut Tree, to_terminate: &[i32]) {
        interrupt::interrupt(&mut self.half_written, to_terminate);
        self.cancel = Some((Received { signal: SIGTERM, reached_the_group: false }, Instant::now()));
        tree.expect_signal();
    }

    pub fn kill(&mut self) {
        if let Some(command) = self.command {
            let _ = signal::kill(command, SIGKILL);
        }
    }

    /// Signals the processes that the command left, ever more firmly as `elapsed` grows. Returns whether there were any.
    pub fn end_leftovers(&mut self, tree: &mut Tree, elapsed: Duration) -> bool {
        let default = Received { signal: SIGTERM, reached_the_group: false };
        let received = self.cancel.map_or(default, |(received, _)| received);
        let leftovers = tree.descendants();
        for pid in leftovers.iter().copied().map(Pid::from_raw) {
            if elapsed > GRACE {
                self.half_written.note([pid.as_raw()]);
                let _ = signal::kill(pid, SIGKILL);
            } else if elapsed > HEAD_START && self.signalled_leftovers.insert(pid) {
                self.half_written.note([pid.as_raw()]);
                received.pass_to(pid);
                tree.expect_signal();
            }
        }
        !leftovers.is_empty()
    }

    /// Whether Ctrl-Z has stopped the command, so that the shell now waits for this process to stop too.
    pub fn is_asked_to_suspend(&self) -> bool {
        self.job_control == JobControl::CommandStopped
    }

    /// Returns once this process has been continued.
    pub fn suspend(&mut self) {
        signals::take_default_action(SIGTSTP);
        let _ = SigSet::from(SIGTSTP).thread_block();
        self.job_control = JobControl::Running;
        if let Some(command) = self.command {
            let _ = signal::kill(command, SIGCONT);
        }
    }

    pub fn finish(&mut self, mut driver: Driver<Tree>, emit: &mut impl FnMut(Event)) -> Result<Ending> {
        self.gate = None;
        self.half_written.remove();
        if let Some(claim) = self.claim.as_ref().filter(|_| self.is_cancelled()) {
            claim.kill_containers();
        }
        let signal = self.status.and_then(|status| status.signal());
        // A shell, and a container's client, report a SIGKILL by their exit code.
        let ended_by = |wanted: signal::Signal| {
            signal == Some(wanted as i32)
                || self.status.and_then(|status| status.code()) == Some(128 + wanted as i32)
        };
        let was_killed = ended_by(SIGKILL);
        let wrote_too_much = ended_by(SIGXFSZ);
        let ran_out_of_memory = driver.os.ran_out_of_memory(was_killed);
        driver.finish(&mut |event| self.pass_on(event, emit));
        let evidence = Evidence {
            ran_out_of_memory,
            wrote_too_much,
            ceiling: driver.os.ceilings.0.take(),
            swap_bytes: host::swap_on_disk_bytes().unwrap_or(0),
            ..self.refusals.evidence()
        };
        let are_containers_ungoverned =
            self.containers.as_ref().is_some_and(|containers| containers.are_ungoverned);
        let mut ending = Ending {
            signal,
            histories: vec![driver.release()],
            cpu_secs: cpu_secs_of_children()? - self.earlier_cpu_secs,
            evidence,
            has_escaped: are_containers_ungoverned && !self.has_own_stages,
            notes: Vec::new(),
        };
        if let Some(containers) = self.containers.take() {
            containers.finish(&mut ending, emit);
        }
        let (soft, hard) = self.open_files_limit;
        let _ = setrlimit(Resource::RLIMIT_NOFILE, soft, hard);
        Ok(ending)
    }
}

fn cpu_secs_of_children() -> Result<f64> {
    let usage = getrusage(UsageWho::RUSAGE_CHILDREN)?;
    Ok((usage.user_time() + usage.system_time()).num_microseconds() as f64 / 1e6)
}
