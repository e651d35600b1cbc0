//! What the engine remembers of each build and each budget from one tick to the next.

use crate::govern::{
    model::{compile::LONGEST_HANDOVER_SECS, snapshot::Budget},
    policy,
};

/// Seconds for which a lone stage waits for memory that others have taken, before it tries anyway.
const LONGEST_WAIT_SECS: f64 = 120.0;

pub struct BuildTrend {
    most_stages: usize,
    last_full_at: f64,
    last_served_at: f64,
    pub last_seen_at: f64,
}

impl BuildTrend {
    pub fn new(now: f64) -> Self {
        Self { most_stages: 0, last_full_at: now, last_served_at: now, last_seen_at: now }
    }

    pub fn update(&mut self, stages: usize, any_runs: bool, now: f64) -> policy::Build {
        self.last_seen_at = now;
        // A build replaces each compile that ends while it has more, so a lasting fall in stages means it is ending.
        if stages >= self.most_stages {
            self.most_stages = stages;
            self.last_full_at = now;
        }
        if any_runs {
            self.last_served_at = now;
        }
        policy::Build {
            stalled_secs: now - self.last_served_at,
            is_ending: now - self.last_full_at > LONGEST_HANDOVER_SECS,
        }
    }
}

#[derive(Default)]
pub struct BudgetTrend {
    largest_bytes: u64,
    short_since: Option<f64>,
}

impl BudgetTrend {
    /// Whether others have taken memory that they may soon give back. With swap to fall back on,
    /// going ahead kills nothing, so there is no reason to wait.
    pub fn is_worth_waiting(&mut self, budget: &Budget, any_runs: bool, now: f64) -> bool {
        self.largest_bytes = self.largest_bytes.max(budget.limit_bytes);
        let taken = self.largest_bytes - budget.limit_bytes;
        if any_runs || taken < self.largest_bytes / 10 {
            self.short_since = None;
        } else if now - *self.short_since.get_or_insert(now) >= LONGEST_WAIT_SECS {
            // The memory is not coming back, so it is waited for only once.
            *self = Self { largest_bytes: budget.limit_bytes, short_since: None };
            return false;
        }
        taken >= self.largest_bytes / 10 && budget.swap_free_bytes < taken
    }
}
