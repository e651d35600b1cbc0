use super::*;
use crate::compiler::{
    WrapperConfig,
    events::WrapperEvent,
    protocol::{self, Answer, LONGEST_ANSWER_BYTES, LONGEST_REQUEST_BYTES, Request, Stream, VERSION},
};
use std::io::{BufReader, Write};

struct Peer {
    coordinator: Coordinator,
    stream: Stream,
    secret: Option<String>,
    _folder: tempfile::TempDir,
}

impl Peer {
    fn new() -> Self {
        let folder = scratch_folder().unwrap();
        let config =
            WrapperConfig { scratch_folder: folder.path().into(), threads: 7, ..WrapperConfig::default() };
        let coordinator =
            Coordinator::start(config, Turns::new(1, None, None, None, Default::default())).unwrap();
        let mut parts = coordinator.address().split('#');
        let stream = Stream::connect(parts.next().unwrap()).unwrap();
        Self { secret: parts.next().map(Into::into), coordinator, stream, _folder: folder }
    }

    fn ask(&self, request: &Request) -> Answer {
        protocol::send(&mut &self.stream, request).unwrap();
        self.answer()
    }

    fn answer(&self) -> Answer {
        protocol::receive(&mut BufReader::new(&self.stream), LONGEST_ANSWER_BYTES).unwrap()
    }

    fn hello(&self, version: u32) -> Answer {
        self.ask(&Request::Hello { version, secret: self.secret.clone() })
    }
}

fn is_refusal(answer: &Answer, part: &str) -> bool {
    matches!(answer, Answer::Refused(why) if why.contains(part))
}

#[test]
fn a_wrapper_gets_the_config_and_its_event_is_there_once_it_is_answered() {
    let peer = Peer::new();
    assert!(matches!(peer.hello(VERSION), Answer::Welcome(welcome) if welcome.config.threads == 7));
    assert!(matches!(peer.ask(&Request::Note(vec![WrapperEvent::Hit])), Answer::Noted));
    assert!(matches!(peer.coordinator.take_events()[..], [WrapperEvent::Hit]));
}

#[test]
fn another_version_or_an_event_before_the_hello_is_refused() {
    assert!(is_refusal(&Peer::new().hello(VERSION + 1), "version"));
    let peer = Peer::new();
    assert!(is_refusal(&peer.ask(&Request::Note(vec![WrapperEvent::Hit])), "hello"));
    assert!(peer.coordinator.take_events().is_empty());
}

#[test]
fn a_request_is_read_only_up_to_its_limit() {
    let peer = Peer::new();
    (&peer.stream).write_all(&vec![b' '; LONGEST_REQUEST_BYTES as usize]).unwrap();
    assert!(is_refusal(&peer.answer(), "longer than"));
}

#[cfg(windows)]
#[test]
fn a_process_without_the_secret_is_refused() {
    let peer = Peer { secret: Some("0".repeat(64)), ..Peer::new() };
    assert!(is_refusal(&peer.hello(VERSION), "no part of this build"));
}
