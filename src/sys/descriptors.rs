//! File descriptors in a process whose program may close any of them, and expects to be given the lowest.

use std::{
    fs::File,
    io,
    os::fd::{AsRawFd, FromRawFd, RawFd},
};

/// Programs and shells pick lower numbers for their own descriptors.
const LOWEST_OWN: u64 = 900;

/// What tells one file from another.
#[derive(Clone, Copy, PartialEq)]
pub struct FileIdentity {
    device: u64,
    inode: u64,
}

impl FileIdentity {
    /// The identity of whatever file has this descriptor now.
    pub fn of(descriptor: RawFd) -> io::Result<Self> {
        // SAFETY: all zeros is a valid `stat`, and any number may be asked about.
        unsafe {
            let mut status: libc::stat = std::mem::zeroed();
            if libc::fstat(descriptor, &mut status) != 0 {
                return Err(io::Error::last_os_error());
            }
            Ok(Self {
                device: status.st_dev,
                inode: status.st_ino,
            })
        }
    }
}

/// The process's soft limit on a resource.
pub fn limit(resource: libc::__rlimit_resource_t) -> u64 {
    let mut limit = libc::rlimit {
        rlim_cur: libc::RLIM_INFINITY,
        rlim_max: 0,
    };
    // SAFETY: `limit` is valid for writing.
    unsafe { libc::getrlimit(resource, &mut limit) };
    limit.rlim_cur
}

/// Gives a file a descriptor that the program is unlikely to reach.
pub fn move_out_of_the_way(file: File) -> io::Result<File> {
    let lowest = LOWEST_OWN.min(limit(libc::RLIMIT_NOFILE) / 8 * 7);
    // SAFETY: the file's descriptor is open, and nothing else owns the new one.
    unsafe {
        match libc::fcntl(file.as_raw_fd(), libc::F_DUPFD_CLOEXEC, lowest as RawFd) {
            -1 => Err(io::Error::last_os_error()),
            moved => Ok(File::from_raw_fd(moved)),
        }
    }
}
