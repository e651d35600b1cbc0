//! The one mechanism behind every change: observe, plan, apply, and observe again.
//!
//! A dry run prints the plan. Recovery from a kill is a rerun. Undo is the same loop over
//! resources that aim at what the ledger recorded.

mod checkpoint;
mod convergence;
mod ledger;
pub mod permissions;
mod resource;
mod task;

#[cfg(target_os = "linux")]
pub use checkpoint::checkpoint;
pub use convergence::Convergence;
pub use ledger::Ledger;
pub use resource::{Change, Gain, Plan, Privilege, Resource};
pub use task::ResourceOutcome;
