//! Notices a process that comes near a limit of its own, such as `ulimit -v`. The kernel then
//! refuses it memory and kills nothing, so no counter tells of it.

use super::gauge::Gauge;
use crate::govern::os::Ceiling;

/// The limit that any process has come nearest to, as a share of that limit.
#[derive(Default)]
pub struct Ceilings(pub Option<Ceiling>);

impl Ceilings {
    pub fn note(&mut self, gauge: &Gauge, name: impl FnOnce() -> String) {
        for (flag, limit, reached) in gauge.limits() {
            let share = reached as f64 / limit.max(1) as f64;
            if self.0.as_ref().is_none_or(|nearest| share > nearest.share()) {
                self.0 = Some(Ceiling { process: name(), flag, limit_bytes: limit, reached_bytes: reached });
                return;
            }
        }
    }
}
