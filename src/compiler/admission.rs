//! A compile asks the coordinator for its turn, and waits here, where it holds next to no memory.

#[cfg(target_os = "linux")]
use super::{builders::jobserver::Jobserver, unattended};
use super::{
    config::WrapperConfig,
    connection::Connection,
    events::WrapperEvent,
    ninja_pool,
    protocol::{Request, Ticket, Turn},
    wrapper::exit_like,
};
#[cfg(target_os = "linux")]
use crate::host::proc;
use std::{
    io,
    process::{ExitCode, ExitStatus},
    time::Instant,
};

/// A compile whose turn has come.
pub struct Admitted<'a> {
    connection: &'a Connection,
    started: Instant,
    #[cfg(target_os = "linux")]
    _slot: Option<unattended::Slot>,
}

/// The ticket of a compile that is no kernel.
pub fn ticket(name: String) -> Ticket {
    Ticket { name, pool: ninja_pool::inherited(), ..Ticket::default() }
}

/// Whether a compile that bypasses the cache has to wait too, and to say how it ended.
pub fn is_needed(config: &WrapperConfig, ticket: &Ticket) -> bool {
    config.may_leave_compiles_out || ticket.pool.is_some()
}

/// Returns `None` if another shard has stored the compile meanwhile.
pub fn wait<'a>(connection: &'a Connection, ticket: &Ticket) -> Option<Admitted<'a>> {
    #[cfg(target_os = "linux")]
    let jobserver =
        (ticket.is_kernel && ticket.key.is_some() && ticket.pool.is_none()).then(Jobserver::find).flatten();
    #[cfg(target_os = "linux")]
    let caller = std::os::unix::process::parent_id() as i32;
    #[cfg(target_os = "linux")]
    let ticket = &Ticket {
        make: jobserver.as_ref().map(|jobserver| jobserver.pool),
        threaded_caller: Some(caller).filter(|caller| outlives_interrupts(*caller)),
        has_a_time_limit: proc::Stat::of(caller).is_some_and(|stat| stat.name == "timeout"),
        is_silenced: std::fs::read_link("/proc/self/fd/2").is_ok_and(|path| path.as_os_str() == "/dev/null"),
        ..ticket.clone()
    };
    let mut turn = connection.turn(&Request::Admit(ticket.clone()));
    if let Some(Turn::Wait { may_lend_its_slot }) = turn {
        #[cfg(target_os = "linux")]
        let _lent = jobserver.filter(|_| may_lend_its_slot).and_then(Jobserver::lend);
        #[cfg(windows)]
        let _ = may_lend_its_slot;
        turn = connection.turn(&Request::Await);
    }
    #[cfg(windows)]
    crate::host::job::start_counting_cpu_time();
    (turn != Some(Turn::LookAgain)).then(|| Admitted {
        connection,
        #[cfg(target_os = "linux")]
        _slot: turn.is_none().then(unattended::Slot::take).flatten(),
        started: Instant::now(),
    })
}

#[cfg(target_os = "linux")]
fn outlives_interrupts(pid: i32) -> bool {
    proc::Fields::of(pid, "status").is_some_and(|status| {
        status.number("Threads") > Some(1) && status.signals("SigCgt") >> (nix::libc::SIGINT - 1) & 1 == 1
    })
}

/// Runs a compile that bypasses the cache, once its turn has come.
pub fn run(
    connection: &Connection,
    ticket: &Ticket,
    compile: impl FnOnce() -> io::Result<ExitStatus>,
) -> ExitCode {
    let admitted = wait(connection, ticket);
    match compile() {
        Ok(status) => {
            if let Some(admitted) = admitted {
                admitted.end(status);
            }
            exit_like(status)
        }
        Err(error) => {
            eprintln!("buildprep: cannot run the compiler for {}: {error}", ticket.name);
            ExitCode::from(126)
        }
    }
}

impl Admitted<'_> {
    pub fn end(self, status: ExitStatus) {
        let work_secs = cpu_secs_of_children().unwrap_or(self.started.elapsed().as_secs_f64());
        self.connection.note(WrapperEvent::Ended { exit_code: status.code().unwrap_or(1), work_secs });
    }
}

#[cfg(target_os = "linux")]
fn cpu_secs_of_children() -> Option<f64> {
    use nix::sys::{resource, time::TimeValLike};
    let usage = resource::getrusage(resource::UsageWho::RUSAGE_CHILDREN).ok()?;
    Some((usage.user_time() + usage.system_time()).num_milliseconds() as f64 / 1e3)
}

#[cfg(windows)]
fn cpu_secs_of_children() -> Option<f64> {
    crate::host::job::counted_cpu_seconds()
}
