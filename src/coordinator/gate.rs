//! Keeps a stage at its very start, where it holds next to nothing, until the governor has seen it.
//!
//! The hook connects before the stage's `main`, and goes on when the connection closes. By then the governor has
//! paused the stage if it is to wait. Nothing is ever sent, and if `run` dies every stage goes on.

use super::listener::peer_of;
use anyhow::{Context, Result};
use std::{
    os::{
        fd::{AsFd, BorrowedFd},
        unix::net::{UnixListener, UnixStream},
    },
    path::{Path, PathBuf},
};

/// The others are taken at the next tick.
const MOST_AT_ONCE: usize = 256;

pub struct Gate {
    listener: UnixListener,
    pub path: PathBuf,
}

/// Dropping this lets the stage go on.
pub struct Arrival {
    pub pid: i32,
    _connection: UnixStream,
}

impl Gate {
    pub fn open(folder: &Path) -> Result<Self> {
        let path = folder.join("stages");
        let listener = UnixListener::bind(&path).context("cannot open the socket for stages")?;
        listener.set_nonblocking(true)?;
        Ok(Self { listener, path })
    }

    pub fn arrivals(&self) -> Vec<Arrival> {
        let connections = self.listener.incoming().map_while(Result::ok).take(MOST_AT_ONCE);
        connections
            .filter_map(|connection| {
                Some(Arrival { pid: peer_of(&connection).ok()?, _connection: connection })
            })
            .collect()
    }
}

impl AsFd for Gate {
    /// Becomes readable when a stage arrives.
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.listener.as_fd()
    }
}
