//! Answers the wrappers, each on a thread of its own.

use super::{
    admission::{Admission, Deadline},
    listener::{self, Listener},
};
use crate::compiler::{
    WrapperConfig,
    events::WrapperEvent,
    protocol::{self, Answer, LONGEST_REQUEST_BYTES, Request, Stream, VERSION, Welcome},
};
use anyhow::{Context, Result, bail, ensure};
use std::{
    io::BufReader,
    sync::{
        Arc, Mutex, MutexGuard,
        atomic::{AtomicBool, Ordering},
    },
    thread,
    time::{Duration, SystemTime},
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
    state: Mutex<State>,
}

struct State {
    admission: Option<Admission>,
    events: Vec<WrapperEvent>,
}

impl Coordinator {
    pub fn start(config: WrapperConfig, deadline: Option<Deadline>) -> Result<Self> {
        let listener =
            Listener::open(&config.scratch_folder).context("cannot open the coordinator's socket")?;
        let state = State { admission: deadline.map(Admission::new), events: Vec::new() };
        let shared = Arc::new(Shared { listener, config, is_closed: false.into(), state: state.into() });
        let for_the_thread = shared.clone();
        listener::spawn_thread(move || for_the_thread.accept_until_closed())?;
        Ok(Self(shared))
    }

    pub fn address(&self) -> &str {
        &self.0.listener.address
    }

    pub fn config(&self) -> &WrapperConfig {
        &self.0.config
    }

    /// A wrapper goes on only once its event is here, so none is missing when the build has ended.
    pub fn take_events(&self) -> Vec<WrapperEvent> {
        std::mem::take(&mut self.0.state().events)
    }
}

impl Drop for Coordinator {
    fn drop(&mut self) {
        self.0.is_closed.store(true, Ordering::Relaxed);
        self.0.listener.wake();
    }
}

impl Shared {
    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().expect("a panic ends the process")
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
        if let Some(admission) = &mut self.state().admission {
            admission.end(number, None, SystemTime::now());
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
        loop {
            let request = protocol::receive(&mut reader, LONGEST_REQUEST_BYTES)?;
            let answer = self.state().answer(request, number)?;
            protocol::send(&mut stream, &answer)?;
        }
    }
}

impl State {
    fn answer(&mut self, request: Request, number: u64) -> Result<Answer> {
        let now = SystemTime::now();
        match request {
            Request::Hello { .. } => bail!("it said hello twice"),
            Request::Note(event) => {
                if let (Some(admission), WrapperEvent::Finished { seconds }) = (&mut self.admission, &event) {
                    admission.end(number, Some(*seconds), now);
                }
                self.events.push(event);
                Ok(Answer::Noted)
            }
            Request::Admit { known_secs } => {
                let Some(admission) = &mut self.admission else { return Ok(Answer::Admitted(true)) };
                let expected = admission.expected_secs(known_secs);
                let is_admitted = admission.admit(number, expected, now);
                if !is_admitted {
                    self.events.push(WrapperEvent::NoTime { expected });
                }
                Ok(Answer::Admitted(is_admitted))
            }
        }
    }
}
