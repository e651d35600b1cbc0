//! Threads that work in the background. Signals are for the main thread to take, so they are blocked in these.

use anyhow::Result;

#[cfg(unix)]
pub fn spawn(work: impl FnOnce() + Send + 'static) -> Result<()> {
    use nix::sys::signal::{SigSet, SigmaskHow};
    let earlier = SigSet::all().thread_swap_mask(SigmaskHow::SIG_BLOCK)?;
    let spawned = std::thread::Builder::new().spawn(work);
    earlier.thread_set_mask()?;
    Ok(spawned.map(drop)?)
}

#[cfg(windows)]
pub fn spawn(work: impl FnOnce() + Send + 'static) -> Result<()> {
    Ok(std::thread::Builder::new().spawn(work).map(drop)?)
}

/// For a thread that a library has started.
pub fn leave_signals_to_others() {
    #[cfg(unix)]
    let _ = nix::sys::signal::SigSet::all().thread_block();
}
