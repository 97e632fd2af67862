//! Joins each event with the records that close it, and keeps the order in which events began.
//!
//! Events wait in a queue of bounded length. One that stays open for longer, such as a hung kernel or a range around
//! the whole run, is closed from a list of late closers. One extra pass makes that list, and only if it is needed.

use crate::{
    journal::{
        breaks::Breaks,
        raw::{EventHeader, RawRecord},
        reader::{EventRecords, JournalFile},
        record::{self, Closer, End, Opening, StreamChange},
    },
    model::SmallMap,
};
use rustc_hash::FxHashMap;
use std::{collections::VecDeque, io};

/// How many events may begin while an earlier one waits for its closers.
pub const WINDOW: usize = 1 << 15;

/// The id under which an event will be closed, if it awaits that.
#[inline(always)]
fn awaited_id(opening: &Opening) -> Option<u64> {
    opening.awaits_closer().then(|| opening.header().id)
}

/// All the records of one event.
#[derive(Debug, PartialEq)]
pub struct Joined {
    /// The thread whose stream has the opening record.
    pub tid: u32,
    pub opening: Opening,
    /// The text that follows the opening record.
    pub text: String,
    /// For a range whose end is not in the journal, this is a forced end at the last time that it is known to be open.
    pub end: Option<End>,
    pub held_ns: u64,
    pub done: Option<record::Done>,
    pub contents_hash: Option<u64>,
    /// The records about a counted kernel's counters.
    pub counting: Vec<Closer>,
    awaited_closers: u8,
    stream: u32,
}

impl Joined {
    #[inline]
    fn is_open(&self) -> bool {
        self.awaited_closers > 0
    }

    /// A range lasts until `exit_time`, unless its end may be among missing records.
    fn force_end(&mut self, breaks: &Breaks, exit_time: u64) {
        let EventHeader { id, time, .. } = self.opening.header();
        let last_known = breaks.first_from(self.stream as usize, time);
        self.end.get_or_insert(End {
            id,
            ..End::forced_at(last_known.unwrap_or(exit_time))
        });
    }

    fn apply(&mut self, closer: Closer) {
        match closer {
            Closer::End(ending) => self.end = Some(ending),
            Closer::Held(held) => self.held_ns = held.ns,
            Closer::Done(done) => self.done = Some(done),
            Closer::Contents(contents) => self.contents_hash = Some(contents.hash),
            Closer::CountedItem(_) | Closer::CounterValue(_) | Closer::CountersEnd(_) => {
                self.counting.push(closer)
            }
        }
        self.awaited_closers = self.awaited_closers.saturating_sub(closer.is_last().into());
    }
}

/// The closers that come when more than a window of events has begun since their own.
#[derive(Default)]
struct LateClosers {
    by_event: FxHashMap<u64, Vec<Closer>>,
    /// The time of the journal's last record.
    last_time: u64,
    breaks: Breaks,
}

/// The events that have begun, in order.
#[derive(Default)]
pub struct EventQueue {
    /// The current thread of each stream.
    tids: Vec<u32>,
    waiting: VecDeque<Joined>,
    /// How many events have left the queue.
    passed_count: usize,
    /// Each open event's place in the order of all events, by the event's id.
    open: SmallMap<u64, usize>,
    /// The time of the latest record.
    pub last_time: u64,
    /// A journal that is still written has no second pass. Its long events wait here, and leave when they end.
    set_aside: FxHashMap<u64, Joined>,
    pub has_set_any_aside: bool,
}

impl EventQueue {
    #[inline]
    pub fn add(&mut self, stream: usize, raw: RawRecord) {
        if let Some(opening) = Opening::decode(raw) {
            self.open_event(stream, opening, opening.text(raw));
        } else if let Some(closer) = Closer::decode(raw) {
            self.close_event(closer);
        } else if let Some(StreamChange::Thread(thread)) = StreamChange::decode(raw) {
            self.tids.resize(self.tids.len().max(stream + 1), 0);
            self.tids[stream] = thread.tid;
        } else {
            return;
        }
        self.last_time = self.last_time.max(raw.time());
    }

    #[inline(always)]
    fn open_event(&mut self, stream: usize, opening: Opening, text: &[u8]) {
        let awaited = awaited_id(&opening);
        if let Some(id) = awaited {
            self.open.insert(id, self.passed_count + self.waiting.len());
        }
        self.waiting.push_back(Joined {
            tid: self.tids.get(stream).copied().unwrap_or(0),
            opening,
            text: if text.is_empty() {
                String::new()
            } else {
                String::from_utf8_lossy(text).into()
            },
            end: None,
            held_ns: 0,
            done: None,
            contents_hash: None,
            counting: Vec::new(),
            awaited_closers: opening.awaited_closers(),
            stream: stream as u32,
        });
    }

