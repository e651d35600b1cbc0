//! The coordinator's port on loopback, and who may use it: only processes that have inherited its secret.

use crate::compiler::protocol::Stream;
use anyhow::{Context, Result, ensure};
use std::{io, net::TcpListener, path::Path};
use tempfile::TempDir;

pub fn scratch_folder() -> Result<TempDir> {
    tempfile::Builder::new().prefix("buildprep-").tempdir().context("cannot make a temporary folder")
}

pub struct Listener {
    socket: TcpListener,
    /// Two of these are compared in constant time.
    secret: blake3::Hash,
    pub address: String,
}

impl Listener {
    pub fn open(_path: &Path) -> Result<Self> {
        let socket = TcpListener::bind("127.0.0.1:0")?;
        let mut bytes = [0; 32];
        getrandom::fill(&mut bytes)?;
        let secret = blake3::Hash::from_bytes(bytes);
        Ok(Self { address: format!("{}#{secret}", socket.local_addr()?), socket, secret })
    }

    pub fn accept(&self) -> io::Result<Stream> {
        Ok(self.socket.accept()?.0)
    }

    /// Makes `accept` return.
    pub fn wake(&self) {
        let _ = self.socket.local_addr().and_then(Stream::connect);
    }

    /// Fails for a process that is not of this build.
    pub fn check(&self, _stream: &Stream, secret: Option<&str>) -> Result<()> {
        ensure!(
            secret.and_then(|text| blake3::Hash::from_hex(text).ok()) == Some(self.secret),
            "it is no part of this build"
        );
        Ok(())
    }
}

/// No container connects here.
pub fn peer_of(_: &Stream) -> io::Result<i32> {
    Err(io::ErrorKind::Unsupported.into())
}
