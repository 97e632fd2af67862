//! Appends records. A writer takes no lock and makes no system call while [`Journal::maintain`] keeps ahead of it.
//!
//! A chunk goes from `ready` to one [`Stream`], then to `full`. Only [`Journal::flush`] releases it, from there.

pub use super::storage::StorageMode;
use super::{
    layout::{
        self, CHUNK_BYTES, DEFINITIONS_STREAM, FileHeader, HEADER_BYTES, MAGIC, REACHED_CAP,
        VERSION, WORD,
    },
    raw::Record,
    record::{Text, TextId},
    repeats::{ORIGINAL, Originals, Repeat, Varying},
    storage::{self, Chunk, HeaderWords, Storage},
    write_out::BufferedChunks,
};
use crossbeam_queue::SegQueue;
use std::{
    arch::x86_64::{_MM_HINT_T0, _mm_prefetch},
    io,
    mem::offset_of,
    path::Path,
    sync::{
        Condvar, Mutex,
        atomic::{
            AtomicBool, AtomicU32, AtomicU64, AtomicUsize,
            Ordering::{Acquire, Relaxed, Release},
        },
    },
    time::{Duration, Instant},
};

const FEWEST_READY_CHUNKS: usize = 4;
const MOST_READY_CHUNKS: usize = 128;
/// How many chunks may wait for a slow file system before recording stops: 1 GiB.
const MOST_UNWRITTEN_CHUNKS: usize = 16384;
/// How many chunks are readied for each that the last period used.
const SUPPLY_FACTOR: usize = 3;
const TEXT_PIECE_BYTES: usize = 4096;
const PREFETCH_BYTES: usize = 256;
/// How often chunks are readied during a burst.
const HURRIED_PAUSE: Duration = Duration::from_millis(2);

/// One writer's place in its chunk.
pub struct Stream {
    id: u32,
    next_sequence: u32,
    chunk: Option<Chunk>,
    position: usize,
    originals: Originals,
}

impl Stream {
    fn new(id: u32) -> Self {
        Self {
            id,
            next_sequence: 0,
            chunk: None,
            position: CHUNK_BYTES,
            originals: Originals::new(),
        }
    }

    /// Frees the stream's chunk.
    ///
    /// # Safety
    /// Its journal has been retired.
    pub unsafe fn discard(&mut self) {
        self.position = CHUNK_BYTES;
        // SAFETY: a retired journal has forgotten the chunks that streams hold.
        unsafe { storage::release(Vec::from_iter(self.chunk.take())) };
    }
}

pub struct Journal {
    storage: Storage,
    header: HeaderWords,
    /// The file's length, which one thread at a time adds to.
    file_bytes: Mutex<u64>,
    most_bytes: u64,
    ready: SegQueue<Chunk>,
    full: SegQueue<Chunk>,
    /// In buffered mode, the chunks that were taken since the last flush.
    newly_taken: SegQueue<Chunk>,
    /// In buffered mode, the chunks that were taken before that. Every flush holds this lock.
    buffered: Mutex<BufferedChunks>,
    /// How many chunks were taken since the last [`Journal::maintain`].
    taken_count: AtomicUsize,
    /// How many chunks should be ready.
    wanted_count: Mutex<usize>,
    ran_dry: Condvar,
    definitions: Mutex<Stream>,
    next_stream_id: AtomicU32,
    next_text_id: AtomicU32,
    has_failed: AtomicBool,
    is_retired: AtomicBool,
}

/// How many bytes at the end of a record are zero and need not be stored. Only the last two words are looked at.
#[inline(always)]
fn trailing_zero_bytes<R: Record>(record: &R) -> usize {
    let (words, _) = bytemuck::bytes_of(record).as_chunks::<WORD>();
    let last_words = words.iter().rev().take(2);
    WORD * last_words.take_while(|word| **word == [0; WORD]).count()
}

/// A record that may be repeated has only whole words.
#[inline(always)]
fn words_of<R: Record>(record: &R) -> &[u64] {
    bytemuck::cast_slice(std::slice::from_ref(record))
}

