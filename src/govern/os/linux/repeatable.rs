//! Whether a stage may be started again: all that it reads and writes must be plain files.
//!
//! What has gone through a pipe cannot be read a second time, and a compiler that finds its input
//! empty writes an empty object and reports success.

use crate::{
    build_tools::response_file::{self, Quoting},
    host::{
        files,
        proc::{self, Fields},
    },
};
use anyhow::{Context, Result, ensure};
use rustix::fs::{Mode, OFlags, ResolveFlags, open, openat2};
use std::{
    collections::HashSet,
    ffi::OsString,
    fs::{self, File, Metadata},
    io,
    os::unix::fs::{FileTypeExt, MetadataExt},
    path::Path,
};

/// A process chooses its own arguments, so the time and memory spent on them have a limit.
const MOST_WORDS: usize = 20_000;
const MOST_LISTS: usize = 8;
/// These read whatever a source includes, which their arguments do not show.
const PREPROCESSORS: &[&str] = &["cc1", "cc1plus", "f951"];

/// Fails unless the process can be redone, judging by the files that its arguments name and that it has open.
pub fn check(pid: i32, parent: i32) -> Result<()> {
    let arguments = proc::words(pid, "cmdline").context("it has ended")?;
    let lists = arguments.iter().filter(|word| word.as_encoded_bytes().starts_with(b"@"));
    ensure!(lists.count() <= MOST_LISTS, "it has too many files of arguments to check");
    let children = fs::read(format!("/proc/{pid}/task/{pid}/children")).unwrap_or_default();
    ensure!(children.is_empty(), "it has a child");
    let mut words = Vec::new();
    for argument in arguments.into_iter().skip(1) {
        match argument.to_str().and_then(|word| word.strip_prefix('@')) {
            Some(list) => words.extend(words_in(pid, list.as_ref())?),
            None => words.push(argument),
        }
    }
    ensure!(words.len() <= MOST_WORDS, "it has too many arguments to check");
    let output = words.windows(2).find(|pair| pair[0] == "-o").map(|pair| find(pid, pair[1].as_ref()));
    let output = output.and_then(Result::ok).map(|file| (file.dev(), file.ino()));
    let mut mentions_of_output = 0;
    for word in &words {
        let text = word.to_string_lossy();
        ensure!(text != "-" && !text.starts_with('@'), "it reads {text}");
        // An option may have its file attached, as in --script=/dev/stdin or -include/dev/fd/3.
        let attached =
            text.split_once('=').map(|(_, value)| value).or_else(|| Some(&text[text.find('/')?..]));
        let path = if text.starts_with('-') { attached.map(Path::new) } else { Some(Path::new(word)) };
        let Some(file) = path.map(|path| plain_file(pid, path)).transpose()?.flatten() else { continue };
        mentions_of_output += u32::from(Some((file.dev(), file.ino())) == output);
    }
    ensure!(mentions_of_output <= 1, "its output is also its input");
    check_descriptors(pid, parent)
}

/// The descriptors of the pipes that the process may have drained unseen, as `#include "/dev/stdin"` does.
pub fn includable_pipes(pid: i32) -> Vec<i32> {
    if !proc::Stat::of(pid).is_some_and(|stat| PREPROCESSORS.contains(&stat.name.as_str())) {
        return Vec::new();
    }
    let is_pipe = |number: &i32| {
        fs::metadata(format!("/proc/{pid}/fd/{number}")).is_ok_and(|file| file.file_type().is_fifo())
    };
    proc::numbered(&format!("/proc/{pid}/fd"))
        .filter(|number| ![1, 2].contains(number))
        .filter(is_pipe)
        .collect()
}

/// A path as the process itself would resolve it, which in a container is under another root.
pub fn find(pid: i32, path: &Path) -> io::Result<Metadata> {
    locate(pid, path)?.metadata()
}

/// Opens a path under the process's root. Links such as /dev/stdin lead to a descriptor, so they are errors here.
fn locate(pid: i32, path: &Path) -> io::Result<File> {
    let root = open(format!("/proc/{pid}/root"), OFlags::PATH | OFlags::CLOEXEC, Mode::empty())?;
    let whole = fs::read_link(format!("/proc/{pid}/cwd"))?.join(path);
    let confined = ResolveFlags::IN_ROOT | ResolveFlags::NO_MAGICLINKS;
    Ok(openat2(root, whole, OFlags::PATH | OFlags::CLOEXEC, Mode::empty(), confined)?.into())
}

