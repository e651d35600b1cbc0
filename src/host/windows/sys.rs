//! Helpers that the calls into Win32 share, and the calls that fit in no other file.
#![allow(unsafe_code)]

use std::{
    ffi::{OsStr, OsString},
    fs::File,
    io,
    os::windows::{
        ffi::{OsStrExt, OsStringExt},
        io::{AsRawHandle, FromRawHandle, OwnedHandle},
        process::CommandExt,
    },
    path::PathBuf,
    process::Command,
};
use windows_sys::Wdk::{Foundation::OBJECT_ATTRIBUTES, Storage::FileSystem as native};
use windows_sys::Win32::{
    Foundation::{
        HANDLE, HANDLE_FLAG_INHERIT, OBJ_CASE_INSENSITIVE, RtlNtStatusToDosError, SetHandleInformation,
        UNICODE_STRING,
    },
    Storage::FileSystem::*,
    System::Threading::*,
};

/// The longest path, in UTF-16 units.
const LONGEST_TEXT: usize = 32_768;

pub(super) fn wide(text: impl AsRef<OsStr>) -> Vec<u16> {
    text.as_ref().encode_wide().chain([0]).collect()
}

pub(super) fn check(succeeded: i32) -> io::Result<()> {
    if succeeded == 0 { Err(io::Error::last_os_error()) } else { Ok(()) }
}

/// Converts the NTSTATUS that a native call returns into an `io::Result`.
pub(super) fn check_status(status: i32) -> io::Result<()> {
    // SAFETY: no pointers are involved.
    let error = || io::Error::from_raw_os_error(unsafe { RtlNtStatusToDosError(status) } as i32);
    if status < 0 { Err(error()) } else { Ok(()) }
}

/// The text that `fill` writes, given a buffer and its length. It returns 0 for a failure.
pub(super) fn text_from(fill: impl Fn(*mut u16, u32) -> u32) -> io::Result<OsString> {
    for length in [512, LONGEST_TEXT] {
        let mut buffer = vec![0; length];
        if (1..length as u32).contains(&fill(buffer.as_mut_ptr(), length as u32)) {
            return Ok(OsString::from_wide(buffer.split(|unit| *unit == 0).next().unwrap_or_default()));
        }
    }
    Err(io::Error::last_os_error())
}

/// # Safety
/// `handle` is null, or open and owned by nothing else.
pub(super) unsafe fn owned(handle: HANDLE) -> io::Result<OwnedHandle> {
    check((!handle.is_null()).into())?;
    // SAFETY: the caller's promise.
    Ok(unsafe { OwnedHandle::from_raw_handle(handle) })
}

/// Where an open file really is, in the `\\?\` spelling that has no limit on length.
pub fn final_path(file: &File) -> io::Result<PathBuf> {
    // SAFETY: the handle is open, and the buffer has the length given.
    text_from(|text, length| unsafe { GetFinalPathNameByHandleW(file.as_raw_handle(), text, length, 0) })
        .map(PathBuf::from)
}

/// Opens an entry of an open folder, and never what it links to. Win32 can only open by path.
pub fn open_in(folder: &File, name: &OsStr, access: u32) -> io::Result<File> {
    let mut units: Vec<u16> = name.encode_wide().collect();
    let bytes = u16::try_from(units.len() * 2).map_err(|_| io::ErrorKind::InvalidFilename)?;
    let name = UNICODE_STRING { Length: bytes, MaximumLength: bytes, Buffer: units.as_mut_ptr() };
    let object = OBJECT_ATTRIBUTES {
        Length: size_of::<OBJECT_ATTRIBUTES>() as u32,
        RootDirectory: folder.as_raw_handle(),
        ObjectName: &name,
        Attributes: OBJ_CASE_INSENSITIVE,
        ..Default::default()
    };
    let mut handle = std::ptr::null_mut();
    let sharing = FILE_SHARE_READ | FILE_SHARE_WRITE | FILE_SHARE_DELETE;
    let options = native::FILE_OPEN_REPARSE_POINT
        | native::FILE_OPEN_FOR_BACKUP_INTENT
        | native::FILE_SYNCHRONOUS_IO_NONALERT;
    // SAFETY: all that `object` points to outlives the call, and a success gives a new handle.
    unsafe {
        check_status(native::NtOpenFile(
            &mut handle,
            access | SYNCHRONIZE,
            &object,
            &mut Default::default(),
            sharing,
            options,
        ))?;
        owned(handle).map(File::from)
    }
}

/// Deletes the very file that is open, read-only or not, when it is closed.
pub fn delete(file: &File) -> io::Result<()> {
    fn set<T>(file: &File, class: FILE_INFO_BY_HANDLE_CLASS, value: T) -> io::Result<()> {
        // SAFETY: the handle is open, and `value` has the size given.
        check(unsafe {
            SetFileInformationByHandle(
                file.as_raw_handle(),
                class,
                (&raw const value).cast(),
                size_of::<T>() as u32,
            )
        })
    }
    let flags = FILE_DISPOSITION_FLAG_DELETE
        | FILE_DISPOSITION_FLAG_POSIX_SEMANTICS
        | FILE_DISPOSITION_FLAG_IGNORE_READONLY_ATTRIBUTE;
    // The older way is for filesystems other than NTFS, and for Windows before 2019.
    let mark = || set(file, FileDispositionInfo, FILE_DISPOSITION_INFO { DeleteFile: true });
    set(file, FileDispositionInfoEx, FILE_DISPOSITION_INFO_EX { Flags: flags }).or_else(|_| mark()).or_else(
        |_| {
            let writable = FILE_BASIC_INFO { FileAttributes: FILE_ATTRIBUTE_NORMAL, ..Default::default() };
            let _ = set(file, FileBasicInfo, writable);
            mark()
        },
    )
}

/// Lowers this process's priority for both the CPU and the disk.
pub fn lower_priority() {
    // SAFETY: no pointers are involved.
    unsafe { SetPriorityClass(GetCurrentProcess(), PROCESS_MODE_BACKGROUND_BEGIN) };
}

/// Makes a child that holds neither the console nor the pipes of a CI step.
pub fn detached(command: &mut Command) {
    // A child inherits every inheritable handle, whatever its own standard ones are.
    for handle in [io::stdin().as_raw_handle(), io::stdout().as_raw_handle(), io::stderr().as_raw_handle()] {
        // SAFETY: a handle that is not open only makes the call fail.
        unsafe { SetHandleInformation(handle, HANDLE_FLAG_INHERIT, 0) };
    }
    command.creation_flags(DETACHED_PROCESS | CREATE_NEW_PROCESS_GROUP);
}
