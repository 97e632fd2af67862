//! Small questions to the kernel.

use std::ffi::{CStr, c_char};

/// Nanoseconds of `CLOCK_BOOTTIME`, the clock of every trace.
#[inline]
pub fn now() -> u64 {
    read_clock(libc::CLOCK_BOOTTIME)
}

/// Zero if there is no such clock.
#[inline]
pub fn read_clock(clock: libc::clockid_t) -> u64 {
    let mut time = libc::timespec {
        tv_sec: 0,
        tv_nsec: 0,
    };
    // SAFETY: `time` is valid for writing.
    unsafe { libc::clock_gettime(clock, &mut time) };
    time.tv_sec as u64 * 1_000_000_000 + time.tv_nsec as u64
}

/// Runs work whose failed calls the program must not find in `errno`.
pub fn keeping_errno<R>(work: impl FnOnce() -> R) -> R {
    // SAFETY: this is the calling thread's own `errno`.
    unsafe {
        let errno = libc::__errno_location();
        let before = *errno;
        let result = work();
        *errno = before;
        result
    }
}

pub fn thread_id() -> u32 {
    // SAFETY: this has no preconditions. glibc has no function for it before 2.30.
    unsafe { libc::syscall(libc::SYS_gettid) as u32 }
}

pub fn user() -> u32 {
    // SAFETY: this call has no preconditions.
    unsafe { libc::geteuid() }
}

pub struct Uname {
    pub host: String,
    pub release: String,
    pub version: String,
}

pub fn uname() -> Uname {
    // SAFETY: all zeros is a valid `utsname`, and it is valid for writing.
    let names = unsafe {
        let mut names: libc::utsname = std::mem::zeroed();
        libc::uname(&mut names);
        names
    };
    let text = |field: &[c_char]| {
        String::from_utf8_lossy(until_nul(bytemuck::cast_slice(field))).into_owned()
    };
    Uname {
        host: text(&names.nodename),
        release: text(&names.release),
        version: text(&names.version),
    }
}

/// The bytes before the first zero, or all of them.
pub fn until_nul(bytes: &[u8]) -> &[u8] {
    CStr::from_bytes_until_nul(bytes).map_or(bytes, CStr::to_bytes)
}

#[cfg(feature = "cli")]
pub fn map_file(path: &std::path::Path) -> std::io::Result<memmap2::Mmap> {
    // SAFETY: this is for executables and libraries, which linkers replace and do not rewrite.
    unsafe { memmap2::Mmap::map(&std::fs::File::open(path)?) }
}

/// Asks a child to end.
pub fn terminate(child: &std::process::Child) {
    // SAFETY: `kill` has no preconditions.
    unsafe { libc::kill(child.id() as libc::pid_t, libc::SIGTERM) };
}
