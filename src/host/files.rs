//! Small files, read within a limit and replaced whole.

use anyhow::{Context, Result, bail};
use std::{
    fs::{self, File},
    io::{self, Read, Write},
    path::Path,
};
use tempfile::NamedTempFile;

/// The time, since 1970, that makes a file outdated. 1990 is before whatever a source was generated from, and a zip
/// file can still hold it.
pub const LONG_AGO: std::time::Duration = std::time::Duration::from_secs(631_152_000);

/// How the name of a file begins until it takes the place of the one that it replaces.
pub const STAGED: &str = ".buildprep-";

/// The text of a file as an editor on any system may have saved it; `None` if there is no file.
pub fn read_text(path: &Path, limit: u64) -> Result<Option<String>> {
    read_opened(File::open(path), path, limit)
}

/// As `read_text`, for a file that somebody else controls: a pipe or a device is an error.
#[cfg(target_os = "linux")]
pub fn read_regular_text(path: &Path, limit: u64) -> Result<Option<String>> {
    use std::os::unix::fs::OpenOptionsExt;
    // O_PATH opens nothing yet, so neither a pipe nor a device notices.
    let open = |path: &Path, flags| File::options().read(true).custom_flags(flags).open(path);
    let opened = open(path, nix::libc::O_PATH).and_then(|found| {
        let about = found.metadata()?;
        if !about.is_file() {
            return Err(io::Error::other("it is not a regular file"));
        }
        // /proc/kmsg is a regular file too, of size 0, and reading it never ends.
        Ok(open(&by_handle(&found), nix::libc::O_NONBLOCK)?.take(about.len()))
    });
    read_opened(opened, path, limit)
}

#[cfg(windows)]
pub fn read_regular_text(path: &Path, limit: u64) -> Result<Option<String>> {
    // Even asking about a named pipe opens it.
    if path.to_string_lossy().starts_with(r"\\.\") || path.metadata().is_ok_and(|found| !found.is_file()) {
        bail!("{} is not a regular file", path.display());
    }
    read_text(path, limit)
}

/// A name for an open file that nobody can point elsewhere.
#[cfg(target_os = "linux")]
pub fn by_handle(file: &impl std::os::fd::AsRawFd) -> std::path::PathBuf {
    format!("/proc/self/fd/{}", file.as_raw_fd()).into()
}

fn read_opened(opened: io::Result<impl Read>, path: &Path, limit: u64) -> Result<Option<String>> {
    let mut bytes = Vec::new();
    let read = opened.and_then(|file| file.take(limit + 1).read_to_end(&mut bytes));
    if absent_is_none(read).with_context(|| format!("cannot read {}", path.display()))?.is_none() {
        return Ok(None);
    }
    if bytes.len() as u64 > limit {
        bail!("{} is over the limit of {}; is it the right file?", path.display(), crate::units::Size(limit));
    }
    let (text, _, has_errors) = encoding_rs::UTF_8.decode(&bytes);
    if has_errors {
        bail!("{} is not UTF-8 text; save it as UTF-8", path.display());
    }
    Ok(Some(text.into_owned()))
}

/// The first `count` bytes of a file; `None` if there is no file.
pub fn read_start(path: &Path, count: usize) -> Result<Option<Vec<u8>>> {
    let mut bytes = Vec::new();
    let read = File::open(path).and_then(|file| file.take(count as u64).read_to_end(&mut bytes));
    Ok(absent_is_none(read).with_context(|| format!("cannot read {}", path.display()))?.map(|_| bytes))
}

pub fn modified(path: &Path) -> Option<std::time::SystemTime> {
    path.metadata().and_then(|about| about.modified()).ok()
}

pub fn is_modified_since(path: &Path, time: std::time::SystemTime) -> bool {
    modified(path).is_some_and(|modified| modified >= time)
}

/// One spelling for a file that need not exist yet: its folder's real path, and its own name.
pub fn in_real_folder(path: &Path) -> Option<std::path::PathBuf> {
    Some(path.parent()?.canonicalize().ok()?.join(path.file_name()?))
}

/// Whether something is at `path` that buildprep did not write, given that what it writes there begins
/// with `mark`. An empty file has nothing to lose. A link, a device or a folder is never buildprep's.
pub fn is_foreign(path: &Path, mark: &str) -> Result<bool> {
    let found = absent_is_none(fs::symlink_metadata(path));
    match found.with_context(|| format!("cannot read {}", path.display()))? {
        None => Ok(false),
        Some(found) if !found.is_file() => Ok(true),
        Some(_) => {
            let start = read_start(path, mark.len())?.unwrap_or_default();
            Ok(!start.is_empty() && start != mark.as_bytes())
        }
    }
}

/// Who may read a file once it has been replaced.
#[derive(Clone, Copy, PartialEq)]
pub enum Readers {
    Everyone,
    Owner,
    /// Whoever could before. For a new file, the umask decides.
    Unchanged,
    /// The umask decides, as it does for a file that a compiler writes.
    ByUmask,
}

/// Replaces a file so that a kill or a power cut leaves the old text or the new, readable by all.
pub fn write_durably(path: &Path, text: &str) -> Result<()> {
    replace(path, text.as_bytes(), Readers::Everyone, true)
}

