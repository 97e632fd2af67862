//! The file behind a journal, and the memory of its chunks.

use super::layout::{CHUNK_BYTES, FileHeader, HEADER_BYTES, WORD};
use super::repeats;
use crate::sys::{
    descriptors::{self, FileIdentity},
    signals::without_signals,
};
use std::{
    fs::File,
    io,
    mem::ManuallyDrop,
    ops::Range,
    os::{
        fd::{AsRawFd, FromRawFd, IntoRawFd, RawFd},
        unix::fs::FileExt,
    },
    path::{Path, PathBuf},
    sync::{
        LazyLock, Mutex,
        atomic::{AtomicI32, AtomicU64, Ordering},
    },
};

const PAGE_BYTES: usize = 4096;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum StorageMode {
    /// Chunks are preallocated and mapped, so a record is in the file as soon as it is stored.
    Mapped,
    /// Chunks are plain memory, written out at each sweep.
    Buffered,
}

/// The words of a [`FileHeader`] in memory, which stays mapped for good.
pub type HeaderWords = &'static [AtomicU64; size_of::<FileHeader>() / WORD];

/// The memory that stands for one chunk of the file. Copies of this refer to the same memory, until [`release`].
#[derive(Clone, Copy)]
pub struct Chunk {
    address: usize,
    file_offset: u64,
}

impl Chunk {
    pub fn address(&self) -> usize {
        self.address
    }

    /// # Safety
    /// The chunk has not been released, and `position` is that of a word in it.
    #[inline]
    pub unsafe fn word(&self, position: usize) -> &AtomicU64 {
        // SAFETY: a chunk is page-aligned, and the caller promises the rest.
        unsafe { AtomicU64::from_ptr((self.address + position) as *mut u64) }
    }

    /// Where the chunk's whole records end.
    ///
    /// # Safety
    /// The chunk has not been released, and `position` is that of a record in it, or the end of one.
    pub unsafe fn end_of_records(&self, position: usize) -> usize {
        // SAFETY: the caller's promises are those of `walk_records`.
        unsafe { self.walk_records(position, || ()) }
    }

    /// Calls `visit` for each whole record from `position` on, and returns where they end.
    ///
    /// # Safety
    /// As for [`Self::end_of_records`].
    pub unsafe fn walk_records(&self, mut position: usize, mut visit: impl FnMut()) -> usize {
        while position + WORD <= CHUNK_BYTES {
            // SAFETY: the position is inside the chunk, and the length of every record is a multiple of a word.
            let first_word = unsafe { self.word(position) }.load(Ordering::Acquire);
            match repeats::stored_length(first_word) {
                0 => break,
                length => position += length,
            }
            visit();
        }
        position
    }
}

pub struct Storage {
    path: PathBuf,
    identity: FileIdentity,
    descriptor: AtomicI32,
    reopening: Mutex<()>,
    pub mode: StorageMode,
}

/// Whether preallocated blocks can be written through a mapping with no risk of SIGBUS. That rules out network file
/// systems, and those that copy on write.
fn can_map(descriptor: RawFd) -> bool {
    const SAFE_FILE_SYSTEMS: [i64; 4] = [
        libc::EXT4_SUPER_MAGIC,
        libc::XFS_SUPER_MAGIC,
        libc::TMPFS_MAGIC,
        libc::OVERLAYFS_SUPER_MAGIC,
    ];
    // SAFETY: all zeros is a valid `statfs`.
    unsafe {
        let mut info: libc::statfs = std::mem::zeroed();
        libc::fstatfs(descriptor, &mut info) == 0
            && SAFE_FILE_SYSTEMS.contains(&info.f_type)
            && allocate(descriptor, 0, HEADER_BYTES).is_ok()
    }
}

/// Gives a range of a file its blocks.
fn allocate(descriptor: RawFd, offset: u64, bytes: usize) -> io::Result<()> {
    without_signals(|| {
        // SAFETY: this touches no memory.
        while unsafe { libc::fallocate(descriptor, 0, offset as i64, bytes as i64) } != 0 {
            let error = io::Error::last_os_error();
            if error.kind() != io::ErrorKind::Interrupted {
                return Err(error);
            }
        }
        Ok(())
    })
}