    #[inline(always)]
    fn close_event(&mut self, closer: Closer) {
        let id = closer.id();
        let place = if closer.is_last() {
            self.open.remove(&id)
        } else {
            self.open.get(&id).copied()
        };
        let index = place.map(|place| place.wrapping_sub(self.passed_count));
        if let Some(joined) = index.and_then(|index| self.waiting.get_mut(index)) {
            joined.apply(closer);
            if let Some(place) = place.filter(|_| closer.is_last() && joined.is_open()) {
                self.open.insert(id, place);
            }
        } else if let Some(mut joined) = self.set_aside.remove(&id) {
            joined.apply(closer);
            if joined.is_open() {
                self.set_aside.insert(id, joined);
            } else {
                self.waiting.push_back(joined);
            }
        }
    }

    /// Whether the first event must leave: it is whole, or has waited too long.
    fn is_first_due(&self, window: usize) -> bool {
        self.waiting.front().is_some_and(|first| !first.is_open()) || self.waiting.len() > window
    }

    /// If the first event is still open, this stops looking for its closers, and returns its id.
    #[inline]
    fn give_up_on_first(&mut self) -> Option<u64> {
        let first = self.waiting.front().filter(|first| first.is_open())?;
        let id = awaited_id(&first.opening)?;
        self.open.remove(&id);
        Some(id)
    }

    /// Takes the oldest event off the queue, which must not be empty.
    #[inline(always)]
    fn pop_first(&mut self) -> Option<Joined> {
        self.passed_count += 1;
        self.waiting.pop_front()
    }

    /// The next whole event. Those before it that have waited too long are set aside.
    pub fn next_or_set_aside(&mut self, window: usize) -> Option<Joined> {
        while self.is_first_due(window) {
            let open_id = self.give_up_on_first();
            let first = self.pop_first()?;
            let Some(id) = open_id else {
                return Some(first);
            };
            self.set_aside.insert(id, first);
            self.has_set_any_aside = true;
        }
        None
    }

    /// Returns the events that are left. Those that are still open are ended by force.
    pub fn into_rest(self, breaks: &Breaks, exit_time: u64) -> Vec<Joined> {
        let mut rest: Vec<_> = self.set_aside.into_values().chain(self.waiting).collect();
        rest.sort_by_key(|joined| joined.opening.header().time);
        for joined in rest.iter_mut().filter(|joined| joined.is_open()) {
            joined.force_end(breaks, exit_time.max(self.last_time));
        }
        rest
    }
}

/// Gives the events of a whole journal.
pub struct Joiner<'a> {
    file: &'a JournalFile,
    records: EventRecords<'a>,
    window: usize,
    queue: EventQueue,
    /// The closers that lie beyond the window. They are looked for when one is first needed.
    late_closers: Option<LateClosers>,
    /// Records after this time are left out.
    until: u64,
    exit_time: u64,
    has_read_all: bool,
    /// Whether the last call has returned the first event of the queue.
    has_lent_first: bool,
}

impl<'a> Joiner<'a> {
    pub fn new(file: &'a JournalFile, window: usize) -> io::Result<Self> {
        Ok(Self {
            file,
            records: file.events()?,
            window,
            queue: EventQueue::default(),
            late_closers: None,
            until: u64::MAX,
            exit_time: 0,
            has_read_all: false,
            has_lent_first: false,
        })
    }

    pub fn leave_out_after(&mut self, time: u64) {
        self.until = time;
    }

    /// Ranges that never end last at least until the process's exit.
    pub fn set_exit_time(&mut self, time: u64) {
        self.exit_time = time;
    }

    /// The time of the latest record that has been read.
    pub fn last_time(&self) -> u64 {
        self.queue.last_time
    }

    pub fn progress(&self) -> f64 {
        self.records.progress()
    }

    /// An event stays in its place until the next call, since moving it is much of the cost of reading.
    #[inline]
    pub fn next(&mut self) -> io::Result<Option<&Joined>> {
        if self.has_lent_first {
            self.queue.pop_first();
        }
        self.has_lent_first = false;
        while !self.has_read_all && !self.queue.is_first_due(self.window) {
            match self.records.next()? {
                Some((stream, raw)) if raw.time() <= self.until => self.queue.add(stream, raw),
                _ => self.has_read_all = true,
            }
        }
        if let Some(id) = self.queue.give_up_on_first() {
            self.close_first_late(id)?;
        }
        self.has_lent_first = !self.queue.waiting.is_empty();
        Ok(self.queue.waiting.front())
    }

