//! Appends records. A writer takes no lock and makes no system call while [`Journal::maintain`] keeps ahead of it.

pub use super::storage::Mode;
use super::{
    CHUNK_BYTES, DEFINITIONS, FileHeader, HEADER_BYTES, MAGIC, VERSION, WORD,
    record::{Record, Text, TextId},
    storage::{self, Region, Storage},
};
use bytemuck::Zeroable;
use crossbeam_queue::SegQueue;
use std::{
    arch::x86_64::{_MM_HINT_T0, _mm_prefetch},
    io,
    mem::offset_of,
    path::Path,
    sync::{
        Condvar, Mutex,
        atomic::{AtomicBool, AtomicU32, AtomicUsize, Ordering::*},
    },
    time::{Duration, Instant},
};

const FEWEST_READY: usize = 4;
const MOST_READY: usize = 128;
/// How many chunks may wait for a slow file system before recording stops: 1 GiB.
const MOST_UNWRITTEN: usize = 16384;
const TEXT_PIECE: usize = 4096;
const PREFETCH_BYTES: usize = 256;
const HURRIED_PAUSE: Duration = Duration::from_millis(2);

/// One writer's place in its chunk.
pub struct Stream {
    id: u32,
    next_sequence: u32,
    chunk: Option<Region>,
    position: usize,
}

impl Stream {
    fn new(id: u32) -> Self {
        Self {
            id,
            next_sequence: 0,
            chunk: None,
            position: CHUNK_BYTES,
        }
    }
}

pub struct Journal {
    storage: Storage,
    header: Region,
    /// The file's length, which one thread at a time adds to.
    length: Mutex<u64>,
    most_bytes: u64,
    ready: SegQueue<Region>,
    full: SegQueue<Region>,
    /// In buffered mode, the chunks that were taken since the last sweep.
    taken: SegQueue<Region>,
    taken_count: AtomicUsize,
    /// How many chunks should be ready.
    wanted: Mutex<usize>,
    ran_dry: Condvar,
    /// In buffered mode, the chunks in use, and how much of each is in the file.
    in_use: Mutex<Vec<(Region, usize)>>,
    definitions: Mutex<Stream>,
    streams: AtomicU32,
    texts: AtomicU32,
    failed: AtomicBool,
}

impl Journal {
    /// Without a `mode`, the file system decides.
    pub fn create(path: &Path, mode: Option<Mode>) -> io::Result<Self> {
        let storage = Storage::create(path, mode)?;
        let header = storage.allocate(0, HEADER_BYTES)?;
        let fields = FileHeader {
            magic: MAGIC,
            version: VERSION,
            file_bytes: HEADER_BYTES as u64,
            ..Zeroable::zeroed()
        };
        // SAFETY: the region is new, aligned and larger than the header.
        unsafe { (header.address as *mut FileHeader).write(fields) };
        if storage.mode == Mode::Buffered {
            storage.write_out(&header, 0..HEADER_BYTES)?;
        }
        Ok(Self {
            storage,
            header,
            length: Mutex::new(HEADER_BYTES as u64),
            most_bytes: u64::MAX,
            ready: SegQueue::new(),
            full: SegQueue::new(),
            taken: SegQueue::new(),
            taken_count: AtomicUsize::new(0),
            wanted: Mutex::new(0),
            ran_dry: Condvar::new(),
            in_use: Mutex::default(),
            definitions: Mutex::new(Stream::new(DEFINITIONS)),
            streams: AtomicU32::new(DEFINITIONS + 1),
            texts: AtomicU32::new(1),
            failed: AtomicBool::new(false),
        })
    }

    pub fn capped_at(self, most_bytes: u64) -> Self {
        Self { most_bytes, ..self }
    }

    pub fn new_stream(&self) -> Stream {
        Stream::new(self.streams.fetch_add(1, Relaxed))
    }

    #[inline]
    pub fn append<R: Record>(&self, stream: &mut Stream, record: &R) {
        self.append_with_tail(stream, record, &[]);
    }

    pub fn define<R: Record>(&self, record: &R) {
        self.append(&mut self.definitions.lock().unwrap(), record);
    }

    pub fn define_text(&self, text: &[u8]) -> TextId {
        let id = TextId(self.texts.fetch_add(1, Relaxed));
        let mut stream = self.definitions.lock().unwrap();
        for piece in text.chunks(TEXT_PIECE) {
            self.append_with_tail(
                &mut stream,
                &Text {
                    id,
                    length: piece.len() as u32,
                },
                piece,
            );
        }
        id
    }

