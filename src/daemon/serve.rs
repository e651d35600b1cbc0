//! The governor's own process.

use super::{
    publisher::Publisher,
    reliance::Reliance,
    request::Request,
    state::{self, State, Terms},
    supervisor, swapping,
};
use crate::{
    docker,
    failure::refuse,
    govern::{
        Driver,
        events::Event,
        history::{History, node_profile},
        model::disk::DiskUse,
        os::linux::{Capabilities, Node, Scope, Wakeups},
    },
    host::{self, files, lock::Lock, log, processes},
    report::{Format, Report},
    units::Size,
};
use anyhow::{Context, Result};
use nix::sys::{
    mman::{MlockAllFlags, mlockall},
    resource::{Resource, getrlimit, setrlimit},
    signal::Signal::*,
};
use std::{
    path::{Path, PathBuf},
    time::{Duration, Instant, SystemTime},
};

/// After swap could not be added, it is not tried again for this long.
const RETRY: Duration = Duration::from_secs(10);
/// How long a governor that is ending may keep the lock from the next.
const LONGEST_LOCK_WAIT: Duration = Duration::from_secs(30);

/// Governs until it gets a signal to stop, or has been asked to and nothing relies on it.
pub fn serve(terms: Terms) -> Result<()> {
    if !host::is_root() {
        refuse!(
            "the node's governor needs root; run it with sudo, or use `buildprep run` for one build of your own"
        );
    }
    let _only_one = take_charge()?;
    remove_reports()?;
    let capabilities =
        Capabilities::probe(terms.redo).context("this kernel cannot pause processes safely")?;
    let capabilities = Capabilities { spares_shell_jobs: true, ..capabilities };
    let wakeups = Wakeups::on([SIGTERM, SIGINT, SIGHUP, SIGCHLD].into_iter().collect())?;
    let _log = log::NonBlocking::start();
    let scope = Scope {
        only: terms.only.clone(),
        except: terms.except.clone(),
        only_own_containers: false,
        owns_machine: terms.single_job,
    };
    let state = first_state(terms, capabilities);
    for limit in &state.limits {
        tracing::warn!("{limit}");
    }

    let profile_file = host::state_folder().join("profile.json");
    let history = History::of_a_node(state.terms.job_memory_bytes, node_profile::load(&profile_file));
    let mut driver = Driver::start(Node::new(capabilities, scope, Instant::now())?, history, true, folders());
    let mut publisher = Publisher::new(state);
    protect_itself();
    govern(&mut driver, &mut publisher, &wakeups)?;

    // The profile and the report take time. Meanwhile no job count may rely on it, and no earlier report may pass for its last.
    let withdrawn = remove_reports().and(files::remove_if_present(&state::state_file()));
    driver.finish(&mut |event| publisher.record(event));
    if let Err(error) = node_profile::save(&profile_file, driver.release().learned()) {
        tracing::warn!("cannot save what was learned: {error:#}");
    }
    let report = publisher.report();
    tracing::info!("{}", report.headline());
    write_reports(&report);
    withdrawn
}

/// Ticks, and answers requests, until it is time to stop.
fn govern(driver: &mut Driver<Node>, publisher: &mut Publisher, wakeups: &Wakeups) -> Result<()> {
    let mut may_add_swap_at = Instant::now();
    let inherited = Request::read(&publisher.state);
    let mut reliance = if inherited.stop { Reliance::after_a_crash() } else { Reliance::default() };
    loop {
        // The request is read before the tick, so that the answer takes in all that came before the request.
        let request = Request::read(&publisher.state);
        let interval = driver.tick(&mut |event| publisher.record(event));
        if publisher.state.terms.add_swap
            && Instant::now() >= may_add_swap_at
            && !supply_swap(driver, publisher)
        {
            may_add_swap_at = Instant::now() + RETRY;
        }
        let is_new = Some(request.number) != publisher.state.answered;
        reliance.observe(driver.engine());
        if is_new && request != inherited && !request.is_for_a_report {
            reliance.start_afresh(driver.engine());
        }
        publisher.state.pending_stop = if request.stop { reliance.count(&request, driver) } else { None };
        if request.stop && publisher.state.pending_stop.is_none() {
            return Ok(());
        }
        if is_new {
            // Nothing may grow while this process works out the advice.
            driver.pause_all(&mut |event| publisher.record(event));
            write_reports(&publisher.report());
            publisher.state.answered = Some(request.number);
        }
        publisher.publish(driver);
        let signals = wakeups.wait(interval, &driver.os.endings(), None)?;
        if signals.iter().any(|signal| signal != SIGCHLD) {
            return Ok(());
        } else if signals.contains(SIGCHLD) {
            for _status in Wakeups::reap() {}
        }
    }
}

/// Takes the lock that only one governor can hold. One that is ending holds it a little longer than it has a state.
fn take_charge() -> Result<Lock> {
    let started = Instant::now();
    loop {
        if let Some(lock) = Lock::take_within(&state::runtime_file("govern.lock"), Duration::from_millis(20))?
        {
            return Ok(lock);
        } else if State::read().is_some() || started.elapsed() > LONGEST_LOCK_WAIT {
            refuse!("the node's governor is already running; see `buildprep govern status`");
        }
    }
}

