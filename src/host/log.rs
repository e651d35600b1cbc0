//! Where the log goes: to stderr, and through a queue while a governor is at work.
//!
//! A write to a terminal or a pipe can block for any time, and paused stages would stay paused meanwhile.

use std::{
    io::{self, Write},
    sync::{
        Mutex, MutexGuard, PoisonError,
        mpsc::{self, SyncSender},
    },
    thread::{self, JoinHandle},
    time::{Duration, Instant},
};

const MAX_QUEUED_MESSAGES: usize = 10_000;

struct Queue {
    messages: SyncSender<Vec<u8>>,
    dropped: usize,
}

static QUEUE: Mutex<Option<Queue>> = Mutex::new(None);

fn queue() -> MutexGuard<'static, Option<Queue>> {
    QUEUE.lock().unwrap_or_else(PoisonError::into_inner)
}

pub struct Writer;

impl Write for Writer {
    fn write(&mut self, message: &[u8]) -> io::Result<usize> {
        if let Some(queue) = queue().as_mut() {
            queue.dropped += usize::from(queue.messages.try_send(message.into()).is_err());
            return Ok(message.len());
        }
        io::stderr().write(message)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// While this lives, logging never blocks. Dropping it waits until all is written, so the stages must be let go first.
pub struct NonBlocking(Option<JoinHandle<()>>);

impl NonBlocking {
    /// Its thread takes over the caller's blocked signals, so call this after blocking them.
    pub fn start() -> Self {
        let (messages, inbox) = mpsc::sync_channel::<Vec<u8>>(MAX_QUEUED_MESSAGES);
        let write_all = move || {
            for message in inbox {
                let _ = io::stderr().write_all(&message);
            }
        };
        // Where no thread can be had, the log is written directly.
        let thread = thread::Builder::new().spawn(write_all).ok();
        if thread.is_some() {
            *queue() = Some(Queue { messages, dropped: 0 });
        }
        Self(thread)
    }

    /// For a process that must end now. What is not written within `patience` is lost.
    pub fn abandon_after(mut self, patience: Duration) {
        queue().take();
        let started = Instant::now();
        while self.0.as_ref().is_some_and(|thread| !thread.is_finished()) && started.elapsed() < patience {
            thread::sleep(Duration::from_millis(2));
        }
        self.0 = None;
    }
}

impl Drop for NonBlocking {
    fn drop(&mut self) {
        let dropped = queue().take().map_or(0, |queue| queue.dropped);
        if let Some(thread) = self.0.take() {
            let _ = thread.join();
        }
        if dropped > 0 {
            tracing::warn!("{dropped} messages were left out of this log, since nothing was reading it");
        }
    }
}
