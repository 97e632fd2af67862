//! A thread's stay in a construct, and the start-up that must not be charged to it.

use super::{
    enter, hsa,
    openmp::{
        Item, Items,
        contents::{self, Copied},
        routines::Pending,
    },
    thread::{Context, ScopeKind, Thread},
};
use crate::{
    journal::record::{self, SITE_STARTUP, construct, end, range},
    sys::os,
};
use rustc_hash::FxHashMap;
use std::sync::{
    Mutex, MutexGuard,
    atomic::{AtomicBool, AtomicU64, Ordering::Relaxed},
};

#[derive(Clone, Copy, PartialEq)]
pub enum Seen {
    /// At an entry point of libomptarget, with this argument list.
    AtEntry(u64),
    /// Through OMPT alone.
    ByOmpt,
    AsRoutine,
    /// By this event.
    ByOpenAcc(u32),
}

pub struct Call {
    pub seen: Seen,
    pub items: Items,
    pub are_items_journalled: bool,
    /// What `declare mapper` functions have added to its items, and is not journalled yet.
    pub mapper_parts: Vec<Item>,
    pub device: i32,
    /// Whether OMPT has announced it.
    pub announced: bool,
    /// Its copies to the host, which are hashed once it is over.
    pub returning: Vec<Copied>,
    pub site: u32,
    construct: u32,
    trip_count: u64,
    /// The count of loads as the call began, until it is known whether it had to wait for one.
    loads_before: Option<u64>,
    startup_ns: u64,
    first_ticket: usize,
}

/// A `nowait` construct that has returned, and that helper threads now poll.
struct Polled {
    id: u64,
    site: u32,
    held_ns: u64,
    returning: Vec<Copied>,
}

#[derive(Default)]
pub struct Constructs {
    /// How many devices have started and images have been loaded.
    loads: AtomicU64,
    /// Whether libomptarget has been heard through OMPT.
    pub ompt_connected: AtomicBool,
    pub pending: Pending,
    /// By the address of the task's handle.
    polled: [Mutex<FxHashMap<u64, Polled>>; 16],
}

impl Constructs {
    pub fn count_load(&self) {
        self.loads.fetch_add(1, Relaxed);
    }

    fn polled(&self, handle: u64) -> MutexGuard<'_, FxHashMap<u64, Polled>> {
        self.polled[(handle >> 8) as usize % self.polled.len()]
            .lock()
            .unwrap()
    }
}

/// What the compiler says of one call of a construct.
#[derive(Clone, Copy, Default)]
pub struct Description {
    pub construct: u32,
    pub region: u64,
    pub items: Items,
    pub trip_count: u64,
}

#[inline]
pub fn begin(thread: &mut Thread, seen: Seen, site: u32, device: i32, description: &Description) {
    let Description {
        construct,
        items,
        trip_count,
        ..
    } = *description;
    thread.is_muted =
        u32::try_from(device).is_ok_and(|device| !thread.session.gate.plan.records_device(device));
    thread.begin_loop(
        ScopeKind::Construct,
        range::CONSTRUCT,
        site,
        os::now,
        trip_count,
    );
    let loads_before = Some(thread.session.constructs.loads.load(Relaxed));
    let first_ticket = thread.tickets.len();
    let (announced, returning, startup_ns) = Default::default();
    thread.calls.push(Call {
        seen,
        items,
        are_items_journalled: false,
        mapper_parts: Vec::new(),
        device,
        announced,
        returning,
        site,
        construct,
        trip_count,
        loads_before,
        startup_ns,
        first_ticket,
    });
}

/// Ends the innermost construct. With a `handle`, it goes on in the background and is polled through that.
#[inline]
pub fn end(thread: &mut Thread, mut flags: u32, handle: Option<u64>) {
    own_work_begins(thread);
    let Some(call) = thread.calls.pop() else {
        return;
    };
    let is_over = call.construct & construct::NOWAIT == 0;
    let mut seen = is_over
        .then(|| hsa::collect_tickets(thread, call.first_ticket))
        .flatten();
    thread.tickets.truncate(call.first_ticket);
    if handle.is_some() {
        flags |= end::CONTINUES;
    } else if !call.returning.is_empty() {
        contents::hash_returned(thread, &call.returning);
        seen = None;
    }
    thread.is_muted = false;
    if call.announced {
        flags |= end::ANNOUNCED;
    }
    let time = seen.unwrap_or_else(|| thread.ending_time());
    let ending = record::End {
        time,
        id: 0,
        value: call.startup_ns,
        device: call.device,
        flags,
    };
    if let (Some(id), Some(handle)) = (thread.end(ScopeKind::Construct, ending), handle) {
        let polled = Polled {
            id,
            site: call.site,
            held_ns: 0,
            returning: call.returning,
        };
        thread
            .session
            .constructs
            .polled(handle)
            .insert(handle, polled);
    }
}

