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

pub struct Joiner<'a> {
    file: &'a JournalFile,
    events: Events<'a>,
    window: usize,
    /// Each stream's thread.
    tids: Vec<u32>,
    queue: VecDeque<Joined>,
    /// How many events have left the queue.
    passed: usize,
    /// Each open event's place in the order of all.
    open: FxHashMap<u64, usize>,
    late: Option<Late>,
    last_time: u64,
    until: u64,
    exhausted: bool,
}

impl<'a> Joiner<'a> {
    pub fn new(file: &'a JournalFile, window: usize) -> io::Result<Self> {
        let events = file.events()?;
        let (tids, (queue, passed, open, late, last_time, exhausted)) =
            (vec![0; events.stream_count()], Default::default());
        Ok(Self { file, events, window, tids, queue, passed, open, late, last_time, until: u64::MAX, exhausted })
    }

    /// Leaves out the records after this time.
    pub fn until(self, until: u64) -> Self {
        Self { until, ..self }
    }

    /// Ranges that never end last at least until then.
    pub fn exiting_at(self, last_time: u64) -> Self {
        Self { last_time, ..self }
    }

    pub fn progress(&self) -> f64 {
        self.events.progress()
    }

    pub fn next(&mut self) -> io::Result<Option<Joined>> {
        while !self.exhausted && self.queue.front().is_none_or(|front| front.is_open) && self.queue.len() <= self.window
        {
            self.read_one()?;
        }
        let Some(mut joined) = self.queue.pop_front() else { return Ok(None) };
        self.passed += 1;
        if let Some(id) = joined.opening.awaits().filter(|_| joined.is_open) {
            self.open.remove(&id);
            if !self.exhausted && self.late.is_none() {
                self.late = Some(self.find_late()?);
            }
            let late = self.late.get_or_insert_default();
            late.closers.remove(&id).into_iter().flatten().for_each(|closer| joined.apply(closer));
            let time = late.last_time.max(self.last_time);
            joined.end.get_or_insert(record::End { time, id, value: 0, device: -1, flags: end::FORCED });
        }
        Ok(Some(joined))
    }

    fn read_one(&mut self) -> io::Result<()> {
        let Some((stream, raw)) = self.events.next()?.filter(|(_, raw)| raw.time() <= self.until) else {
            self.exhausted = true;
            return Ok(());
        };
        let Some(step) = step(raw) else { return Ok(()) };
        self.last_time = self.last_time.max(raw.time());
        match step {
            Step::Thread(tid) => self.tids[stream] = tid,
            Step::Open(opening) => {
                self.open.extend(opening.awaits().map(|id| (id, self.passed + self.queue.len())));
                let is_open = opening.awaits().is_some();
                self.queue.push_back(Joined {
                    tid: self.tids[stream],
                    opening,
                    text: opening.text(raw),
                    end: None,
                    held_ns: 0,
                    done: None,
                    contents: None,
                    is_open,
                });
            }
            Step::Close(closer) => {
                let place = if closer.is_last() {
                    self.open.remove(&closer.id())
                } else {
                    self.open.get(&closer.id()).copied()
                };
                if let Some(joined) = place.and_then(|place| self.queue.get_mut(place.wrapping_sub(self.passed))) {
                    joined.apply(closer);
                }
            }
        }
        Ok(())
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
                    if open.get(&closer.id()).is_some_and(|place| begun - place > self.window) {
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
                prop_assert!(joiner.queue.len() <= window);
            }
            prop_assert!(joiner.next().unwrap().is_none());
        }
    }
}
