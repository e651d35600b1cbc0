//! This process's token, and who may write where.
#![allow(unsafe_code)]

use super::sys::{check, owned, wide};
use std::{
    io,
    os::windows::{
        fs::MetadataExt,
        io::{AsRawHandle, OwnedHandle},
    },
    path::Path,
    ptr::{null, null_mut},
};
use windows_sys::Win32::{
    Foundation::{ERROR_NOT_ALL_ASSIGNED, LocalFree},
    Security::{Authorization::*, *},
    Storage::FileSystem::{CreateDirectoryW, FILE_ATTRIBUTE_REPARSE_POINT},
    System::Threading::{GetCurrentProcess, OpenProcessToken},
};

fn token(access: u32) -> io::Result<OwnedHandle> {
    let mut token = null_mut();
    // SAFETY: the call writes a new handle, which nothing else owns.
    unsafe { check(OpenProcessToken(GetCurrentProcess(), access, &mut token)).and_then(|()| owned(token)) }
}

/// Fills `answer`, which may then hold pointers into itself.
fn ask_token<T: Copy + Into<u64>>(class: TOKEN_INFORMATION_CLASS, answer: &mut [T]) -> io::Result<()> {
    let token = token(TOKEN_QUERY)?;
    let size = size_of_val(answer) as u32;
    // SAFETY: the buffer has the size given.
    check(unsafe {
        GetTokenInformation(token.as_raw_handle(), class, answer.as_mut_ptr().cast(), size, &mut 0)
    })
}

/// Whether this process is elevated.
pub fn is_root() -> bool {
    let mut elevated = [0_u32];
    ask_token(TokenElevation, &mut elevated).is_ok() && elevated != [0]
}

pub(super) fn enable_privilege(name: &str) -> io::Result<()> {
    let token = token(TOKEN_ADJUST_PRIVILEGES)?;
    let name = wide(name);
    let mut wanted = TOKEN_PRIVILEGES { PrivilegeCount: 1, ..Default::default() };
    wanted.Privileges[0].Attributes = SE_PRIVILEGE_ENABLED;
    // SAFETY: the name ends in NUL, and `wanted` holds the one privilege that it counts.
    unsafe {
        check(LookupPrivilegeValueW(null(), name.as_ptr(), &mut wanted.Privileges[0].Luid))?;
        check(AdjustTokenPrivileges(token.as_raw_handle(), 0, &wanted, 0, null_mut(), null_mut()))?;
    }
    // The call succeeds even when the token lacks the privilege.
    check((io::Error::last_os_error().raw_os_error() != Some(ERROR_NOT_ALL_ASSIGNED as i32)).into())
}

/// Whether a file belongs to Administrators, SYSTEM or this user, which no other user can arrange.
fn has_trusted_owner(path: &Path) -> bool {
    let path = wide(path);
    let mut owner = null_mut();
    let mut descriptor = null_mut();
    let mut user = [0_u64; 32];
    let knows_user = ask_token(TokenUser, &mut user).is_ok();
    let kind = SE_FILE_OBJECT;
    let part = OWNER_SECURITY_INFORMATION;
    let none = null_mut();
    // SAFETY: the name ends in NUL; `owner` points into `descriptor`, which is freed after its use;
    // and `user` begins with a TOKEN_USER if it was filled.
    unsafe {
        let status = GetNamedSecurityInfoW(
            path.as_ptr(),
            kind,
            part,
            &mut owner,
            null_mut(),
            none,
            none,
            &mut descriptor,
        );
        let admins = [WinBuiltinAdministratorsSid, WinLocalSystemSid];
        let trusted = status == 0
            && !owner.is_null()
            && (admins.iter().any(|sid| IsWellKnownSid(owner, *sid) != 0)
                || (knows_user && EqualSid(owner, (*user.as_ptr().cast::<TOKEN_USER>()).User.Sid) != 0));
        LocalFree(descriptor);
        trusted
    }
}

/// Whether a file can be trusted. Windows keeps other users out of buildprep's own folder; anywhere else,
/// only the file's owner is checked.
pub fn only_admin_can_write(path: &Path) -> bool {
    path.starts_with(super::drives::state_folder()) || has_trusted_owner(path)
}

pub fn make_private_folder(path: &Path) -> io::Result<()> {
    // Full access for Administrators, SYSTEM and the owner, and nothing inherited from above.
    let rules = wide("D:P(A;OICI;FA;;;BA)(A;OICI;FA;;;SY)(A;OICI;FA;;;OW)");
    let path = wide(path);
    let mut attributes =
        SECURITY_ATTRIBUTES { nLength: size_of::<SECURITY_ATTRIBUTES>() as u32, ..Default::default() };
    // SAFETY: both texts end in NUL, and the descriptor is freed after its use.
    unsafe {
        check(ConvertStringSecurityDescriptorToSecurityDescriptorW(
            rules.as_ptr(),
            SDDL_REVISION_1,
            &mut attributes.lpSecurityDescriptor,
            null_mut(),
        ))?;
        let made = check(CreateDirectoryW(path.as_ptr(), &attributes));
        LocalFree(attributes.lpSecurityDescriptor);
        made
    }
}

/// A real folder that an administrator, or this user, made.
pub fn is_private_folder(path: &Path) -> bool {
    let is_real = path
        .symlink_metadata()
        .is_ok_and(|found| found.is_dir() && found.file_attributes() & FILE_ATTRIBUTE_REPARSE_POINT == 0);
    is_real && has_trusted_owner(path)
}