/// Whether a device has started or an image has been loaded since the innermost construct began, and before its own work.
#[inline]
pub fn has_waited_for_load(thread: &Thread) -> bool {
    let before = thread.calls.last().and_then(|call| call.loads_before);
    before.is_some_and(|before| before != thread.session.constructs.loads.load(Relaxed))
}

/// The runtime has done whatever it had to start or load for the innermost construct. If there was any, the time so
/// far was start-up, and the construct begins anew.
#[inline]
pub fn own_work_begins(thread: &mut Thread) {
    let was_startup = has_waited_for_load(thread);
    let Some(call) = thread.calls.last_mut() else {
        return;
    };
    call.loads_before = None;
    if was_startup {
        let (site, trip_count, time) = (call.site, call.trip_count, os::now());
        call.startup_ns = 0;
        thread.end(
            ScopeKind::Construct,
            record::End {
                time,
                flags: end::WAS_STARTUP,
                ..Default::default()
            },
        );
        thread.begin_loop(
            ScopeKind::Construct,
            range::CONSTRUCT,
            site,
            || time,
            trip_count,
        );
    }
}

/// Without OMPT nothing marks the end of an image's loading, so the first GPU work that is the program's does.
#[inline]
pub fn before_gpu_work(thread: &mut Thread, is_the_programs: impl FnOnce(&Call) -> bool) {
    if thread
        .calls
        .last()
        .is_some_and(|call| call.loads_before.is_some())
        && !thread.session.constructs.ompt_connected.load(Relaxed)
        && thread.innermost_scope() == Some(ScopeKind::Construct)
        && thread.calls.last().is_some_and(is_the_programs)
    {
        own_work_begins(thread);
    }
}

impl Call {
    /// Whether OMPT tells of its operations. It announces no routine.
    pub fn has_operations(&self, thread: &Thread) -> bool {
        self.announced
            || (self.seen == Seen::AsRoutine
                && thread.session.constructs.ompt_connected.load(Relaxed))
    }
    /// Whether a copy of this size to or from a device global may be the construct's, and not the loader's.
    pub fn may_update_global(&self, bytes: u64) -> bool {
        self.construct & construct::KIND_MASK == construct::UPDATE && self.items.has_size(bytes)
    }
}

/// Records `step`, one of the `START_` kinds of range, around `work`.
pub fn startup<R>(step: u32, work: impl FnOnce() -> R) -> R {
    let began = enter(|thread| {
        let (time, is_nested) = (os::now(), thread.context.site == SITE_STARTUP);
        thread.begin(ScopeKind::Startup, step, thread.context.site, || time);
        (time, is_nested)
    });
    let result = work();
    if let Some((start, is_nested)) = began {
        enter(|thread| {
            let time = os::now();
            thread.end(
                ScopeKind::Startup,
                record::End {
                    time,
                    ..Default::default()
                },
            );
            if let Some(call) = thread.calls.last_mut().filter(|_| !is_nested) {
                call.startup_ns += time - start;
            }
        });
    }
    result
}

/// Charges one poll of a `nowait` construct to it. `poll` returns whether the construct is now over.
pub fn charge_poll(handle: u64, poll: impl FnOnce() -> bool) {
    let began = enter(|thread| {
        let polled = thread.session.constructs.polled(handle).remove(&handle)?;
        thread.push_scope(
            ScopeKind::Poll,
            Context {
                range: polled.id,
                site: polled.site,
                ..Context::default()
            },
        );
        Some((polled, os::now()))
    });
    let is_over = poll();
    let Some((mut polled, start)) = began.flatten() else {
        return;
    };
    enter(|thread| {
        if is_over && !polled.returning.is_empty() {
            contents::hash_returned(thread, &polled.returning);
        }
        let time = os::now();
        thread.force_end(ScopeKind::Poll);
        polled.held_ns += time - start;
        if is_over {
            thread.write(&record::Held {
                time,
                id: polled.id,
                ns: polled.held_ns,
            });
        } else {
            thread
                .session
                .constructs
                .polled(handle)
                .insert(handle, polled);
        }
    });
}
