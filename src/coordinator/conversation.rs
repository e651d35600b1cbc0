//! One wrapper's requests, from its hello to its end. All that a container sends is bounded, and none of its paths is followed.

use super::{listener, shared::Shared};
use crate::{
    compiler::{
        WrapperConfig,
        events::WrapperEvent,
        protocol::{
            self, Answer, LARGEST_ENTRY_BYTES, LONGEST_REQUEST_BYTES, Request, Stream, VERSION, Welcome,
        },
    },
    units::{GIB, MIB},
};
use anyhow::{Context, Result, bail, ensure};
use std::{
    io::{self, BufReader, ErrorKind, Read},
    sync::atomic::{AtomicU64, Ordering},
    thread,
    time::Duration,
};

/// A stranger must not keep a thread for ever. A wrapper says hello at once, unless its build was suspended.
const LONGEST_WAIT_FOR_HELLO: Duration = Duration::from_secs(if cfg!(windows) { 60 } else { 24 * 3600 });
const POLL: Duration = Duration::from_millis(50);
/// What all of a run's containers together may send.
const MOST_REQUEST_BYTES: u64 = 512 * MIB;
const MOST_ENTRY_BYTES: u64 = 64 * GIB;

/// One of the coordinator's sockets: that for its own descendants, or that which its containers see.
pub struct Entrance {
    pub listener: listener::Listener,
    pub config: WrapperConfig,
    request_bytes: AtomicU64,
    entry_bytes: AtomicU64,
}

impl Entrance {
    pub fn new(listener: listener::Listener, config: WrapperConfig) -> Self {
        Self { listener, config, request_bytes: 0.into(), entry_bytes: 0.into() }
    }

    fn charge(&self, total: &AtomicU64, bytes: u64, most: u64) -> Result<()> {
        ensure!(
            !self.config.is_in_container || total.fetch_add(bytes, Ordering::Relaxed) < most,
            "the containers have sent too much"
        );
        Ok(())
    }
}

/// Returns only with an error, which is usually that the wrapper has ended or has become the compiler.
pub fn hold(shared: &Shared, entrance: &Entrance, mut stream: &Stream, number: u64) -> Result<()> {
    let mut reader = BufReader::new(stream);
    stream.set_read_timeout(Some(LONGEST_WAIT_FOR_HELLO))?;
    let Request::Hello { version, secret } = protocol::receive(&mut reader, LONGEST_REQUEST_BYTES)? else {
        bail!("it did not say hello");
    };
    stream.set_read_timeout(None)?;
    let config = entrance.config.clone();
    // Only a claimed container has the other socket in its mounts.
    if !config.is_in_container {
        entrance.listener.check(stream, secret.as_deref())?;
    }
    ensure!(version == VERSION, "it speaks version {version}, and this coordinator {VERSION}");
    let _peer = config.is_in_container.then(|| shared.note_container_peer(number, stream));
    protocol::send(&mut stream, &Answer::Welcome(Welcome { config }.into()))?;

    let is_wanted = || !shared.is_closed() && is_open(stream);
    let stores = || shared.turns.stores().context("this run has no cache");
    let mut place = shared.turns.place(number);
    loop {
        let line = protocol::receive_line(&mut reader, LONGEST_REQUEST_BYTES)?;
        entrance.charge(&entrance.request_bytes, line.len() as u64, MOST_REQUEST_BYTES)?;
        let answer = match serde_json::from_slice(&line)? {
            Request::Hello { .. } => bail!("it said hello twice"),
            Request::Note(mut events) => {
                if entrance.config.is_in_container {
                    events.retain(|event| {
                        !matches!(event, WrapperEvent::Writes(_) | WrapperEvent::InstallerCache(_))
                    });
                }
                for event in events {
                    shared.turns.note(number, &event);
                    shared.events().push(event);
                }
                Answer::Noted
            }
            Request::Admit(ticket) => Answer::Turn(place.arrive(ticket)),
            Request::Await => Answer::Turn(place.wait(is_wanted)?),
            Request::Share(names) => Answer::Share(shared.turns.read(|queue| queue.share_of(&names))),
            Request::Entry { key, nth } => {
                let file = stores()?.folder.nth_packed(key.parse()?, nth);
                let bytes = file.as_ref().and_then(|file| Some(file.metadata().ok()?.len()));
                protocol::send(&mut stream, &Answer::Bytes(bytes))?;
                file.map(|mut file| io::copy(&mut file, &mut stream)).transpose()?;
                continue;
            }
            Request::Fetch(name) => {
                let content = stores()?.remote.as_ref().and_then(|remote| remote.fetch(&name));
                protocol::send(
                    &mut stream,
                    &Answer::Bytes(content.as_ref().map(|content| content.len() as u64)),
                )?;
                io::Write::write_all(&mut stream, &content.unwrap_or_default())?;
                continue;
            }
            Request::Put { name, origin, bytes } => {
                ensure!(bytes <= LARGEST_ENTRY_BYTES, "an entry has at most {LARGEST_ENTRY_BYTES} bytes");
                entrance.charge(&entrance.entry_bytes, bytes, MOST_ENTRY_BYTES)?;
                let mut packed = (&mut reader).take(bytes);
                let kept = stores()?.put(name, origin, &mut packed);
                io::copy(&mut packed, &mut io::sink())?;
                // A container is told nothing of this machine's paths.
                kept.map_or_else(|error| Answer::Refused(error.root_cause().to_string()), |()| Answer::Noted)
            }
            Request::SwapOutline { source_name, outline } => {
                Answer::Outline(stores()?.folder.swap_outline(&source_name, &outline))
            }
            Request::AwaitStop { is_a_client } => {
                let _guard = (!is_a_client).then(|| shared.count_a_guard());
                while !shared.is_stop_due(is_a_client) {
                    ensure!(is_wanted(), "it has gone, or the run is over");
                    thread::sleep(POLL);
                }
                protocol::send(&mut stream, &Answer::Stopped)?;
                // It closes the connection once it has tidied up.
                reader.read_exact(&mut [0])?;
                continue;
            }
        };
        protocol::send(&mut stream, &answer)?;
    }
}

/// A wrapper sends nothing while it waits, so anything to read is its end.
fn is_open(mut stream: &Stream) -> bool {
    let read = stream.set_nonblocking(true).and_then(|()| stream.read(&mut [0]));
    stream.set_nonblocking(false).is_ok() && read.is_err_and(|error| error.kind() == ErrorKind::WouldBlock)
}
