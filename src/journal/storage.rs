//! The file behind a journal, and the memory of its chunks.

use super::{CHUNK_BYTES, HEADER_BYTES, WORD};
use std::{
    fs::File,
    io,
    mem::ManuallyDrop,
    os::{
        fd::{AsRawFd, FromRawFd, IntoRawFd},
        unix::fs::{FileExt, MetadataExt},
    },
    path::{Path, PathBuf},
    sync::{
        Mutex, OnceLock,
        atomic::{AtomicI32, AtomicU64, Ordering},
    },
};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Mode {
    /// Chunks are preallocated and mapped, so a record is in the file as soon as it is stored.
    Mapped,
    /// Chunks are plain memory, written out at each sweep.
    Buffered,
}

/// Memory that stands for a range of the file.
#[derive(Clone, Copy)]
pub struct Region {
    pub address: usize,
    pub offset: u64,
}

impl Region {
    /// The word at byte `position`, which must be inside the region while that is mapped.
    pub fn word(&self, position: usize) -> &AtomicU64 {
        // SAFETY: a region is page-aligned, and only its last owner unmaps it.
        unsafe { AtomicU64::from_ptr((self.address + position) as *mut u64) }
    }

    /// Where a chunk's whole records end, looking from the one at `position`.
    pub fn end_of_records(&self, mut position: usize) -> usize {
        while position + WORD <= CHUNK_BYTES {
            match self.word(position).load(Ordering::Acquire) >> 32 {
                0 => break,
                length => position += length as usize,
            }
        }
        position
    }
}

static ZEROS: OnceLock<Vec<u8>> = OnceLock::new();

pub struct Storage {
    path: PathBuf,
    identity: (u64, u64),
    fd: AtomicI32,
    reopening: Mutex<()>,
    pub mode: Mode,
}

/// Whether preallocated blocks can be written through a mapping with no risk of SIGBUS. That rules out network file
/// systems, and those that copy on write.
fn can_map(file: &File) -> bool {
    const KNOWN: [i64; 4] = [
        libc::EXT4_SUPER_MAGIC,
        libc::XFS_SUPER_MAGIC,
        libc::TMPFS_MAGIC,
        libc::OVERLAYFS_SUPER_MAGIC,
    ];
    // SAFETY: all zeros is a valid `statfs`, and the descriptor is open.
    unsafe {
        let mut info: libc::statfs = std::mem::zeroed();
        libc::fstatfs(file.as_raw_fd(), &mut info) == 0
            && KNOWN.contains(&info.f_type)
            && libc::fallocate(file.as_raw_fd(), 0, 0, HEADER_BYTES as i64) == 0
    }
}

/// Locks the file as being written, and moves it away from the numbers that programs and shells pick themselves.
fn keep_open(file: File) -> i32 {
    // A file system without locks only costs readers the knowledge that the writer is alive.
    // SAFETY: the descriptor is open.
    let high = unsafe {
        libc::flock(file.as_raw_fd(), libc::LOCK_SH | libc::LOCK_NB);
        libc::fcntl(file.as_raw_fd(), libc::F_DUPFD_CLOEXEC, 900)
    };
    if high >= 0 { high } else { file.into_raw_fd() }
}

/// Growing a file past the process's limit would raise SIGXFSZ, which kills the program.
fn check_size_limit(bytes: u64) -> io::Result<()> {
    let mut limit = libc::rlimit {
        rlim_cur: libc::RLIM_INFINITY,
        rlim_max: 0,
    };
    // SAFETY: `limit` is valid for writing.
    unsafe { libc::getrlimit(libc::RLIMIT_FSIZE, &mut limit) };
    if bytes > limit.rlim_cur {
        Err(io::Error::from_raw_os_error(libc::EFBIG))
    } else {
        Ok(())
    }
}

impl Storage {
    pub fn create(path: &Path, mode: Option<Mode>) -> io::Result<Self> {
        check_size_limit(HEADER_BYTES as u64)?;
        let file = File::options()
            .read(true)
            .write(true)
            .create_new(true)
            .open(path)?;
        let metadata = file.metadata()?;
        Ok(Self {
            path: path.to_owned(),
            identity: (metadata.dev(), metadata.ino()),
            mode: mode.unwrap_or_else(|| {
                if can_map(&file) {
                    Mode::Mapped
                } else {
                    Mode::Buffered
                }
            }),
            fd: AtomicI32::new(keep_open(file)),
            reopening: Mutex::new(()),
        })
    }

