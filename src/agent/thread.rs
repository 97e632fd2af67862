//! What the agent keeps for each thread: its stream of the journal, and the ranges that it is in.

use super::{
    OFF,
    construct::Call,
    hsa::{RecentBlocks, Ticket},
    openmp::contents::Copied,
    session::Session,
};
use crate::{
    journal::{
        record::{self, Record, TextId, end},
        writer::Stream,
    },
    sys::os,
};
use crossbeam_queue::SegQueue;
use rustc_hash::FxHashMap;
use std::{
    cell::Cell,
    ffi::{CStr, c_char, c_int, c_void},
    ops::Range,
    panic::{AssertUnwindSafe, catch_unwind},
    sync::atomic::{AtomicU64, Ordering},
};

pub const SERVICE_NAME: &CStr = c"hsaprof";
/// Threads take ids in blocks, so that they share no counter on the way.
const ID_BLOCK: u64 = 1024;
const LONGEST_TEXT: usize = 32 << 10;

/// To what a thread's work belongs at the moment.
#[derive(Clone, Copy, Default)]
pub struct Context {
    pub range: u64,
    pub site: u32,
    pub role: u32,
}

#[derive(Clone, Copy, PartialEq)]
pub enum ScopeKind {
    Construct,
    DataOp,
    Submit,
    Startup,
    /// The agent hashes data.
    Check,
    /// A poll of a `nowait` construct.
    Poll,
    Mpi,
    /// By OMPT's number for its callback.
    Host(u32),
    /// The program need not nest these with the others.
    Marker,
}

struct Scope {
    kind: ScopeKind,
    /// Zero if it is not recorded.
    id: u64,
    context: Context,
}

pub struct Thread {
    pub session: &'static Session,
    pub tid: u32,
    pub context: Context,
    /// The constructs that the thread is in.
    pub calls: Vec<Call>,
    /// By site, a hash of the map items that the thread has last journalled.
    pub journalled_items: FxHashMap<u32, u64>,
    /// What those constructs have submitted.
    pub tickets: Vec<Ticket>,
    /// The copy to a device that it is making, if that is to be hashed, and then its hash.
    pub sending: Option<(Copied, Option<u64>)>,
    /// The traced HSA call that the thread is in, or zero.
    pub api_call: u64,
    pub scratch_start: Option<u64>,
    /// OpenMP's initial task, where that began inside another range and so outlasts it.
    pub initial_task: Option<u64>,
    /// It is in a construct for a GPU that is not recorded.
    pub is_muted: bool,
    /// Of the Kokkos kernels that it is in, and the sites of its data regions under libgomp.
    pub kernel_names: Vec<TextId>,
    pub regions: Vec<u32>,
    /// The compiler's string for the parallel region that it is about to begin.
    pub forked_at: Option<*const c_char>,
    /// Its addresses, once they have been needed.
    pub stack: Option<Range<u64>>,
    pub recent_blocks: RecentBlocks,
    errno: *mut c_int,
    stream: Stream,
    ids: Range<u64>,
    scopes: Vec<Scope>,
}

impl Thread {
    #[inline]
    pub fn write<R: Record>(&mut self, record: &R) {
        self.session.journal.append(&mut self.stream, record);
    }

    #[inline]
    pub fn write_if<R: Record>(&mut self, is_recorded: bool, record: &R) {
        if is_recorded {
            self.write(record);
        }
    }

    /// `record` is given the length of the text that follows it.
    #[inline]
    pub fn write_with_text<R: Record>(&mut self, mut text: &[u8], record: impl FnOnce(u32) -> R) {
        if text.len() > LONGEST_TEXT {
            self.session
                .note("A message was longer than 32 KiB, and is cut there.");
            text = &text[..LONGEST_TEXT];
        }
        self.session
            .journal
            .append_with_tail(&mut self.stream, &record(text.len() as u32), text);
    }

    #[inline]
    pub fn new_id(&mut self) -> u64 {
        self.ids.next().unwrap_or_else(|| {
            let first = self
                .session
                .threads
                .next_id
                .fetch_add(ID_BLOCK, Ordering::Relaxed);
            self.ids = first + 1..first + ID_BLOCK;
            first
        })
    }

    /// Zero while recording is off.
    #[inline]
    pub fn id_if_recording(&mut self) -> u64 {
        if self.session.gate.is_open() && !self.is_muted {
            self.new_id()
        } else {
            0
        }
    }