/// Locks the file as being written, and gives it a descriptor that the program is unlikely to touch.
fn keep_open(file: File) -> io::Result<RawFd> {
    let file = descriptors::move_out_of_the_way(file)?;
    // A file system without locks only costs readers the knowledge that the writer is alive.
    // SAFETY: the descriptor is open.
    unsafe { libc::flock(file.as_raw_fd(), libc::LOCK_SH | libc::LOCK_NB) };
    Ok(file.into_raw_fd())
}

/// A buffered journal would otherwise take records that it can never write out.
fn check_size_limit(file_bytes: u64) -> io::Result<()> {
    if file_bytes > descriptors::limit(libc::RLIMIT_FSIZE) {
        return Err(io::Error::from_raw_os_error(libc::EFBIG));
    }
    Ok(())
}

impl Storage {
    /// Without a `mode`, the file system decides.
    pub fn create(path: &Path, mode: Option<StorageMode>) -> io::Result<Self> {
        check_size_limit(HEADER_BYTES as u64)?;
        let file = File::options()
            .read(true)
            .write(true)
            .create_new(true)
            .open(path)?;
        let descriptor = keep_open(file).inspect_err(|_| _ = std::fs::remove_file(path))?;
        let mode = match mode {
            Some(chosen) => chosen,
            None if can_map(descriptor) => StorageMode::Mapped,
            None => StorageMode::Buffered,
        };
        Ok(Self {
            path: path.to_owned(),
            identity: FileIdentity::of(descriptor)?,
            mode,
            descriptor: AtomicI32::new(descriptor),
            reopening: Mutex::new(()),
        })
    }

    /// `None` if the descriptor is no longer the journal's.
    fn file_if_open(&self) -> Option<ManuallyDrop<File>> {
        let descriptor = self.descriptor.load(Ordering::Relaxed);
        // SAFETY: the `File` is not dropped, and is used only if it is still the journal.
        let file = ManuallyDrop::new(unsafe { File::from_raw_fd(descriptor) });
        (FileIdentity::of(descriptor).ok() == Some(self.identity)).then_some(file)
    }

    /// The program may have closed every descriptor, and opened a file of its own under the journal's number.
    fn file(&self) -> io::Result<ManuallyDrop<File>> {
        let _one_at_a_time = self.reopening.lock();
        if let Some(file) = self.file_if_open() {
            return Ok(file);
        }
        let reopened = File::options().read(true).write(true).open(&self.path)?;
        self.descriptor
            .store(keep_open(reopened)?, Ordering::Relaxed);
        self.file_if_open()
            .ok_or_else(|| io::Error::from_raw_os_error(libc::ESTALE))
    }

    /// This may be called between `fork` and `exec`.
    pub fn close(&self) {
        drop(self.file_if_open().map(ManuallyDrop::into_inner));
    }

    /// Gives a range of the file its blocks, and returns the file's descriptor.
    fn preallocate(&self, offset: u64, bytes: usize) -> io::Result<RawFd> {
        // This memory is never written, so all of it is the kernel's one page of zeros.
        static ZEROS: LazyLock<Vec<u8>> = LazyLock::new(|| vec![0; 2 << 20]);

        let descriptor = self.file()?.as_raw_fd();
        allocate(descriptor, offset, bytes)?;
        // Linux gives a write large blocks of its page cache, and a fault mostly single pages at thrice the cost.
        for start in (0..bytes).step_by(ZEROS.len()) {
            let count = ZEROS.len().min(bytes - start);
            self.write_at(&ZEROS[..count], offset + start as u64)?;
        }
        Ok(descriptor)
    }

