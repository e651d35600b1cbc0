//! The coordinator's Unix socket, and who may use it: only the descendants of this process.

use crate::{
    compiler::protocol::Stream,
    host::{caller, proc},
};
use anyhow::{Context, Result, ensure};

use std::{
    io,
    os::unix::{fs::PermissionsExt, net::UnixListener},
    path::{self, Path},
};
use tempfile::TempDir;

/// A socket's whole path has at most 107 bytes.
const LONGEST_FOLDER_BYTES: usize = 70;

/// A private folder whose path is short enough for a socket in it.
pub fn scratch_folder() -> Result<TempDir> {
    let places = [path::absolute(caller::temp_folder())?, "/tmp".into(), "/dev/shm".into()];
    let mut builder = tempfile::Builder::new();
    // Compilers make their temporary files in here, and debug information names those.
    builder.prefix("run-").permissions(PermissionsExt::from_mode(0o700));
    let holds_a_socket = |folder: &TempDir| {
        folder.path().to_str().is_some() && UnixListener::bind(folder.path().join("trial")).is_ok()
    };
    (places.iter().filter(|place| place.as_os_str().len() <= LONGEST_FOLDER_BYTES))
        .find_map(|place| builder.tempdir_in(place).ok().filter(holds_a_socket))
        .context("cannot make a socket in a temporary folder; set TMPDIR to a short path on a local disk")
}

pub struct Listener {
    socket: UnixListener,
    pub address: String,
}

impl Listener {
    pub fn open(path: &Path) -> Result<Self> {
        Ok(Self { socket: UnixListener::bind(path)?, address: path.to_string_lossy().into() })
    }

    pub fn accept(&self) -> io::Result<Stream> {
        Ok(self.socket.accept()?.0)
    }

    /// Makes `accept` return.
    pub fn wake(&self) {
        let _ = Stream::connect(&self.address);
    }

    /// Fails for a process that is not of this build.
    pub fn check(&self, stream: &Stream, _secret: Option<&str>) -> Result<()> {
        let own = std::process::id();
        ensure!(
            proc::lineage(peer_of(stream)?, own).any(|pid| pid == own as i32),
            "it is no part of this build"
        );
        Ok(())
    }
}

pub fn peer_of(stream: &Stream) -> io::Result<i32> {
    Ok(nix::sys::socket::getsockopt(stream, nix::sys::socket::sockopt::PeerCredentials)?.pid())
}