    /// The tail must leave the record smaller than a chunk.
    #[inline(always)]
    pub fn append_with_tail<R: Record>(&self, stream: &mut Stream, record: &R, tail: &[u8]) {
        const { assert!(size_of::<R>().is_multiple_of(WORD)) };
        let mut length = WORD + size_of::<R>() + tail.len().next_multiple_of(WORD);
        if stream.position + length > CHUNK_BYTES {
            self.next_chunk(stream);
        }
        // After a failure nothing is written, since a record may need a definition that was lost.
        let Some(chunk) = stream.chunk.filter(|_| !self.failed.load(Relaxed)) else {
            self.header
                .word(offset_of!(FileHeader, lost))
                .fetch_add(1, Relaxed);
            return;
        };
        // SAFETY: the stream owns the chunk, and the record fits at this aligned position.
        unsafe {
            let body = (chunk.address + stream.position + WORD) as *mut R;
            body.write(*record);
            body.add(1)
                .cast::<u8>()
                .copy_from_nonoverlapping(tail.as_ptr(), tail.len());
            // The next atomic instruction waits for these stores, so their lines must not be in another core's cache.
            _mm_prefetch(body.cast::<i8>().wrapping_add(PREFETCH_BYTES), _MM_HINT_T0);
        }
        if tail.is_empty() {
            length -= WORD
                * bytemuck::bytes_of(record)
                    .as_chunks::<WORD>()
                    .0
                    .iter()
                    .rev()
                    .take(2)
                    .take_while(|word| **word == [0; WORD])
                    .count();
        }
        chunk
            .word(stream.position)
            .store(u64::from(R::KIND) | (length as u64) << 32, Release);
        stream.position += length;
    }

    #[cold]
    fn next_chunk(&self, stream: &mut Stream) {
        if let Some(chunk) = stream.chunk.take() {
            self.full.push(chunk);
        }
        // A burst may outrun the sweeps. A few system calls are then better than a hole in the trace.
        let chunk = loop {
            if self.failed.load(Relaxed) {
                return;
            }
            match self.ready.pop() {
                Some(chunk) => break chunk,
                None if self.most_bytes.saturating_sub(*self.length.lock().unwrap())
                    < CHUNK_BYTES as u64 =>
                {
                    self.fail(&io::Error::from_raw_os_error(super::CAPPED));
                }
                None => {
                    self.ran_dry.notify_one();
                    self.grow(
                        self.taken_count
                            .load(Relaxed)
                            .clamp(FEWEST_READY, MOST_READY / 4),
                    );
                }
            }
        };
        chunk.word(0).store(
            u64::from(stream.id) | u64::from(stream.next_sequence) << 32,
            Release,
        );
        self.taken_count.fetch_add(1, Relaxed);
        if self.storage.mode == Mode::Buffered {
            self.taken.push(chunk);
            if self.taken.len() > MOST_UNWRITTEN {
                self.fail(&io::Error::from_raw_os_error(libc::ENOBUFS));
            }
        }
        (stream.chunk, stream.position) = (Some(chunk), WORD);
        stream.next_sequence += 1;
    }

    fn grow(&self, chunks: usize) {
        let mut length = self.length.lock().unwrap();
        let bytes = chunks
            .min((self.most_bytes.saturating_sub(*length) / CHUNK_BYTES as u64) as usize)
            * CHUNK_BYTES;
        if bytes == 0 {
            return;
        }
        let extent = match self.storage.allocate(*length, bytes) {
            Ok(extent) => extent,
            Err(error) => return self.fail(&error),
        };
        *length += bytes as u64;
        self.header
            .word(offset_of!(FileHeader, file_bytes))
            .store(*length, Release);
        drop(length);
        storage::prefault(&extent, bytes);
        for start in (0..bytes).step_by(CHUNK_BYTES) {
            self.ready.push(Region {
                address: extent.address + start,
                offset: extent.offset + start as u64,
            });
        }
    }

    fn fail(&self, error: &io::Error) {
        if !self.failed.swap(true, Relaxed) {
            let errno = error.raw_os_error().unwrap_or(libc::EIO) as u64;
            self.header
                .word(offset_of!(FileHeader, version))
                .fetch_or(errno << 32, Release);
        }
    }

