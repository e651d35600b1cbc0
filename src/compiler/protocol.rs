//! What wrappers and the coordinator say to each other. Each message is a line of JSON, and each request gets one answer.

use super::{config::WrapperConfig, events::WrapperEvent};
use crate::units::MIB;
use anyhow::{Result, ensure};
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use std::io::{BufRead, Read, Write};

/// A `Hello` of another version is refused. `Hello` and `Refused` themselves never change.
pub const VERSION: u32 = 1;
pub const LONGEST_REQUEST_BYTES: u64 = MIB;
/// A config may hold the timings of every file of a large project.
pub const LONGEST_ANSWER_BYTES: u64 = 64 * MIB;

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
    Note(WrapperEvent),
    /// Asks whether a compile can finish before the deadline. Its seconds of work are known if it was timed before.
    Admit {
        known_secs: Option<f64>,
    },
}

#[derive(Debug, Serialize, Deserialize)]
pub enum Answer {
    Welcome(Box<Welcome>),
    Refused(String),
    Noted,
    Admitted(bool),
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Welcome {
    pub config: WrapperConfig,
    /// A compiler cache that started this wrapper, and so has made its key from the command line as it is.
    pub cache_above: Option<String>,
}

pub fn send(stream: &mut impl Write, message: &impl Serialize) -> Result<()> {
    let mut line = serde_json::to_vec(message)?;
    line.push(b'\n');
    Ok(stream.write_all(&line)?)
}

pub fn receive<T: DeserializeOwned>(stream: &mut impl BufRead, most_bytes: u64) -> Result<T> {
    let mut line = Vec::new();
    stream.take(most_bytes).read_until(b'\n', &mut line)?;
    ensure!(line.ends_with(b"\n"), "the message is cut short, or longer than {most_bytes} bytes");
    Ok(serde_json::from_slice(&line)?)
}
