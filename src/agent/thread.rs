//! What the agent keeps for each thread: its stream of the journal, and the ranges that it is in.

use super::{OFF, construct::Call, hsa::Ticket, session::Session};
use crate::{
    journal::{
        record::{self, Record, TextId, end},
        writer::Stream,
    },
    sys::os,
};
use crossbeam_queue::SegQueue;
use std::{
    cell::Cell,
    ffi::{CStr, c_void},
    ops::Range,
    sync::atomic::{AtomicU64, Ordering},
};

pub const SERVICE_NAME: &CStr = c"hsaprof";
/// Threads take ids in blocks, so that they share no counter on the way.
const ID_BLOCK: u64 = 1024;

/// To what a thread's work belongs at the moment.
#[derive(Clone, Copy, Default)]
pub struct Context {
    pub range: u64,
    pub site: u32,
    pub variable: TextId,
    pub role: u32,
}

#[derive(Clone, Copy, PartialEq)]
pub enum ScopeKind {
    Construct,
    DataOp,
    Submit,
    Startup,
}

struct Scope {
    kind: ScopeKind,
    id: u64,
    outer: Context,
}

pub struct Thread {
    pub session: &'static Session,
    pub tid: u32,
    pub context: Context,
    /// The constructs that the thread is in.
    pub calls: Vec<Call>,
    /// What those constructs have submitted.
    pub tickets: Vec<Ticket>,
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
    pub fn new_id(&mut self) -> u64 {
        self.ids.next().unwrap_or_else(|| {
            let first = self.session.threads.next_id.fetch_add(ID_BLOCK, Ordering::Relaxed);
            self.ids = first + 1..first + ID_BLOCK;
            first
        })
    }

    /// Enters the range that `inner` names, whose opening record the caller has written.
    #[inline]
    pub fn push_scope(&mut self, kind: ScopeKind, inner: Context) {
        self.scopes.push(Scope { kind, id: inner.range, outer: self.context });
        self.context = inner;
    }

    /// Begins a range of one of [`record::range`]'s kinds, that belongs to `site`.
    #[inline]
    pub fn begin(&mut self, scope: ScopeKind, kind: u32, site: u32, time: u64) {
        let id = self.new_id();
        self.write(&record::Begin { time, id, parent: self.context.range, site, kind });
        self.push_scope(scope, Context { range: id, site, variable: TextId(0), role: record::role::RUNTIME });
    }

    pub fn innermost_scope(&self) -> Option<ScopeKind> {
        self.scopes.last().map(|scope| scope.kind)
    }

    /// Ends the innermost range of this kind, and by force those inside it. Returns its id.
    #[inline]
    pub fn end(&mut self, kind: ScopeKind, ending: record::End) -> Option<u64> {
        let depth = self.scopes.iter().rposition(|scope| scope.kind == kind)?;
        self.force_down_to(depth + 1, ending.time);
        let scope = self.scopes.pop()?;
        self.write(&record::End { id: scope.id, ..ending });
        self.context = scope.outer;
        Some(scope.id)
    }

    #[inline]
    fn force_down_to(&mut self, depth: usize, time: u64) {
        while self.scopes.len() > depth {
            let id = self.scopes.pop().map_or(0, |scope| scope.id);
            self.write(&record::End { time, id, value: 0, device: -1, flags: end::FORCED });
        }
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
        Self { spare: SegQueue::new(), next_id: AtomicU64::new(1), key: created.then_some(key) }
    }
}

thread_local! {
    // This has no destructor, since runtimes call in after those have run.
    static CURRENT: Cell<*mut Thread> = const { Cell::new(std::ptr::null_mut()) };
}

/// Stands in `CURRENT` while the state is lent out.
const BUSY: *mut Thread = std::ptr::dangling_mut();

#[inline]
pub fn with_current<R>(work: impl FnOnce(&mut Thread) -> R) -> Option<R> {
    CURRENT.with(|current| {
        let thread = match current.replace(BUSY) {
            BUSY => return None,
            thread if thread.is_null() => attach()?,
            thread => thread,
        };
        // SAFETY: the state is this thread's, and BUSY keeps it from being borrowed twice.
        let result = work(unsafe { &mut *thread });
        current.set(thread);
        Some(result)
    })
}

#[cold]
fn attach() -> Option<*mut Thread> {
    let session = Session::get()?;
    let Spare(stream, ids) = session.threads.spare.pop().unwrap_or_else(|| Spare(session.journal.new_stream(), 0..0));
    let mut name = [0u8; 16];
    // SAFETY: the buffer has the 16 bytes that the call may write.
    let tid = unsafe {
        libc::prctl(libc::PR_GET_NAME, name.as_mut_ptr());
        libc::syscall(libc::SYS_gettid) as u32
    };
    let (context, calls, tickets, scopes) = Default::default();
    let thread = Box::leak(Box::new(Thread { session, tid, context, calls, tickets, stream, ids, scopes }));
    let name = os::until_nul(&name);
    if name != SERVICE_NAME.to_bytes() {
        session.journal.define(&record::ThreadName { tid, name: session.journal.define_text(name) });
    }
    thread.write(&record::Thread { time: os::now(), tid, unused: 0 });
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
    if super::enter(|thread| thread.force_down_to(0, os::now())).is_some() {
        // SAFETY: `attach` leaked this box, and nothing else refers to it.
        let thread = unsafe { Box::from_raw(CURRENT.replace(std::ptr::null_mut())) };
        thread.session.threads.spare.push(Spare(thread.stream, thread.ids));
    }
}
