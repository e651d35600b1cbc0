//! Shows progress, from a thread of its own: a terminal or a pipe can block for as long as it
//! likes, and the governor must go on looking.

use super::{footer::Footer, standing::Standing};
use crate::{govern::events::Usage, text::join, units::Size};
use std::{
    io::{Write, stderr},
    sync::mpsc::{self, Receiver, Sender},
    thread,
    time::Duration,
};

/// Seconds from the first compile to the first plain line. Each later gap is twice the last.
const FIRST_GAP: f64 = 2.0;
const LONGEST_GAP: f64 = 60.0;
const FOOTER_GAP: f64 = 0.5;
/// How long a terminal is waited for, when it is to be handed back.
const PATIENCE: Duration = Duration::from_secs(1);

#[derive(Debug, Clone, Copy, Default, PartialEq, clap::ValueEnum)]
pub enum Progress {
    /// Live lines at the foot of a terminal, and plain lines anywhere else
    #[default]
    Auto,
    /// A line now and then, down to one a minute
    Plain,
    /// Nothing
    None,
}

enum Message {
    Show(Standing, Usage),
    /// The answer comes when the terminal is as it was.
    Wipe(Sender<()>),
}

pub struct Screen {
    messages: Sender<Message>,
    is_footer: bool,
    /// When the next update is due, and the gap before it. `None` until the first compile.
    due: Option<(f64, f64)>,
}

impl Screen {
    pub fn open(style: Progress) -> Option<Self> {
        let footer = match style {
            Progress::Auto if tracing::enabled!(tracing::Level::INFO) => Footer::open(),
            Progress::Plain => None,
            _ => return None,
        };
        let ((messages, inbox), is_footer) = (mpsc::channel(), footer.is_some());
        thread::Builder::new().spawn(move || draw(&inbox, footer)).ok()?;
        Some(Self { messages, is_footer, due: None })
    }

    pub fn note_compile(&mut self, now: f64) {
        self.due.get_or_insert(if self.is_footer { (now, FOOTER_GAP) } else { (now + FIRST_GAP, FIRST_GAP) });
    }

    /// `standing` is asked only when something is due.
    pub fn update(&mut self, usage: Usage, standing: impl FnOnce() -> Option<Standing>) {
        let Some((_, gap)) = self.due.filter(|(due, _)| usage.at >= *due) else { return };
        let gap = if self.is_footer { gap } else { LONGEST_GAP.min(2.0 * gap) };
        self.due = Some((usage.at + gap, gap));
        if let Some(standing) = standing() {
            let _ = self.messages.send(Message::Show(standing, usage));
        }
    }

    /// Hands the terminal back, until the next update.
    pub fn wipe(&self) {
        let (answer, answered) = mpsc::channel();
        let _ = self.messages.send(Message::Wipe(answer));
        let _ = answered.recv_timeout(PATIENCE);
    }
}

impl Drop for Screen {
    fn drop(&mut self) {
        self.wipe();
    }
}

fn draw(inbox: &Receiver<Message>, mut footer: Option<Footer>) {
    while let Ok(first) = inbox.recv() {
        // If messages piled up while a write was blocked, only the newest counts.
        match (inbox.try_iter().last().unwrap_or(first), &mut footer) {
            (Message::Show(standing, usage), Some(footer)) => footer.show(&standing, &activity(&usage)),
            (Message::Show(standing, usage), None) => {
                let parts = [standing.files(), activity(&usage)].into_iter().chain(standing.time_left());
                let _ = stderr().write_all(format!("buildprep: {}\n", join(parts, "; ")).as_bytes());
            }
            (Message::Wipe(answer), footer) => {
                if let Some(footer) = footer {
                    footer.wipe();
                }
                let _ = answer.send(());
            }
        }
    }
}

fn activity(usage: &Usage) -> String {
    let stages = match *usage {
        Usage { running: 0, paused: 0, .. } => "no compiler is running".into(),
        Usage { running, paused, awaiting_disk: 0, .. } => format!("{running} running, {paused} waiting"),
        Usage { running, paused, awaiting_disk, .. } => {
            format!("{running} running, {paused} waiting ({awaiting_disk} for disk space)")
        }
    };
    format!("{stages}; memory {} of {}", Size(usage.used_bytes), Size(usage.budget_bytes))
}

#[cfg(test)]
#[test]
fn plain_lines_begin_soon_after_the_first_compile_and_thin_out_to_one_a_minute() {
    let (messages, inbox) = mpsc::channel();
    let mut screen = Screen { messages, is_footer: false, due: None };
    for second in 0..300 {
        if second >= 100 {
            screen.note_compile(second.into());
        }
        screen.update(Usage { at: second.into(), ..Usage::default() }, || Some(Standing::default()));
    }
    let time = |message| if let Message::Show(_, usage) = message { usage.at as u32 } else { 0 };
    assert_eq!(inbox.try_iter().map(time).collect::<Vec<_>>(), [102, 106, 114, 130, 162, 222, 282]);
    drop(inbox);
}
