//! What the agent keeps for each thread: its stream of the journal, and the ranges that it is in.

use super::{
    facts::define_fact,
    invocation::{HostBytes, Invocation},
    own_time::OwnTime,
    session::Session,
    states::ThreadStates,
};
use crate::{
    agent::stack::{
        recent_calls::RecentCalls,
        unwind::{FrameRegisters, OwnStack},
    },
    journal::{
        raw::Record,
        record::{self, End, TextId, fact, role},
        writer::Stream,
    },
    sys::os,
};
use std::ops::Range;

const LONGEST_TEXT: usize = 32 << 10;

/// To what a thread's work belongs at the moment. Each field is zero where there is none.
#[derive(Clone, Copy, Default)]
pub struct Attribution {
    /// The id of the innermost range that is recorded.
    pub range: u64,
    pub site: u32,
    /// One of [`role`].
    pub role: u32,
}

impl Attribution {
    /// Whether the thread is inside a construct, a data operation or start-up.
    #[inline]
    pub fn is_offloading(&self) -> bool {
        self.site != 0 || self.role != role::UNKNOWN
    }
}

/// A scope is a stretch of a thread's time, and has a range in the journal if recording was on as it began.
#[derive(Clone, Copy, PartialEq)]
pub enum ScopeKind {
    Construct,
    DataOp,
    Submit,
    Startup,
    /// The agent hashes data.
    DataCheck,
    /// A poll of a `nowait` construct.
    Poll,
    Mpi,
    /// A scope of OMPT's host side, by the number of its callback.
    Ompt(u32),
    /// The program need not nest markers with the other scopes.
    Marker,
}

struct Scope {
    kind: ScopeKind,
    /// The id of the scope's own range, or zero.
    range: u64,
    attribution: Attribution,
}

/// A marker range that another lies within.
struct OuterMarker {
    scope: Scope,
    /// Its place among the thread's scopes, as the inner one began.
    position: usize,
}

/// Under `--check-data`, the copy to a device that a thread is making.
#[derive(Clone, Copy)]
pub(super) struct OutgoingCopy {
    pub source: HostBytes,
    pub hash: Option<u64>,
}

/// A stream of the journal, with the ids that are left for it. It passes from a thread that exits to a new one.
pub struct Lane {
    stream: Stream,
    ids: Range<u64>,
}

impl Lane {
    pub fn new(session: &Session) -> Self {
        Self {
            stream: session.journal.new_stream(),
            ids: 0..0,
        }
    }

    /// # Safety
    /// The lane's journal has been retired.
    pub unsafe fn discard(mut self) {
        // SAFETY: the caller's promise is the same.
        unsafe { self.stream.discard() };
    }
}

pub struct Thread {
    pub session: &'static Session,
    pub tid: u32,
    pub attribution: Attribution,
    /// The constructs that the thread is in, with the innermost last.
    pub invocations: Vec<Invocation>,
    /// The id of the innermost traced call of HSA, HIP or RCCL that the thread is in, or zero.
    pub api_call: u64,
    /// The site of the outermost such call that gives a GPU work, or zero.
    pub api_site: u32,
    /// Whether the thread is in a construct for a GPU that is not recorded.
    pub is_muted: bool,
    /// The names of the Kokkos kernels that the thread is in.
    pub kokkos_kernels: Vec<TextId>,
    /// The collectors' own state.
    pub states: ThreadStates,
    pub(super) outgoing_copy: Option<OutgoingCopy>,
    /// The sites that began the data regions which the thread is in, where the runtime simply nests them.
    pub(super) data_regions: Vec<u32>,
    pub(super) stack: OwnStack,
    pub(super) recent_calls: RecentCalls,
    /// While the agent works on a spare stack, its last frame on the program's.
    pub(super) left_stack_at: Option<FrameRegisters>,
    own_time: OwnTime,
    lane: Lane,
    /// Of the markers, only the innermost is here. So this list stays short, even if the program never ends one.
    scopes: Vec<Scope>,
    outer_markers: Vec<OuterMarker>,
}