    fn open_file(&self) -> Option<ManuallyDrop<File>> {
        // SAFETY: the `File` is never dropped, and is used only if it is still ours.
        let file = ManuallyDrop::new(unsafe { File::from_raw_fd(self.fd.load(Ordering::Relaxed)) });
        file.metadata()
            .is_ok_and(|metadata| (metadata.dev(), metadata.ino()) == self.identity)
            .then_some(file)
    }

    /// The program may have closed every descriptor, and opened a file of its own under our number.
    fn file(&self) -> io::Result<ManuallyDrop<File>> {
        let _one_at_a_time = self.reopening.lock();
        if let Some(file) = self.open_file() {
            return Ok(file);
        }
        self.fd.store(
            keep_open(File::options().read(true).write(true).open(&self.path)?),
            Ordering::Relaxed,
        );
        self.open_file()
            .ok_or_else(|| io::Error::from_raw_os_error(libc::ESTALE))
    }

    /// Safe to call between `fork` and `exec`.
    pub fn close(&self) {
        drop(self.open_file().map(ManuallyDrop::into_inner));
    }

    /// Zeroed memory for `bytes` of the file at `offset`. A forked child does not inherit it.
    pub fn allocate(&self, offset: u64, bytes: usize) -> io::Result<Region> {
        check_size_limit(offset + bytes as u64)?;
        let (flags, fd, file_offset) = match self.mode {
            Mode::Buffered => (libc::MAP_PRIVATE | libc::MAP_ANONYMOUS, -1, 0),
            Mode::Mapped => {
                let fd = self.file()?.as_raw_fd();
                // SAFETY: the descriptor is open.
                while unsafe { libc::fallocate(fd, 0, offset as i64, bytes as i64) } != 0 {
                    let error = io::Error::last_os_error();
                    if error.kind() != io::ErrorKind::Interrupted {
                        return Err(error);
                    }
                }
                // Linux gives a write large blocks of its page cache, and a fault mostly single pages at thrice the cost.
                // Untouched, this memory is the kernel's one page of zeros.
                let zeros = ZEROS.get_or_init(|| vec![0; 2 << 20]);
                for start in (0..bytes).step_by(zeros.len()) {
                    self.write_at(
                        &zeros[..zeros.len().min(bytes - start)],
                        offset + start as u64,
                    )?;
                }
                (libc::MAP_SHARED, fd, offset as i64)
            }
        };
        // SAFETY: a new mapping at an address of the kernel's choice.
        unsafe {
            let protection = libc::PROT_READ | libc::PROT_WRITE;
            let address = libc::mmap(
                std::ptr::null_mut(),
                bytes,
                protection,
                flags,
                fd,
                file_offset,
            );
            if address == libc::MAP_FAILED {
                return Err(io::Error::last_os_error());
            }
            libc::madvise(address, bytes, libc::MADV_DONTFORK);
            Ok(Region {
                address: address as usize,
                offset,
            })
        }
    }

    /// Copies a part of a buffered region, which no writer changes any more, to the file.
    pub fn write_out(&self, region: &Region, part: std::ops::Range<usize>) -> io::Result<()> {
        // SAFETY: the part is inside the region.
        let bytes = unsafe {
            std::slice::from_raw_parts((region.address + part.start) as *const u8, part.len())
        };
        self.write_at(bytes, region.offset + part.start as u64)
    }

    pub fn write_at(&self, bytes: &[u8], offset: u64) -> io::Result<()> {
        self.file()?.write_all_at(bytes, offset)
    }

    pub fn set_length(&self, bytes: u64) -> io::Result<()> {
        self.file()?.set_len(bytes)
    }
}

/// Takes a new region's page faults now, so that its writers need not.
pub fn prefault(region: &Region, bytes: usize) {
    // SAFETY: the region is mapped, and no byte of it changes. Linux has had this since 5.14.
    if unsafe { libc::madvise(region.address as *mut _, bytes, libc::MADV_POPULATE_WRITE) } == 0 {
        return;
    }
    for page in (0..bytes).step_by(4096) {
        region.word(page).store(0, Ordering::Relaxed);
    }
}

/// Unmaps neighbours together, since each call interrupts every core that runs the program.
pub fn release(mut chunks: Vec<Region>) {
    chunks.sort_by_key(|chunk| chunk.address);
    for run in chunks.chunk_by(|a, b| a.address + CHUNK_BYTES == b.address) {
        // SAFETY: the chunks' writers have given them up.
        unsafe { libc::munmap(run[0].address as *mut _, run.len() * CHUNK_BYTES) };
    }
}
