//! OMPT's target and device callbacks. Events are paired by the thread's own stack of scopes, since runtimes' ids
//! cannot be trusted.

use super::{
    host::{self, OmptCallback},
    item_lists, routines,
};
use crate::{
    agent::{
        core::{
            call_sites,
            constructs::{self, ConstructCall},
            data_check::{self, HostSide},
            gate,
            gpus::{self, LOADER_COPIES_BELOW},
            invocation::{HostBytes, SeenAt},
            process::enter,
            thread::{Attribution, ScopeKind, Thread},
        },
        stack::sites::CallSite,
    },
    journal::record::{
        self, End,
        construct::{ENTER_DATA, EXIT_DATA, NOWAIT, TARGET, UPDATE},
        end, range, role,
    },
    sys::{bindings as ompt, control::Layers, os},
};
use std::{
    ffi::{c_int, c_void},
    sync::atomic::{AtomicBool, Ordering::Relaxed},
};

/// Whether any construct was seen only through OMPT. The others end at their entry points, and need no callback for that.
static HAS_BEGUN_CONSTRUCT: AtomicBool = AtomicBool::new(false);

/// An argument that the agent does not look at.
type Unused = *mut c_void;

pub fn callbacks() -> [OmptCallback; 7] {
    use ompt::{
        ompt_callback_device_finalize as FINALIZE, ompt_callback_device_initialize as INITIALIZE,
        ompt_callback_device_unload as UNLOAD,
    };

    // Older runtimes connect only if a device's start is asked for.
    let target_or_device = Layers::TARGET | Layers::DEVICE;
    [
        OmptCallback::new(target_or_device, INITIALIZE, on_device::<INITIALIZE> as _),
        OmptCallback::new(
            target_or_device,
            ompt::ompt_callback_device_load,
            on_device_load as _,
        ),
        OmptCallback::new(Layers::DEVICE, FINALIZE, on_device::<FINALIZE> as _),
        OmptCallback::new(Layers::DEVICE, UNLOAD, on_device::<UNLOAD> as _),
        OmptCallback::new(
            Layers::TARGET,
            ompt::ompt_callback_target_emi,
            on_target as _,
        ),
        OmptCallback::new(
            Layers::TARGET,
            ompt::ompt_callback_target_data_op_emi,
            on_data_op as _,
        ),
        OmptCallback::new(
            Layers::TARGET,
            ompt::ompt_callback_target_submit_emi,
            on_submit as _,
        ),
    ]
}

fn record_device_event(callback: u32, device: c_int, bytes: u64) {
    let Some(session) = enter(|thread| thread.session) else {
        return;
    };
    if [
        ompt::ompt_callback_device_initialize,
        ompt::ompt_callback_device_load,
    ]
    .contains(&callback)
    {
        session
            .constructs
            .set_ompt_connected(session.plan.traces(Layers::TARGET));
        session.constructs.count_load();
    }
    if session.plan.traces(Layers::DEVICE) {
        host::record_instant(callback, 0, [device as u64, bytes]);
    }
}

extern "C" fn on_device<const CALLBACK: u32>(device: c_int) {
    record_device_event(CALLBACK, device, 0);
}

extern "C" fn on_device_load(
    device: c_int,
    _file: Unused,
    _offset: i64,
    _address: Unused,
    bytes: u64,
) {
    record_device_event(ompt::ompt_callback_device_load, device, bytes);
}

/// `ompt_scope_endpoint_t`: a begin, an end, or both at once.
#[derive(Clone, Copy)]
#[repr(transparent)]
struct Endpoint(u32);

impl Endpoint {
    fn is_begin(self) -> bool {
        self.0 & ompt::ompt_scope_begin != 0
    }

    fn is_end(self) -> bool {
        self.0 & ompt::ompt_scope_end != 0
    }

    /// A dormant process skips a begin. It never skips an end, since its begin may not have been skipped.
    fn is_skipped(self) -> bool {
        !self.is_end() && gate::is_dormant()
    }
}

