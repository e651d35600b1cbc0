//! Reads one process's files in /proc. A process chooses much of their text, so whatever does not
//! parse is skipped, and a process that has gone reads as `None`.
//!
//! The procfs crate will not do for the governor, which reads files that it keeps open twenty times a second, and
//! must survive any name.

use crate::units::KIB;
use std::{
    ffi::OsString,
    fs::{self, File},
    ops::Range,
    os::unix::{ffi::OsStringExt, fs::FileExt},
};

pub const DEEPEST_TREE: usize = 256;

#[derive(Debug, Clone, PartialEq)]
pub struct Stat {
    pub name: String,
    pub state: u8,
    pub parent: i32,
    pub group: i32,
    pub session: i32,
    /// When the process started, in clock ticks since boot. With the pid, this identifies a process for good.
    pub started: u64,
    /// It is a copy of its parent that has not started a program of its own.
    pub is_fork: bool,
    /// A kernel thread, or a thread other than its process's first.
    pub is_thread: bool,
    /// The kernel has mapped its program's code, which it does last in `execve`.
    has_code: bool,
}

impl Stat {
    pub fn of(pid: i32) -> Option<Self> {
        let mut buffer = [0; 1024];
        Self::parse(&String::from_utf8_lossy(read_into(&open(pid, "stat")?, &mut buffer)?))
    }

    fn parse(text: &str) -> Option<Self> {
        const FORKED_WITHOUT_EXEC: u64 = 0x40;
        const KERNEL_THREAD: u64 = 0x0020_0000;
        let (name, rest) = text.split_once('(')?.1.rsplit_once(") ")?;
        let fields: Vec<&str> = rest.split(' ').collect();
        // Numbered as in proc_pid_stat(5).
        let field = |number: usize| fields.get(number - 3).copied();
        let flags: u64 = field(9)?.parse().ok()?;
        Some(Self {
            name: name.into(),
            state: field(3)?.bytes().next()?,
            parent: field(4)?.parse().ok()?,
            group: field(5)?.parse().ok()?,
            session: field(6)?.parse().ok()?,
            started: field(22)?.parse().ok()?,
            is_fork: flags & FORKED_WITHOUT_EXEC != 0,
            is_thread: flags & KERNEL_THREAD != 0 || field(38) == Some("-1"),
            has_code: field(26)? != "0",
        })
    }

    /// Whether the process is in the middle of `execve`, when it has its new name and no arguments yet.
    pub fn is_loading(&self, pid: i32) -> bool {
        // Reading `cmdline` can block on a stuck process, so `has_code` is checked first, which avoids
        // nearly every read. It cannot decide alone, since gVisor reports 0 for every process.
        !self.has_code && self.state != b'Z' && words(pid, "cmdline").is_none()
    }

    pub fn is_stopped(&self) -> bool {
        matches!(self.state, b'T' | b't')
    }
}

/// A file of `Name: value` lines, such as `status`.
pub struct Fields(String);

impl Fields {
    pub fn of(pid: i32, file: &str) -> Option<Self> {
        Some(Self(String::from_utf8_lossy(&fs::read(format!("/proc/{pid}/{file}")).ok()?).into_owned()))
    }

    pub fn words(&self, name: &str) -> impl Iterator<Item = &str> {
        let value = self.0.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(':'));
        value.unwrap_or("").split_whitespace()
    }

    pub fn number(&self, name: &str) -> Option<u64> {
        self.words(name).next()?.parse().ok()
    }

    pub fn bytes(&self, name: &str) -> Option<u64> {
        self.number(name)?.checked_mul(KIB)
    }

    /// The signals that it has been sent and would act on if it ran, as bits from the lowest up.
    pub fn pending_signals(&self) -> u64 {
        (self.signals("SigPnd") | self.signals("ShdPnd")) & !self.signals("SigBlk") & !self.signals("SigIgn")
    }

    pub fn signals(&self, name: &str) -> u64 {
        self.words(name).next().and_then(|hex| u64::from_str_radix(hex, 16).ok()).unwrap_or(0)
    }

    /// How many PID namespaces it is below the one that this /proc shows.
    pub fn container_depth(&self) -> usize {
        self.words("NSpid").count().saturating_sub(1)
    }
}

/// The process and those above it, nearest first. `last` is the highest, and 0 stands for none.
pub fn lineage(pid: i32, last: u32) -> impl Iterator<Item = i32> {
    let parent = move |pid: &i32| if *pid == last as i32 { None } else { Some(Stat::of(*pid)?.parent) };
    std::iter::successors(Some(pid), parent).take(DEEPEST_TREE)
}