impl Thread {
    /// Journals that the lane's next events are this thread's.
    pub fn new(session: &'static Session, tid: u32, lane: Lane) -> Self {
        let mut thread = Self {
            session,
            tid,
            attribution: Attribution::default(),
            invocations: Vec::new(),
            api_call: 0,
            api_site: 0,
            is_muted: false,
            kokkos_kernels: Vec::new(),
            states: ThreadStates::default(),
            outgoing_copy: None,
            data_regions: Vec::new(),
            stack: OwnStack::find(),
            recent_calls: RecentCalls::default(),
            left_stack_at: None,
            own_time: OwnTime::default(),
            lane,
            scopes: Vec::new(),
            outer_markers: Vec::new(),
        };
        thread.write(&record::Thread {
            time: os::now(),
            tid,
            unused: 0,
        });
        thread
    }

    pub(super) fn is_being_timed(&self) -> bool {
        self.own_time.is_measuring()
    }

    /// Runs the work of one entry into the agent, and times it if it is among the thread's first.
    pub(super) fn run_timed(&mut self, work: &mut dyn FnMut(&mut Self)) {
        if !self.is_being_timed() {
            return work(self);
        }
        let first_id = self.lane.ids.start;
        let began = os::now();
        work(self);
        let ns = os::now() - began;
        if [0, record::SITE_STARTUP].contains(&self.attribution.site) {
            return self.own_time.skip();
        }
        // An entry begins one event at most, and ids come in blocks that need not follow each other.
        let event_count = u64::from(self.lane.ids.start != first_id);
        if let Some(own_ns) = self.own_time.add(ns, event_count) {
            define_fact(&self.session.journal, fact::OWN_NS, &own_ns.to_string());
        }
    }

    pub(super) fn into_lane(self) -> Lane {
        self.lane
    }

    #[inline(always)]
    pub fn write<R: Record>(&mut self, record: &R) {
        self.session.journal.append(&mut self.lane.stream, record);
    }

    /// Writes a record and a text after it. `make_record` is given the length of that text.
    #[inline]
    pub fn write_with_text<R: Record>(
        &mut self,
        mut text: &[u8],
        make_record: impl FnOnce(u32) -> R,
    ) {
        if text.len() > LONGEST_TEXT {
            self.session
                .note("A message was longer than 32 KiB, and is cut there.");
            text = &text[..LONGEST_TEXT];
        }
        let record = make_record(text.len() as u32);
        self.session
            .journal
            .append_with_tail(&mut self.lane.stream, &record, text);
    }

    #[inline]
    pub fn new_id(&mut self) -> u64 {
        if self.lane.ids.is_empty() {
            self.lane.ids = self.session.take_ids();
        }
        self.lane.ids.start += 1;
        self.lane.ids.start - 1
    }

    #[inline]
    pub fn is_recording(&self) -> bool {
        self.session.gate.is_open() && !self.is_muted
    }

    /// Zero while recording is off.
    #[inline]
    pub fn id_if_recording(&mut self) -> u64 {
        if self.is_recording() {
            self.new_id()
        } else {
            0
        }
    }

    /// The range that issues GPU work now: an OpenMP operation, else the traced call, else whatever the thread is in.
    #[inline]
    pub fn issuing_range(&self) -> u64 {
        if self.api_call != 0 && !self.attribution.is_offloading() {
            self.api_call
        } else {
            self.attribution.range
        }
    }

    #[inline]
    pub fn kokkos_kernel(&self) -> TextId {
        self.kokkos_kernels.last().copied().unwrap_or_default()
    }

    /// Enters a scope. The caller has written the record that opens `inner.range`, unless that is zero.
    #[inline]
    pub fn push_scope(&mut self, kind: ScopeKind, mut inner: Attribution) {
        // A poll goes on with its construct's range, which has ended already.
        let range = if kind == ScopeKind::Poll {
            0
        } else {
            inner.range
        };
        if inner.range == 0 {
            inner.range = self.attribution.range;
        }
        self.attribution = inner;
        self.scopes.push(Scope {
            kind,
            range,
            attribution: inner,
        });
    }

    /// [`Self::push_scope`] for a range that changes neither the site nor the role.
    #[inline]
    pub fn push_range(&mut self, kind: ScopeKind, range: u64) {
        let inner = Attribution {
            range,
            ..self.attribution
        };
        self.push_scope(kind, inner);
    }