const fn first_word_of_original<R: Record>() -> u64 {
    (R::KIND | ORIGINAL) as u64 | ((WORD + size_of::<R>()) as u64) << 32
}

/// An atomic instruction waits for the stores before it, so the lines of the next records must not be in another core's
/// cache.
#[inline(always)]
fn prefetch_behind(address: usize) {
    // SAFETY: a prefetch never faults.
    unsafe { _mm_prefetch((address + PREFETCH_BYTES) as *const i8, _MM_HINT_T0) };
}

impl Journal {
    /// Without a `mode`, the file system decides.
    pub fn create(path: &Path, mode: Option<StorageMode>) -> io::Result<Self> {
        let storage = Storage::create(path, mode)?;
        let journal = Self {
            header: storage.map_header()?,
            storage,
            file_bytes: Mutex::new(HEADER_BYTES as u64),
            most_bytes: u64::MAX,
            ready: SegQueue::new(),
            full: SegQueue::new(),
            newly_taken: SegQueue::new(),
            buffered: Mutex::default(),
            taken_count: AtomicUsize::new(0),
            wanted_count: Mutex::new(0),
            ran_dry: Condvar::new(),
            definitions: Mutex::new(Stream::new(DEFINITIONS_STREAM)),
            next_stream_id: AtomicU32::new(DEFINITIONS_STREAM + 1),
            next_text_id: AtomicU32::new(1),
            has_failed: AtomicBool::new(false),
            is_retired: AtomicBool::new(false),
        };
        let magic = journal.header_word(offset_of!(FileHeader, magic));
        magic.store(u64::from_le_bytes(MAGIC), Relaxed);
        journal.version_and_failure().store(VERSION.into(), Relaxed);
        journal
            .stored_file_bytes()
            .store(HEADER_BYTES as u64, Relaxed);
        if journal.is_buffered() {
            let mut first_page = [0; HEADER_BYTES];
            let header = journal.copy_of_header();
            first_page[..size_of::<FileHeader>()].copy_from_slice(bytemuck::bytes_of(&header));
            journal.storage.write_at(&first_page, 0)?;
        }
        Ok(journal)
    }

    pub fn capped_at(self, most_bytes: u64) -> Self {
        Self { most_bytes, ..self }
    }

    #[inline]
    fn header_word(&self, offset: usize) -> &AtomicU64 {
        &self.header[offset / WORD]
    }

    /// The failure is the upper half of this word.
    fn version_and_failure(&self) -> &AtomicU64 {
        self.header_word(offset_of!(FileHeader, version))
    }

    fn stored_file_bytes(&self) -> &AtomicU64 {
        self.header_word(offset_of!(FileHeader, file_bytes))
    }

    fn copy_of_header(&self) -> FileHeader {
        bytemuck::cast(self.header.each_ref().map(|word| word.load(Acquire)))
    }

    pub fn new_stream(&self) -> Stream {
        Stream::new(self.next_stream_id.fetch_add(1, Relaxed))
    }

    #[inline(always)]
    pub fn append<R: Record>(&self, stream: &mut Stream, record: &R) {
        match R::VARYING {
            None => self.append_with_tail(stream, record, &[]),
            Some(varying) if self.append_repeat(stream, record, varying).is_some() => {}
            Some(varying) => self.append_original(stream, *record, varying),
        }
    }

