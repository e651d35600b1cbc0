//! Memory that is really held, and really given back.

pub use system::Memory;

const MIB: usize = 1 << 20;
const PAGE: usize = 4096;

fn touch(bytes: &mut [u8]) {
    for byte in bytes.iter_mut().step_by(PAGE) {
        *byte = 1;
    }
    std::hint::black_box(bytes);
}

fn is_touched(bytes: &[u8]) -> bool {
    std::hint::black_box(bytes).iter().step_by(PAGE).all(|byte| *byte == 1)
}

/// One mapping of huge pages. With small ones, page faults take longer than a sped-up trace does.
#[cfg(target_os = "linux")]
#[allow(unsafe_code)]
mod system {
    use super::{MIB, is_touched, touch};
    use std::ffi::{c_int, c_long, c_ulong, c_void};

    const HUGE_PAGE: usize = 2 * MIB;
    const ROOM: usize = 64 << 30;
    const READ_AND_WRITE: c_int = 0x3;
    const PRIVATE_ANONYMOUS_UNRESERVED: c_int = 0x4022;
    const MADV_DONTNEED: c_int = 4;
    const MADV_HUGEPAGE: c_int = 14;
    const PR_SET_PDEATHSIG: c_int = 1;
    const SIGKILL: c_ulong = 9;

    unsafe extern "C" {
        fn mmap(
            at: *mut c_void,
            size: usize,
            access: c_int,
            flags: c_int,
            file: c_int,
            offset: c_long,
        ) -> *mut u8;
        fn madvise(at: *mut u8, size: usize, advice: c_int) -> c_int;
        fn fork() -> c_int;
        fn prctl(option: c_int, ...) -> c_int;
        fn pause() -> c_int;
    }

    pub struct Memory {
        room: &'static mut [u8],
        held_bytes: usize,
    }

    impl Memory {
        pub fn new() -> std::io::Result<Self> {
            let size = ROOM + HUGE_PAGE;
            // SAFETY: a new anonymous mapping overlaps nothing.
            let start = unsafe {
                mmap(std::ptr::null_mut(), size, READ_AND_WRITE, PRIVATE_ANONYMOUS_UNRESERVED, -1, 0)
            };
            if start as isize == -1 {
                return Err(std::io::Error::last_os_error());
            }
            // SAFETY: the slice lies inside the mapping, which is never unmapped, and which nothing else refers to.
            let room = unsafe {
                let aligned = start.add(start.align_offset(HUGE_PAGE));
                madvise(aligned, ROOM, MADV_HUGEPAGE);
                std::slice::from_raw_parts_mut(aligned, ROOM)
            };
            Ok(Self { room, held_bytes: 0 })
        }

        pub fn resize(&mut self, mib: usize) {
            let wanted_bytes = mib * MIB / HUGE_PAGE * HUGE_PAGE;
            if wanted_bytes < self.held_bytes {
                let freed = &mut self.room[wanted_bytes..self.held_bytes];
                // SAFETY: this zeroes bytes that are borrowed mutably, and any value is valid for them.
                unsafe { madvise(freed.as_mut_ptr(), freed.len(), MADV_DONTNEED) };
            } else {
                touch(&mut self.room[self.held_bytes..wanted_bytes]);
            }
            self.held_bytes = wanted_bytes;
        }

        pub fn is_intact(&self) -> bool {
            is_touched(&self.room[..self.held_bytes])
        }

        pub fn share_with_a_fork(&self) {
            // SAFETY: this process has one thread, and its copy only sleeps until the end of its parent kills it.
            unsafe {
                if fork() == 0 {
                    prctl(PR_SET_PDEATHSIG, SIGKILL);
                    loop {
                        pause();
                    }
                }
            }
        }
    }
}

/// Pieces of 1 MiB, each of which the allocator maps by itself.
#[cfg(windows)]
mod system {
    use super::{MIB, is_touched, touch};

    pub struct Memory(Vec<Vec<u8>>);

    impl Memory {
        pub fn new() -> std::io::Result<Self> {
            Ok(Self(Vec::new()))
        }

        pub fn resize(&mut self, mib: usize) {
            self.0.resize_with(mib, || {
                let mut piece = vec![0; MIB];
                touch(&mut piece);
                piece
            });
        }

        pub fn is_intact(&self) -> bool {
            self.0.iter().all(|piece| is_touched(piece))
        }

        pub fn share_with_a_fork(&self) {
            panic!("Windows cannot fork");
        }
    }
}
