//! OMPT's host side. Each callback is journalled with its kind and up to two numbers, which the reader names.

use crate::{
    agent::{
        enter, enter_anew,
        sites::Place,
        thread::{Context, ScopeKind, Thread},
    },
    journal::record::{self, construct},
    sys::{bindings::*, control::Layers, os},
};
use std::ffi::{CStr, c_char, c_void};

type Opaque = *mut c_void;

/// Each callback, and the category that turns it on.
pub fn callbacks() -> [(Layers, u32, *const c_void); 24] {
    macro_rules! table {
        ($($layer:ident: $($event:ident => $handler:ident),+;)*) => {
            [$($((Layers::$layer, $event, $handler::<$event> as *const c_void)),+),*]
        };
    }
    table! {
        THREAD: ompt_callback_thread_begin => on_kind, ompt_callback_thread_end => on_plain;
        PARALLEL: ompt_callback_parallel_begin => on_parallel_begin, ompt_callback_parallel_end => on_parallel_end,
            ompt_callback_implicit_task => on_implicit_task, ompt_callback_work => on_work,
            ompt_callback_dispatch => on_dispatch, ompt_callback_reduction => on_sync, ompt_callback_masked => on_masked;
        TASK: ompt_callback_task_create => on_task_create, ompt_callback_task_schedule => on_task_schedule,
            ompt_callback_dependences => on_dependences, ompt_callback_task_dependence => on_task_dependence;
        SYNC: ompt_callback_sync_region => on_sync, ompt_callback_sync_region_wait => on_sync,
            ompt_callback_flush => on_plain, ompt_callback_cancel => on_cancel;
        MUTEX: ompt_callback_lock_init => on_lock, ompt_callback_mutex_acquire => on_lock,
            ompt_callback_lock_destroy => on_mutex, ompt_callback_mutex_acquired => on_mutex,
            ompt_callback_mutex_released => on_mutex, ompt_callback_nest_lock => on_mutex;
        ERROR: ompt_callback_error => on_error;
    }
}

/// Returns the event's id, which is zero if it is not recorded.
#[inline(always)]
fn write(
    thread: &mut Thread,
    callback: u32,
    kind: u32,
    values: [u64; 2],
    is_range: bool,
    text: &[u8],
) -> u64 {
    if !thread.session.gate.is_open() {
        return 0;
    }
    let (id, parent, is_range) = (thread.new_id(), thread.context.range, is_range.into());
    thread.write_with_text(text, |length| record::Ompt {
        time: os::now(),
        id,
        parent,
        values,
        callback,
        kind,
        is_range,
        length,
    });
    id
}

#[inline]
pub fn instant(callback: u32, kind: u32, values: [u64; 2]) {
    enter(|thread| write(thread, callback, kind, values, false, &[]));
}

/// `ends_work` is for what cannot be inside a worksharing construct. One that is still open has then lost its end.
#[inline]
fn scope(callback: u32, endpoint: u32, kind: u32, values: [u64; 2], ends_work: bool) {
    enter(|thread| {
        if endpoint & ompt_scope_begin != 0 {
            if ends_work && thread.innermost_scope() == Some(ScopeKind::Host(ompt_callback_work)) {
                thread.force_end(ScopeKind::Host(ompt_callback_work));
            }
            let range = write(thread, callback, kind, values, true, &[]);
            thread.push_scope(
                ScopeKind::Host(callback),
                Context {
                    range,
                    ..thread.context
                },
            );
        }
        // An end that has no begin in this implicit task must not close a range of the task around it.
        let (own, task) = (
            ScopeKind::Host(callback),
            ScopeKind::Host(ompt_callback_implicit_task),
        );
        let is_open = |thread: &Thread| {
            thread.innermost_scope() == Some(own)
                || thread.position_of(own) >= thread.position_of(task)
        };
        if endpoint & ompt_scope_end != 0 && is_open(thread) {
            thread.end(
                own,
                record::End {
                    time: thread.ending_time(),
                    ..Default::default()
                },
            );
        }
    });
}

