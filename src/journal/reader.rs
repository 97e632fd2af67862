//! Reads a journal with one chunk in memory for each stream. Any file gives its whole records, or an error.

use super::{
    breaks::Breaks,
    layout::{
        self, CHUNK_BYTES, ChunkHeader, DEFINITIONS_STREAM, FileHeader, HEADER_BYTES, MAGIC,
        StoredEnding, VERSION, WORD,
    },
    raw::RawRecord,
};
use bytemuck::Zeroable;
use std::{
    cmp::Reverse,
    collections::{BTreeMap, BinaryHeap},
    fs::File,
    io,
    mem::offset_of,
    ops::Range,
    os::{fd::AsRawFd, unix::fs::FileExt},
    path::Path,
    sync::atomic::{AtomicBool, Ordering::Relaxed},
};

/// How a journal's process ended, as its parent saw it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Termination {
    /// As `wait` gives it.
    Status(i32),
    Exec,
}

/// This needs no new block, so it works on a full disk.
pub fn write_termination(path: &Path, termination: Termination) -> io::Result<()> {
    let stored = match termination {
        Termination::Status(status) => StoredEnding {
            status,
            kind: StoredEnding::STATUS,
        },
        Termination::Exec => StoredEnding {
            status: 0,
            kind: StoredEnding::EXEC,
        },
    };
    let file = File::options().write(true).open(path)?;
    file.write_all_at(
        bytemuck::bytes_of(&stored),
        offset_of!(FileHeader, ending) as u64,
    )
}

/// Why a journal's writer stopped early.
pub struct WriteFailure {
    pub error: io::Error,
    pub lost_records: u64,
}

#[derive(Clone, Copy)]
struct ChunkPlace {
    offset: u64,
    /// Whether the chunk before this one in its stream is missing.
    follows_hole: bool,
}

pub struct JournalFile {
    file: File,
    header: FileHeader,
    length: u64,
    /// Each stream's chunks, in sequence.
    streams: BTreeMap<u32, Vec<ChunkPlace>>,
    is_damaged: AtomicBool,
}

