//! The Linux layers: `Tree` for one build and `Node` for a whole machine, over the same parts.

mod aliases;
mod capabilities;
mod ceiling;
mod gauge;
pub mod half_written;
mod inject;
pub mod interrupt;
mod ninja;
mod node;
mod oom;
mod pause;
mod process_table;
mod repeatable;
mod stage;
mod stages;
mod tree;
mod wakeups;
pub mod witness;

pub use aliases::RealNames;
pub use capabilities::Capabilities;
pub use node::{Node, Scope};
pub use tree::Tree;
pub use wakeups::Wakeups;