    /// `None` if the stream's chunk has no original for the record, or no room.
    #[inline(always)]
    fn append_repeat<R: Record>(
        &self,
        stream: &mut Stream,
        record: &R,
        varying: Varying,
    ) -> Option<()> {
        const { assert!(R::VARYING.is_none() || size_of::<R>() >= 4 * WORD) };
        if stream.position > CHUNK_BYTES - 2 * WORD || self.has_failed.load(Relaxed) {
            return None;
        }
        let chunk = stream.chunk?;
        let words = words_of(record);
        let place = *stream
            .originals
            .place_for(R::KIND, &words[varying.word_count()..]);
        let position = usize::from(place) * WORD;
        // SAFETY: a stream's chunk is not released, and the place is that of its header or of one of its records.
        if unsafe { chunk.word(position) }.load(Relaxed) != first_word_of_original::<R>() {
            return None;
        }
        // SAFETY: the record there is a whole `R`, which only this stream has written.
        let original = words_of(unsafe { &*((chunk.address() + position + WORD) as *const R) });
        for index in varying.word_count()..words.len() {
            if words[index] != original[index] {
                return None;
            }
        }
        let repeat = Repeat::of(
            varying,
            *words.first_chunk()?,
            *original.first_chunk()?,
            place,
        )?;
        let has_stamps = varying == Varying::Stamps;
        // SAFETY: there is room for two words at this aligned position.
        unsafe {
            if has_stamps {
                chunk
                    .word(stream.position + WORD)
                    .store(repeat.stamps, Relaxed);
                prefetch_behind(chunk.address() + stream.position);
            }
            chunk
                .word(stream.position)
                .store(repeat.first_word, Release);
        }
        stream.position += if has_stamps { 2 * WORD } else { WORD };
        Some(())
    }

    #[inline(never)]
    fn append_original<R: Record>(&self, stream: &mut Stream, record: R, varying: Varying) {
        if let Some(position) = self.store(stream, &record, &[], first_word_of_original::<R>()) {
            let shared_words = &words_of(&record)[varying.word_count()..];
            *stream.originals.place_for(R::KIND, shared_words) = (position / WORD) as u16;
        }
    }

    pub fn define<R: Record>(&self, record: &R) {
        self.append(&mut self.definitions.lock().unwrap(), record);
    }

    pub fn define_text(&self, text: &[u8]) -> TextId {
        let id = TextId(self.next_text_id.fetch_add(1, Relaxed));
        let mut stream = self.definitions.lock().unwrap();
        for piece in text.chunks(TEXT_PIECE_BYTES) {
            let length = piece.len() as u32;
            self.append_with_tail(&mut stream, &Text { id, length }, piece);
        }
        id
    }

    /// # Panics
    /// If the record with its tail does not fit in a chunk.
    #[inline(always)]
    pub fn append_with_tail<R: Record>(&self, stream: &mut Stream, record: &R, tail: &[u8]) {
        let mut length = WORD + size_of::<R>() + tail.len().next_multiple_of(WORD);
        if tail.is_empty() {
            length -= trailing_zero_bytes(record);
        }
        self.store(
            stream,
            record,
            tail,
            u64::from(R::KIND) | (length as u64) << 32,
        );
    }

    /// Returns the record's position in the stream's chunk, unless the record is lost.
    #[inline(always)]
    fn store<R: Record>(
        &self,
        stream: &mut Stream,
        record: &R,
        tail: &[u8],
        first_word: u64,
    ) -> Option<usize> {
        const { assert!(size_of::<R>().is_multiple_of(WORD) && align_of::<R>() <= WORD) };
        let room = WORD + size_of::<R>() + tail.len().next_multiple_of(WORD);
        if stream.position + room > CHUNK_BYTES {
            assert!(WORD + room <= CHUNK_BYTES, "a record fits in a chunk");
            self.take_next_chunk(stream);
        }
        // After a failure nothing is written, since a record may need a definition that was lost.
        let Some(chunk) = stream.chunk.filter(|_| !self.has_failed.load(Relaxed)) else {
            self.count_lost(1);
            return None;
        };
        let position = stream.position;
        // SAFETY: a stream's chunk is not released, and the record fits at this aligned position.
        unsafe {
            let body = (chunk.address() + position + WORD) as *mut R;
            body.write(*record);
            let after_body = body.add(1).cast::<u8>();
            after_body.copy_from_nonoverlapping(tail.as_ptr(), tail.len());
            prefetch_behind(chunk.address() + position);
            chunk.word(position).store(first_word, Release);
        }
        stream.position += (first_word >> 32) as usize;
        Some(position)
    }

