//! Page faults on host memory, and the log in which the driver tells of them and of migrations.

use super::Driver;
use std::{
    io::{self, Read, Write},
    os::{
        fd::{AsRawFd, FromRawFd, IntoRawFd},
        unix::net::UnixStream,
    },
    sync::{
        Mutex,
        atomic::{AtomicBool, Ordering},
    },
};

/// One page fault brings in this many bytes.
const GRANULE: u64 = 2 << 20;
const PAGE: u64 = 4096;

#[derive(Default)]
pub struct Paging {
    pub has_xnack: AtomicBool,
    /// Each reader's GPU, its socket, and the mask of events that it has written to that.
    logs: Mutex<Vec<(u32, UnixStream, u64)>>,
}

/// Marks the page as mapped on the GPU, and returns whether it was not. A locked page stands for that: like a GPU's page
/// table entry, the lock goes when the program unmaps the memory.
fn map(page: u64) -> bool {
    // SAFETY: neither call reads or changes the memory. The first fails on a locked page, and on one that is not there.
    unsafe {
        libc::msync(page as *mut _, 1, libc::MS_INVALIDATE) == 0
            && libc::mlock(page as *const _, 1) == 0
    }
}

impl Paging {
    pub fn open_log(&self, gpu_id: u32) -> io::Result<u32> {
        let (ours, theirs) = UnixStream::pair()?;
        ours.set_nonblocking(true)?;
        // The real driver's end is no descriptor of the process, so this one must not take a low number.
        // SAFETY: this makes a new descriptor, or fails.
        let ours = unsafe {
            match libc::fcntl(ours.as_raw_fd(), libc::F_DUPFD_CLOEXEC, 300) {
                -1 => return Err(io::Error::last_os_error()),
                moved => UnixStream::from_raw_fd(moved),
            }
        };
        self.logs.lock().unwrap().push((gpu_id, ours, 0));
        Ok(theirs.into_raw_fd() as u32)
    }

    /// As in the kernel, a line that does not fit is dropped.
    fn tell(&self, gpu_id: u32, event: u32, time: u64, rest: std::fmt::Arguments) {
        for (_, socket, mask) in self
            .logs
            .lock()
            .unwrap()
            .iter_mut()
            .filter(|(gpu, ..)| *gpu == gpu_id)
        {
            let mut written = [0; 8];
            if socket.read_exact(&mut written).is_ok() {
                *mask = u64::from_le_bytes(written);
            }
            if *mask >> (event - 1) & 1 != 0 {
                _ = socket.write_all(
                    format!("{event:x} {time} -{} {rest}\n", std::process::id()).as_bytes(),
                );
            }
        }
    }

    /// A kernel touches these bytes from `time` on. Returns how long it is held up.
    pub fn touch(&self, driver: &Driver, gpu_id: u32, address: u64, bytes: u64, time: u64) -> u64 {
        let mut now = time;
        let each = driver.settings.page_fault_ns;
        let granules = (0..bytes)
            .step_by(GRANULE as usize)
            .filter(|_| self.has_xnack.load(Ordering::Relaxed));
        for offset in granules.filter(|offset| map(address.wrapping_add(*offset) / PAGE * PAGE)) {
            let page = (address + offset) / PAGE;
            let pages = GRANULE.min(bytes - offset).div_ceil(PAGE);
            self.tell(gpu_id, 7, now, format_args!("@{page:x}({gpu_id:x}) W"));
            self.tell(
                gpu_id,
                5,
                now + each / 4,
                format_args!("@{page:x}({pages:x}) 0->{gpu_id:x} {gpu_id:x}:0 1"),
            );
            self.tell(
                gpu_id,
                6,
                now + each / 2,
                format_args!("@{page:x}({pages:x}) 0->{gpu_id:x} 1"),
            );
            now += each;
            self.tell(gpu_id, 8, now, format_args!("@{page:x}({gpu_id:x}) M"));
        }
        now - time
    }
}
