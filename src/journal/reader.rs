//! Reads a journal with one chunk in memory for each stream. Any file gives its whole records, or an error.

use super::{
    CHUNK_BYTES, ChunkHeader, DEFINITIONS, FileHeader, HEADER_BYTES, MAGIC, VERSION, WORD,
    record::Record,
};
use bytemuck::Zeroable;
use std::{
    cmp::Reverse,
    collections::{BTreeMap, BinaryHeap},
    fs::File,
    io,
    os::{fd::AsRawFd, unix::fs::FileExt},
    path::Path,
    sync::atomic::{AtomicBool, Ordering::Relaxed},
};

#[derive(Clone, Copy)]
pub struct RawRecord<'a> {
    pub kind: u32,
    body: &'a [u8],
}

impl<'a> RawRecord<'a> {
    /// Nothing at the end of a chunk's records, or if the length is impossible.
    #[inline]
    pub(super) fn at(chunk: &'a [u8], position: usize) -> Option<Self> {
        let word = u64::from_le_bytes(*chunk.get(position..)?.first_chunk()?);
        let length = Some((word >> 32) as usize).filter(|length| length.is_multiple_of(WORD))?;
        Some(Self {
            kind: word as u32,
            body: chunk.get(position + WORD..position + length)?,
        })
    }

    pub(super) fn length(&self) -> usize {
        WORD + self.body.len()
    }

    /// Fields that are missing read as zero: the writer's version did not have them yet, or it left zeros off.
    #[inline]
    pub fn read<R: Record>(&self) -> R {
        if let Some(whole) = self.body.get(..size_of::<R>()) {
            return bytemuck::pod_read_unaligned(whole);
        }
        let mut record = R::zeroed();
        let words = bytemuck::bytes_of_mut(&mut record)
            .as_chunks_mut::<WORD>()
            .0;
        for (index, word) in words.iter_mut().enumerate() {
            *word = self
                .body
                .as_chunks()
                .0
                .get(index)
                .copied()
                .unwrap_or_default();
        }
        record
    }

