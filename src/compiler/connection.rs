//! The wrapper's end of the coordinator's socket.

use super::{
    events::{Planned, WrapperEvent},
    protocol::{self, Answer, LONGEST_ANSWER_BYTES, Origin, Request, Stream, Turn, VERSION, Welcome},
};
use crate::cache::{Outline, remote::Name};
use anyhow::{Result, bail};
use std::io::{BufReader, Read, Write};

pub struct Connection(Stream);

impl Connection {
    /// `variable` holds the address. `None` if the run is over, or does not take this process for one of its own.
    pub fn open(variable: &str) -> Option<(Self, Welcome)> {
        Self::open_at(&std::env::var(variable).ok()?)
    }

    pub fn open_at(address: &str) -> Option<(Self, Welcome)> {
        let (address, secret) = match address.split_once('#').filter(|_| cfg!(windows)) {
            Some((address, secret)) => (address, Some(secret.to_owned())),
            None => (address, None),
        };
        let connection = Self(Stream::connect(address).ok()?);
        match connection.ask(&Request::Hello { version: VERSION, secret })? {
            #[cfg_attr(windows, allow(unused_mut))]
            Answer::Welcome(mut welcome) => {
                #[cfg(target_os = "linux")]
                if welcome.config.is_in_container && std::env::var_os(crate::hook::variables::WHOLE).is_some()
                {
                    welcome.config.trim = None;
                }
                Some((connection, *welcome))
            }
            _ => None,
        }
    }

    pub fn note(&self, event: WrapperEvent) {
        self.note_all(vec![event]);
    }

    /// A coordinator that has died has no report to lose, so failures are ignored.
    pub fn note_all(&self, events: Vec<WrapperEvent>) {
        self.ask(&Request::Note(events));
    }

    /// `None` if the coordinator has gone.
    pub fn turn(&self, request: &Request) -> Option<Turn> {
        if let Answer::Turn(turn) = self.ask(request)? { Some(turn) } else { None }
    }

    /// Whether each is this shard's. `None` if the run is no shard.
    pub fn share_of(&self, planned: &[Planned]) -> Option<Vec<bool>> {
        let names = planned.iter().map(|file| file.name.clone()).collect();
        if let Answer::Share(share) = self.ask(&Request::Share(names))? { share } else { None }
    }

    pub fn bytes_for(&self, request: &Request) -> Option<Vec<u8>> {
        protocol::send(&mut &self.0, request).ok()?;
        let mut reader = BufReader::new(&self.0);
        let Answer::Bytes(Some(bytes)) = protocol::receive(&mut reader, LONGEST_ANSWER_BYTES).ok()? else {
            return None;
        };
        let mut content = Vec::new();
        reader.take(bytes).read_to_end(&mut content).ok()?;
        Some(content)
    }

    pub fn put(&self, name: Name, origin: Origin, packed: &[u8]) -> Result<()> {
        protocol::send(&mut &self.0, &Request::Put { name, origin, bytes: packed.len() as u64 })?;
        (&self.0).write_all(packed)?;
        match self.answer() {
            Some(Answer::Noted) => Ok(()),
            Some(Answer::Refused(why)) => bail!(why),
            _ => bail!("the run has ended"),
        }
    }

    pub fn swap_outline(&self, source_name: &str, outline: &Outline) -> Option<Outline> {
        let request = Request::SwapOutline { source_name: source_name.into(), outline: outline.clone() };
        if let Answer::Outline(earlier) = self.ask(&request)? { earlier } else { None }
    }

    /// Returns what becomes readable when `has_stopped` has something to say.
    #[cfg(target_os = "linux")]
    pub fn ask_to_be_told_of_a_stop(&self, is_a_client: bool) -> Option<std::os::fd::BorrowedFd<'_>> {
        protocol::send(&mut &self.0, &Request::AwaitStop { is_a_client }).ok()?;
        Some(std::os::fd::AsFd::as_fd(&self.0))
    }

    /// `None` while the build goes on, and `false` if the run has ended in another way.
    #[cfg(target_os = "linux")]
    pub fn has_stopped(&self) -> Option<bool> {
        use nix::poll::{PollFd, PollFlags, poll};
        let ready =
            poll(&mut [PollFd::new(std::os::fd::AsFd::as_fd(&self.0), PollFlags::POLLIN)], 0u8).ok()?;
        (ready > 0).then(|| matches!(self.answer(), Some(Answer::Stopped)))
    }

    fn ask(&self, request: &Request) -> Option<Answer> {
        protocol::send(&mut &self.0, request).ok()?;
        self.answer()
    }

    fn answer(&self) -> Option<Answer> {
        protocol::receive(&mut BufReader::new(&self.0), LONGEST_ANSWER_BYTES).ok()
    }
}
