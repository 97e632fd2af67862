//! Reads a journal as it grows, and gives the disk its chunks back.

use super::{
    breaks::Breaks,
    layout::{CHUNK_BYTES, DEFINITIONS_STREAM, HEADER_BYTES, WORD},
    raw::{RawRecord, Record},
    reader::{JournalFile, read_at},
    record,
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
struct FollowedStream {
    /// Offsets by sequence, from the current chunk on.
    chunks: BTreeMap<u32, u64>,
    /// The sequence of the current chunk.
    sequence: u32,
    /// The current chunk as it was last read.
    bytes: Vec<u8>,
    /// Whether the writer had left the current chunk when it was read.
    is_final: bool,
    position: usize,
    /// Whether the current chunk has a definition, without which what is left of the journal could not be read.
    is_needed: bool,
    /// The time of the last record that was passed on.
    last_time: u64,
}

impl FollowedStream {
    fn move_to_next_chunk(&mut self) {
        self.chunks.remove(&self.sequence);
        self.sequence += 1;
        self.position = 0;
        self.is_final = false;
        self.is_needed = false;
        self.bytes.clear();
    }

    fn read_current_chunk(&mut self, file: &File, offset: u64) -> io::Result<()> {
        self.is_final = self.chunks.contains_key(&(self.sequence + 1));
        self.position = self.position.max(WORD);
        self.bytes.resize(CHUNK_BYTES, 0);
        read_at(file, &mut self.bytes, offset)?;
        if !self.is_final {
            // A read can get a record's first word and not yet its body. A second read has the bodies of the first.
            let mut end = self.position;
            while let Some(raw) = RawRecord::at(&self.bytes, end) {
                end += raw.length();
            }
            self.bytes.truncate(end);
            read_at(file, &mut self.bytes, offset)?;
        }
        Ok(())
    }
}

fn free_chunk(file: &File, offset: u64) -> io::Result<()> {
    let mode = libc::FALLOC_FL_PUNCH_HOLE | libc::FALLOC_FL_KEEP_SIZE;
    // SAFETY: the descriptor is open.
    match unsafe { libc::fallocate(file.as_raw_fd(), mode, offset as i64, CHUNK_BYTES as i64) } {
        0 => Ok(()),
        _ => Err(io::Error::last_os_error()),
    }
}

pub struct Follower {
    pub journal: JournalFile,
    file: File,
    /// The offsets of the chunks that no writer had taken at the last look.
    untaken: Vec<u64>,
    /// Where the chunks ended at the last look.
    scanned_bytes: u64,
    streams: BTreeMap<u32, FollowedStream>,
    /// Why the disk would not take a chunk back.
    pub refusal: Option<io::Error>,
}

impl Follower {
    pub fn open(path: &Path) -> io::Result<Self> {
        Ok(Self {
            journal: JournalFile::open_header(path)?,
            file: File::options().read(true).write(true).open(path)?,
            untaken: Vec::new(),
            scanned_bytes: HEADER_BYTES as u64,
            streams: BTreeMap::new(),
            refusal: None,
        })
    }

    /// Finds what is new. Every record from before the journal's heartbeat can then be read.
    pub fn look(&mut self) -> io::Result<()> {
        let length = self.journal.read_header()?;
        let mut offsets = std::mem::take(&mut self.untaken);
        while self.scanned_bytes < length {
            offsets.push(self.scanned_bytes);
            self.scanned_bytes += CHUNK_BYTES as u64;
        }
        for offset in offsets {
            match self.journal.chunk_at(offset)? {
                Some(chunk) => {
                    let stream = self.streams.entry(chunk.stream).or_default();
                    stream.chunks.insert(chunk.sequence, offset);
                }
                None => self.untaken.push(offset),
            }
        }
        for stream in self.streams.values_mut().filter(|stream| !stream.is_final) {
            stream.bytes.clear();
        }
        Ok(())
    }

    /// Brings a stream's next record into memory, and returns its time.
    fn load_next_record(&mut self, stream_id: u32) -> io::Result<Option<u64>> {
        let Some(stream) = self.streams.get_mut(&stream_id) else {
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
                if !stream.is_needed
                    && let Err(error) = free_chunk(&self.file, offset)
                {
                    self.refusal = Some(error);
                }
                stream.move_to_next_chunk();
            } else if stream.bytes.is_empty() {
                stream.read_current_chunk(&self.file, offset)?;
            } else {
                return Ok(None);
            }
        }
    }

    /// Passes on the record that [`Self::load_next_record`] found.
    fn take_loaded_record(&mut self, stream_id: u32, visit: impl FnOnce(RawRecord)) {
        if let Some(stream) = self.streams.get_mut(&stream_id)
            && let Some(raw) = RawRecord::at(&stream.bytes, stream.position)
        {
            stream.is_needed |= stream_id == DEFINITIONS_STREAM && raw.kind != record::Clock::KIND;
            stream.position += raw.length();
            stream.last_time = raw.time();
            visit(raw);
        }
    }

    /// Where records are missing, once all have been read.
    pub fn breaks(&self) -> Breaks {
        let mut breaks = Breaks::default();
        if self.journal.has_stopped_early() {
            for (id, stream) in &self.streams {
                breaks.add(*id as usize, stream.last_time);
            }
        }
        breaks
    }

    /// Passes on the definitions that are new.
    pub fn definitions(&mut self, mut visit: impl FnMut(RawRecord)) -> io::Result<()> {
        while self.load_next_record(DEFINITIONS_STREAM)?.is_some() {
            self.take_loaded_record(DEFINITIONS_STREAM, &mut visit);
        }
        Ok(())
    }

    /// Passes on at most `most` records of events up to a time, in order, each with its stream. Returns whether more
    /// may be waiting.
    pub fn events(
        &mut self,
        until: u64,
        most: usize,
        mut visit: impl FnMut(usize, RawRecord),
    ) -> io::Result<bool> {
        let event_streams = self.streams.range(DEFINITIONS_STREAM + 1..);
        let stream_ids: Vec<u32> = event_streams.map(|(id, _)| *id).collect();
        let mut waiting = BinaryHeap::new();
        for id in stream_ids {
            waiting.extend(self.load_next_record(id)?.map(|time| Reverse((time, id))));
        }
        for _ in 0..most {
            let id = match waiting.pop() {
                Some(Reverse((time, id))) if time <= until => id,
                _ => return Ok(false),
            };
            self.take_loaded_record(id, |raw| visit(id as usize, raw));
            waiting.extend(self.load_next_record(id)?.map(|time| Reverse((time, id))));
        }
        Ok(true)
    }
}