/// Fails if the path is anything but a plain file or a folder. Returns `None` if it names nothing.
fn plain_file(pid: i32, path: &Path) -> Result<Option<Metadata>> {
    // /proc/self would be buildprep's own, where the descriptor may not exist at all.
    let is_special =
        ["/dev", "/proc"].iter().any(|top| path.starts_with(top)) && !path.starts_with("/dev/shm");
    let found = match find(pid, path) {
        Err(error) if error.kind() == io::ErrorKind::InvalidFilename => None,
        found => {
            files::absent_is_none(found).with_context(|| format!("{} is not a plain file", path.display()))?
        }
    };
    let is_plain = match &found {
        Some(file) => file.is_file() || file.is_dir(),
        // A link that leads nowhere for buildprep may lead to a descriptor for the stage.
        None => !is_link(pid, path),
    };
    ensure!(is_plain && !is_special, "{} is not a plain file", path.display());
    Ok(found)
}

fn is_link(pid: i32, path: &Path) -> bool {
    let folder = path.parent().and_then(|folder| locate(pid, folder).ok());
    folder
        .zip(path.file_name())
        .is_some_and(|(folder, name)| files::by_handle(&folder).join(name).is_symlink())
}

fn words_in(pid: i32, list: &Path) -> Result<Vec<OsString>> {
    plain_file(pid, list)?;
    let words = response_file::read(&files::by_handle(&locate(pid, list)?), Quoting::Gnu)
        .with_context(|| format!("cannot read {}", list.display()))?;
    Ok(words.into_iter().map(OsString::from).collect())
}

/// Checks the files that the process has open. Those that it inherited, such as make's jobserver, are
/// skipped, since it has no reason to use them.
fn check_descriptors(pid: i32, parent: i32) -> Result<()> {
    let descriptors = |pid: i32| {
        proc::numbered(&format!("/proc/{pid}/fd"))
            .filter_map(move |number| Some((number, fs::metadata(format!("/proc/{pid}/fd/{number}")).ok()?)))
    };
    let inherited: HashSet<(u64, u64)> =
        descriptors(parent).map(|(_, file)| (file.dev(), file.ino())).collect();
    for (number, file) in descriptors(pid).filter(|(number, _)| *number > 2).take(MOST_WORDS) {
        let Some(about) = Fields::of(pid, &format!("fdinfo/{number}")) else { continue };
        // An earlier redo has put these in the place of inherited pipes.
        let is_blocked = fs::read_link(format!("/proc/{pid}/fd/{number}"))
            .is_ok_and(|target| target == Path::new("anon_inode:[eventpoll]"));
        if is_blocked || inherited.contains(&(file.dev(), file.ino())) {
            continue;
        }
        let flags = about.words("flags").next().and_then(|octal| u32::from_str_radix(octal, 8).ok());
        let appends = OFlags::from_bits_retain(flags.unwrap_or(0)).contains(OFlags::APPEND);
        let outlives_restart = !OFlags::from_bits_retain(flags.unwrap_or(0)).contains(OFlags::CLOEXEC);
        ensure!(file.is_file() || file.is_dir(), "it has a pipe, a socket or a device open");
        ensure!(about.words("lock").next().is_none(), "it holds a lock");
        ensure!(!(appends && outlives_restart), "it is appending to a file");
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::{
        io::Read,
        process::{Command, Stdio},
    };

    /// Returns what `check` says of a shell that has those arguments, once it has run `prelude`.
    fn verdict(prelude: &str, arguments: &str) -> Result<()> {
        let folder =
            crate::testing::folder_with(&[("a.c", ""), ("a.o", ""), ("plain", "a.c"), ("piped", "a.c fifo")]);
        nix::unistd::mkfifo(&folder.path().join("fifo"), nix::sys::stat::Mode::S_IRWXU).unwrap();
        for (link, target) in [("input.c", "/dev/stdin"), ("closed.c", "/dev/fd/77"), ("alias.c", "a.c")] {
            std::os::unix::fs::symlink(target, folder.path().join(link)).unwrap();
        }
        let mut shell = Command::new("sh");
        shell.args(["-c", &format!("{prelude}\necho; read line"), "sh"]).args(arguments.split(' '));
        let mut shell =
            shell.current_dir(&folder).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        shell.stdout.take().unwrap().read_exact(&mut [0]).unwrap();
        let verdict = check(shell.id() as i32, std::process::id() as i32);
        shell.wait().unwrap();
        verdict
    }

    #[test]
    fn only_plain_files_may_be_read_again() {
        for plain in ["a.c -o a.o", "alias.c -I. -I/nowhere -DA=1 -o new.o", "@plain -o a.o"] {
            verdict("exec 3<a.c", plain).unwrap();
        }
        let piped = [
            "-",
            "fifo",
            "/dev/stdin",
            "/dev/fd/63",
            "/proc/self/fd/0",
            "input.c",
            "closed.c",
            "@piped",
            "@fifo",
        ];
        for input in piped.into_iter().chain(["--script=fifo", "-include/dev/stdin", "a.o"]) {
            assert!(verdict("", &format!("{input} -o a.o")).is_err(), "{input}");
        }
        for prelude in ["exec 3<>fifo", "exec 3>>log", "exec 3<a.c; flock 3"] {
            assert!(verdict(prelude, "a.c -o a.o").is_err(), "{prelude}");
        }
    }
}
