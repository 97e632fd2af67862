//! Joins each event with the records that close it, and keeps the order in which events began.
//!
//! Events wait in a queue of bounded length. One that stays open for longer, such as a hung kernel or a range around
//! the whole run, is closed from a list of late closers. One extra pass makes that list, and only if it is needed.

use crate::journal::{
    reader::{Events, JournalFile, RawRecord},
    record::{self, Record, end},
};
use rustc_hash::FxHashMap;
use std::{collections::VecDeque, io};

pub const WINDOW: usize = 1 << 15;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Opening {
    Begin(record::Begin),
    DataOp(record::DataOp),
    Dispatch(record::Dispatch),
    Transfer(record::Transfer),
    Memory(record::Memory),
    Ompt(record::Ompt),
    Marker(record::Marker),
    AddressTaken(record::AddressTaken),
    HostItem(record::HostItem),
    Paging(record::Paging),
    Sample(record::Sample),
    MapList(record::MapList),
    MapItem(record::MapItem),
}

impl Opening {
    fn time_and_id(&self) -> (u64, u64) {
        match *self {
            Self::Begin(record::Begin { time, id, .. })
            | Self::DataOp(record::DataOp { time, id, .. })
            | Self::Dispatch(record::Dispatch { time, id, .. })
            | Self::Transfer(record::Transfer { time, id, .. })
            | Self::Memory(record::Memory { time, id, .. })
            | Self::Ompt(record::Ompt { time, id, .. })
            | Self::AddressTaken(record::AddressTaken { time, id, .. })
            | Self::HostItem(record::HostItem { time, id, .. })
            | Self::Paging(record::Paging { time, id, .. })
            | Self::Sample(record::Sample { time, id, .. })
            | Self::Marker(record::Marker { time, id, .. }) => (time, id),
            Self::MapList(record::MapList { time, .. })
            | Self::MapItem(record::MapItem { time, .. }) => (time, 0),
        }
    }

    pub fn time(&self) -> u64 {
        self.time_and_id().0
    }

    /// The id under which it will be closed.
    pub fn awaits(&self) -> Option<u64> {
        let is_whole = matches!(
            self,
            Self::Memory(_)
                | Self::AddressTaken(_)
                | Self::HostItem(_)
                | Self::Paging(_)
                | Self::Sample(_)
                | Self::MapList(_)
                | Self::MapItem(_)
                | Self::Ompt(record::Ompt { is_range: 0, .. })
                | Self::Marker(record::Marker {
                    kind: record::marker::MARK | record::marker::PAUSE | record::marker::RESUME,
                    ..
                })
        );
        (!is_whole).then(|| self.time_and_id().1)
    }

    fn text(&self, raw: RawRecord) -> String {
        let text = match self {
            Self::Ompt(event) => raw.tail::<record::Ompt>(event.length),
            Self::Marker(marker) => raw.tail::<record::Marker>(marker.length),
            _ => return String::new(),
        };
        String::from_utf8_lossy(text).into()
    }
}

#[derive(Clone, Copy)]
enum Closer {
    End(record::End),
    Held(record::Held),
    Done(record::Done),
    Contents(record::Contents),
}

impl Closer {
    fn id(&self) -> u64 {
        match *self {
            Self::End(record::End { id, .. })
            | Self::Held(record::Held { id, .. })
            | Self::Contents(record::Contents { id, .. })
            | Self::Done(record::Done { id, .. }) => id,
        }
    }

    fn is_last(&self) -> bool {
        !matches!(self, Self::End(ending) if ending.flags & end::CONTINUES != 0)
    }
}

enum Step {
    Thread(u32),
    Open(Opening),
    Close(Closer),
}

#[inline(always)]
fn step(raw: RawRecord) -> Option<Step> {
    Some(match raw.kind {
        record::Thread::KIND => Step::Thread(raw.read::<record::Thread>().tid),
        record::Begin::KIND => Step::Open(Opening::Begin(raw.read())),
        record::DataOp::KIND => Step::Open(Opening::DataOp(raw.read())),
        record::Dispatch::KIND => Step::Open(Opening::Dispatch(raw.read())),
        record::Transfer::KIND => Step::Open(Opening::Transfer(raw.read())),
        record::Memory::KIND => Step::Open(Opening::Memory(raw.read())),
        record::Ompt::KIND => Step::Open(Opening::Ompt(raw.read())),
        record::Marker::KIND => Step::Open(Opening::Marker(raw.read())),
        record::AddressTaken::KIND => Step::Open(Opening::AddressTaken(raw.read())),
        record::HostItem::KIND => Step::Open(Opening::HostItem(raw.read())),
        record::Paging::KIND => Step::Open(Opening::Paging(raw.read())),
        record::Sample::KIND => Step::Open(Opening::Sample(raw.read())),
        record::MapList::KIND => Step::Open(Opening::MapList(raw.read())),
        record::MapItem::KIND => Step::Open(Opening::MapItem(raw.read())),
        record::Contents::KIND => Step::Close(Closer::Contents(raw.read())),
        record::End::KIND => Step::Close(Closer::End(raw.read())),
        record::Held::KIND => Step::Close(Closer::Held(raw.read())),
        record::Done::KIND => Step::Close(Closer::Done(raw.read())),
        _ => return None,
    })
}