    /// Leaves the stream with no chunk if recording has failed.
    #[cold]
    fn take_next_chunk(&self, stream: &mut Stream) {
        if let Some(chunk) = stream.chunk.take() {
            self.full.push(chunk);
        }
        let Some(chunk) = self.pop_ready_chunk() else {
            return;
        };
        let chunk_header = u64::from(stream.id) | u64::from(stream.next_sequence) << 32;
        // SAFETY: the chunk was ready, so it has not been released.
        unsafe { chunk.word(0) }.store(chunk_header, Release);
        self.taken_count.fetch_add(1, Relaxed);
        if self.is_buffered() {
            self.newly_taken.push(chunk);
            if self.newly_taken.len() > MOST_UNWRITTEN_CHUNKS {
                self.fail(&io::Error::from_raw_os_error(libc::ENOBUFS));
            }
        }
        stream.chunk = Some(chunk);
        stream.position = WORD;
        stream.originals.clear();
        stream.next_sequence += 1;
    }

    /// A burst may outrun the sweeps. A few system calls are then better than a hole in the trace.
    fn pop_ready_chunk(&self) -> Option<Chunk> {
        while !self.has_failed.load(Relaxed) {
            if let Some(chunk) = self.ready.pop() {
                return Some(chunk);
            }
            self.ran_dry.notify_one();
            let mut file_bytes = self.file_bytes.lock().unwrap();
            // Another thread may have grown the file while this one waited.
            if self.ready.is_empty() {
                let taken = self.taken_count.load(Relaxed);
                let wanted = taken.clamp(FEWEST_READY_CHUNKS, MOST_READY_CHUNKS / 4);
                let grown = self.grow(&mut file_bytes, wanted);
                if let Err(error) = grown.or_else(|_| self.grow(&mut file_bytes, 1)) {
                    self.fail(&error);
                }
            }
        }
        None
    }

    /// Readies chunks. `file_bytes` is locked until they are ready, so that nobody takes the journal for full meanwhile.
    fn grow(&self, file_bytes: &mut u64, wanted_chunks: usize) -> io::Result<()> {
        let chunks_below_cap = self.most_bytes.saturating_sub(*file_bytes) / CHUNK_BYTES as u64;
        let count = wanted_chunks.min(chunks_below_cap as usize);
        if count == 0 {
            return Err(io::Error::from_raw_os_error(REACHED_CAP));
        }
        let chunks = self.storage.map_chunks(*file_bytes, count)?;
        *file_bytes += (count * CHUNK_BYTES) as u64;
        self.stored_file_bytes().store(*file_bytes, Release);
        for chunk in chunks.prefault() {
            self.ready.push(chunk);
        }
        Ok(())
    }

    #[inline]
    fn count_lost(&self, records: u64) {
        let lost = self.header_word(offset_of!(FileHeader, lost));
        lost.fetch_add(records, Relaxed);
    }

    fn fail(&self, error: &io::Error) {
        if !self.has_failed.swap(true, Relaxed) {
            let errno = error.raw_os_error().unwrap_or(libc::EIO) as u64;
            self.version_and_failure().fetch_or(errno << 32, Release);
        }
    }

    /// Why recording stopped, if it has.
    pub fn failure(&self) -> Option<io::Error> {
        layout::failure_as_error((self.version_and_failure().load(Acquire) >> 32) as u32)
    }

    pub fn is_buffered(&self) -> bool {
        self.storage.mode == StorageMode::Buffered
    }

    /// Tells readers that the process was alive at this time. Call it before a flush.
    pub fn beat(&self, time: u64) {
        let heartbeat = self.header_word(offset_of!(FileHeader, heartbeat));
        heartbeat.store(time, Release);
    }

    /// Flushes, and readies more chunks than were used since the last call.
    pub fn maintain(&self) {
        self.flush();
        let mut wanted = self.wanted_count.lock().unwrap();
        *wanted = SUPPLY_FACTOR * self.taken_count.swap(0, Relaxed);
        self.top_up(*wanted);
    }