fn is_innermost_seen_at(thread: &Thread, seen_at: SeenAt) -> bool {
    thread
        .invocations
        .last()
        .is_some_and(|invocation| invocation.seen_at == seen_at)
}

/// Ends the innermost construct, if only OMPT has told of it.
fn end_if_seen_by_ompt(thread: &mut Thread, flags: u32) {
    if is_innermost_seen_at(thread, SeenAt::OmptCallback) {
        // SAFETY: no copy of such a construct is kept for hashing, so no memory of the program's is read.
        unsafe { constructs::end(thread, flags, None) };
    }
}

extern "C" fn on_target(
    kind: u32,
    endpoint: Endpoint,
    device: c_int,
    _: Unused,
    _: Unused,
    _: Unused,
    caller: u64,
) {
    if endpoint.is_skipped() || !(endpoint.is_begin() || HAS_BEGUN_CONSTRUCT.load(Relaxed)) {
        return;
    }
    enter(
        #[inline(always)]
        |thread| {
            if endpoint.is_begin() {
                // Constructs do not nest on a thread, so one that is still open has lost its end.
                end_if_seen_by_ompt(thread, end::FORCED);
                if thread
                    .invocations
                    .last()
                    .is_none_or(|invocation| invocation.is_announced)
                {
                    begin_without_entry_point(thread, kind, device, caller);
                }
                constructs::own_work_begins(thread);
                if let Some(invocation) = thread.invocations.last_mut() {
                    invocation.is_announced = true;
                    invocation.device = device;
                }
            }
            if endpoint.is_end() {
                end_if_seen_by_ompt(thread, 0);
            }
        },
    );
}

/// Begins a construct that passed none of the agent's entry points.
#[inline(never)]
fn begin_without_entry_point(thread: &mut Thread, kind: u32, device: c_int, caller: u64) {
    let construct = match kind {
        ompt::ompt_target_enter_data => ENTER_DATA,
        ompt::ompt_target_exit_data => EXIT_DATA,
        ompt::ompt_target_update => UPDATE,
        ompt::ompt_target_nowait => TARGET | NOWAIT,
        ompt::ompt_target_enter_data_nowait => ENTER_DATA | NOWAIT,
        ompt::ompt_target_exit_data_nowait => EXIT_DATA | NOWAIT,
        ompt::ompt_target_update_nowait => UPDATE | NOWAIT,
        _ => TARGET,
    };
    if !HAS_BEGUN_CONSTRUCT.load(Relaxed) {
        HAS_BEGUN_CONSTRUCT.store(true, Relaxed);
    }
    let site = call_sites::id(thread.session, &CallSite::new(caller, construct));
    constructs::begin(
        thread,
        SeenAt::OmptCallback,
        site,
        device,
        &ConstructCall::new(construct),
    );
}

/// What a data operation does with the host's memory.
#[derive(Clone, Copy, PartialEq)]
enum HostUse {
    /// It allocates a buffer for the memory at its source.
    Allocation,
    ToDevice,
    FromDevice,
}

impl HostUse {
    #[inline]
    fn of(operation: u32) -> Option<Self> {
        match operation {
            ompt::ompt_target_data_alloc | ompt::ompt_target_data_alloc_async => {
                Some(Self::Allocation)
            }
            ompt::ompt_target_data_transfer_to_device
            | ompt::ompt_target_data_transfer_to_device_async => Some(Self::ToDevice),
            ompt::ompt_target_data_transfer_from_device
            | ompt::ompt_target_data_transfer_from_device_async => Some(Self::FromDevice),
            _ => None,
        }
    }
}

/// From LLVM 22, a routine may load the images, and OMPT tells of what the loader then writes to their globals.
fn is_loaders_copy(thread: &mut Thread, operation: &record::DataOp) -> bool {
    constructs::has_waited_for_load(thread)
        && operation.operation == ompt::ompt_target_data_transfer_to_device
        && operation.bytes < LOADER_COPIES_BELOW
        && gpus::get()
            .and_then(|gpus| gpus.memory_at(thread, operation.destination))
            .is_some_and(|memory| !memory.is_allocated)
}