#[derive(Debug, PartialEq)]
pub struct Joined {
    pub tid: u32,
    pub opening: Opening,
    pub text: String,
    /// For a range that never ended, a forced end at the process's exit, or at the journal's last time.
    pub end: Option<record::End>,
    pub held_ns: u64,
    pub done: Option<record::Done>,
    pub contents: Option<u64>,
    is_open: bool,
}

impl Joined {
    fn force_end(&mut self, time: u64) {
        let id = self.opening.time_and_id().1;
        self.end.get_or_insert(record::End {
            time,
            id,
            value: 0,
            device: -1,
            flags: end::FORCED,
        });
    }

    fn apply(&mut self, closer: Closer) {
        match closer {
            Closer::End(ending) => self.end = Some(ending),
            Closer::Held(held) => self.held_ns = held.ns,
            Closer::Done(done) => self.done = Some(done),
            Closer::Contents(contents) => self.contents = Some(contents.hash),
        }
        self.is_open = !closer.is_last();
    }
}

#[derive(Default)]
struct Late {
    closers: FxHashMap<u64, Vec<Closer>>,
    last_time: u64,
}

/// The events that have begun, in order.
#[derive(Default)]
pub struct Queue {
    /// Each stream's thread.
    tids: Vec<u32>,
    waiting: VecDeque<Joined>,
    /// How many events have left.
    passed: usize,
    /// Each open event's place in the order of all.
    open: FxHashMap<u64, usize>,
    last_time: u64,
    /// A journal that is still written has no second pass. Its long events wait here, and leave when they end.
    aside: FxHashMap<u64, Joined>,
    has_set_aside: bool,
}

impl Queue {
    #[inline]
    pub fn take(&mut self, stream: usize, raw: RawRecord) {
        let Some(step) = step(raw) else { return };
        self.last_time = self.last_time.max(raw.time());
        match step {
            Step::Thread(tid) => {
                self.tids.resize(self.tids.len().max(stream + 1), 0);
                self.tids[stream] = tid;
            }
            Step::Open(opening) => {
                let (id, tid) = (
                    opening.awaits(),
                    self.tids.get(stream).copied().unwrap_or(0),
                );
                if let Some(id) = id {
                    self.open.insert(id, self.passed + self.waiting.len());
                }
                let (text, is_open) = (opening.text(raw), id.is_some());
                self.waiting.push_back(Joined {
                    tid,
                    opening,
                    text,
                    end: None,
                    held_ns: 0,
                    done: None,
                    contents: None,
                    is_open,
                });
            }
            Step::Close(closer) => {
                let id = closer.id();
                let place = if closer.is_last() {
                    self.open.remove(&id)
                } else {
                    self.open.get(&id).copied()
                };
                if let Some(joined) =
                    place.and_then(|place| self.waiting.get_mut(place.wrapping_sub(self.passed)))
                {
                    joined.apply(closer);
                } else if let Some(mut joined) = self.aside.remove(&id) {
                    joined.apply(closer);
                    if joined.is_open {
                        _ = self.aside.insert(id, joined)
                    } else {
                        self.waiting.push_back(joined)
                    }
                }
            }
        }
    }

    fn is_ready(&self, window: usize) -> bool {
        self.waiting.front().is_some_and(|front| !front.is_open) || self.waiting.len() > window
    }

    /// Gives the first event's id if that is still open, and stops looking for its closers.
    #[inline]
    fn give_up_on_first(&mut self) -> Option<u64> {
        self.waiting
            .front()
            .filter(|joined| joined.is_open)?
            .opening
            .awaits()
            .inspect(|id| _ = self.open.remove(id))
    }

    /// There must be a first event.
    #[inline(always)]
    fn pop(&mut self) -> Option<Joined> {
        self.passed += 1;
        self.waiting.pop_front()
    }

    pub fn next_or_set_aside(&mut self, window: usize) -> Option<Joined> {
        while self.is_ready(window) {
            let (open, joined) = (self.give_up_on_first(), self.pop()?);
            let Some(id) = open else { return Some(joined) };
            self.aside.insert(id, joined);
            self.has_set_aside = true;
        }
        None
    }

    /// Whether any event was set aside, and all that are left. Those that are open end at `exit` or later.
    pub fn finish(self, exit: u64) -> (bool, Vec<Joined>) {
        let mut rest: Vec<_> = self.aside.into_values().chain(self.waiting).collect();
        rest.sort_by_key(|joined| joined.opening.time());
        rest.iter_mut()
            .filter(|joined| joined.is_open)
            .for_each(|joined| joined.force_end(exit.max(self.last_time)));
        (self.has_set_aside, rest)
    }
}