fn remove_reports() -> Result<()> {
    Format::ALL.into_iter().try_for_each(|format| files::remove_if_present(&state::report_file(format)))
}

/// A failure is only a warning. It must neither end a governor that is needed, nor have a stopped one restarted.
fn write_reports(report: &Report) {
    for format in Format::ALL {
        let file = state::report_file(format);
        if let Err(error) = report.text(format).and_then(|text| files::write_atomically(&file, &text)) {
            tracing::warn!("{error:#}");
            // An earlier report must not pass for this one.
            let _ = files::remove_if_present(&file);
        }
    }
}

/// The folders whose disks to watch. A build's own folders are not known, but most are on one of these disks.
fn folders() -> Vec<(DiskUse, PathBuf)> {
    let docker = docker::configured_roots()
        .into_iter()
        .filter(|root| root.exists())
        .map(|root| (DiskUse::Docker, root));
    [(DiskUse::System, host::system_root()), (DiskUse::Temporary, "/tmp".into())]
        .into_iter()
        .chain(docker)
        .collect()
}

/// Adds swap if a stage is short of it. Returns false if that failed.
fn supply_swap(driver: &mut Driver<Node>, publisher: &mut Publisher) -> bool {
    let others = || driver.os.others_stage_short_of_swap().map(|(stage, size)| (stage.into(), size));
    let Some((stage, size)) = publisher.short_of_swap.take().or_else(others) else { return true };
    // Nothing may grow while this process waits for the disk.
    driver.pause_all(&mut |event| publisher.record(event));
    publisher.short_of_swap = None;
    let added = swapping::add_for(size);
    match &added {
        Ok(more) => publisher
            .recorder
            .warn(format!("added {} of swap, since {stage} could not fit in memory alone", Size(*more))),
        Err(error) => {
            publisher.recorder.warn(format!("cannot add swap for {stage}: {error:#}"));
            publisher.recorder.record(Event::ShortOfSwap {
                stage,
                size,
                swap_bytes: host::swap_on_disk_bytes().unwrap_or(0),
            });
        }
    }
    added.is_ok()
}

fn first_state(terms: Terms, capabilities: Capabilities) -> State {
    let sees_kernel_threads = std::fs::read("/proc/2/comm").is_ok_and(|name| name == b"kthreadd\n");
    let sees_whole_machine = sees_kernel_threads || host::container().is_none();
    let sees_all_cgroups = || {
        Path::new("/proc/1/ns/cgroup").read_link().ok() == Path::new("/proc/self/ns/cgroup").read_link().ok()
    };
    let reaches_others = Capabilities::may_trace_other_users();
    let limits = [
        (
            !sees_kernel_threads,
            "it is in a PID namespace of its own, as in a container, and sees only the compilers in there; for the whole machine, run it on the host or with the host's PID namespace",
        ),
        (
            sees_kernel_threads && reaches_others && !sees_all_cgroups(),
            "it cannot see other containers' memory limits, and keeps only to the machine's; give it the host's cgroup namespace",
        ),
        (!capabilities.allows.page_out, "it may not move compiles to swap; give it CAP_SYS_NICE"),
        (
            !capabilities.traces,
            "ptrace is forbidden, so a shell's jobs are paused only under ninja, and no compile is redone; give it CAP_SYS_PTRACE",
        ),
        (
            capabilities.traces && !reaches_others,
            "it may not use ptrace on other users' compilers, so it cannot pause or redo all of them; give it CAP_SYS_PTRACE",
        ),
        (
            capabilities.traces && terms.redo && !capabilities.allows.redo,
            "no compile can be redone on this kernel",
        ),
    ];
    State {
        pid: std::process::id(),
        process_start: processes::start_time(std::process::id()).unwrap_or(0),
        supervisor: supervisor::above(),
        answered: Some(0),
        since: humantime::format_rfc3339_seconds(SystemTime::now()).to_string(),
        terms,
        sees_whole_machine,
        lacks_ptrace: !(capabilities.traces && reaches_others),
        limits: limits.into_iter().filter(|(applies, _)| *applies).map(|(_, text)| text.into()).collect(),
        ..State::default()
    }
}

/// The governor has to act just when memory is shortest and every CPU is taken. A container may refuse any
/// of these protections, and the governor then does without.
fn protect_itself() {
    let _ = std::fs::write("/proc/self/oom_score_adj", "-900");
    let _ = rustix::process::setpriority_process(None, -10);
    // Only the pages in use: locking future ones would make allocations fail at RLIMIT_MEMLOCK.
    let _ = mlockall(MlockAllFlags::MCL_CURRENT);
    if let Ok((_, most)) = getrlimit(Resource::RLIMIT_NOFILE) {
        let _ = setrlimit(Resource::RLIMIT_NOFILE, most, most);
    }
}
