//! The wrapper's end of the coordinator's socket.

use super::{
    events::WrapperEvent,
    protocol::{self, Answer, LONGEST_ANSWER_BYTES, Request, Stream, VERSION, Welcome},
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

    /// With the coordinator gone, nothing enforces the deadline any more.
    pub fn admit(&self, known_secs: Option<f64>) -> bool {
        !matches!(self.ask(&Request::Admit { known_secs }), Some(Answer::Admitted(false)))
    }

    fn ask(&self, request: &Request) -> Option<Answer> {
        protocol::send(&mut &self.0, request).ok()?;
        protocol::receive(&mut BufReader::new(&self.0), LONGEST_ANSWER_BYTES).ok()
    }
}