    /// Waits between two calls of `maintain`. Meanwhile it keeps up with writers that its chunks would not last for.
    pub fn supply_for(&self, period: Duration) {
        let end = Instant::now() + period;
        let mut wanted = self.wanted_count.lock().unwrap();
        let mut is_hurried = *wanted > MOST_READY_CHUNKS;
        while let Some(left) = end.checked_duration_since(Instant::now()) {
            let pause = if is_hurried {
                left.min(HURRIED_PAUSE)
            } else {
                left
            };
            let (guard, wait) = self.ran_dry.wait_timeout(wanted, pause).unwrap();
            wanted = guard;
            is_hurried |= !wait.timed_out();
            if is_hurried {
                let needed = SUPPLY_FACTOR * self.taken_count.load(Relaxed);
                self.top_up(needed.max(*wanted).min(MOST_READY_CHUNKS / 2));
            }
        }
    }

    fn top_up(&self, wanted: usize) {
        let wanted = wanted.clamp(FEWEST_READY_CHUNKS, MOST_READY_CHUNKS);
        let missing = wanted.saturating_sub(self.ready.len());
        if missing > 0 && !self.has_failed.load(Relaxed) {
            // Recording stops only when a writer needs a chunk and there can be none.
            _ = self.grow(
                &mut self.file_bytes.lock().unwrap(),
                missing.max(FEWEST_READY_CHUNKS),
            );
        }
    }

    /// Puts every whole record in the file, and lets go of the full chunks.
    pub fn flush(&self) {
        let mut buffered = self.buffered.lock().unwrap();
        if self.is_retired() {
            return;
        }
        // Full chunks are listed first, so that all their records are among those written out.
        let full: Vec<_> = std::iter::from_fn(|| self.full.pop())
            .take(MOST_UNWRITTEN_CHUNKS)
            .collect();
        if self.is_buffered() {
            self.write_out(&mut buffered);
            buffered.forget(&full);
        }
        // SAFETY: their streams have given these chunks up, and no list has them any more.
        unsafe { storage::release(full) };
    }

    fn write_out(&self, buffered: &mut BufferedChunks) {
        let newly_taken = std::iter::from_fn(|| self.newly_taken.pop());
        for chunk in newly_taken.take(self.newly_taken.len()) {
            buffered.add(chunk);
        }
        // SAFETY: a flush takes a chunk off this list before it releases that chunk.
        if let Err(loss) = unsafe { buffered.write_out(&self.storage) } {
            self.count_lost(loss.records);
            if let Some(error) = loss.error {
                self.fail(&error);
            }
        }
        let file_bytes = self.stored_file_bytes().load(Acquire);
        match self.storage.set_length(file_bytes) {
            Ok(()) => buffered.file_bytes = file_bytes,
            Err(error) => self.fail(&error),
        }
        // Rewriting the header needs no new block, so it can tell of a full disk.
        let header = FileHeader {
            file_bytes,
            ..self.copy_of_header()
        };
        if let Err(error) = self.storage.write_at(bytemuck::bytes_of(&header), 0) {
            self.fail(&error);
        }
    }

    /// Ends the journal of a process that goes on: it takes no more records, and gives up its file and its memory. Each
    /// stream's owner must discard that.
    pub fn retire(&self) {
        self.flush();
        self.has_failed.store(true, Relaxed);
        let mut buffered = self.buffered.lock().unwrap();
        self.is_retired.store(true, Release);
        *buffered = BufferedChunks::default();
        drop(buffered);
        let unused = std::iter::from_fn(|| self.ready.pop().or_else(|| self.full.pop()));
        // SAFETY: no stream has these chunks, and nothing is flushed from now on.
        unsafe {
            storage::release(unused.collect());
            self.definitions.lock().unwrap().discard();
        }
        self.storage.close();
    }

    pub fn is_retired(&self) -> bool {
        self.is_retired.load(Acquire)
    }

    /// Lets go of the file in a forked child, which must then leave the journal alone.
    pub fn abandon(&self) {
        self.storage.close();
    }
}