/// Fills the buffer, or as much of it as the file has. Returns how many bytes that was.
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
    /// Reads the header alone. The result has no records.
    pub fn open_header(path: &Path) -> io::Result<Self> {
        let mut journal = Self {
            file: File::open(path)?,
            header: FileHeader::zeroed(),
            length: 0,
            streams: BTreeMap::new(),
            is_damaged: false.into(),
        };
        journal.read_header()?;
        Ok(journal)
    }

    /// Returns the file's length.
    pub(super) fn read_header(&mut self) -> io::Result<u64> {
        let filled = read_at(&self.file, bytemuck::bytes_of_mut(&mut self.header), 0)?;
        if !MAGIC.starts_with(&self.header.magic[..filled.min(MAGIC.len())]) {
            return Err(io::Error::other("it is not an hsaprof journal"));
        }
        let version = self.header.version;
        if version > VERSION {
            return Err(io::Error::other(format!(
                "it is a journal of version {version}, which needs a newer hsaprof"
            )));
        }
        self.length = self.file.metadata()?.len();
        Ok(self.length)
    }

    /// `None` for a chunk that no writer has taken.
    pub(super) fn chunk_at(&self, offset: u64) -> io::Result<Option<ChunkHeader>> {
        let mut chunk = ChunkHeader::zeroed();
        let filled = read_at(&self.file, bytemuck::bytes_of_mut(&mut chunk), offset)?;
        Ok((filled == WORD && chunk.stream != 0).then_some(chunk))
    }

    pub fn open(path: &Path) -> io::Result<Self> {
        let mut journal = Self::open_header(path)?;
        let mut chunks = Vec::new();
        for offset in (HEADER_BYTES as u64..journal.length).step_by(CHUNK_BYTES) {
            chunks.extend(journal.chunk_at(offset)?.map(|chunk| (chunk, offset)));
        }
        chunks.sort_by_key(|(chunk, _)| chunk.sequence);
        let mut next_sequences = BTreeMap::new();
        for (chunk, offset) in chunks {
            let expected = next_sequences.insert(chunk.stream, chunk.sequence.wrapping_add(1));
            let follows_hole = chunk.sequence != expected.unwrap_or(0);
            if follows_hole {
                journal.is_damaged = true.into();
            }
            let places = journal.streams.entry(chunk.stream).or_default();
            places.push(ChunkPlace {
                offset,
                follows_hole,
            });
        }
        Ok(journal)
    }

    /// Whether the file is shorter than its writer made it.
    pub fn is_cut(&self) -> bool {
        self.length < self.header.file_bytes.max(HEADER_BYTES as u64)
    }

    /// Whether the last records of the process may be missing, in any stream.
    pub fn has_stopped_early(&self) -> bool {
        self.header.failure != 0 || self.is_cut()
    }

    /// Whether a chunk is missing, or a record read so far had an impossible length.
    pub fn is_damaged(&self) -> bool {
        self.is_damaged.load(Relaxed)
    }

    pub fn failure(&self) -> Option<WriteFailure> {
        Some(WriteFailure {
            error: layout::failure_as_error(self.header.failure)?,
            lost_records: self.header.lost,
        })
    }

    pub fn termination(&self) -> Option<Termination> {
        match self.header.ending.kind {
            StoredEnding::STATUS => Some(Termination::Status(self.header.ending.status)),
            StoredEnding::EXEC => Some(Termination::Exec),
            _ => None,
        }
    }

    /// The last time at which the writer is known to have been alive, or zero.
    pub fn heartbeat(&self) -> u64 {
        self.header.heartbeat
    }

    /// Whether a process is still writing. False where the file system has no locks.
    pub fn is_live(&self) -> bool {
        // SAFETY: the descriptor is open.
        let flock = |operation| unsafe { libc::flock(self.file.as_raw_fd(), operation) == 0 };
        let is_held = !flock(libc::LOCK_EX | libc::LOCK_NB)
            && io::Error::last_os_error().kind() == io::ErrorKind::WouldBlock;
        flock(libc::LOCK_UN);
        is_held
    }

    pub fn definitions(&self, mut visit: impl FnMut(RawRecord)) -> io::Result<()> {
        let chunks = self.streams.get(&DEFINITIONS_STREAM);
        let mut cursor = Cursor::new(self, chunks.map_or(&[], Vec::as_slice));
        while cursor.advance()? {
            visit(cursor.record());
        }
        Ok(())
    }

    pub fn events(&self) -> io::Result<EventRecords<'_>> {
        let mut events = EventRecords::default();
        for (index, (_, chunks)) in self.streams.range(DEFINITIONS_STREAM + 1..).enumerate() {
            let mut cursor = Cursor::new(self, chunks);
            if cursor.advance()? {
                let time = cursor.time;
                events.waiting.push(Reverse(NextRecord {
                    time,
                    cursor: index,
                }));
            }
            events.cursors.push(cursor);
            events.chunk_count += chunks.len();
        }
        Ok(events)
    }
}

/// A place in one stream.
struct Cursor<'a> {
    journal: &'a JournalFile,
    /// The chunks that are still to come.
    unread: &'a [ChunkPlace],
    chunk: Vec<u8>,
    /// The current record's place in the chunk.
    record: Range<usize>,
    /// The current record's time.
    time: u64,
    /// The time of the last record before each place where records are missing.
    breaks: Vec<u64>,
}

impl<'a> Cursor<'a> {
    fn new(journal: &'a JournalFile, unread: &'a [ChunkPlace]) -> Self {
        Self {
            journal,
            unread,
            chunk: Vec::new(),
            record: 0..0,
            time: 0,
            breaks: Vec::new(),
        }
    }