extern "C" fn on_plain<const CALLBACK: u32>() {
    instant(CALLBACK, 0, [0, 0]);
}

extern "C" fn on_kind<const CALLBACK: u32>(kind: u32) {
    instant(CALLBACK, kind, [0, 0]);
}

/// A site travels in the upper half of an event's second value.
fn with_site(value: u32, site: u64) -> u64 {
    u64::from(value) | site << 32
}

/// A league of `teams` on the host is no parallel region, and the runtime begins some regions of its own.
extern "C" fn on_parallel_begin<const CALLBACK: u32>(
    _: Opaque,
    _: Opaque,
    region: Option<&mut ompt_data_t>,
    requested: u32,
    flags: u32,
    caller: u64,
) {
    enter_anew(|thread| {
        let (session, location) = (
            thread.session,
            thread.forked_at.take().unwrap_or(std::ptr::null()),
        );
        let is_programs = flags & ompt_parallel_league == 0
            && caller != 0
            && (!location.is_null() || !session.unwinder.owner(caller - 1).is_plumbing());
        let site = if is_programs {
            session.sites.id(
                session,
                &Place {
                    location,
                    name: thread.kernel_name(),
                    ..Place::bare(caller, construct::PARALLEL)
                },
                |_| {},
            )
        } else {
            0
        };
        region
            .into_iter()
            .for_each(|region| region.value = site.into());
        write(
            thread,
            CALLBACK,
            0,
            [requested.into(), with_site(flags, site.into())],
            false,
            &[],
        )
    });
}

extern "C" fn on_parallel_end<const CALLBACK: u32>(region: Option<&ompt_data_t>) {
    instant(
        CALLBACK,
        0,
        [0, with_site(0, region.map_or(0, |region| region.value))],
    );
}

extern "C" fn on_implicit_task<const CALLBACK: u32>(
    endpoint: u32,
    region: Option<&ompt_data_t>,
    _: Opaque,
    threads: u32,
    index: u32,
    flags: u32,
) {
    let site = region
        .filter(|_| endpoint == ompt_scope_begin && flags & ompt_task_initial == 0)
        .map_or(0, |region| region.value);
    let values = [threads.into(), with_site(index, site)];
    // The runtime begins its initial task when it is first called, which may be within start-up or a construct.
    let stands_apart = |thread: &mut Thread| {
        if thread.position_of(ScopeKind::Host(CALLBACK)).is_some() {
            return false;
        }
        if endpoint == ompt_scope_begin
            && flags & ompt_task_initial != 0
            && thread.innermost_scope().is_some()
        {
            let around = std::mem::take(&mut thread.context);
            thread.initial_task = Some(write(thread, CALLBACK, flags, values, true, &[]));
            thread.context = around;
            return true;
        }
        let ended = thread.initial_task.take_if(|_| endpoint == ompt_scope_end);
        ended
            .map(|id| {
                thread.write_if(
                    id != 0,
                    &record::End {
                        time: os::now(),
                        id,
                        ..Default::default()
                    },
                )
            })
            .is_some()
    };
    if enter(stands_apart) == Some(false) {
        scope(CALLBACK, endpoint, flags, values, false);
    }
}

extern "C" fn on_work<const CALLBACK: u32>(
    kind: u32,
    endpoint: u32,
    _: Opaque,
    _: Opaque,
    count: u64,
) {
    scope(
        CALLBACK,
        endpoint,
        kind,
        [count, 0],
        kind != ompt_work_taskloop,
    );
}

extern "C" fn on_dispatch<const CALLBACK: u32>(_: Opaque, _: Opaque, kind: u32) {
    instant(CALLBACK, kind, [0, 0]);
}

