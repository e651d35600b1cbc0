//! Decides what to do about pagefiles, under the kernel's rules: a drive has one, and while it is
//! live neither of its bounds can go down.

use crate::{
    converge::Plan,
    failure::{Failure, refuse, usage},
    flags::IsOn,
    swap::settings::{LEAST_PART, SwapSettings},
    text::join,
    units::{MIB, Size},
};
use anyhow::Result;
use serde::{Deserialize, Serialize};
use std::{fmt, path::Path};

const SMALLEST: u64 = 16 * MIB;
const LARGEST: u64 = u32::MAX as u64 * 4096;
const REBOOT: &str = "Windows cannot shrink or remove a live pagefile, so the rest takes a reboot";

#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct Pagefile {
    pub size: u64,
    pub minimum: u64,
    pub maximum: u64,
}

/// A fixed NTFS drive.
#[derive(Debug, Clone, PartialEq)]
pub struct Drive {
    pub letter: char,
    pub is_system: bool,
    pub free: u64,
    /// All zeros if it has none.
    pub pagefile: Pagefile,
}

#[derive(Debug, Clone, PartialEq)]
pub struct Machine {
    pub drives: Vec<Drive>,
    /// The lines of `PagingFiles`, which Windows reads at boot.
    pub setting: Vec<String>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Record {
    pub drive: char,
    /// The pagefile's size before buildprep grew it. That much of the file is not buildprep's.
    pub size_before: u64,
    /// The total that was last asked for.
    pub total: u64,
    pub setting_before: Option<Vec<String>>,
}

#[derive(Debug, PartialEq)]
pub enum Step {
    Extend { minimum: u64, maximum: u64, record: Record },
    SetForBoot { setting: Vec<String>, record: Record },
    Forget { drive: char },
}

pub fn path_on(drive: char) -> String {
    format!(r"{drive}:\pagefile.sys")
}

impl fmt::Display for Step {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Extend { minimum, maximum, record } => {
                write!(f, "bring {} to {}", path_on(record.drive), Size(*minimum))?;
                if maximum > minimum {
                    write!(f, ", with leave to grow to {}", Size(*maximum))
                } else {
                    Ok(())
                }
            }
            Self::SetForBoot { setting, .. } => {
                write!(f, "set the pagefiles of the next boot to [{}]", join(setting, ", "))
            }
            Self::Forget { drive } => write!(f, "give up {}", path_on(*drive)),
        }
    }
}

impl Machine {
    pub fn pagefile_on(&self, letter: char) -> Pagefile {
        self.drives
            .iter()
            .find(|drive| drive.letter == letter)
            .map(|drive| drive.pagefile)
            .unwrap_or_default()
    }

    pub fn total(&self) -> u64 {
        self.drives.iter().map(|drive| drive.pagefile.size).sum()
    }
}

impl Record {
    /// Whether the recorded change still applies. A pagefile that is not in the boot setting ends at a reboot.
    pub fn is_in_force(&self, machine: &Machine) -> bool {
        self.setting_before.is_some() || machine.pagefile_on(self.drive).size > self.size_before
    }

    /// The boot setting as it was before buildprep changed it, with the lines that somebody has written for
    /// other drives since. `None` if buildprep has not changed it.
    fn setting_without_ours(&self, machine: &Machine) -> Option<Vec<String>> {
        let before = self.setting_before.as_ref()?;
        let was_automatic = before.iter().any(|line| drive_of(line) == Some('?'));
        // `others_in` turns the automatic line into lines of this form.
        let is_known = |line: &String| before.contains(line) || (was_automatic && line.ends_with(" 0 0"));
        let is_new = |line: &&String| drive_of(line).is_some_and(|on| on != self.drive) && !is_known(line);
        let new: Vec<String> = machine.setting.iter().filter(is_new).cloned().collect();
        if new.is_empty() {
            return Some(before.clone());
        }
        if new.iter().any(|line| drive_of(line) == Some('?')) {
            return Some(machine.setting.clone());
        }
        let mut lines = others_in(before, machine, self.drive);
        match before.iter().find(|line| drive_of(line) == Some(self.drive)) {
            Some(line) => lines.push(line.clone()),
            None if was_automatic && self.size_before > 0 => {
                lines.push(format!("{} 0 0", path_on(self.drive)))
            }
            None => {}
        }
        lines.retain(|line| new.iter().all(|other| drive_of(other) != drive_of(line)));
        Some([lines, new].concat())
    }
}

