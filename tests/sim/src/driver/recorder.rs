//! Writes the ledger into a mapped file, so that it outlives a crash.

use super::{settings::Settings, shared::SharedMemory};
use crate::ledger::{Counters, Entry};
use std::{fs, fs::File, os::fd::AsRawFd, path::Path, sync::atomic::Ordering};

/// Adds one to a field of [`Counters`].
macro_rules! count {
    ($driver:expr, $field:ident) => {
        $driver
            .ledger
            .count(std::mem::offset_of!($crate::ledger::Counters, $field))
    };
}
pub(super) use count;

pub struct Recorder {
    counters: SharedMemory,
    base: u64,
    capacity: u64,
}

/// Creates `PID.ledger`. One that this pid left before an `exec` is renamed first.
fn create(folder: &Path, bytes: u64) -> std::io::Result<File> {
    let pid = std::process::id();
    let path = folder.join(format!("{pid}.ledger"));
    if path.exists() {
        let older = (1..)
            .map(|n| folder.join(format!("{pid}.{n}.ledger")))
            .find(|older| !older.exists());
        fs::rename(&path, older.expect("the range is endless"))?;
    }
    let file = File::create_new(path)?;
    file.set_len(bytes)?;
    Ok(file)
}

impl Recorder {
    pub fn open(settings: &Settings) -> Self {
        let capacity = if settings.ledger_folder.is_some() {
            settings.ledger_entries
        } else {
            0
        };
        let bytes = size_of::<Counters>() + capacity as usize * size_of::<Entry>();
        let file = settings
            .ledger_folder
            .as_ref()
            .map(|folder| create(folder, bytes as u64).expect("kfdsim: ledger"));
        let anonymous = (libc::MAP_PRIVATE | libc::MAP_ANONYMOUS, -1);
        let (flags, fd) = file
            .as_ref()
            .map_or(anonymous, |file| (libc::MAP_SHARED, file.as_raw_fd()));
        // SAFETY: a new mapping at an address of the kernel's choice.
        let base = unsafe {
            libc::mmap(
                std::ptr::null_mut(),
                bytes,
                libc::PROT_READ | libc::PROT_WRITE,
                flags,
                fd,
                0,
            )
        };
        assert!(base != libc::MAP_FAILED, "kfdsim: cannot map the ledger");
        Self {
            // SAFETY: the mapping starts with the counters, and is never unmapped.
            counters: unsafe { SharedMemory::new(base as u64, size_of::<Counters>() as u64) },
            base: base as u64,
            capacity,
        }
    }

    pub fn count(&self, offset: usize) {
        self.counters
            .word64(offset as u64)
            .fetch_add(1, Ordering::Relaxed);
    }

    /// Only the engine's thread records.
    pub fn record(&self, entry: Entry) {
        let entries = self.counters.word64(0);
        let index = entries.load(Ordering::Relaxed);
        if index < self.capacity {
            let first = (self.base as usize + size_of::<Counters>()) as *mut Entry;
            // SAFETY: the index is inside the mapping.
            unsafe { first.add(index as usize).write(entry) };
        }
        entries.store(index + 1, Ordering::Release);
    }
}