    /// Returns the address of zeroed memory for a range of the file. A forked child does not inherit that memory.
    fn map(&self, offset: u64, bytes: usize) -> io::Result<usize> {
        check_size_limit(offset + bytes as u64)?;
        let map = |flags, descriptor, offset| {
            let protection = libc::PROT_READ | libc::PROT_WRITE;
            // SAFETY: this is a new mapping at an address of the kernel's choice.
            unsafe {
                libc::mmap(
                    std::ptr::null_mut(),
                    bytes,
                    protection,
                    flags,
                    descriptor,
                    offset,
                )
            }
        };
        let address = match self.mode {
            StorageMode::Buffered => map(libc::MAP_PRIVATE | libc::MAP_ANONYMOUS, -1, 0),
            StorageMode::Mapped => map(
                libc::MAP_SHARED,
                self.preallocate(offset, bytes)?,
                offset as i64,
            ),
        };
        if address == libc::MAP_FAILED {
            return Err(io::Error::last_os_error());
        }
        // SAFETY: the range is that of the new mapping.
        unsafe { libc::madvise(address, bytes, libc::MADV_DONTFORK) };
        Ok(address as usize)
    }

    pub fn map_header(&self) -> io::Result<HeaderWords> {
        let address = self.map(0, HEADER_BYTES)?;
        // SAFETY: the memory is new, zeroed, aligned and larger than the header, and is never unmapped.
        Ok(unsafe { &*(address as *const _) })
    }

    /// Makes `count` chunks for the file from `offset` on.
    pub fn map_chunks(&self, offset: u64, count: usize) -> io::Result<NewChunks> {
        let first = Chunk {
            address: self.map(offset, count * CHUNK_BYTES)?,
            file_offset: offset,
        };
        Ok(NewChunks { first, count })
    }

    /// Copies a part of a buffered chunk to the file.
    ///
    /// # Safety
    /// The chunk has not been released. The part is inside it, and no writer changes that part any more.
    pub unsafe fn write_out(&self, chunk: &Chunk, part: Range<usize>) -> io::Result<()> {
        let start = (chunk.address + part.start) as *const u8;
        // SAFETY: the caller promises that these bytes are there, and final.
        let bytes = unsafe { std::slice::from_raw_parts(start, part.len()) };
        self.write_at(bytes, chunk.file_offset + part.start as u64)
    }

    pub fn write_at(&self, bytes: &[u8], offset: u64) -> io::Result<()> {
        without_signals(|| self.file()?.write_all_at(bytes, offset))
    }

    pub fn set_length(&self, bytes: u64) -> io::Result<()> {
        without_signals(|| self.file()?.set_len(bytes))
    }

    pub fn length(&self) -> io::Result<u64> {
        Ok(self.file()?.metadata()?.len())
    }
}

/// Neighbouring chunks that no writer has yet.
pub struct NewChunks {
    first: Chunk,
    count: usize,
}

impl NewChunks {
    /// Takes the chunks' page faults now, so that their writers need not.
    pub fn prefault(self) -> impl Iterator<Item = Chunk> {
        let Self { first, count } = self;
        let bytes = count * CHUNK_BYTES;
        // SAFETY: the chunks are mapped, and hold only zeros.
        unsafe {
            // Linux has had this advice since 5.14.
            if libc::madvise(first.address as *mut _, bytes, libc::MADV_POPULATE_WRITE) != 0 {
                for page in (0..bytes).step_by(PAGE_BYTES) {
                    ((first.address + page) as *mut u64).write_volatile(0);
                }
            }
        }
        (0..bytes).step_by(CHUNK_BYTES).map(move |start| Chunk {
            address: first.address + start,
            file_offset: first.file_offset + start as u64,
        })
    }
}

/// Unmaps chunks. Neighbours go together, since each call interrupts every core that runs the program.
///
/// # Safety
/// No copy of these chunks is used again.
pub unsafe fn release(mut chunks: Vec<Chunk>) {
    chunks.sort_by_key(|chunk| chunk.address);
    for neighbours in chunks.chunk_by(|lower, upper| lower.address + CHUNK_BYTES == upper.address) {
        // SAFETY: the caller promises that the memory is no longer used.
        unsafe {
            libc::munmap(
                neighbours[0].address as *mut _,
                neighbours.len() * CHUNK_BYTES,
            )
        };
    }
}
