//! Questions to a job object. A null handle means the innermost job that this process is in.
#![allow(unsafe_code)]

use super::sys::check;
use std::ptr::null_mut;
use windows_sys::Win32::{
    Foundation::{ERROR_MORE_DATA, HANDLE},
    System::JobObjects::*,
};

/// `T` must be plain numbers, laid out as the answer for `class`.
pub(super) fn query<T: Default>(job: HANDLE, class: JOBOBJECTINFOCLASS) -> Option<T> {
    let mut answer = T::default();
    let buffer = (&raw mut answer).cast();
    let size = size_of::<T>() as u32;
    // SAFETY: the buffer has the size given, and a handle that is not open only makes the call fail.
    check(unsafe { QueryInformationJobObject(job, class, buffer, size, null_mut()) }).ok().map(|()| answer)
}

/// Returns the PIDs in a job, including those in the jobs nested inside it.
pub(super) fn members(job: HANDLE) -> Option<Vec<u32>> {
    // The first word holds two counts: how many there are, and how many are listed after it.
    let mut words = vec![0_u64; 16];
    loop {
        let buffer = words.as_mut_ptr().cast();
        let size = size_of_val(words.as_slice()) as u32;
        // SAFETY: as above.
        let outcome = check(unsafe {
            QueryInformationJobObject(job, JobObjectBasicProcessIdList, buffer, size, null_mut())
        });
        let listed = (words[0] >> 32) as usize;
        match outcome {
            Ok(()) if listed + 1 < words.len() => {
                return Some(words[1..=listed].iter().map(|pid| *pid as u32).collect());
            }
            Err(error) if error.raw_os_error() != Some(ERROR_MORE_DATA as i32) => return None,
            _ => words.resize(words.len() * 4, 0),
        }
    }
}
