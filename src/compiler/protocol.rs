//! What wrappers and the coordinator say to each other. Each message is a line of JSON, and each request gets one answer.

use super::{config::WrapperConfig, events::WrapperEvent};
use crate::{
    cache::{Outline, remote::Name},
    units::{GIB, MIB},
};
use anyhow::{Result, ensure};
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use std::io::{BufRead, Read, Write};

/// A `Hello` of another version is refused. `Hello` and `Refused` themselves never change.
pub const VERSION: u32 = 1;
pub const LONGEST_REQUEST_BYTES: u64 = MIB;
pub const LONGEST_ANSWER_BYTES: u64 = MIB;
pub const LARGEST_ENTRY_BYTES: u64 = 4 * GIB;
/// A builder's job count is lifted by at most this many, since each compile that waits is a process.
pub const MOST_WAITING: usize = 512;

#[cfg(unix)]
pub type Stream = std::os::unix::net::UnixStream;
/// The standard library has no Unix sockets on Windows, so there it is loopback, with a secret in the `Hello`.
#[cfg(windows)]
pub type Stream = std::net::TcpStream;

#[derive(Debug, Serialize, Deserialize)]
pub enum Request {
    Hello {
        version: u32,
        secret: Option<String>,
    },
    Note(Vec<WrapperEvent>),
    /// Asks for a compile's turn.
    Admit(Ticket),
    /// After `Turn::Wait`. It is answered when the wait is over.
    Await,
    /// Asks which of these sources are this shard's.
    Share(Vec<String>),
    /// Asks for one of the entries that the cache's folder has for a key.
    Entry {
        key: String,
        nth: usize,
    },
    /// Asks for an entry of the remote store.
    Fetch(Name),
    /// The entry's bytes follow the line.
    Put {
        name: Name,
        origin: Origin,
        bytes: u64,
    },
    SwapOutline {
        source_name: String,
        outline: Outline,
    },
    /// It is answered if the build is stopped. A client is one that asks a daemon for containers.
    AwaitStop {
        is_a_client: bool,
    },
}

#[derive(Debug, Serialize, Deserialize)]
pub enum Answer {
    Welcome(Box<Welcome>),
    Refused(String),
    Noted,
    Turn(Turn),
    /// `None` if the run is no shard.
    Share(Option<Vec<bool>>),
    /// That many bytes follow the line.
    Bytes(Option<u64>),
    Outline(Option<Outline>),
    Stopped,
}

#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub enum Origin {
    Compiled,
    /// From the remote store, and now a hit.
    Fetched,
}

/// A compile that is about to start.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Ticket {
    /// The source's path in its project.
    pub name: String,
    /// nvcc makes an object of it.
    pub is_kernel: bool,
    /// Its key, if it goes through the cache.
    pub key: Option<String>,
    /// The variant under which a remote store would have it.
    pub variant: Option<u64>,
    pub archs: Vec<String>,
    pub threads: u32,
    /// The lifted ninja above it, or else the make whose jobserver it can lend its slot to.
    pub pool: Option<Pool>,
    pub make: Option<Pool>,
    /// The process that started it, if that has threads which go on after Ctrl-C. If it is a feature test, its thread
    /// would take an interrupt for a no.
    pub threaded_caller: Option<i32>,
    /// `timeout` started it, so a wait could pass for a failure.
    pub has_a_time_limit: bool,
    /// Nobody sees its errors, so it is a feature test.
    pub is_silenced: bool,
}

/// A builder, and the job count that it was given.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub struct Pool {
    pub id: u64,
    pub jobs: u32,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum Turn {
    Start,
    Wait {
        may_lend_its_slot: bool,
    },
    /// Another shard has stored a compile with this key.
    LookAgain,
}

impl Ticket {
    pub fn builder(&self) -> Option<Pool> {
        self.pool.or(self.make)
    }
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Welcome {
    pub config: WrapperConfig,
}

pub fn send(stream: &mut impl Write, message: &impl Serialize) -> Result<()> {
    let mut line = serde_json::to_vec(message)?;
    line.push(b'\n');
    Ok(stream.write_all(&line)?)
}

pub fn receive<T: DeserializeOwned>(stream: &mut impl BufRead, most_bytes: u64) -> Result<T> {
    Ok(serde_json::from_slice(&receive_line(stream, most_bytes)?)?)
}

pub fn receive_line(stream: &mut impl BufRead, most_bytes: u64) -> Result<Vec<u8>> {
    let mut line = Vec::new();
    stream.take(most_bytes).read_until(b'\n', &mut line)?;
    ensure!(line.ends_with(b"\n"), "the message is cut short, or longer than {most_bytes} bytes");
    Ok(line)
}
