//! The wrapper's end of the coordinator's socket.

use super::{
    events::{Planned, WrapperEvent},
    protocol::{self, Answer, LONGEST_ANSWER_BYTES, Request, Stream, Turn, VERSION, Welcome},
};
use std::io::BufReader;

pub struct Connection(Stream);

impl Connection {
    /// `variable` holds the address. `None` if the run is over, or does not take this process for one of its own.
    pub fn open(variable: &str) -> Option<(Self, Welcome)> {
        let address = std::env::var(variable).ok()?;
        let (address, secret) = match address.split_once('#').filter(|_| cfg!(windows)) {
            Some((address, secret)) => (address, Some(secret.to_owned())),
            None => (address.as_str(), None),
        };
        let connection = Self(Stream::connect(address).ok()?);
        match connection.ask(&Request::Hello { version: VERSION, secret })? {
            Answer::Welcome(welcome) => Some((connection, *welcome)),
            _ => None,
        }
    }

    /// A coordinator that has died has no report to lose, so failures are ignored.
    pub fn note(&self, event: WrapperEvent) {
        self.ask(&Request::Note(event));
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

    fn ask(&self, request: &Request) -> Option<Answer> {
        protocol::send(&mut &self.0, request).ok()?;
        protocol::receive(&mut BufReader::new(&self.0), LONGEST_ANSWER_BYTES).ok()
    }
}
