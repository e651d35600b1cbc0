//! What went wrong in a walk that carries on past errors.

use anyhow::{Error, Result, anyhow};
use std::sync::Mutex;

/// The first error, and how many there were.
#[derive(Default)]
pub struct Failures(Mutex<(Option<Error>, u64)>);

impl Failures {
    pub fn add(&self, describe: impl FnOnce() -> Error) {
        let mut failures = self.0.lock().unwrap();
        failures.0.get_or_insert_with(describe);
        failures.1 += 1;
    }

    pub fn into_result(self) -> Result<()> {
        match self.0.into_inner().unwrap() {
            (None, _) => Ok(()),
            (Some(first), 1) => Err(first),
            (Some(first), count) => Err(anyhow!("{first} (and {} more)", count - 1)),
        }
    }
}