    /// Why recording stopped, if it has.
    pub fn failure(&self) -> Option<io::Error> {
        let errno = self
            .header
            .word(offset_of!(FileHeader, version))
            .load(Acquire)
            >> 32;
        (errno != 0).then(|| super::failure(errno as i32))
    }

    pub fn is_buffered(&self) -> bool {
        self.storage.mode == Mode::Buffered
    }

    /// Tells readers that the process was alive at this time. Call it before a flush.
    pub fn beat(&self, time: u64) {
        self.header
            .word(offset_of!(FileHeader, heartbeat))
            .store(time, Release);
    }

    /// Flushes, and readies more chunks than were used since the last call.
    pub fn maintain(&self) {
        self.flush();
        let mut wanted = self.wanted.lock().unwrap();
        *wanted = 3 * self.taken_count.swap(0, Relaxed);
        self.top_up(*wanted);
    }

    /// Waits between two calls of `maintain`. Meanwhile it keeps up with writers that its chunks would not last for.
    pub fn supply_for(&self, period: Duration) {
        let (end, mut wanted) = (Instant::now() + period, self.wanted.lock().unwrap());
        let mut is_hurried = *wanted > MOST_READY;
        while let Some(left) = end.checked_duration_since(Instant::now()) {
            let waited;
            (wanted, waited) = self
                .ran_dry
                .wait_timeout(
                    wanted,
                    if is_hurried {
                        left.min(HURRIED_PAUSE)
                    } else {
                        left
                    },
                )
                .unwrap();
            is_hurried |= !waited.timed_out();
            if is_hurried {
                self.top_up(
                    (*wanted)
                        .max(3 * self.taken_count.load(Relaxed))
                        .min(MOST_READY / 2),
                );
            }
        }
    }

    fn top_up(&self, wanted: usize) {
        let missing = wanted
            .clamp(FEWEST_READY, MOST_READY)
            .saturating_sub(self.ready.len());
        if missing > 0 && !self.failed.load(Relaxed) {
            self.grow(missing.max(FEWEST_READY));
        }
    }

    /// Puts every whole record in the file, and lets go of the full chunks.
    pub fn flush(&self) {
        let mut in_use = self.in_use.lock().unwrap();
        // Full chunks are listed first, so that all their records are among those written out.
        let full: Vec<_> = std::iter::from_fn(|| self.full.pop())
            .take(MOST_UNWRITTEN)
            .collect();
        if self.storage.mode == Mode::Buffered {
            in_use.extend(
                (0..self.taken.len())
                    .filter_map(|_| self.taken.pop())
                    .map(|chunk| (chunk, 0)),
            );
            if let Err(error) = self.write_out(&mut in_use) {
                self.fail(&error);
            }
            // Rewriting the header needs no new block, so it can tell of a full disk.
            let header: [u64; size_of::<FileHeader>() / WORD] =
                std::array::from_fn(|word| self.header.word(word * WORD).load(Acquire));
            let written = self
                .storage
                .set_length(header[offset_of!(FileHeader, file_bytes) / WORD]);
            if let Err(error) = written.and(self.storage.write_at(bytemuck::bytes_of(&header), 0)) {
                self.fail(&error);
            }
            let finished: rustc_hash::FxHashSet<_> =
                full.iter().map(|chunk| chunk.address).collect();
            in_use.retain(|(chunk, _)| !finished.contains(&chunk.address));
        }
        storage::release(full);
    }

    fn write_out(&self, in_use: &mut [(Region, usize)]) -> io::Result<()> {
        // Ends are taken from the youngest chunk to the oldest, the definitions' last, and are written the other way
        // round. So wherever this is cut short, a record is not in the file before those that it needs.
        let is_definitions = |chunk: &Region| chunk.word(0).load(Acquire) as u32 == DEFINITIONS;
        in_use.sort_by_key(|(chunk, _)| !is_definitions(chunk));
        let ends: Vec<_> = in_use
            .iter()
            .rev()
            .map(|(chunk, done)| chunk.end_of_records(WORD.max(*done)))
            .collect();
        for ((chunk, done), end) in in_use.iter_mut().zip(ends.into_iter().rev()) {
            if end > *done {
                self.storage.write_out(chunk, *done..end)?;
                *done = end;
            }
        }
        Ok(())
    }

    /// Lets go of the file in a forked child, which must then leave the journal alone.
    pub fn abandon(&self) {
        self.storage.close();
    }
}
