//! One `run`: `plan` decides everything beforehand, `execute` carries a plan out, and `supervise` stays with
//! the build for as long as any of it is left.

pub mod caching;
mod command;
pub mod deadline;
mod execute;
mod follower;
mod governance;
mod intent;
mod options;
mod os;
mod outcome;
mod plan;
mod profiles;
mod reach;
mod result_guard;
mod retry;
mod shard_choice;
mod stall;
mod supervise;
mod tally;
mod unreached;
mod verify;
mod wrapping;

pub use command::NotStarted;
pub use options::RunOptions;
pub use plan::RunPlan;
pub use retry::execute_with_retries;
pub use shard_choice::ShardChoice;
