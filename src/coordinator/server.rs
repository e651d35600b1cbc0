//! Takes the wrappers' connections, and gives each a thread of its own.

use super::{
    conversation::{self, Entrance},
    listener::Listener,
    shared::Shared,
    turns::Turns,
};
use crate::{
    compiler::{
        WrapperConfig,
        events::WrapperEvent,
        protocol::{self, Answer},
    },
    host::threads,
};
use anyhow::{Context, Result};
use std::{
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering},
    },
    thread,
    time::Duration,
};

/// Past this many at once, a wrapper waits for another to end. Turning it away would leave its compile untrimmed.
const MOST_CONNECTIONS: usize = 2048;
const PAUSE: Duration = Duration::from_millis(20);

/// Dropping this closes the sockets. Wrappers that start later pass their commands on untouched.
pub struct Coordinator {
    shared: Arc<Shared>,
    /// The first is for this process's descendants.
    entrances: Vec<Arc<Entrance>>,
}

impl Coordinator {
    pub fn start(config: WrapperConfig, turns: Turns) -> Result<Self> {
        let mut coordinator = Self { shared: Arc::new(Shared::new(turns)), entrances: Vec::new() };
        let listener = Listener::open(&config.scratch_folder.join("coordinator"))
            .context("cannot open the coordinator's socket")?;
        coordinator.serve(Entrance::new(listener, config))?;
        if let Some(interval) = coordinator.turns().interval_of_renewals() {
            let weak = Arc::downgrade(&coordinator.shared);
            threads::spawn(move || {
                while weak.upgrade().map(|shared| shared.turns.renew_claims()).is_some() {
                    thread::sleep(interval);
                }
            })?;
        }
        Ok(coordinator)
    }

    /// A container's steps may run as any user, so the folder above `socket` has to keep others out.
    #[cfg(target_os = "linux")]
    pub fn serve_containers(&mut self, socket: &std::path::Path, config: WrapperConfig) -> Result<()> {
        let listener = Listener::open(socket).context("cannot open the socket for containers")?;
        fs_err::set_permissions(socket, std::os::unix::fs::PermissionsExt::from_mode(0o666))?;
        self.serve(Entrance::new(listener, config))
    }

    fn serve(&mut self, entrance: Entrance) -> Result<()> {
        let (shared, entrance) = (self.shared.clone(), Arc::new(entrance));
        self.entrances.push(entrance.clone());
        threads::spawn(move || accept_until_closed(&shared, &entrance))
    }

    pub fn turns(&self) -> &Turns {
        &self.shared.turns
    }

    pub fn address(&self) -> &str {
        &self.entrances[0].listener.address
    }

    pub fn config(&self) -> &WrapperConfig {
        &self.entrances[0].config
    }

    /// A wrapper goes on only once its event is here, so none is missing when the build has ended.
    pub fn take_events(&self) -> Vec<WrapperEvent> {
        std::mem::take(&mut self.shared.events())
    }

    /// The processes in containers that are connected, by this machine's numbers.
    pub fn container_peers(&self) -> Vec<i32> {
        self.shared.container_peers().values().copied().collect()
    }

    /// Admits nothing more, and returns once the builders in containers have been interrupted.
    pub fn stop(&self) {
        self.turns().change(super::Queue::stop);
        self.shared.stop();
        while !self.shared.is_stop_due(true) {
            thread::sleep(PAUSE);
        }
    }
}

impl Drop for Coordinator {
    fn drop(&mut self) {
        self.shared.close();
        for entrance in &self.entrances {
            entrance.listener.wake();
        }
    }
}

fn accept_until_closed(shared: &Arc<Shared>, entrance: &Arc<Entrance>) {
    static CONNECTIONS: AtomicU64 = AtomicU64::new(0);
    loop {
        while Arc::strong_count(entrance) > MOST_CONNECTIONS {
            thread::sleep(PAUSE);
        }
        let accepted = entrance.listener.accept();
        if shared.is_closed() {
            return;
        }
        let (shared, entrance, number) =
            (shared.clone(), entrance.clone(), CONNECTIONS.fetch_add(1, Ordering::Relaxed));
        let serve = |stream| {
            thread::Builder::new().spawn(move || {
                if let Err(error) = conversation::hold(&shared, &entrance, &stream, number) {
                    let _ = protocol::send(&mut &stream, &Answer::Refused(format!("{error:#}")));
                }
            })
        };
        if accepted.and_then(serve).is_err() {
            thread::sleep(PAUSE);
        }
    }
}