    /// The range that issues GPU work now: an OpenMP operation, else the HSA call, else whatever the thread is in.
    #[inline]
    pub fn issuer(&self) -> u64 {
        let is_openmp = self.context.site != 0 || self.context.role != record::role::UNKNOWN;
        if self.api_call != 0 && !is_openmp {
            self.api_call
        } else {
            self.context.range
        }
    }

    /// Enters the range that `inner` names, whose opening record the caller has written. Zero names none.
    #[inline]
    pub fn push_scope(&mut self, kind: ScopeKind, inner: Context) {
        let id = if kind == ScopeKind::Poll {
            0
        } else {
            inner.range
        };
        self.context = Context {
            range: if inner.range != 0 {
                inner.range
            } else {
                self.context.range
            },
            ..inner
        };
        self.scopes.push(Scope {
            kind,
            id,
            context: self.context,
        });
    }

    /// Begins a range of one of [`record::range`]'s kinds, that belongs to `site`. `time` is asked only if it is recorded.
    #[inline]
    pub fn begin(&mut self, scope: ScopeKind, kind: u32, site: u32, time: impl FnOnce() -> u64) {
        self.begin_loop(scope, kind, site, time, 0);
    }

    #[inline(always)]
    pub fn begin_loop(
        &mut self,
        scope: ScopeKind,
        kind: u32,
        site: u32,
        time: impl FnOnce() -> u64,
        trip_count: u64,
    ) {
        let id = self.id_if_recording();
        if id != 0 {
            self.write(&record::Begin {
                time: time(),
                id,
                parent: self.context.range,
                site,
                kind,
                trip_count,
            });
        }
        let site = if scope == ScopeKind::Startup {
            record::SITE_STARTUP
        } else {
            site
        };
        self.push_scope(
            scope,
            Context {
                range: id,
                site,
                role: record::role::RUNTIME,
            },
        );
    }

    /// Markers do not count.
    #[inline]
    pub fn innermost_scope(&self) -> Option<ScopeKind> {
        self.scopes
            .iter()
            .map(|scope| scope.kind)
            .rfind(|kind| *kind != ScopeKind::Marker)
    }

    /// How many ranges are around the innermost of this kind.
    #[inline]
    pub fn position_of(&self, kind: ScopeKind) -> Option<usize> {
        self.scopes.iter().rposition(|scope| scope.kind == kind)
    }

    pub fn depth_of(&self, kind: ScopeKind) -> usize {
        self.scopes
            .iter()
            .filter(|scope| scope.kind == kind)
            .count()
    }

    /// The time at which to end a range. The clock is not read while none is recorded.
    #[inline]
    pub fn ending_time(&self) -> u64 {
        if self.scopes.iter().rev().any(|scope| scope.id != 0) {
            os::now()
        } else {
            0
        }
    }

    /// Ends the innermost range of this kind, and by force those inside it, unless either is a marker. Returns its id
    /// if it was recorded.
    #[inline(always)]
    pub fn end(&mut self, kind: ScopeKind, ending: record::End) -> Option<u64> {
        if self.scopes.last()?.kind != kind {
            self.uncover(kind, ending.time)?;
        }
        Some(self.close(ending)).filter(|&id| id != 0)
    }

    /// Makes the innermost range of this kind the last in the list.
    #[cold]
    fn uncover(&mut self, kind: ScopeKind, time: u64) -> Option<()> {
        let position = self.position_of(kind)?;
        for inner in (position + 1..self.scopes.len()).rev() {
            if ![kind, self.scopes[inner].kind].contains(&ScopeKind::Marker) {
                self.scopes[inner..].rotate_left(1);
                self.close(forced(time));
            }
        }
        self.scopes[position..].rotate_left(1);
        Some(())
    }

    pub fn force_end(&mut self, kind: ScopeKind) {
        self.end(kind, forced(os::now()));
    }

    /// Ends the last range in the list.
    #[inline(always)]
    fn close(&mut self, ending: record::End) -> u64 {
        let id = self.scopes.pop().map_or(0, |scope| scope.id);
        self.write_if(id != 0, &record::End { id, ..ending });
        self.context = self
            .scopes
            .last()
            .map_or(Context::default(), |scope| scope.context);
        id
    }
}

fn forced(time: u64) -> record::End {
    record::End {
        time,
        id: 0,
        value: 0,
        device: -1,
        flags: end::FORCED,
    }
}

