//! Copies the records of a buffered journal from memory to its file.

use super::{
    layout::{DEFINITIONS_STREAM, WORD},
    storage::{Chunk, Storage},
};
use rustc_hash::FxHashSet;
use std::{io, sync::atomic::Ordering::Acquire};

struct BufferedChunk {
    chunk: Chunk,
    /// How much of the chunk is in the file, or has been given up.
    written_bytes: usize,
}

/// The chunks that streams have taken, and that are still in memory.
#[derive(Default)]
pub struct BufferedChunks {
    chunks: Vec<BufferedChunk>,
    /// The length that the file was last given.
    pub file_bytes: u64,
    /// After a write has failed none follows, since a later record may need one that was lost.
    has_failed: bool,
}

/// A write that failed, with how many records it leaves unwritten.
pub struct Loss {
    pub error: Option<io::Error>,
    pub records: u64,
}

impl BufferedChunks {
    pub fn add(&mut self, chunk: Chunk) {
        self.chunks.push(BufferedChunk {
            chunk,
            written_bytes: 0,
        });
    }

    pub fn forget(&mut self, chunks: &[Chunk]) {
        let addresses: FxHashSet<_> = chunks.iter().map(Chunk::address).collect();
        self.chunks
            .retain(|entry| !addresses.contains(&entry.chunk.address()));
    }

    /// # Safety
    /// None of the chunks has been released.
    pub unsafe fn write_out(&mut self, storage: &Storage) -> Result<(), Loss> {
        let mut error = None;
        if !self.has_failed {
            // SAFETY: the caller promises that the chunks are there.
            let Err(failure) = (unsafe { self.write_out_records(storage) }) else {
                return Ok(());
            };
            self.has_failed = true;
            error = Some(failure);
        }
        let mut records = 0;
        for entry in &mut self.chunks {
            // SAFETY: the chunk is there, and `written_bytes` is zero or the end of a record.
            entry.written_bytes = unsafe {
                entry
                    .chunk
                    .walk_records(entry.written_bytes.max(WORD), || records += 1)
            };
        }
        Err(Loss { error, records })
    }

    /// The ends of the records are taken from the youngest chunk to the oldest, the definitions' last, and the chunks
    /// are written the other way round. So wherever this is cut short, no record is in the file before those that it
    /// needs.
    ///
    /// # Safety
    /// None of the chunks has been released.
    unsafe fn write_out_records(&mut self, storage: &Storage) -> io::Result<()> {
        // If someone has emptied the file, all that is still in memory is written again.
        if storage.length()? < self.file_bytes {
            for entry in &mut self.chunks {
                entry.written_bytes = 0;
            }
        }
        // SAFETY: the chunks are mapped. `written_bytes` is zero or the end of a record, and whole records are final.
        unsafe {
            self.chunks.sort_by_key(|entry| {
                entry.chunk.word(0).load(Acquire) as u32 != DEFINITIONS_STREAM
            });
            let youngest_first = self.chunks.iter().rev();
            let ends: Vec<_> = youngest_first
                .map(|entry| entry.chunk.end_of_records(entry.written_bytes.max(WORD)))
                .collect();
            for (entry, end) in self.chunks.iter_mut().zip(ends.into_iter().rev()) {
                if end > entry.written_bytes {
                    // A reader may see a write half done. It stops at a zero word, so the first word goes last.
                    let second_word = entry.written_bytes + WORD;
                    storage.write_out(&entry.chunk, second_word..end)?;
                    storage.write_out(&entry.chunk, entry.written_bytes..second_word)?;
                    entry.written_bytes = end;
                }
            }
        }
        Ok(())
    }
}
