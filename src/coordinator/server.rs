//! Answers the wrappers, each on a thread of its own.

use super::{
    listener::{self, Listener},
    turns::Turns,
};
use crate::cache::LEASE;
use crate::compiler::{
    WrapperConfig,
    events::WrapperEvent,
    protocol::{self, Answer, LONGEST_REQUEST_BYTES, Request, Stream, VERSION, Welcome},
};
use anyhow::{Context, Result, bail, ensure};
use std::{
    io::{BufReader, ErrorKind, Read},
    sync::{
        Arc, Mutex, MutexGuard,
        atomic::{AtomicBool, Ordering},
    },
    thread,
    time::Duration,
};

/// Past this many at once, a wrapper waits for another to end. Turning it away would leave its compile untrimmed.
const MOST_CONNECTIONS: usize = 2048;
const PAUSE_WHEN_FULL: Duration = Duration::from_millis(20);
/// A stranger must not keep a thread for ever. A wrapper says hello at once, unless its build was suspended.
const LONGEST_WAIT_FOR_HELLO: Duration = Duration::from_secs(if cfg!(windows) { 60 } else { 24 * 3600 });

/// Dropping this closes the socket. Wrappers that start later pass their commands on untouched.
pub struct Coordinator(Arc<Shared>);

struct Shared {
    listener: Listener,
    config: WrapperConfig,
    is_closed: AtomicBool,
    turns: Turns,
    events: Mutex<Vec<WrapperEvent>>,
}

impl Coordinator {
    pub fn start(config: WrapperConfig, turns: Turns) -> Result<Self> {
        let listener =
            Listener::open(&config.scratch_folder).context("cannot open the coordinator's socket")?;
        let shared =
            Arc::new(Shared { listener, config, is_closed: false.into(), turns, events: Mutex::default() });
        let for_the_thread = shared.clone();
        listener::spawn_thread(move || for_the_thread.accept_until_closed())?;
        let weak = Arc::downgrade(&shared);
        listener::spawn_thread(move || {
            while weak.upgrade().map(|shared| shared.turns.renew_claims()).is_some() {
                thread::sleep(LEASE / 4);
            }
        })?;
        Ok(Self(shared))
    }

    pub fn turns(&self) -> &Turns {
        &self.0.turns
    }

    pub fn address(&self) -> &str {
        &self.0.listener.address
    }

    pub fn config(&self) -> &WrapperConfig {
        &self.0.config
    }

    /// A wrapper goes on only once its event is here, so none is missing when the build has ended.
    pub fn take_events(&self) -> Vec<WrapperEvent> {
        std::mem::take(&mut self.0.events())
    }
}

impl Drop for Coordinator {
    fn drop(&mut self) {
        self.0.is_closed.store(true, Ordering::Relaxed);
        self.0.listener.wake();
    }
}

impl Shared {
    fn events(&self) -> MutexGuard<'_, Vec<WrapperEvent>> {
        self.events.lock().expect("a panic ends the process")
    }

    fn accept_until_closed(self: Arc<Self>) {
        for number in 0.. {
            while Arc::strong_count(&self) > MOST_CONNECTIONS {
                thread::sleep(PAUSE_WHEN_FULL);
            }
            let accepted = self.listener.accept();
            if self.is_closed.load(Ordering::Relaxed) {
                return;
            }
            let shared = self.clone();
            let served = accepted
                .and_then(|stream| thread::Builder::new().spawn(move || shared.serve(&stream, number)));
            if served.is_err() {
                thread::sleep(PAUSE_WHEN_FULL);
            }
        }
    }

    fn serve(&self, stream: &Stream, number: u64) {
        if let Err(error) = self.converse(stream, number) {
            let _ = protocol::send(&mut &*stream, &Answer::Refused(format!("{error:#}")));
        }
    }

    /// Returns only with an error, which is usually that the wrapper has ended or has become the compiler.
    fn converse(&self, mut stream: &Stream, number: u64) -> Result<()> {
        let mut reader = BufReader::new(stream);
        stream.set_read_timeout(Some(LONGEST_WAIT_FOR_HELLO))?;
        let Request::Hello { version, secret } = protocol::receive(&mut reader, LONGEST_REQUEST_BYTES)?
        else {
            bail!("it did not say hello");
        };
        stream.set_read_timeout(None)?;
        let cache_above = self.listener.check(stream, secret.as_deref())?;
        ensure!(version == VERSION, "it speaks version {version}, and this coordinator {VERSION}");
        let welcome = Welcome { config: self.config.clone(), cache_above };
        protocol::send(&mut stream, &Answer::Welcome(welcome.into()))?;
        let mut place = self.turns.place(number);
        loop {
            let answer = match protocol::receive(&mut reader, LONGEST_REQUEST_BYTES)? {
                Request::Hello { .. } => bail!("it said hello twice"),
                Request::Note(event) => {
                    self.turns.note(number, &event);
                    self.events().push(event);
                    Answer::Noted
                }
                Request::Admit(ticket) => Answer::Turn(place.arrive(ticket)),
                Request::Await => {
                    Answer::Turn(place.wait(|| !self.is_closed.load(Ordering::Relaxed) && is_open(stream))?)
                }
                Request::Share(names) => Answer::Share(self.turns.read(|queue| queue.share_of(&names))),
            };
            protocol::send(&mut stream, &answer)?;
        }
    }
}

/// A wrapper sends nothing while it waits, so anything to read is its end.
fn is_open(mut stream: &Stream) -> bool {
    let is_silent = stream
        .set_nonblocking(true)
        .and_then(|()| stream.read(&mut [0]))
        .is_err_and(|error| error.kind() == ErrorKind::WouldBlock);
    stream.set_nonblocking(false).is_ok() && is_silent
}
