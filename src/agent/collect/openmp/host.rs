//! OMPT's host side. Each callback is journalled with its kind and up to two values, which the reader names.

use super::forks;
use crate::{
    agent::{
        core::{
            call_sites,
            markers::message_bytes,
            process::{enter, enter_even_if_forked},
            thread::{ScopeKind, Thread},
        },
        stack::sites::CallSite,
    },
    journal::record::{self, End, construct, fact},
    sys::{
        bindings::{self as ompt, ompt_data_t},
        control::Layers,
        os,
    },
};
use std::ffi::{c_char, c_void};

/// An argument that the agent does not look at.
type Unused = *mut c_void;

const WORK: ScopeKind = ScopeKind::Ompt(ompt::ompt_callback_work);
const IMPLICIT_TASK: ScopeKind = ScopeKind::Ompt(ompt::ompt_callback_implicit_task);

pub struct OmptCallback {
    /// The callback is registered if any of these is traced.
    pub layers: Layers,
    pub event: u32,
    /// A function that takes the event's leading arguments.
    pub handler: *const c_void,
}

impl OmptCallback {
    pub fn new(layers: Layers, event: u32, handler: *const c_void) -> Self {
        Self {
            layers,
            event,
            handler,
        }
    }
}

pub fn callbacks() -> [OmptCallback; 24] {
    /// Each handler is given the number of its event.
    macro_rules! by_layer {
        ($($layer:ident: $($event:ident => $handler:ident),+;)*) => {
            [$($(OmptCallback::new(Layers::$layer, ompt::$event, $handler::<{ ompt::$event }> as _)),+),*]
        };
    }
    by_layer! {
        THREAD:
            ompt_callback_thread_begin => on_kind,
            ompt_callback_thread_end => on_plain;
        PARALLEL:
            ompt_callback_parallel_begin => on_parallel_begin,
            ompt_callback_parallel_end => on_parallel_end,
            ompt_callback_implicit_task => on_implicit_task,
            ompt_callback_work => on_work,
            ompt_callback_dispatch => on_dispatch,
            ompt_callback_reduction => on_sync,
            ompt_callback_masked => on_masked;
        TASK:
            ompt_callback_task_create => on_task_create,
            ompt_callback_task_schedule => on_task_schedule,
            ompt_callback_dependences => on_dependences,
            ompt_callback_task_dependence => on_task_dependence;
        SYNC:
            ompt_callback_sync_region => on_sync,
            ompt_callback_sync_region_wait => on_sync,
            ompt_callback_flush => on_plain,
            ompt_callback_cancel => on_cancel;
        MUTEX:
            ompt_callback_lock_init => on_lock,
            ompt_callback_mutex_acquire => on_lock,
            ompt_callback_lock_destroy => on_mutex,
            ompt_callback_mutex_acquired => on_mutex,
            ompt_callback_mutex_released => on_mutex,
            ompt_callback_nest_lock => on_mutex;
        ERROR:
            ompt_callback_error => on_error;
    }
}

/// The record of a callback that marks an instant. Its time, id and parent are filled in when it is written.
#[inline(always)]
fn instant(callback: u32, kind: u32, values: [u64; 2]) -> record::Ompt {
    record::Ompt {
        callback,
        kind,
        values,
        ..Default::default()
    }
}

/// The record of a callback that begins a range.
#[inline(always)]
fn range(callback: u32, kind: u32, values: [u64; 2]) -> record::Ompt {
    record::Ompt {
        is_range: 1,
        ..instant(callback, kind, values)
    }
}

/// Returns the event's id, which is zero if it is not recorded.
#[inline(always)]
fn write(thread: &mut Thread, event: record::Ompt, text: &[u8]) -> u64 {
    if !thread.session.gate.is_open() {
        return 0;
    }
    let id = thread.new_id();
    let parent = thread.attribution.range;
    thread.write_with_text(text, |length| record::Ompt {
        time: os::now(),
        id,
        parent,
        length,
        ..event
    });
    id
}

#[inline]
pub fn record_instant(callback: u32, kind: u32, values: [u64; 2]) {
    enter(|thread| write(thread, instant(callback, kind, values), &[]));
}

