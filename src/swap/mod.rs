//! `swap`: swap files and zram on Linux, pagefiles on Windows.

#[cfg(target_os = "linux")]
mod linux;
#[cfg(target_os = "linux")]
pub use linux::{add_to, add_undo_to, changes};

#[cfg(any(windows, test))]
mod pagefile;
#[cfg(windows)]
pub use pagefile::windows::{add_to, add_undo_to, changes};

mod settings;
pub use settings::SwapSettings;
