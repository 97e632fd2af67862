//! The journal: the file to which a profiled process appends binary records. It knows nothing of HSA.
//!
//! | Bytes | What |
//! | --- | --- |
//! | 0 to 4095 | a [`FileHeader`], then zeros |
//! | each further 65536 | a chunk: a [`ChunkHeader`], then records, then zeros |
//!
//! A record is a word with its kind in the low half and its length in the high half, then one of the structures in
//! [`record`]. That word is stored last, so a record is whole or absent, and a zero word ends the chunk. Readers skip
//! kinds that they do not know, and the tail of a record that is longer than they expect. A writer may leave off last
//! words that are zero. All is little-endian.
//!
//! The chunks of one stream, in sequence, hold what one writer appended. Stream 1 has the definitions. Each other
//! has the events of one thread at a time, in order of time.

pub mod follower;
pub mod map_type;
pub mod reader;
pub mod record;
mod storage;
#[cfg(test)]
mod tests;
pub mod writer;

use bytemuck::{Pod, Zeroable};

pub const EXTENSION: &str = "hsaj";
pub const MAGIC: [u8; 8] = *b"HSAPROFJ";
const VERSION: u32 = 1;
const HEADER_BYTES: usize = 4096;
const CHUNK_BYTES: usize = 65536;
const WORD: usize = 8;
const DEFINITIONS: u32 = 1;

/// Stands for the user's cap, among the `errno`s for which recording stops.
const CAPPED: i32 = libc::E2BIG;

fn failure(errno: i32) -> std::io::Error {
    if errno == CAPPED {
        std::io::Error::other("it reached --max-size")
    } else {
        std::io::Error::from_raw_os_error(errno)
    }
}

/// A journal's name goes on with the time, since `exec` keeps the pid.
pub fn name_start(host: &str, pid: u32) -> String {
    format!("{}-{pid}-", host.replace('/', "_"))
}

pub fn is_of_host(journal: &std::path::Path, host: &str) -> bool {
    let name = journal.file_stem().unwrap_or_default().to_string_lossy();
    journal
        .extension()
        .is_some_and(|extension| extension == EXTENSION)
        && name.rsplitn(3, '-').nth(2) == Some(&host.replace('/', "_"))
}

#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
struct FileHeader {
    magic: [u8; 8],
    version: u32,
    /// The `errno` for which recording stopped, or zero.
    failure: u32,
    /// How long the writer made the file. A shorter one was cut.
    file_bytes: u64,
    /// Records that were not written after a failure.
    lost: u64,
    /// How the process ended, if its parent has noted that.
    ending: [i32; 2],
    /// When the writer last swept. Every record from before then is in the file.
    heartbeat: u64,
}

#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
struct ChunkHeader {
    /// Zero in a chunk that was never used.
    stream: u32,
    sequence: u32,
}