/// Records the begin or the end of a range. `is_outside_work` is for a range that cannot be inside a worksharing
/// construct. If one of those is still open, it has lost its end.
#[inline]
fn record_endpoint(endpoint: u32, event: record::Ompt, is_outside_work: bool) {
    let scope = ScopeKind::Ompt(event.callback);
    enter(|thread| {
        if endpoint & ompt::ompt_scope_begin != 0 {
            if is_outside_work && thread.innermost_scope() == Some(WORK) {
                thread.force_end(WORK);
            }
            let id = write(thread, event, &[]);
            thread.push_range(scope, id);
        }
        // An end that has no begin in this implicit task must not close a range of the task around it.
        let began_in_this_task = || {
            thread.innermost_scope() == Some(scope)
                || thread.position_of(scope) >= thread.position_of(IMPLICIT_TASK)
        };
        if endpoint & ompt::ompt_scope_end != 0 && began_in_this_task() {
            thread.end(scope, End::at(thread.ending_time()));
        }
    });
}

extern "C" fn on_plain<const CALLBACK: u32>() {
    record_instant(CALLBACK, 0, [0, 0]);
}

extern "C" fn on_kind<const CALLBACK: u32>(kind: u32) {
    record_instant(CALLBACK, kind, [0, 0]);
}

/// A site travels in the upper half of an event's second value.
fn with_site(value: u32, site: u64) -> u64 {
    u64::from(value) | site << 32
}

/// The region's site is kept in its data, for its tasks and its end.
extern "C" fn on_parallel_begin<const CALLBACK: u32>(
    _task: Unused,
    _frame: Unused,
    region: Option<&mut ompt_data_t>,
    requested_threads: u32,
    flags: u32,
    caller: u64,
) {
    enter_even_if_forked(|thread| {
        let session = thread.session;
        let location = forks::take_location(thread);
        // A league of `teams` on the host is no parallel region, and the runtime begins some regions of its own.
        let is_programs_region = flags & ompt::ompt_parallel_league == 0
            && caller != 0
            && (!location.is_none() || !session.unwinder.owner(caller - 1).is_plumbing());
        let mut site = 0;
        if is_programs_region {
            let call = CallSite {
                location,
                kokkos_kernel: thread.kokkos_kernel(),
                ..CallSite::new(caller, construct::PARALLEL)
            };
            site = call_sites::id(session, &call).into();
        }
        if let Some(region) = region {
            region.value = site;
        }
        let values = [requested_threads.into(), with_site(flags, site)];
        write(thread, instant(CALLBACK, 0, values), &[]);
    });
}

extern "C" fn on_parallel_end<const CALLBACK: u32>(region: Option<&ompt_data_t>) {
    let site = region.map_or(0, |region| region.value);
    record_instant(CALLBACK, 0, [0, with_site(0, site)]);
}

/// The id of OpenMP's initial task, where that began inside another scope and so outlasts it. The runtime begins the
/// task when it is first called, which may be within start-up or a construct.
#[derive(Default)]
struct UnnestedInitialTask(Option<u64>);

/// Returns false for an endpoint of any other task, which is left to the caller.
fn record_unnested_initial_task(thread: &mut Thread, endpoint: u32, event: record::Ompt) -> bool {
    if thread.position_of(IMPLICIT_TASK).is_some() {
        return false;
    }
    let is_initial = event.kind & ompt::ompt_task_initial != 0;
    if endpoint == ompt::ompt_scope_begin && is_initial && thread.innermost_scope().is_some() {
        let outer = std::mem::take(&mut thread.attribution);
        let id = write(thread, event, &[]);
        thread.attribution = outer;
        *thread.states.get() = UnnestedInitialTask(Some(id));
        return true;
    }
    let UnnestedInitialTask(task) = thread.states.get();
    let Some(id) = task.take_if(|_| endpoint == ompt::ompt_scope_end) else {
        return false;
    };
    if id != 0 {
        thread.write(&End {
            id,
            ..End::at(os::now())
        });
    }
    true
}

extern "C" fn on_implicit_task<const CALLBACK: u32>(
    endpoint: u32,
    region: Option<&ompt_data_t>,
    _task: Unused,
    thread_count: u32,
    index: u32,
    flags: u32,
) {
    let begins_in_region =
        endpoint == ompt::ompt_scope_begin && flags & ompt::ompt_task_initial == 0;
    let site = region
        .filter(|_| begins_in_region)
        .map_or(0, |region| region.value);
    let event = range(
        CALLBACK,
        flags,
        [thread_count.into(), with_site(index, site)],
    );
    if enter(|thread| record_unnested_initial_task(thread, endpoint, event)) == Some(false) {
        record_endpoint(endpoint, event, false);
    }
}