    /// At most `length` of the bytes after the structure.
    pub fn tail<R: Record>(&self, length: u32) -> &'a [u8] {
        let tail = self.body.get(size_of::<R>()..).unwrap_or_default();
        &tail[..tail.len().min(length as usize)]
    }

    /// An event's time.
    #[inline]
    pub fn time(&self) -> u64 {
        self.body
            .first_chunk()
            .map_or(0, |bytes| u64::from_le_bytes(*bytes))
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Ending {
    /// As `wait` gives it.
    Status(i32),
    Exec,
}

const ENDING_OFFSET: u64 = std::mem::offset_of!(FileHeader, ending) as u64;

/// This needs no new block, so it works on a full disk.
pub fn write_ending(path: &Path, ending: Ending) -> io::Result<()> {
    let word = match ending {
        Ending::Status(status) => [status, 1],
        Ending::Exec => [0, 2],
    };
    File::options()
        .write(true)
        .open(path)?
        .write_all_at(bytemuck::bytes_of(&word), ENDING_OFFSET)
}

pub struct JournalFile {
    file: File,
    header: FileHeader,
    length: u64,
    /// The offsets of each stream's chunks, in sequence.
    streams: BTreeMap<u32, Vec<u64>>,
    damaged: AtomicBool,
}

/// Reads up to the end of the file, and says how far it came.
pub(super) fn read_at(file: &File, buffer: &mut [u8], offset: u64) -> io::Result<usize> {
    let mut filled = 0;
    while filled < buffer.len() {
        match file.read_at(&mut buffer[filled..], offset + filled as u64)? {
            0 => break,
            count => filled += count,
        }
    }
    Ok(filled)
}

impl JournalFile {
    /// Its chunks are not listed.
    pub fn head(path: &Path) -> io::Result<Self> {
        let (file, header) = (File::open(path)?, FileHeader::zeroed());
        let mut journal = Self {
            file,
            header,
            length: 0,
            streams: BTreeMap::new(),
            damaged: false.into(),
        };
        journal.read_head().map(|_| journal)
    }

    /// Gives the file's length.
    pub(super) fn read_head(&mut self) -> io::Result<u64> {
        let known = read_at(&self.file, bytemuck::bytes_of_mut(&mut self.header), 0)?;
        if !MAGIC.starts_with(&self.header.magic[..known.min(MAGIC.len())]) {
            return Err(io::Error::other("it is not an hsaprof journal"));
        }
        if self.header.version > VERSION {
            let newer = format!(
                "it is a journal of version {}, which needs a newer hsaprof",
                self.header.version
            );
            return Err(io::Error::other(newer));
        }
        self.length = self.file.metadata()?.len();
        Ok(self.length)
    }

    pub(super) fn chunk_at(&self, offset: u64) -> io::Result<Option<ChunkHeader>> {
        let mut chunk = ChunkHeader::zeroed();
        Ok(
            (read_at(&self.file, bytemuck::bytes_of_mut(&mut chunk), offset)? == WORD
                && chunk.stream != 0)
                .then_some(chunk),
        )
    }

    pub fn open(path: &Path) -> io::Result<Self> {
        let (head, mut chunks) = (Self::head(path)?, BTreeMap::<u32, Vec<(u32, u64)>>::new());
        for offset in (HEADER_BYTES as u64..head.length).step_by(CHUNK_BYTES) {
            if let Some(chunk) = head.chunk_at(offset)? {
                chunks
                    .entry(chunk.stream)
                    .or_default()
                    .push((chunk.sequence, offset));
            }
        }
        chunks.values_mut().for_each(|list| list.sort_unstable());
        let has_gap = chunks.values().any(|list| {
            (0..)
                .zip(list)
                .any(|(expected, &(found, _))| found != expected)
        });
        let streams = chunks
            .into_iter()
            .map(|(id, list)| (id, list.into_iter().map(|(_, at)| at).collect()))
            .collect();
        Ok(Self {
            streams,
            damaged: has_gap.into(),
            ..head
        })
    }

    /// Whether the file is shorter than its writer made it.
    pub fn is_cut(&self) -> bool {
        self.length < self.header.file_bytes.max(HEADER_BYTES as u64)
    }

    /// Whether a chunk is missing, or a record read so far had an impossible length.
    pub fn is_damaged(&self) -> bool {
        self.damaged.load(Relaxed)
    }

    /// Why the writer stopped, and how many records it lost.
    pub fn failure(&self) -> Option<(io::Error, u64)> {
        (self.header.failure != 0)
            .then(|| (super::failure(self.header.failure as i32), self.header.lost))
    }

    pub fn ending(&self) -> Option<Ending> {
        let [status, kind] = self.header.ending;
        [None, Some(Ending::Status(status)), Some(Ending::Exec)]
            .get(kind as usize)
            .copied()?
    }

    /// The last time at which the writer is known to have been alive, or zero.
    pub fn heartbeat(&self) -> u64 {
        self.header.heartbeat
    }

    /// Whether a process is still writing. False where the file system has no locks.
    pub fn is_live(&self) -> bool {
        // SAFETY: the descriptor is open.
        let lock = |operation| unsafe { libc::flock(self.file.as_raw_fd(), operation) == 0 };
        let held = !lock(libc::LOCK_EX | libc::LOCK_NB)
            && io::Error::last_os_error().kind() == io::ErrorKind::WouldBlock;
        lock(libc::LOCK_UN);
        held
    }

    pub fn definitions(&self, mut visit: impl FnMut(RawRecord)) -> io::Result<()> {
        let mut cursor = Cursor::new(
            self,
            self.streams.get(&DEFINITIONS).map_or(&[], Vec::as_slice),
        );
        while cursor.advance()? {
            visit(cursor.record());
        }
        Ok(())
    }

    pub fn events(&self) -> io::Result<Events<'_>> {
        let streams = self.streams.range(DEFINITIONS + 1..);
        let mut cursors: Vec<_> = streams
            .map(|(_, chunks)| Cursor::new(self, chunks))
            .collect();
        let mut waiting = BinaryHeap::new();
        for (index, cursor) in cursors.iter_mut().enumerate() {
            if cursor.advance()? {
                waiting.push(Reverse((cursor.record().time(), index)));
            }
        }
        let chunks = self
            .streams
            .range(DEFINITIONS + 1..)
            .map(|(_, chunks)| chunks.len())
            .sum();
        Ok(Events {
            cursors,
            waiting,
            current: None,
            chunks,
        })
    }
}