    /// Begins a scope of the runtime's own work, at the current site. `range_kind` is one of [`record::range`].
    #[inline]
    pub fn begin(&mut self, kind: ScopeKind, range_kind: u32, time: impl FnOnce() -> u64) {
        let begin = record::Begin {
            site: self.attribution.site,
            kind: range_kind,
            ..Default::default()
        };
        self.begin_with(kind, begin, time);
    }

    /// Begins a scope with this record, whose id, parent and time are filled in. `time` is asked only if recording is
    /// on.
    #[inline(always)]
    pub fn begin_with(
        &mut self,
        kind: ScopeKind,
        begin: record::Begin,
        time: impl FnOnce() -> u64,
    ) {
        let id = self.id_if_recording();
        if id != 0 {
            self.write(&record::Begin {
                time: time(),
                id,
                parent: self.attribution.range,
                ..begin
            });
        }
        let inner = Attribution {
            range: id,
            site: if kind == ScopeKind::Startup {
                record::SITE_STARTUP
            } else {
                begin.site
            },
            role: role::RUNTIME,
        };
        self.push_scope(kind, inner);
    }

    /// Markers do not count.
    #[inline]
    pub fn innermost_scope(&self) -> Option<ScopeKind> {
        let mut kinds = self.scopes.iter().map(|scope| scope.kind);
        kinds.rfind(|kind| *kind != ScopeKind::Marker)
    }

    /// How many scopes are around the innermost of this kind.
    #[inline]
    pub fn position_of(&self, kind: ScopeKind) -> Option<usize> {
        self.scopes.iter().rposition(|scope| scope.kind == kind)
    }

    /// How many marker ranges the thread is in.
    pub fn marker_depth(&self) -> usize {
        self.outer_markers.len() + usize::from(self.position_of(ScopeKind::Marker).is_some())
    }

    /// Enters a marker range. The caller has written the record that opens `range`, unless that is zero.
    pub fn push_marker(&mut self, range: u64) {
        if let Some(position) = self.position_of(ScopeKind::Marker) {
            let scope = self.scopes.remove(position);
            self.outer_markers.push(OuterMarker { scope, position });
        }
        self.push_range(ScopeKind::Marker, range);
    }

    /// Ends the innermost marker range, if there is one.
    pub fn end_marker(&mut self, ending: End) {
        let Some(position) = self.position_of(ScopeKind::Marker) else {
            return;
        };
        self.scopes[position..].rotate_left(1);
        if let Some(outer) = self.outer_markers.pop() {
            self.scopes
                .insert(outer.position.min(position), outer.scope);
        }
        self.end_last(ending);
    }

    /// The time at which to end a scope. The clock is not read while no scope is recorded.
    #[inline]
    pub fn ending_time(&self) -> u64 {
        if self.scopes.iter().rev().any(|scope| scope.range != 0) {
            os::now()
        } else {
            0
        }
    }

    /// Ends the innermost scope of this kind. The scopes inside it are ended by force, unless they are markers.
    /// Returns the id of its range, if it was recorded.
    #[inline(always)]
    pub fn end(&mut self, kind: ScopeKind, ending: End) -> Option<u64> {
        if self.scopes.last()?.kind != kind {
            self.move_to_last(kind, ending.time)?;
        }
        Some(self.end_last(ending)).filter(|&range| range != 0)
    }

    pub fn force_end(&mut self, kind: ScopeKind) {
        self.end(kind, End::forced_at(os::now()));
    }

    pub(super) fn force_end_all(&mut self) {
        while let Some(innermost) = self.scopes.last() {
            let ending = End::forced_at(os::now());
            if innermost.kind == ScopeKind::Marker {
                self.end_marker(ending);
            } else {
                self.end_last(ending);
            }
        }
    }

    /// Makes the innermost scope of this kind the last in the list. `None` if there is no such scope.
    #[cold]
    fn move_to_last(&mut self, kind: ScopeKind, time: u64) -> Option<()> {
        let position = self.position_of(kind)?;
        for inner in (position + 1..self.scopes.len()).rev() {
            if self.scopes[inner].kind != ScopeKind::Marker {
                self.scopes[inner..].rotate_left(1);
                self.end_last(End::forced_at(time));
            }
        }
        self.scopes[position..].rotate_left(1);
        Some(())
    }

