//! Two live lines at the foot of the terminal.
//!
//! The build writes to the same terminal, unseen by buildprep, so a bar that is redrawn at the
//! cursor would land in the midst of its output. Instead the terminal is told to scroll only the
//! rows above, and each drawing is a single write that puts the cursor back where it was.

use super::standing::Standing;
use console::Term;
use indicatif::{ProgressBar, ProgressDrawTarget, ProgressStyle, TermLike};
use std::{
    io::{self, Write, stderr},
    sync::{Arc, Mutex, MutexGuard},
};

const ROWS: u16 = 2;
const SMALLEST: (u16, u16) = (6, 30);
const SAVE_CURSOR: &str = "\x1b7";
const RESTORE_CURSOR: &str = "\x1b8";
const ERASE_BELOW: &str = "\x1b[J";
const SCROLL_ALL_ROWS: &str = "\x1b[r";

pub struct Footer {
    bar: ProgressBar,
    rows: Rows,
}

/// What indicatif draws on.
#[derive(Debug, Clone, Default)]
struct Rows(Arc<Mutex<Drawing>>);

#[derive(Debug, Default)]
struct Drawing {
    /// indicatif pads each line to the full width, and so needs no line ends.
    text: String,
    /// The terminal's rows and columns, while some are set aside.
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
        size().filter(|_| terminal.is_term() && obeys_escapes)?;
        let rows = Rows::default();
        let bar = ProgressBar::with_draw_target(None, ProgressDrawTarget::term_like(Box::new(rows.clone())));
        let style = ProgressStyle::with_template("{prefix} [{wide_bar}]\n{wide_msg}").ok()?;
        Some(Self { bar: bar.with_style(style.progress_chars("=> ")), rows })
    }

    pub fn show(&self, standing: &Standing, activity: String) {
        let widest = usize::from(self.rows.width()).saturating_sub(8);
        self.bar.set_prefix(format!("{:.widest$}", format!("buildprep: {standing}")));
        self.bar.set_message(activity);
        self.bar.update(|bar| {
            bar.set_len(standing.files_total.unwrap_or(usize::MAX) as u64);
            bar.set_pos(standing.files_done as u64);
        });
        self.bar.force_draw();
        self.rows.paint();
    }

    pub fn wipe(&self) {
        if self.rows.drawing().claimed.take().is_some() {
            write(&format!("{SAVE_CURSOR}{SCROLL_ALL_ROWS}{RESTORE_CURSOR}{ERASE_BELOW}"));
        }
    }
}

impl Rows {
    fn drawing(&self) -> MutexGuard<'_, Drawing> {
        self.0.lock().unwrap_or_else(|poisoned| poisoned.into_inner())
    }

    fn paint(&self) {
        let mut drawing = self.drawing();
        let Some((height, width)) = size().filter(|_| is_in_the_foreground()) else { return };
        let mut codes = String::new();
        if drawing.claimed.replace((height, width)) != Some((height, width)) {
            // Moving down and up again scrolls the cursor clear of the foot, and keeps its column.
            let (down, up) = ("\x1bD".repeat(ROWS.into()), format!("\x1b[{ROWS}A"));
            codes += &format!("{SAVE_CURSOR}{SCROLL_ALL_ROWS}{RESTORE_CURSOR}{ERASE_BELOW}{down}{up}");
        }
        codes += &format!("{SAVE_CURSOR}\x1b[1;{}r\x1b[m", height - ROWS);
        let text: Vec<char> = drawing.text.chars().collect();
        for (line, row) in text.chunks(usize::from(width - 1)).zip(height - ROWS + 1..=height) {
            codes += &format!("\x1b[{row};1H{}\x1b[K", String::from_iter(line));
        }
        write(&(codes + RESTORE_CURSOR));
    }
}

fn size() -> Option<(u16, u16)> {
    Term::stderr().size_checked().filter(|(height, width)| *height >= SMALLEST.0 && *width >= SMALLEST.1)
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

impl TermLike for Rows {
    /// Leaves out the last column, since a character there in the last row makes some terminals scroll.
    fn width(&self) -> u16 {
        size().unwrap_or(SMALLEST).1 - 1
    }

    fn height(&self) -> u16 {
        ROWS
    }

    fn write_str(&self, text: &str) -> io::Result<()> {
        self.drawing().text.push_str(text);
        Ok(())
    }

    fn write_line(&self, text: &str) -> io::Result<()> {
        self.write_str(text)
    }

    /// indicatif begins each drawing with this call, so it clears the previous text.
    fn move_cursor_up(&self, _: usize) -> io::Result<()> {
        self.clear_line()
    }

    fn clear_line(&self) -> io::Result<()> {
        self.drawing().text.clear();
        Ok(())
    }

    fn move_cursor_down(&self, _: usize) -> io::Result<()> {
        Ok(())
    }

    fn move_cursor_right(&self, _: usize) -> io::Result<()> {
        Ok(())
    }

    fn move_cursor_left(&self, _: usize) -> io::Result<()> {
        Ok(())
    }

    fn flush(&self) -> io::Result<()> {
        Ok(())
    }
}
