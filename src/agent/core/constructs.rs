//! A thread's stay in a construct, whichever runtime it is of.

use super::{
    data_check, gpus,
    invocation::{DeferredInvocation, Invocation, SeenAt},
    map_items::PassedItems,
    thread::{Attribution, ScopeKind, Thread},
};
use crate::{
    journal::record::{self, End, construct, end, range},
    sys::os,
};
use std::iter;

/// What the compiler passes with one call of a construct.
#[derive(Clone, Copy, Default)]
pub struct ConstructCall {
    /// One of [`construct`], with its flags.
    pub construct: u32,
    /// The address that names a target region, or zero.
    pub region: u64,
    pub items: PassedItems,
    /// How often a target region's loop runs, or zero.
    pub trip_count: u64,
}

impl ConstructCall {
    #[inline]
    pub fn new(construct: u32) -> Self {
        Self {
            construct,
            ..Self::default()
        }
    }

    /// The construct without its flags.
    #[inline]
    pub fn kind(&self) -> u32 {
        self.construct & construct::KIND_MASK
    }
}

#[inline(always)]
fn begin_range(thread: &mut Thread, site: u32, trip_count: u64, time: impl FnOnce() -> u64) {
    let begin = record::Begin {
        site,
        kind: range::CONSTRUCT,
        trip_count,
        ..Default::default()
    };
    thread.begin_with(ScopeKind::Construct, begin, time);
}

/// `device` is OpenMP's number, or -1 for the default.
#[inline]
pub fn begin(thread: &mut Thread, seen_at: SeenAt, site: u32, device: i32, call: &ConstructCall) {
    let session = thread.session;
    thread.is_muted =
        u32::try_from(device).is_ok_and(|device| !session.plan.records_device(device));
    begin_range(thread, site, call.trip_count, os::now);
    let invocation = || Invocation {
        seen_at,
        site,
        construct: call.construct,
        device,
        is_announced: false,
        items: call.items,
        are_items_journalled: false,
        mapper_parts: Vec::new(),
        copies_to_host: Vec::new(),
        trip_count: call.trip_count,
        loads_before: Some(session.constructs.load_count()),
        startup_ns: 0,
    };
    // Unlike `push`, this makes the invocation in its place, and copies nothing.
    thread.invocations.extend(iter::once_with(invocation));
}

/// Ends the innermost construct. `flags` are from [`end`]. With a `task_handle`, the construct goes on in the
/// background, and is polled through that.
///
/// # Safety
/// The program has not run since the runtime finished or deferred the construct, so what it has copied is still there.
#[inline]
pub unsafe fn end(thread: &mut Thread, mut flags: u32, task_handle: Option<u64>) {
    own_work_begins(thread);
    let Some(invocation) = thread.invocations.pop() else {
        return;
    };
    let has_waited = invocation.construct & construct::NOWAIT == 0;
    // A time that has just been read spares another reading of the clock.
    let mut recent_time = gpus::get().and_then(|gpus| gpus.leave_construct(thread, has_waited));
    if task_handle.is_some() {
        flags |= end::CONTINUES;
    } else if !invocation.copies_to_host.is_empty() {
        // SAFETY: the construct is over, and the caller promises that the program has not run since.
        unsafe { data_check::hash_copies_to_host(thread, &invocation.copies_to_host) };
        recent_time = None;
    }
    thread.is_muted = false;
    if invocation.is_announced {
        flags |= end::ANNOUNCED;
    }
    let ending = End {
        time: recent_time.unwrap_or_else(|| thread.ending_time()),
        id: 0,
        value: invocation.startup_ns,
        device: invocation.device,
        flags,
    };
    if let Some(id) = thread.end(ScopeKind::Construct, ending)
        && let Some(handle) = task_handle
    {
        let deferred = DeferredInvocation {
            id,
            site: invocation.site,
            held_ns: 0,
            copies_to_host: invocation.copies_to_host,
        };
        thread.session.constructs.defer(handle, deferred);
    }
}

/// Whether a device has started or an image has been loaded since the innermost construct began, and before its own
/// work.
#[inline]
pub fn has_waited_for_load(thread: &Thread) -> bool {
    let before = thread
        .invocations
        .last()
        .and_then(|invocation| invocation.loads_before);
    before.is_some_and(|before| before != thread.session.constructs.load_count())
}

/// The runtime has done whatever it had to start or load for the innermost construct. If there was any such work, the
/// time so far was start-up, and the construct begins anew.
#[inline(always)]
pub fn own_work_begins(thread: &mut Thread) {
    let has_waited = has_waited_for_load(thread);
    if let Some(invocation) = thread.invocations.last_mut() {
        invocation.loads_before = None;
    }
    if has_waited {
        begin_anew(thread);
    }
}

#[cold]
fn begin_anew(thread: &mut Thread) {
    let Some(invocation) = thread.invocations.last_mut() else {
        return;
    };
    invocation.startup_ns = 0;
    let Invocation {
        site, trip_count, ..
    } = *invocation;
    let time = os::now();
    let ending = End {
        flags: end::WAS_STARTUP,
        ..End::at(time)
    };
    thread.end(ScopeKind::Construct, ending);
    begin_range(thread, site, trip_count, || time);
}

/// Without OMPT nothing marks the end of an image's loading, so the first GPU work that is the program's does.
#[inline]
pub fn before_gpu_work(thread: &mut Thread, is_programs_work: impl FnOnce(&Invocation) -> bool) {
    if let Some(invocation) = thread.invocations.last()
        && invocation.loads_before.is_some()
        && !thread.session.constructs.is_ompt_connected()
        && thread.innermost_scope() == Some(ScopeKind::Construct)
        && is_programs_work(invocation)
    {
        own_work_begins(thread);
    }
}

/// One poll of a `nowait` construct, whose time is charged to that construct.
pub struct Poll {
    task_handle: u64,
    invocation: DeferredInvocation,
    start: u64,
}

impl Poll {
    /// `None` if the construct is not recorded.
    pub fn begin(thread: &mut Thread, task_handle: u64) -> Option<Self> {
        let invocation = thread.session.constructs.take_deferred(task_handle)?;
        let attribution = Attribution {
            range: invocation.id,
            site: invocation.site,
            ..Attribution::default()
        };
        thread.push_scope(ScopeKind::Poll, attribution);
        Some(Self {
            task_handle,
            invocation,
            start: os::now(),
        })
    }

    /// # Safety
    /// If `is_over`, the construct has finished in this poll, and the program has not been told yet.
    pub unsafe fn end(mut self, thread: &mut Thread, is_over: bool) {
        if is_over && !self.invocation.copies_to_host.is_empty() {
            // SAFETY: the caller promises that the program has not got the bytes back.
            unsafe { data_check::hash_copies_to_host(thread, &self.invocation.copies_to_host) };
        }
        let time = os::now();
        thread.force_end(ScopeKind::Poll);
        self.invocation.held_ns += time - self.start;
        if is_over {
            thread.write(&record::Held {
                time,
                id: self.invocation.id,
                ns: self.invocation.held_ns,
            });
        } else {
            thread
                .session
                .constructs
                .defer(self.task_handle, self.invocation);
        }
    }
}