    /// Returns the id of the scope's range, or zero.
    #[inline(always)]
    fn end_last(&mut self, ending: End) -> u64 {
        let id = self.scopes.pop().map_or(0, |scope| scope.range);
        if id != 0 {
            self.write(&End { id, ..ending });
        }
        let outer = self.scopes.last();
        self.attribution = outer.map_or(Attribution::default(), |scope| scope.attribution);
        id
    }
}

#[cfg(test)]
mod tests {
    use super::{Lane, ScopeKind, Session, Thread};
    use crate::{
        journal::record::{Closer, End, Opening, end, range},
        sys::{
            control::{Plan, Switches},
            os,
        },
    };

    /// The id of each range that has ended, and whether that was by force.
    fn endings(session: &Session) -> Vec<(u64, bool)> {
        let describe = |closer| match closer {
            Closer::End(ending) => (ending.id, ending.flags & end::FORCED != 0),
            other => panic!("{other:?}"),
        };
        session
            .journalled(Closer::decode)
            .into_iter()
            .map(describe)
            .collect()
    }

    #[test]
    fn an_end_forces_the_scopes_inside_it_but_spares_markers() {
        let folder = tempfile::tempdir().unwrap();
        let session = Session::for_test(folder.path(), Plan::default());
        let mut thread = Thread::new(session, 7, Lane::new(session));
        for kind in [ScopeKind::Construct, ScopeKind::Marker, ScopeKind::Submit] {
            thread.begin(kind, range::SUBMIT, os::now);
        }

        assert_eq!(
            thread.end(ScopeKind::Construct, End::at(os::now())),
            Some(1)
        );
        assert_eq!(thread.end(ScopeKind::Submit, End::at(os::now())), None);
        assert_eq!(thread.attribution.range, 2);
        assert_eq!(endings(session), [(3, true), (1, false)]);
    }

    #[test]
    fn markers_end_from_the_innermost_however_they_cross_other_scopes() {
        let folder = tempfile::tempdir().unwrap();
        let session = Session::for_test(folder.path(), Plan::default());
        let mut thread = Thread::new(session, 7, Lane::new(session));
        for marker in 100..1100 {
            thread.begin(ScopeKind::Construct, range::CONSTRUCT, os::now);
            thread.push_marker(marker);
            thread.end(ScopeKind::Construct, End::at(os::now()));
        }
        assert_eq!((thread.scopes.len(), thread.marker_depth()), (1, 1000));

        thread.begin(ScopeKind::Construct, range::CONSTRUCT, os::now);
        thread.end_marker(End::at(os::now()));
        assert_eq!(thread.attribution.range, 1001);
        thread.end(ScopeKind::Construct, End::at(os::now()));
        assert_eq!(thread.attribution.range, 1098);
        thread.force_end_all();
        let forced = endings(session)
            .into_iter()
            .filter(|(_, is_forced)| *is_forced);
        assert!(forced.map(|(id, _)| id).eq((100..1099).rev()));
    }

    #[test]
    fn a_scope_that_began_while_paused_is_not_journalled_nor_anyones_parent() {
        let folder = tempfile::tempdir().unwrap();
        let plan = Plan {
            switches: Switches::STARTS_PAUSED,
            ..Plan::default()
        };
        let session = Session::for_test(folder.path(), plan);
        let mut thread = Thread::new(session, 7, Lane::new(session));
        thread.begin(ScopeKind::Construct, range::CONSTRUCT, os::now);
        session.gate.resume(&session.journal);
        thread.begin(ScopeKind::Submit, range::SUBMIT, os::now);
        thread.force_end_all();

        let [Opening::Begin(submit)] = session.journalled(Opening::decode)[..] else {
            panic!("one range has begun");
        };
        assert_eq!((submit.kind, submit.parent), (range::SUBMIT, 0));
        assert_eq!(endings(session), [(submit.id, true)]);
    }
}