/// `operation` has what OMPT has passed, and the rest is filled in here.
///
/// # Safety
/// The runtime is about to carry the operation out.
#[inline]
unsafe fn begin_data_op(thread: &mut Thread, mut operation: record::DataOp) {
    let session = thread.session;
    if is_innermost_seen_at(thread, SeenAt::Routine) && !is_loaders_copy(thread, &operation) {
        constructs::own_work_begins(thread);
    }
    let host_use = HostUse::of(operation.operation);
    let host_address = match host_use {
        Some(HostUse::FromDevice) => operation.destination,
        _ => operation.source,
    };
    operation.role = match thread.invocations.last() {
        Some(invocation) if host_use.is_some() => invocation.items.role(),
        _ => role::VARIABLE,
    };
    // Outside any construct, a helper thread may be doing what an asynchronous routine has asked for.
    let mut outer = thread.attribution;
    if outer.site == 0 {
        outer = routines::claim_pending_write(session, operation.destination, operation.bytes)
            .unwrap_or(outer);
    }

    let devices = [operation.source_device, operation.destination_device];
    if devices
        .iter()
        .any(|device| session.plan.records_device(*device as u32))
        && thread.is_recording()
    {
        if operation.role == role::BY_ITEMS {
            item_lists::journal_once(thread);
            item_lists::journal_mapper_parts(thread, host_address);
        }
        operation.id = thread.new_id();
        operation.parent = outer.range;
        operation.site = outer.site;
        operation.time = os::now();
        thread.write(&operation);
    }
    let attribution = Attribution {
        range: operation.id,
        site: outer.site,
        role: operation.role,
    };
    thread.push_scope(ScopeKind::DataOp, attribution);

    let bytes = HostBytes {
        operation: operation.id,
        address: host_address,
        bytes: operation.bytes,
    };
    let host_side = match host_use {
        Some(HostUse::ToDevice) => Some(HostSide::Source(bytes)),
        Some(HostUse::FromDevice) => Some(HostSide::Destination(bytes)),
        Some(HostUse::Allocation) | None => None,
    };
    // SAFETY: the caller promises that the runtime is about to copy these bytes.
    unsafe { data_check::begin_operation(thread, host_side) };
}

unsafe extern "C" fn on_data_op(
    endpoint: Endpoint,
    _task: Unused,
    _target: Unused,
    _id: Unused,
    operation: u32,
    source: u64,
    source_device: c_int,
    destination: u64,
    destination_device: c_int,
    bytes: u64,
) {
    if endpoint.is_skipped() {
        return;
    }
    enter(
        #[inline(always)]
        |thread| {
            if endpoint.is_begin() {
                let operation = record::DataOp {
                    source,
                    destination,
                    bytes,
                    source_device,
                    destination_device,
                    operation,
                    ..Default::default()
                };
                // SAFETY: the runtime is telling of the operation's begin.
                unsafe { begin_data_op(thread, operation) };
            }
            // An end without its begin is ignored.
            if endpoint.is_end() && thread.innermost_scope() == Some(ScopeKind::DataOp) {
                data_check::end_operation(thread, destination);
            }
        },
    );
}

extern "C" fn on_submit(endpoint: Endpoint, _target: Unused, _id: Unused, team_count: u32) {
    if endpoint.is_skipped() {
        return;
    }
    enter(
        #[inline(always)]
        |thread| {
            if endpoint.is_begin() {
                thread.begin(ScopeKind::Submit, range::SUBMIT, os::now);
            }
            if endpoint.is_end() && thread.innermost_scope() == Some(ScopeKind::Submit) {
                let ending = End {
                    value: team_count.into(),
                    ..End::at(thread.ending_time())
                };
                thread.end(ScopeKind::Submit, ending);
            }
        },
    );
}