/// Replaces a file in one step, without waiting for the disk. All can read it.
pub fn write_atomically(path: &Path, text: &str) -> Result<()> {
    write_for(Readers::Everyone, path, text)
}

/// As `write_atomically`, for a file that not everyone may read.
pub fn write_for(readers: Readers, path: &Path, content: impl AsRef<[u8]>) -> Result<()> {
    replace(path, content.as_ref(), readers, false)
}

#[cfg(unix)]
pub fn stage(folder: &Path, path: &Path, readers: Readers) -> io::Result<NamedTempFile> {
    use std::os::unix::fs::PermissionsExt;
    let mode = match readers {
        Readers::Everyone => Some(0o644),
        Readers::Owner => Some(0o600),
        Readers::ByUmask => None,
        Readers::Unchanged => fs::metadata(path).ok().map(|old| old.permissions().mode() & 0o777),
    };
    let at_creation = fs::Permissions::from_mode(mode.unwrap_or(0o666));
    let staged = tempfile::Builder::new().prefix(STAGED).permissions(at_creation).tempfile_in(folder)?;
    // The umask has narrowed the mode that the file was made with.
    if let Some(mode) = mode {
        staged.as_file().set_permissions(fs::Permissions::from_mode(mode))?;
    }
    Ok(staged)
}

/// On Windows the folder says who may read.
#[cfg(windows)]
pub fn stage(folder: &Path, _: &Path, _: Readers) -> io::Result<NamedTempFile> {
    tempfile::Builder::new().prefix(STAGED).tempfile_in(folder)
}

fn replace(path: &Path, content: &[u8], readers: Readers, durably: bool) -> Result<()> {
    let write = || -> io::Result<()> {
        let folder = make_parent(path)?;
        let mut staged = stage(folder, path, readers)?;
        staged.write_all(content)?;
        if durably {
            staged.as_file().sync_all()?;
        }
        staged.persist(path)?;
        if durably && cfg!(unix) {
            File::open(folder)?.sync_all()?;
        }
        Ok(())
    };
    write().with_context(|| format!("cannot write {}", path.display()))
}

/// The file that a link leads to, whether or not it exists yet; any other path is itself.
#[cfg_attr(windows, allow(dead_code))]
pub fn behind_links(path: &Path) -> Result<std::path::PathBuf> {
    let next = |link: &std::path::PathBuf| Some(link.parent()?.join(fs::read_link(link).ok()?));
    let last = std::iter::successors(Some(path.to_owned()), next).take(40).last();
    last.filter(|last| !last.is_symlink()).with_context(|| format!("{} is a loop of links", path.display()))
}

/// Returns the folder of `path`, made if need be so that all can read it, whatever the umask.
pub fn make_parent(path: &Path) -> io::Result<&Path> {
    let folder = path.parent().filter(|folder| *folder != Path::new("")).unwrap_or(Path::new("."));
    if !folder.is_dir() {
        fs::create_dir_all(folder)?;
        // The mode is set through a handle, because the parent's owner could have put a link at this name by now.
        #[cfg(target_os = "linux")]
        {
            use rustix::fs::{Mode, OFlags, fchmod, open};
            fchmod(
                open(folder, OFlags::DIRECTORY | OFlags::NOFOLLOW | OFlags::CLOEXEC, Mode::empty())?,
                Mode::from_raw_mode(0o755),
            )?;
        }
    }
    Ok(folder)
}

#[cfg_attr(windows, allow(dead_code))]
pub fn remove_if_present(path: &Path) -> Result<()> {
    absent_is_none(fs::remove_file(path))
        .map(drop)
        .with_context(|| format!("cannot remove {}", path.display()))
}

/// Turns the error for a missing file into `Ok(None)`. Any other error stays an error.
pub fn absent_is_none<T>(result: Result<T, impl Into<io::Error>>) -> io::Result<Option<T>> {
    match result.map_err(Into::into) {
        Err(error) if matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::NotADirectory) => {
            Ok(None)
        }
        other => other.map(Some),
    }
}

/// Makes a path absolute and resolves the links in the folders above it, as the mount table would spell it.
#[cfg(target_os = "linux")]
pub fn resolved(path: &Path) -> Result<std::path::PathBuf> {
    let path = std::path::absolute(path).context("a path is empty; is a variable unset?")?;
    let existing = nearest_existing(path.parent().filter(|_| path.file_name().is_some()).unwrap_or(&path));
    let rest = path.strip_prefix(existing)?;
    if rest.components().any(|part| part == std::path::Component::ParentDir) {
        crate::failure::usage!(
            "{} has `..` after a folder that does not exist; write it plainly",
            path.display()
        );
    }
    Ok(existing.canonicalize()?.join(rest).components().collect())
}

/// The path itself or, if it does not exist yet, the folder that it would be made under.
pub fn nearest_existing(path: &Path) -> &Path {
    path.ancestors().find(|place| place.exists()).unwrap_or(Path::new("."))
}

#[cfg(all(test, target_os = "linux"))]
#[test]
fn a_file_that_the_kernel_makes_up_is_not_read() {
    assert_eq!(read_regular_text(Path::new("/proc/self/status"), 1 << 20).unwrap().unwrap(), "");
    assert!(read_regular_text(Path::new("/dev/zero"), 1 << 20).is_err());
}