/// The states of threads that have exited. A new thread takes one over, with the rest of its chunk.
pub struct Pool {
    spare: SegQueue<Spare>,
    next_id: AtomicU64,
    key: Option<libc::pthread_key_t>,
}

struct Spare(Stream, Range<u64>);

impl Pool {
    pub fn new() -> Self {
        let mut key = 0;
        // SAFETY: `key` is valid for writing, and the destructor stays loaded.
        let created = unsafe { libc::pthread_key_create(&mut key, Some(detach)) } == 0;
        Self {
            spare: SegQueue::new(),
            next_id: AtomicU64::new(1),
            key: created.then_some(key),
        }
    }
}

thread_local! {
    // This has no destructor, since runtimes call in after those have run.
    static CURRENT: Cell<*mut Thread> = const { Cell::new(std::ptr::null_mut()) };
}

/// Stands in `CURRENT` while the state is lent out.
const BUSY: *mut Thread = std::ptr::dangling_mut();

/// Gives nothing after a panic, which leaves the thread busy for good. The program's `errno` is kept.
#[inline(always)]
pub fn with_current<R>(work: impl FnOnce(&mut Thread) -> R) -> Option<R> {
    // Left to itself, the compiler asks the loader for this address at each use.
    let current = std::hint::black_box(CURRENT.with(std::ptr::from_ref));
    // SAFETY: all three are this thread's own, and BUSY keeps its state from being borrowed twice.
    unsafe {
        let known = (*current).replace(BUSY);
        if known == BUSY {
            return None;
        }
        let errno = known
            .as_ref()
            .map_or_else(|| libc::__errno_location(), |thread| thread.errno);
        let before = *errno;
        let result = catch_unwind(AssertUnwindSafe(|| {
            let thread = if known.is_null() { attach()? } else { known };
            let result = work(&mut *thread);
            (*current).set(thread);
            Some(result)
        }));
        *errno = before;
        result.ok().flatten()
    }
}

/// In a forked child, the state is the parent's.
pub fn forget_current() {
    CURRENT.set(std::ptr::null_mut());
}

#[cold]
fn attach() -> Option<*mut Thread> {
    let session = Session::get()?;
    let Spare(stream, ids) = session
        .threads
        .spare
        .pop()
        .unwrap_or_else(|| Spare(session.journal.new_stream(), 0..0));
    let mut name = [0u8; 16];
    // SAFETY: the buffer has the 16 bytes that the call may write.
    let (tid, errno) = unsafe {
        libc::prctl(libc::PR_GET_NAME, name.as_mut_ptr());
        (
            libc::syscall(libc::SYS_gettid) as u32,
            libc::__errno_location(),
        )
    };
    let (context, calls, tickets, sending, api_call, scratch_start, initial_task, scopes) =
        Default::default();
    let thread = Box::leak(Box::new(Thread {
        session,
        tid,
        context,
        calls,
        journalled_items: FxHashMap::default(),
        tickets,
        sending,
        api_call,
        scratch_start,
        initial_task,
        is_muted: false,
        kernel_names: Vec::new(),
        regions: Vec::new(),
        forked_at: None,
        stack: None,
        recent_blocks: RecentBlocks::default(),
        errno,
        stream,
        ids,
        scopes,
    }));
    let name = os::until_nul(&name);
    if name != SERVICE_NAME.to_bytes() {
        session.journal.define(&record::ThreadName {
            tid,
            name: session.journal.define_text(name),
        });
    }
    thread.write(&record::Thread {
        time: os::now(),
        tid,
        unused: 0,
    });
    if let Some(key) = session.threads.key {
        // SAFETY: the key exists. Its value only has to be other than null.
        unsafe { libc::pthread_setspecific(key, BUSY.cast()) };
    }
    Some(thread)
}

/// Runs as the thread exits. A later call on it attaches again.
extern "C" fn detach(_: *mut c_void) {
    if OFF.load(Ordering::Relaxed) || CURRENT.get().is_null() {
        return;
    }
    let close_all = |thread: &mut Thread| {
        (0..thread.scopes.len()).for_each(|_| _ = thread.close(forced(os::now())))
    };
    if super::enter(close_all).is_some() {
        // SAFETY: `attach` leaked this box, and nothing else refers to it.
        let thread = unsafe { Box::from_raw(CURRENT.replace(std::ptr::null_mut())) };
        thread
            .session
            .threads
            .spare
            .push(Spare(thread.stream, thread.ids));
    }
}