extern "C" fn on_work<const CALLBACK: u32>(
    kind: u32,
    endpoint: u32,
    _region: Unused,
    _task: Unused,
    count: u64,
) {
    let is_outside_work = kind != ompt::ompt_work_taskloop;
    record_endpoint(endpoint, range(CALLBACK, kind, [count, 0]), is_outside_work);
}

extern "C" fn on_dispatch<const CALLBACK: u32>(_region: Unused, _task: Unused, kind: u32) {
    record_instant(CALLBACK, kind, [0, 0]);
}

extern "C" fn on_masked<const CALLBACK: u32>(endpoint: u32) {
    record_endpoint(endpoint, range(CALLBACK, 0, [0, 0]), false);
}

extern "C" fn on_sync<const CALLBACK: u32>(kind: u32, endpoint: u32) {
    let is_barrier = !matches!(
        kind,
        ompt::ompt_sync_region_taskwait
            | ompt::ompt_sync_region_taskgroup
            | ompt::ompt_sync_region_reduction
    );
    let is_outside_work = is_barrier && CALLBACK == ompt::ompt_callback_sync_region;
    record_endpoint(endpoint, range(CALLBACK, kind, [0, 0]), is_outside_work);
}

/// An explicit task's number, which is the id of its creation. Other tasks have zero.
fn task_number(task: Option<&ompt_data_t>) -> u64 {
    task.map_or(0, |task| task.value)
}

extern "C" fn on_task_create<const CALLBACK: u32>(
    _parent: Unused,
    _frame: Unused,
    task: Option<&mut ompt_data_t>,
    flags: u32,
    has_dependences: u32,
) {
    let event = instant(CALLBACK, 0, [flags.into(), has_dependences.into()]);
    let id = enter(|thread| write(thread, event, &[]));
    if let Some(task) = task {
        task.value = id.unwrap_or(0);
    }
}

/// Stands for [`on_task_create`] where tasks are not traced. A thread that runs tasks in a barrier would seem to wait.
pub extern "C" fn on_untraced_task(_parent: Unused, _frame: Unused, _task: Unused, flags: u32) {
    if flags & ompt::ompt_task_explicit != 0 && flags & ompt::ompt_task_target == 0 {
        let fact = record::Fact {
            kind: fact::UNTRACED_TASKS,
            ..Default::default()
        };
        enter(|thread| thread.session.define_once(&fact));
    }
}

extern "C" fn on_task_schedule<const CALLBACK: u32>(
    prior: Option<&ompt_data_t>,
    status: u32,
    next: Option<&ompt_data_t>,
) {
    record_instant(CALLBACK, status, [task_number(prior), task_number(next)]);
}

extern "C" fn on_dependences<const CALLBACK: u32>(
    task: Option<&ompt_data_t>,
    _dependences: Unused,
    count: u32,
) {
    record_instant(CALLBACK, 0, [task_number(task), count.into()]);
}

extern "C" fn on_task_dependence<const CALLBACK: u32>(
    source: Option<&ompt_data_t>,
    sink: Option<&ompt_data_t>,
) {
    record_instant(CALLBACK, 0, [task_number(source), task_number(sink)]);
}

extern "C" fn on_cancel<const CALLBACK: u32>(_task: Unused, flags: u32) {
    record_instant(CALLBACK, 0, [flags.into(), 0]);
}

extern "C" fn on_lock<const CALLBACK: u32>(
    kind: u32,
    hint: u32,
    _implementation: u32,
    wait_id: u64,
    caller: u64,
) {
    enter(|thread| {
        let mut site = 0;
        if CALLBACK == ompt::ompt_callback_mutex_acquire && caller != 0 {
            site = call_sites::id(thread.session, &CallSite::new(caller, construct::CALL));
        }
        let values = [wait_id, with_site(hint, site.into())];
        write(thread, instant(CALLBACK, kind, values), &[]);
    });
}

/// For a nested lock, the kind is the endpoint. Its two ends need not nest with other ranges, so each is an instant.
extern "C" fn on_mutex<const CALLBACK: u32>(kind: u32, wait_id: u64) {
    record_instant(CALLBACK, kind, [wait_id, 0]);
}

unsafe extern "C" fn on_error<const CALLBACK: u32>(severity: u32, message: *const c_char) {
    // SAFETY: the runtime passes null or a C string.
    let message = unsafe { message_bytes(message) };
    enter(|thread| write(thread, instant(CALLBACK, severity, [0, 0]), message));
}
