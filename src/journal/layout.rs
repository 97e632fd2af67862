//! The structure of a journal file.
//!
//! | Bytes | What |
//! | --- | --- |
//! | 0 to 4095 | a [`FileHeader`], then zeros |
//! | each further 65536 | a chunk: a [`ChunkHeader`], then records, then zeros |
//!
//! A record is a word with its kind in the low half and its length in the high half, then one of the structures in
//! `record.rs`. That word is stored last, so a record is whole or absent, and a zero word ends the chunk. Readers skip
//! kinds that they do not know, and the tail of a record that is longer than they expect. A writer may leave off last
//! words that are zero. All is little-endian. From version 2 on, a record may instead be a repeat of an earlier one, which
//! `repeats.rs` describes.
//!
//! The chunks of one stream, in sequence, hold what one writer appended. Stream 1 has the definitions. Each other
//! stream has the events of one thread at a time, in order of time.

use bytemuck::{Pod, Zeroable};
use std::io;

pub const MAGIC: [u8; 8] = *b"HSAPROFJ";
pub(super) const VERSION: u32 = 2;
pub(super) const HEADER_BYTES: usize = 4096;
pub(super) const CHUNK_BYTES: usize = 65536;
pub(super) const WORD: usize = 8;
pub(super) const DEFINITIONS_STREAM: u32 = 1;

/// The `errno` that stands for the user's `--max-size` in [`FileHeader::failure`].
pub(super) const REACHED_CAP: i32 = libc::E2BIG;

/// The error that [`FileHeader::failure`] stands for.
pub(super) fn failure_as_error(failure: u32) -> Option<io::Error> {
    match failure as i32 {
        0 => None,
        REACHED_CAP => Some(io::Error::other("it reached --max-size")),
        errno => Some(io::Error::from_raw_os_error(errno)),
    }
}

#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
pub(super) struct FileHeader {
    pub magic: [u8; 8],
    pub version: u32,
    /// The `errno` for which recording stopped, or zero.
    pub failure: u32,
    /// How long the writer made the file. A shorter file was cut.
    pub file_bytes: u64,
    /// How many records were not written after a failure.
    pub lost: u64,
    /// How the process ended, if its parent has noted that.
    pub ending: StoredEnding,
    /// When the writer last swept. Every record from before then is in the file.
    pub heartbeat: u64,
}

#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
pub(super) struct StoredEnding {
    /// As `wait` gives it.
    pub status: i32,
    /// Zero if the ending is not known.
    pub kind: i32,
}

impl StoredEnding {
    pub const STATUS: i32 = 1;
    pub const EXEC: i32 = 2;
}

#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
pub(super) struct ChunkHeader {
    /// Zero in a chunk that was never used.
    pub stream: u32,
    /// The chunk's place in its stream, from 0.
    pub sequence: u32,
}