pub fn plan(settings: &SwapSettings, machine: &Machine, stored: Option<&Record>) -> Result<Plan<Step>> {
    check(settings)?;
    let ours = stored.filter(|record| record.is_in_force(machine));
    if settings.only_grows
        && ours.is_some_and(|ours| settings.bytes() < ours.total)
        && settings.bytes() <= machine.total()
    {
        return Ok(Plan::nothing(settings.not_shrunk_note(machine.total())));
    }
    // What the file on a drive must hold for the total to come right.
    let share = |drive: &Drive| {
        let others = if settings.replace.is_on() { 0 } else { machine.total() - drive.pagefile.size };
        settings.bytes().saturating_sub(others).next_multiple_of(MIB)
    };
    let drive = choose(settings, machine, ours, share)?;
    let live = drive.pagefile;
    let fresh = Record { drive: drive.letter, size_before: live.size, total: 0, setting_before: None };
    let record = Record { total: settings.bytes(), ..ours.cloned().unwrap_or(fresh) };
    let kept = if settings.replace.is_on() { 0 } else { record.size_before };
    if share(drive) <= kept && settings.max.is_none() {
        return Ok(match ours {
            Some(_) => undo(machine, ours),
            None => Plan::nothing(format!("the pagefiles hold {} already", Size(machine.total()))),
        });
    }

    let mut plan = Plan::default();
    let mut wanted = share(drive);
    let growth = wanted.saturating_sub(live.size);
    let held = live.size.saturating_sub(record.size_before);
    let spare = settings.spare_on(drive.is_system, drive.free, held);
    if settings.may_stop_short() && growth > spare {
        let growth_that_fits = if spare >= LEAST_PART { spare } else { 0 };
        let lacking = settings.lacking_on(drive.is_system, drive.free, held, growth);
        plan.shortfall = Some((format!(r"{}:\", drive.letter).into(), lacking));
        plan.notes.push(settings.stopped_short_note(machine.total() + growth_that_fits));
        wanted = live.size + growth_that_fits;
        if growth_that_fits == 0 && ours.is_none() {
            return Ok(plan);
        }
    }
    let minimum = wanted.max(kept).max(SMALLEST).next_multiple_of(MIB);
    let maximum = settings.max.map_or(0, |max| max.0).next_multiple_of(MIB).max(minimum);
    if live.size < wanted || live.maximum < settings.max.map_or(0, |max| max.0) {
        let minimum = minimum.max(live.minimum);
        check_room(settings, drive, minimum)?;
        let maximum = maximum.max(minimum).max(live.maximum);
        plan.steps.push(Step::Extend { minimum, maximum, record: record.clone() });
    }
    let shrinks = ours.is_some_and(|ours| settings.bytes() < ours.total && minimum < live.size);
    if settings.persist.is_on() || shrinks || record.setting_before.is_some() {
        let before = record.setting_without_ours(machine).unwrap_or(machine.setting.clone());
        let mut setting =
            if settings.replace.is_on() { Vec::new() } else { others_in(&before, machine, drive.letter) };
        setting.push(format!("{} {} {}", path_on(drive.letter), minimum / MIB, maximum / MIB));
        if setting != machine.setting {
            plan.steps.push(Step::SetForBoot {
                setting,
                record: Record { setting_before: Some(before), ..record },
            });
        }
        if live.minimum > minimum || (settings.replace.is_on() && machine.total() > live.size) {
            plan.notes.push(REBOOT.into());
        }
    } else if settings.replace.is_on() && machine.total() > live.size {
        plan.notes
            .push("the other pagefiles stay in use; add --persist to drop them at the next boot".into());
    }
    Ok(plan)
}

pub fn undo(machine: &Machine, stored: Option<&Record>) -> Plan<Step> {
    let Some(record) = stored else { return Plan::default() };
    let restore = record.setting_without_ours(machine).filter(|before| *before != machine.setting);
    let restore = restore.map(|setting| Step::SetForBoot { setting, record: record.clone() });
    let mut plan = Plan::of(restore.into_iter().chain([Step::Forget { drive: record.drive }]));
    plan.notes.extend(record.is_in_force(machine).then(|| REBOOT.into()));
    plan
}

fn check(settings: &SwapSettings) -> Result<()> {
    if settings.zram.is_on() {
        refuse!("zram exists only on Linux; leave out --zram to get a pagefile");
    }
    if let Some(max) = settings.max.filter(|max| max.0 < settings.bytes()) {
        usage!("--max {} is below the size, {}; raise it or leave it out", max, Size(settings.bytes()));
    }
    if settings.max.map_or(settings.bytes(), |max| max.0).next_multiple_of(MIB) > LARGEST {
        usage!("a pagefile holds less than 16 TiB; ask for less");
    }
    Ok(())
}

fn choose<'a>(
    settings: &SwapSettings,
    machine: &'a Machine,
    ours: Option<&Record>,
    share: impl Fn(&Drive) -> u64,
) -> Result<&'a Drive> {
    let named = settings.path.as_deref().map(letter_of).transpose()?;
    let letter = match (named, ours.map(|record| record.drive)) {
        (Some(named), Some(ours)) if named != ours => refuse!(
            "buildprep's pagefile is on {ours}:, and Windows cannot move a live one; leave out the path, or run `buildprep undo` first"
        ),
        (named, ours) => named.or(ours),
    };
    // Prefer a drive whose pagefile is large enough already, and then a non-system drive with room, where
    // paging competes with neither the system's own I/O nor its space.
    let merit = |drive: &&Drive| {
        let spare = i128::from(drive.free + drive.pagefile.size)
            - i128::from(share(drive) + settings.floor_on(drive.is_system));
        (drive.pagefile.size >= share(drive), spare >= 0 && !drive.is_system, spare)
    };
    let candidates = machine.drives.iter().filter(|drive| letter.is_none_or(|letter| letter == drive.letter));
    let Some(drive) = candidates.max_by_key(merit) else {
        let known = join(machine.drives.iter().map(|drive| format!("{}:", drive.letter)), ", ");
        refuse!(
            "there is no fixed NTFS drive {}; use one of [{known}], or leave out the path to have one chosen",
            letter.map_or("at all".into(), |letter| format!("{letter}:"))
        )
    };
    Ok(drive)
}

fn letter_of(path: &Path) -> Result<char> {
    let text = path.to_string_lossy().trim().to_uppercase().replace('/', r"\");
    let mut characters = text.chars();
    match (characters.next(), characters.as_str()) {
        (Some(letter @ 'A'..='Z'), "" | ":" | r":\" | r":\PAGEFILE.SYS") => Ok(letter),
        _ => usage!(
            "a pagefile goes at the top of a drive, and {} is not one; write it like D:",
            path.display()
        ),
    }
}

fn check_room(settings: &SwapSettings, drive: &Drive, minimum: u64) -> Result<()> {
    let growth = minimum.saturating_sub(drive.pagefile.size);
    let floor = settings.floor_on(drive.is_system);
    if growth == 0 || growth + floor <= drive.free {
        return Ok(());
    }
    let message = format!(
        "{}: has {} free, and the pagefile needs {} more with {} to spare; ask for less, free some space, or name another drive",
        drive.letter,
        Size(drive.free),
        Size(growth),
        Size(floor)
    );
    let disk = format!(r"{}:\", drive.letter).into();
    let missing = growth + floor - drive.free;
    Err(Failure::Shortage { message, disk, missing }.into())
}

/// Returns the boot setting's lines for the drives other than `ours`. The automatic `?:` line cannot stand
/// beside a named drive, so it becomes one system-managed line for each pagefile that it produced.
fn others_in(setting: &[String], machine: &Machine, ours: char) -> Vec<String> {
    let mut lines: Vec<String> = setting
        .iter()
        .filter(|line| drive_of(line).is_some_and(|on| on != ours && on != '?'))
        .cloned()
        .collect();
    if setting.iter().any(|line| drive_of(line) == Some('?')) {
        let unlisted = |drive: &&Drive| setting.iter().all(|line| drive_of(line) != Some(drive.letter));
        let managed = machine.drives.iter().filter(|drive| drive.letter != ours && drive.pagefile.size > 0);
        lines.extend(managed.filter(unlisted).map(|drive| format!("{} 0 0", path_on(drive.letter))));
    }
    lines
}

/// The drive letter of a line of the boot setting, or `?` for the automatic line.
fn drive_of(line: &str) -> Option<char> {
    line.trim_start().chars().next().map(|letter| letter.to_ascii_uppercase())
}
