//! Two live lines at the foot of the terminal.
//!
//! The build writes to the same terminal, unseen by buildprep, so a bar that is redrawn at the
//! cursor would land in the midst of its output. Instead the terminal is told to scroll only the
//! rows above, and each drawing is a single write that puts the cursor back where it was.

use super::standing::Standing;
use console::{Term, truncate_str};
use std::io::{Write, stderr};

const ROWS: u16 = 2;
const FEWEST_ROWS: u16 = 6;
const FEWEST_COLUMNS: u16 = 30;
const SHORTEST_BAR: usize = 5;
const SAVE_CURSOR: &str = "\x1b7";
const RESTORE_CURSOR: &str = "\x1b8";
const ERASE_BELOW: &str = "\x1b[J";
const SCROLL_ALL_ROWS: &str = "\x1b[r";

pub struct Footer {
    /// The terminal's rows and columns, while some rows are set aside.
    claimed: Option<(u16, u16)>,
}

impl Footer {
    /// Returns `None` unless stderr is a terminal that obeys escape codes and is large enough.
    pub fn open() -> Option<Self> {
        let terminal = Term::stderr();
        let obeys_escapes = if cfg!(windows) {
            // On Windows, asking about colours also turns escape codes on.
            terminal.features().colors_supported()
        } else {
            std::env::var("TERM").is_ok_and(|kind| !["", "dumb"].contains(&kind.as_str()))
        };
        (terminal.is_term() && obeys_escapes && size().is_some()).then_some(Self { claimed: None })
    }

    pub fn show(&mut self, standing: &Standing, activity: &str) {
        let Some((height, width)) = size() else { return };
        if !is_in_the_foreground() {
            return;
        }
        let mut codes = String::new();
        if self.claimed != Some((height, width)) {
            self.claimed = Some((height, width));
            // Moving down and up again scrolls the cursor clear of the foot, and keeps its column.
            let down = "\x1bD".repeat(ROWS.into());
            codes +=
                &format!("{SAVE_CURSOR}{SCROLL_ALL_ROWS}{RESTORE_CURSOR}{ERASE_BELOW}{down}\x1b[{ROWS}A");
        }
        codes += &format!("{SAVE_CURSOR}\x1b[1;{}r\x1b[m", height - ROWS);
        // A character in the last column of the last row makes some terminals scroll.
        let columns = usize::from(width) - 1;
        for (line, row) in [&*with_bar(standing, columns), activity].into_iter().zip(height - ROWS + 1..) {
            codes += &format!("\x1b[{row};1H{}\x1b[K", truncate_str(line, columns, ""));
        }
        write(&(codes + RESTORE_CURSOR));
    }

    pub fn wipe(&mut self) {
        if self.claimed.take().is_some() {
            write(&format!("{SAVE_CURSOR}{SCROLL_ALL_ROWS}{RESTORE_CURSOR}{ERASE_BELOW}"));
        }
    }
}

fn with_bar(standing: &Standing, columns: usize) -> String {
    let words = format!("buildprep: {standing}");
    let words = truncate_str(&words, columns - SHORTEST_BAR - 3, "");
    let length = columns - words.len() - 3;
    let filled = standing.files_total.map_or(0, |total| length * standing.files_done / total.max(1));
    let head = if (1..length).contains(&filled) { ">" } else { "" };
    format!("{words} [{:length$}]", "=".repeat(filled.min(length)) + head)
}

fn size() -> Option<(u16, u16)> {
    Term::stderr().size_checked().filter(|(height, width)| *height >= FEWEST_ROWS && *width >= FEWEST_COLUMNS)
}

/// A job in the background must leave the terminal to whatever has it.
fn is_in_the_foreground() -> bool {
    #[cfg(target_os = "linux")]
    return nix::unistd::tcgetpgrp(stderr()).ok().is_none_or(|group| group == nix::unistd::getpgrp());
    #[cfg(windows)]
    true
}

fn write(codes: &str) {
    let _ = stderr().write_all(codes.as_bytes());
}
