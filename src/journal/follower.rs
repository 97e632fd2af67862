//! Reads a journal as it grows, and gives the disk its chunks back.

use super::{
    CHUNK_BYTES, DEFINITIONS, HEADER_BYTES, WORD,
    reader::{JournalFile, RawRecord, read_at},
    record::{self, Record},
};
use std::{
    cmp::Reverse,
    collections::{BTreeMap, BinaryHeap},
    fs::File,
    io,
    os::fd::AsRawFd,
    path::Path,
};

#[derive(Default)]
struct Stream {
    /// Offsets by sequence, from the current chunk on.
    chunks: BTreeMap<u32, u64>,
    sequence: u32,
    /// The current chunk as it was last read.
    bytes: Vec<u8>,
    /// Whether the writer had left it by then.
    is_final: bool,
    position: usize,
    /// Whether it has a definition, without which what is left of the journal could not be read.
    is_needed: bool,
}

pub struct Follower {
    pub journal: JournalFile,
    file: File,
    /// The chunks that no writer had taken at the last look, and where the file ended.
    unused: Vec<u64>,
    scanned: u64,
    streams: BTreeMap<u32, Stream>,
    /// Why the disk would not take a chunk back.
    pub refusal: Option<io::Error>,
}

impl Follower {
    pub fn open(path: &Path) -> io::Result<Self> {
        let (journal, file) = (
            JournalFile::head(path)?,
            File::options().read(true).write(true).open(path)?,
        );
        Ok(Self {
            journal,
            file,
            unused: Vec::new(),
            scanned: HEADER_BYTES as u64,
            streams: BTreeMap::new(),
            refusal: None,
        })
    }

    /// Finds what is new. Every record from before the journal's heartbeat can then be read.
    pub fn look(&mut self) -> io::Result<()> {
        let length = self.journal.read_head()?;
        let new = (self.scanned..length).step_by(CHUNK_BYTES);
        self.scanned += (new.clone().count() * CHUNK_BYTES) as u64;
        for offset in std::mem::take(&mut self.unused).into_iter().chain(new) {
            match self.journal.chunk_at(offset)? {
                Some(chunk) => {
                    _ = self
                        .streams
                        .entry(chunk.stream)
                        .or_default()
                        .chunks
                        .insert(chunk.sequence, offset)
                }
                None => self.unused.push(offset),
            }
        }
        self.streams
            .values_mut()
            .filter(|stream| !stream.is_final)
            .for_each(|stream| stream.bytes.clear());
        Ok(())
    }

    /// Brings a stream's next record into memory, and gives its time.
    fn ready(&mut self, id: u32) -> io::Result<Option<u64>> {
        let Some(stream) = self.streams.get_mut(&id) else {
            return Ok(None);
        };
        loop {
            if let Some(raw) = RawRecord::at(&stream.bytes, stream.position) {
                return Ok(Some(raw.time()));
            }
            let Some(&offset) = stream.chunks.get(&stream.sequence) else {
                return Ok(None);
            };
            if stream.is_final {
                let mode = libc::FALLOC_FL_PUNCH_HOLE | libc::FALLOC_FL_KEEP_SIZE;
                // SAFETY: the descriptor is open.
                let free = || unsafe {
                    libc::fallocate(
                        self.file.as_raw_fd(),
                        mode,
                        offset as i64,
                        CHUNK_BYTES as i64,
                    )
                };
                if !stream.is_needed && free() != 0 {
                    self.refusal = Some(io::Error::last_os_error());
                }
                stream.chunks.remove(&stream.sequence);
                (
                    stream.sequence,
                    stream.position,
                    stream.is_final,
                    stream.is_needed,
                ) = (stream.sequence + 1, 0, false, false);
                stream.bytes.clear();
            } else if stream.bytes.is_empty() {
                (stream.is_final, stream.position) = (
                    stream.chunks.contains_key(&(stream.sequence + 1)),
                    stream.position.max(WORD),
                );
                stream.bytes.resize(CHUNK_BYTES, 0);
                read_at(&self.file, &mut stream.bytes, offset)?;
                if !stream.is_final {
                    // A copy can have a record's first word and not yet its body. A second copy has the bodies of the first.
                    let mut end = stream.position;
                    while let Some(raw) = RawRecord::at(&stream.bytes, end) {
                        end += raw.length();
                    }
                    stream.bytes.truncate(end);
                    read_at(&self.file, &mut stream.bytes, offset)?;
                }
            } else {
                return Ok(None);
            }
        }
    }

    /// Passes the record that is ready.
    fn take(&mut self, id: u32, visit: impl FnOnce(RawRecord)) {
        if let Some(stream) = self.streams.get_mut(&id)
            && let Some(raw) = RawRecord::at(&stream.bytes, stream.position)
        {
            stream.is_needed |= id == DEFINITIONS && raw.kind != record::Clock::KIND;
            stream.position += raw.length();
            visit(raw);
        }
    }

    pub fn definitions(&mut self, mut visit: impl FnMut(RawRecord)) -> io::Result<()> {
        while self.ready(DEFINITIONS)?.is_some() {
            self.take(DEFINITIONS, &mut visit);
        }
        Ok(())
    }

    /// Passes at most so many events up to a time, in order, each with its stream. Returns whether more are waiting.
    pub fn events(
        &mut self,
        until: u64,
        most: usize,
        mut visit: impl FnMut(usize, RawRecord),
    ) -> io::Result<bool> {
        let mut waiting = BinaryHeap::new();
        for id in Vec::from_iter(self.streams.range(DEFINITIONS + 1..).map(|(id, _)| *id)) {
            waiting.extend(self.ready(id)?.map(|time| Reverse((time, id))));
        }
        for _ in 0..most {
            let Some(Reverse((_, id))) = waiting.pop().filter(|Reverse((time, _))| *time <= until)
            else {
                return Ok(false);
            };
            self.take(id, |raw| visit(id as usize, raw));
            waiting.extend(self.ready(id)?.map(|time| Reverse((time, id))));
        }
        Ok(true)
    }
}
