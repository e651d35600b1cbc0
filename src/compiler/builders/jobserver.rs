//! make's jobserver: a pipe with one token for each job that may start. A compile that waits puts a token in, so
//! that it does not use up the job count, and takes one out before it starts.

use crate::{
    compiler::protocol::Pool,
    host::proc::{self, Stat},
};
use nix::poll::{PollFd, PollFlags, poll};
use std::{
    fs::File,
    io::{Read, Write},
    os::{
        fd::AsFd,
        unix::fs::{FileTypeExt, MetadataExt, OpenOptionsExt},
    },
};

const DEEPEST_SEARCH: usize = 16;
const POLL_MILLISECONDS: u16 = 500;

pub struct Jobserver {
    pub pool: Pool,
    pipe: File,
    make: i32,
}

/// Dropping this waits for a token.
pub struct Lent(Jobserver);

impl Jobserver {
    /// The jobserver of the make that started this compile, if that runs more than one job.
    pub fn find() -> Option<Self> {
        let flags = std::env::var("MAKEFLAGS").ok()?;
        let last = |start: &str| {
            flags
                .split(' ')
                .take_while(|word| *word != "--")
                .filter_map(|word| word.strip_prefix(start))
                .last()
        };
        let named = last("--jobserver-auth=").or_else(|| last("--jobserver-fds="))?;
        let is_make =
            |pid: &i32| proc::program_name(*pid).is_some_and(|name| ["make", "gmake"].contains(&&*name));
        let make = proc::lineage(std::process::id() as i32, 0).take(DEEPEST_SEARCH).find(is_make)?;
        // make closes the pipe in the jobs that are no makes, so it is opened anew from make's own end.
        let path = match named.strip_prefix("fifo:") {
            Some(path) => path.into(),
            None => format!("/proc/{make}/fd/{}", named.split_once(',')?.1.parse::<u32>().ok()?),
        };
        let pipe =
            File::options().read(true).write(true).custom_flags(nix::libc::O_NONBLOCK).open(path).ok()?;
        let about = pipe.metadata().ok().filter(|about| about.file_type().is_fifo())?;
        let jobs = last("-j").and_then(|count| count.parse().ok()).unwrap_or(u32::MAX);
        Some(Self { pool: Pool { id: about.ino(), jobs }, pipe, make })
    }

    pub fn lend(self) -> Option<Lent> {
        (&self.pipe).write_all(b"+").ok().map(|()| Lent(self))
    }
}

impl Drop for Lent {
    fn drop(&mut self) {
        let Jobserver { pipe, make, .. } = &mut self.0;
        while pipe.read(&mut [0]).is_err() && Stat::of(*make).is_some_and(|stat| stat.state != b'Z') {
            let _ = poll(&mut [PollFd::new(pipe.as_fd(), PollFlags::POLLIN)], POLL_MILLISECONDS);
        }
    }
}