pub struct Joiner<'a> {
    file: &'a JournalFile,
    events: Events<'a>,
    window: usize,
    queue: Queue,
    late: Option<Late>,
    until: u64,
    exhausted: bool,
    has_lent: bool,
}

impl<'a> Joiner<'a> {
    pub fn new(file: &'a JournalFile, window: usize) -> io::Result<Self> {
        Ok(Self {
            file,
            events: file.events()?,
            window,
            queue: Queue::default(),
            late: None,
            until: u64::MAX,
            exhausted: false,
            has_lent: false,
        })
    }

    /// Leaves out the records after this time.
    pub fn until(self, until: u64) -> Self {
        Self { until, ..self }
    }

    /// Ranges that never end last at least until then.
    pub fn exiting_at(self, last_time: u64) -> Self {
        Self {
            queue: Queue {
                last_time,
                ..self.queue
            },
            ..self
        }
    }

    pub fn progress(&self) -> f64 {
        self.events.progress()
    }

    /// An event stays in its place until the next call, since moving it is much of the cost of reading.
    #[inline]
    pub fn next(&mut self) -> io::Result<Option<&Joined>> {
        if std::mem::take(&mut self.has_lent) {
            self.queue.pop();
        }
        while !self.exhausted && !self.queue.is_ready(self.window) {
            match self
                .events
                .next()?
                .filter(|(_, raw)| raw.time() <= self.until)
            {
                Some((stream, raw)) => self.queue.take(stream, raw),
                None => self.exhausted = true,
            }
        }
        if let Some(id) = self.queue.give_up_on_first() {
            if !self.exhausted && self.late.is_none() {
                self.late = Some(self.find_late()?);
            }
            let (late, joined) = (
                self.late.get_or_insert_default(),
                &mut self.queue.waiting[0],
            );
            late.closers
                .remove(&id)
                .into_iter()
                .flatten()
                .for_each(|closer| joined.apply(closer));
            joined.force_end(late.last_time.max(self.queue.last_time));
        }
        self.has_lent = !self.queue.waiting.is_empty();
        Ok(self.queue.waiting.front())
    }

    /// The closers that come when more than a window of events has begun since their own.
    fn find_late(&self) -> io::Result<Late> {
        let (mut events, mut late) = (self.file.events()?, Late::default());
        let (mut begun, mut open) = (0, FxHashMap::default());
        while let Some((_, raw)) = events.next()?.filter(|(_, raw)| raw.time() <= self.until) {
            let Some(step) = step(raw) else { continue };
            late.last_time = late.last_time.max(raw.time());
            match step {
                Step::Thread(_) => {}
                Step::Open(opening) => {
                    open.extend(opening.awaits().map(|id| (id, begun)));
                    begun += 1;
                }
                Step::Close(closer) => {
                    if open
                        .get(&closer.id())
                        .is_some_and(|place| begun - place > self.window)
                    {
                        late.closers.entry(closer.id()).or_default().push(closer);
                    }
                    if closer.is_last() {
                        open.remove(&closer.id());
                    }
                }
            }
        }
        Ok(late)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::journal::writer::{Journal, Mode};
    use proptest::{collection::vec, option, prelude::*, test_runner::RngSeed};

    proptest! {
        #![proptest_config(ProptestConfig { cases: 64, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        /// Kernel `i` is submitted at time `10 i`, and is seen to finish after `lags[i]` further ones, or never.
        #[test]
        fn any_window_gives_every_event_its_own_closer_in_order(lags in vec(option::of(0..40u64), 1..80), window in 0..50usize) {
            let folder = tempfile::tempdir().unwrap();
            let path = folder.path().join("journal");
            let journal = Journal::create(&path, Some(Mode::Mapped)).unwrap();
            let (mut submitter, mut sweeper) = (journal.new_stream(), journal.new_stream());
            let dispatch = |id: u64| record::Dispatch { time: 10 * id, id, ..Default::default() };
            let done = |id: u64| lags[id as usize].map(|lag| record::Done { time: 10 * (id + lag) + 5, id, ..Default::default() });
            let ids = || 0..lags.len() as u64;
            ids().for_each(|id| journal.append(&mut submitter, &dispatch(id)));
            let mut closers: Vec<_> = ids().filter_map(done).collect();
            closers.sort_by_key(|closer| closer.time);
            closers.iter().for_each(|closer| journal.append(&mut sweeper, closer));

            let file = JournalFile::open(&path).unwrap();
            let mut joiner = Joiner::new(&file, window).unwrap();
            for id in ids() {
                let joined = joiner.next().unwrap().unwrap();
                prop_assert_eq!((joined.opening, joined.done), (Opening::Dispatch(dispatch(id)), done(id)));
                prop_assert!(joiner.queue.waiting.len() <= window + 1);
            }
            prop_assert!(joiner.next().unwrap().is_none());
        }
    }
}