extern "C" fn on_masked<const CALLBACK: u32>(endpoint: u32) {
    scope(CALLBACK, endpoint, 0, [0, 0], false);
}

extern "C" fn on_sync<const CALLBACK: u32>(kind: u32, endpoint: u32) {
    let is_barrier = ![
        ompt_sync_region_taskwait,
        ompt_sync_region_taskgroup,
        ompt_sync_region_reduction,
    ]
    .contains(&kind);
    scope(
        CALLBACK,
        endpoint,
        kind,
        [0, 0],
        is_barrier && CALLBACK == ompt_callback_sync_region,
    );
}

/// An explicit task's number, which is the id of its creation. Other tasks have zero.
fn task_number(task: Option<&ompt_data_t>) -> u64 {
    task.map_or(0, |task| task.value)
}

extern "C" fn on_task_create<const CALLBACK: u32>(
    _: Opaque,
    _: Opaque,
    task: Option<&mut ompt_data_t>,
    flags: u32,
    depends: u32,
) {
    let id = enter(|thread| {
        write(
            thread,
            CALLBACK,
            0,
            [flags.into(), depends.into()],
            false,
            &[],
        )
    });
    if let Some(task) = task {
        task.value = id.unwrap_or(0);
    }
}

extern "C" fn on_task_schedule<const CALLBACK: u32>(
    prior: Option<&ompt_data_t>,
    status: u32,
    next: Option<&ompt_data_t>,
) {
    instant(CALLBACK, status, [task_number(prior), task_number(next)]);
}

extern "C" fn on_dependences<const CALLBACK: u32>(
    task: Option<&ompt_data_t>,
    _: Opaque,
    count: u32,
) {
    instant(CALLBACK, 0, [task_number(task), count.into()]);
}

extern "C" fn on_task_dependence<const CALLBACK: u32>(
    source: Option<&ompt_data_t>,
    sink: Option<&ompt_data_t>,
) {
    instant(CALLBACK, 0, [task_number(source), task_number(sink)]);
}

extern "C" fn on_cancel<const CALLBACK: u32>(_: Opaque, flags: u32) {
    instant(CALLBACK, 0, [flags.into(), 0]);
}

extern "C" fn on_lock<const CALLBACK: u32>(
    kind: u32,
    hint: u32,
    _implementation: u32,
    wait_id: u64,
    caller: u64,
) {
    enter(|thread| {
        let is_wait = CALLBACK == ompt_callback_mutex_acquire && caller != 0;
        let site = if is_wait {
            thread.session.sites.id(
                thread.session,
                &Place::bare(caller, construct::CALL),
                |_| {},
            )
        } else {
            0
        };
        write(
            thread,
            CALLBACK,
            kind,
            [wait_id, with_site(hint, site.into())],
            false,
            &[],
        )
    });
}

/// A thread that runs tasks in a barrier would seem to wait.
pub extern "C" fn on_untraced_task(_: Opaque, _: Opaque, _: Opaque, flags: u32) {
    if flags & ompt_task_explicit != 0 && flags & ompt_task_target == 0 {
        enter(|thread| {
            thread.session.define_once(&record::Fact {
                kind: record::fact::UNTRACED_TASKS,
                text: record::TextId(0),
            })
        });
    }
}

/// For a nested lock, the kind is the endpoint. Its two ends need not nest with other ranges, so each is an instant.
extern "C" fn on_mutex<const CALLBACK: u32>(kind: u32, wait_id: u64) {
    instant(CALLBACK, kind, [wait_id, 0]);
}

unsafe extern "C" fn on_error<const CALLBACK: u32>(severity: u32, message: *const c_char) {
    let message = if message.is_null() {
        c""
    } else {
        // SAFETY: the runtime passes null or a C string.
        unsafe { CStr::from_ptr(message) }
    };
    enter(|thread| {
        write(
            thread,
            CALLBACK,
            severity,
            [0, 0],
            false,
            message.to_bytes(),
        )
    });
}
