//! Keeps a lifted ninja's compiles to its own job count after the coordinator has been killed.

use super::{ninja_pool, wrapper::exit_like};
use std::{
    os::{
        linux::net::SocketAddrExt,
        unix::net::{SocketAddr, UnixDatagram},
    },
    process::{Command, ExitCode},
    thread,
    time::Duration,
};

const PAUSE_WHEN_FULL: Duration = Duration::from_millis(200);

/// An abstract socket's name serves as a lock that needs no file, and that ends with its process.
pub struct Slot {
    _name: UnixDatagram,
}

impl Slot {
    /// `None` if no lifted ninja started this compile, or no such lock can be had here.
    pub fn take() -> Option<Self> {
        let pool = ninja_pool::inherited()?;
        loop {
            for slot in 0..pool.jobs.max(1) {
                let address =
                    SocketAddr::from_abstract_name(format!("buildprep-pool-{}-{slot}", pool.id)).ok()?;
                match UnixDatagram::bind_addr(&address) {
                    Ok(name) => return Some(Self { _name: name }),
                    Err(error) if error.kind() == std::io::ErrorKind::AddrInUse => {}
                    Err(_) => return None,
                }
            }
            thread::sleep(PAUSE_WHEN_FULL);
        }
    }
}

/// Returns `None` if the caller is to become the command.
pub fn run_in_a_slot(command: &mut Command) -> Option<ExitCode> {
    let _slot = Slot::take()?;
    command.status().ok().map(exit_like)
}