    #[cold]
    fn close_first_late(&mut self, id: u64) -> io::Result<()> {
        if !self.has_read_all && self.late_closers.is_none() {
            self.late_closers = Some(self.find_late_closers()?);
        }
        let late = self.late_closers.get_or_insert_with(|| LateClosers {
            by_event: FxHashMap::default(),
            last_time: self.queue.last_time,
            breaks: self.records.breaks(),
        });
        let first = &mut self.queue.waiting[0];
        for closer in late.by_event.remove(&id).unwrap_or_default() {
            first.apply(closer);
        }
        first.force_end(&late.breaks, late.last_time.max(self.exit_time));
        Ok(())
    }

    fn find_late_closers(&self) -> io::Result<LateClosers> {
        let mut records = self.file.events()?;
        let mut late = LateClosers::default();
        let mut begun_count = 0;
        // By each open event's id: its place in the order of all events, and how many closers it awaits.
        let mut open = FxHashMap::default();
        while let Some((_, raw)) = records.next()?
            && raw.time() <= self.until
        {
            if let Some(opening) = Opening::decode(raw) {
                open.extend(
                    awaited_id(&opening).map(|id| (id, (begun_count, opening.awaited_closers()))),
                );
                begun_count += 1;
            } else if let Some(closer) = Closer::decode(raw) {
                let id = closer.id();
                if let Some((place, awaited_closers)) = open.get_mut(&id) {
                    if begun_count - *place > self.window {
                        late.by_event.entry(id).or_default().push(closer);
                    }
                    *awaited_closers -= u8::from(closer.is_last());
                    if *awaited_closers == 0 {
                        open.remove(&id);
                    }
                }
            } else if StreamChange::decode(raw).is_none() {
                continue;
            }
            late.last_time = late.last_time.max(raw.time());
        }
        late.breaks = records.breaks();
        Ok(late)
    }
}

#[cfg(test)]
mod tests {
    use super::{Joiner, JournalFile, Opening, record};
    use crate::journal::writer::{Journal, StorageMode};
    use proptest::{collection::vec, option, prelude::*};

    proptest! {
        #![proptest_config(ProptestConfig { cases: 64, ..crate::seeded() })]

        /// Kernel `i` is submitted at time `10 i`, and is seen to finish after `lags[i]` further ones, or never. Every
        /// third is counted, and its counters end before or after that.
        #[test]
        fn any_window_gives_every_event_its_own_closer_in_order(
            lags in vec(option::of(0..40u64), 1..80),
            window in 0..50usize,
        ) {
            let folder = tempfile::tempdir().unwrap();
            let path = folder.path().join("journal");
            let journal = Journal::create(&path, Some(StorageMode::Mapped)).unwrap();
            let mut submitter = journal.new_stream();
            let mut sweeper = journal.new_stream();
            let dispatch = |id: u64| record::Dispatch {
                time: 10 * id,
                id,
                is_counted: id.is_multiple_of(3).into(),
                ..Default::default()
            };
            let counters_end = |id: u64| {
                id.is_multiple_of(3).then(|| record::CountersEnd { time: 10 * (id + 20) + 6, id, ..Default::default() })
            };
            let done = |id: u64| {
                lags[id as usize].map(|lag| record::Done {
                    time: 10 * (id + lag) + 5,
                    id,
                    ..Default::default()
                })
            };
            let ids = || 0..lags.len() as u64;
            for id in ids() {
                journal.append(&mut submitter, &dispatch(id));
            }
            let mut closers: Vec<_> = ids().filter_map(done).collect();
            closers.sort_by_key(|closer| closer.time);
            for closer in closers.iter() {
                journal.append(&mut sweeper, closer);
            }
            let mut counter = journal.new_stream();
            for ending in ids().filter_map(counters_end) {
                journal.append(&mut counter, &ending);
            }

            let file = JournalFile::open(&path).unwrap();
            let mut joiner = Joiner::new(&file, window).unwrap();
            for id in ids() {
                let joined = joiner.next().unwrap().unwrap();
                prop_assert_eq!(
                    (joined.opening, joined.done),
                    (Opening::Dispatch(dispatch(id)), done(id))
                );
                prop_assert_eq!(&joined.counting, &Vec::from_iter(counters_end(id).map(record::Closer::CountersEnd)));
                prop_assert!(joiner.queue.waiting.len() <= window + 1);
            }
            prop_assert!(joiner.next().unwrap().is_none());
        }
    }
}