/// The processes above this one, up to and with `last`.
pub fn callers(last: u32) -> impl Iterator<Item = i32> {
    lineage(std::os::unix::process::parent_id() as i32, last)
}

/// The name of the file that the process runs, with links followed.
pub fn program_name(pid: i32) -> Option<String> {
    Some(std::fs::read_link(format!("/proc/{pid}/exe")).ok()?.file_name()?.to_string_lossy().into())
}

/// Whether the process is this user's, and sees the same files.
pub fn is_like_this_process(pid: i32) -> bool {
    use std::os::unix::fs::MetadataExt;
    let identity = |process: &str| {
        let folder = std::fs::metadata(format!("/proc/{process}")).ok()?;
        Some((folder.uid(), std::fs::read_link(format!("/proc/{process}/ns/mnt")).ok()?))
    };
    identity(&pid.to_string()).is_some_and(|its| Some(its) == identity("self"))
}

pub fn open(pid: i32, file: &str) -> Option<File> {
    File::open(format!("/proc/{pid}/{file}")).ok()
}

pub fn read_into<'a>(file: &File, buffer: &'a mut [u8]) -> Option<&'a [u8]> {
    let length = file.read_at(buffer, 0).ok()?;
    Some(&buffer[..length])
}

/// The entries of a folder such as /proc or /proc/1/fd that are numbers.
pub fn numbered(folder: &str) -> impl Iterator<Item = i32> + use<> {
    fs::read_dir(folder)
        .into_iter()
        .flatten()
        .filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok())
}

/// The words of `cmdline` or `environ`.
pub fn words(pid: i32, file: &str) -> Option<Vec<OsString>> {
    let bytes = fs::read(format!("/proc/{pid}/{file}")).ok()?;
    let words = bytes.strip_suffix(&[0]).unwrap_or(&bytes).split(|byte| *byte == 0);
    (!bytes.is_empty()).then(|| words.map(|word| OsString::from_vec(word.into())).collect())
}

/// The soft limit on each of the named lines of /proc/PID/limits, or `None` where there is no limit.
pub fn soft_limits<const N: usize>(pid: i32, names: [&str; N]) -> [Option<u64>; N] {
    let table = fs::read_to_string(format!("/proc/{pid}/limits")).unwrap_or_default();
    names.map(|name| {
        table.lines().find_map(|line| line.strip_prefix(name)?.split_whitespace().next()?.parse().ok())
    })
}

/// The mappings whose pages are its own, and so can go to swap.
pub fn private_ranges(pid: i32) -> Vec<Range<u64>> {
    parse_private_ranges(&String::from_utf8_lossy(&fs::read(format!("/proc/{pid}/maps")).unwrap_or_default()))
}

fn parse_private_ranges(maps: &str) -> Vec<Range<u64>> {
    let range = |line: &str| {
        let (addresses, rest) = line.split_once(' ')?;
        let (start, end) = addresses.split_once('-')?;
        let [start, end] = [start, end].map(|hex| u64::from_str_radix(hex, 16).ok());
        matches!(rest.as_bytes(), [_, b'w', _, b'p', ..]).then_some(start?..end?)
    };
    maps.lines().filter_map(range).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;

    #[test]
    fn a_name_may_hold_anything() {
        let own = fs::read_to_string("/proc/self/stat").unwrap();
        let stat = Stat::parse(&format!("7 (a) R 1 (\n) {}", own.rsplit_once(") ").unwrap().1)).unwrap();
        assert_eq!(
            (stat.name.as_str(), stat.parent as u32),
            ("a) R 1 (\n", std::os::unix::process::parent_id())
        );
        assert!(!stat.is_thread && !stat.is_fork);
    }

    #[test]
    fn a_mapping_with_an_odd_name_is_read_like_any_other() {
        let maps = "1000-2000 rw-p 00000000 00:01 7 /SYSV\n2000-3000 rw-s 00000000 00:01 8 /SYSVé (deleted)\n\
                    3000-4000 r-xp 00000000 00:01 9 [stack:]\nnonsense\n5000-6000 rw-p 00000000 00:00 0\n";
        assert_eq!(parse_private_ranges(maps), [0x1000..0x2000, 0x5000..0x6000]);
    }

    proptest! {
        #![proptest_config(crate::testing::seeded())]

        #[test]
        fn text_that_is_not_from_the_kernel_reads_as_nothing(text in "[()é: \n-]{0,40}|\\PC{0,60}") {
            prop_assert_eq!(Stat::parse(&text), None);
            prop_assert_eq!(parse_private_ranges(&text), []);
            prop_assert_eq!(Fields(text).pending_signals(), 0);
        }
    }
}