    /// Zero past the end of the chunk.
    #[inline]
    fn word(&self, position: usize) -> u64 {
        let bytes = self.chunk.get(position..).and_then(<[u8]>::first_chunk);
        bytes.map_or(0, |bytes| u64::from_le_bytes(*bytes))
    }

    /// Moves to the next record, and returns whether there is one.
    #[inline]
    fn advance(&mut self) -> io::Result<bool> {
        loop {
            let position = self.record.end;
            if let Some(raw) = RawRecord::at(&self.chunk, position) {
                self.record = position..position + raw.length();
                self.time = raw.time();
                return Ok(true);
            }
            if !self.read_next_chunk()? {
                return Ok(false);
            }
        }
    }

    /// Returns whether there was a next chunk.
    #[cold]
    fn read_next_chunk(&mut self) -> io::Result<bool> {
        let has_unreadable_rest =
            self.word(self.record.end) != 0 && self.chunk.len() == CHUNK_BYTES;
        if has_unreadable_rest {
            self.journal.is_damaged.store(true, Relaxed);
        }
        let next = self.unread.split_off_first();
        let lacks_next = next.map_or(self.journal.has_stopped_early(), |next| next.follows_hole);
        if has_unreadable_rest || lacks_next {
            self.breaks.push(self.time);
        }
        let Some(next) = next else {
            return Ok(false);
        };
        self.chunk.resize(CHUNK_BYTES, 0);
        let filled = read_at(&self.journal.file, &mut self.chunk, next.offset)?;
        self.chunk.truncate(filled);
        self.record = 0..WORD;
        Ok(true)
    }

    #[inline(always)]
    fn record(&self) -> RawRecord<'_> {
        RawRecord::at(&self.chunk, self.record.start).expect("the cursor has advanced to a record")
    }
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct NextRecord {
    time: u64,
    /// An index into [`EventRecords::cursors`].
    cursor: usize,
}

/// The records of every stream of events, in order of time.
#[derive(Default)]
pub struct EventRecords<'a> {
    cursors: Vec<Cursor<'a>>,
    /// The next record of each cursor but the current one.
    waiting: BinaryHeap<Reverse<NextRecord>>,
    current: Option<usize>,
    chunk_count: usize,
}

impl EventRecords<'_> {
    /// The share of the records that has been read.
    pub fn progress(&self) -> f64 {
        let unread: usize = self.cursors.iter().map(|cursor| cursor.unread.len()).sum();
        1.0 - unread as f64 / self.chunk_count.max(1) as f64
    }

    /// Where records are missing, among those that have been read.
    pub fn breaks(&self) -> Breaks {
        let mut breaks = Breaks::default();
        for (stream, cursor) in self.cursors.iter().enumerate() {
            for time in &cursor.breaks {
                breaks.add(stream, *time);
            }
        }
        breaks
    }

    /// The time from which every stream is there, if the first chunks of some are missing. Ask before reading.
    pub fn whole_from(&self) -> Option<u64> {
        let lacks_start =
            |next: &&Reverse<NextRecord>| !self.cursors[next.0.cursor].breaks.is_empty();
        self.waiting
            .iter()
            .filter(lacks_start)
            .map(|next| next.0.time)
            .max()
    }

    /// The index of the next record's stream, and that record.
    #[inline]
    pub fn next(&mut self) -> io::Result<Option<(usize, RawRecord<'_>)>> {
        if let Some(cursor) = self.current.take()
            && self.cursors[cursor].advance()?
        {
            let time = self.cursors[cursor].time;
            let mut next = NextRecord { time, cursor };
            if let Some(mut earliest) = self.waiting.peek_mut()
                && earliest.0 < next
            {
                std::mem::swap(&mut earliest.0, &mut next);
            }
            self.current = Some(next.cursor);
        } else {
            self.current = self.waiting.pop().map(|Reverse(next)| next.cursor);
        }
        Ok(self
            .current
            .map(|cursor| (cursor, self.cursors[cursor].record())))
    }
}