struct Cursor<'a> {
    journal: &'a JournalFile,
    unread: &'a [u64],
    chunk: Vec<u8>,
    /// The current record's place in the chunk.
    record: std::ops::Range<usize>,
}

impl<'a> Cursor<'a> {
    fn new(journal: &'a JournalFile, unread: &'a [u64]) -> Self {
        Self {
            journal,
            unread,
            chunk: Vec::new(),
            record: 0..0,
        }
    }

    #[inline]
    fn word(&self, position: usize) -> u64 {
        self.chunk
            .get(position..)
            .and_then(<[u8]>::first_chunk)
            .map_or(0, |bytes| u64::from_le_bytes(*bytes))
    }

    #[inline]
    fn advance(&mut self) -> io::Result<bool> {
        loop {
            if let Some(raw) = RawRecord::at(&self.chunk, self.record.end) {
                self.record = self.record.end..self.record.end + raw.length();
                return Ok(true);
            }
            if !self.next_chunk()? {
                return Ok(false);
            }
        }
    }

    /// Returns whether there was one.
    #[cold]
    fn next_chunk(&mut self) -> io::Result<bool> {
        if self.word(self.record.end) != 0 && self.chunk.len() == CHUNK_BYTES {
            self.journal.damaged.store(true, Relaxed);
        }
        let Some((&offset, rest)) = self.unread.split_first() else {
            return Ok(false);
        };
        self.chunk.resize(CHUNK_BYTES, 0);
        let filled = read_at(&self.journal.file, &mut self.chunk, offset)?;
        self.chunk.truncate(filled);
        (self.unread, self.record) = (rest, 0..WORD);
        Ok(true)
    }

    #[inline]
    fn record(&self) -> RawRecord<'_> {
        RawRecord {
            kind: self.word(self.record.start) as u32,
            body: &self.chunk[self.record.start + WORD..self.record.end],
        }
    }
}

/// The events of every stream, in order of time.
pub struct Events<'a> {
    cursors: Vec<Cursor<'a>>,
    waiting: BinaryHeap<Reverse<(u64, usize)>>,
    current: Option<usize>,
    chunks: usize,
}

impl Events<'_> {
    /// The share of the events that has been read.
    pub fn progress(&self) -> f64 {
        1.0 - self
            .cursors
            .iter()
            .map(|cursor| cursor.unread.len())
            .sum::<usize>() as f64
            / self.chunks.max(1) as f64
    }

    /// The next event, and the index of its stream.
    #[inline]
    pub fn next(&mut self) -> io::Result<Option<(usize, RawRecord<'_>)>> {
        if let Some(index) = self.current.take()
            && self.cursors[index].advance()?
        {
            let mut next = Reverse((self.cursors[index].record().time(), index));
            if let Some(mut earliest) = self.waiting.peek_mut().filter(|earliest| **earliest > next)
            {
                std::mem::swap(&mut *earliest, &mut next);
            }
            self.current = Some(next.0.1);
        } else {
            self.current = self.waiting.pop().map(|Reverse((_, index))| index);
        }
        Ok(self
            .current
            .map(|index| (index, self.cursors[index].record())))
    }
}
