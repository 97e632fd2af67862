//! OMPT's target and device callbacks. Events are paired by the thread's own stack of ranges, since runtimes' ids
//! cannot be trusted.

use super::{
    contents::{self, Copied},
    host, items,
};
use crate::{
    agent::{
        construct::{self, Description, Seen},
        enter, gate, hsa,
        sites::Place,
        thread::{Context, ScopeKind, Thread},
    },
    journal::record::{self, TextId, construct::*, end, range, role},
    sys::{bindings::*, control::Layers, os},
};
use std::{
    ffi::{c_int, c_void},
    sync::atomic::Ordering::Relaxed,
};

type Opaque = *mut c_void;

/// Each callback, and the categories that turn it on. Older runtimes connect only if a device's start is asked for.
pub fn callbacks() -> [(Layers, u32, *const c_void); 7] {
    let either = Layers::TARGET | Layers::DEVICE;
    [
        (
            either,
            ompt_callback_device_initialize,
            on_device::<ompt_callback_device_initialize> as _,
        ),
        (either, ompt_callback_device_load, on_device_load as _),
        (
            Layers::DEVICE,
            ompt_callback_device_finalize,
            on_device::<ompt_callback_device_finalize> as _,
        ),
        (
            Layers::DEVICE,
            ompt_callback_device_unload,
            on_device::<ompt_callback_device_unload> as _,
        ),
        (Layers::TARGET, ompt_callback_target_emi, on_target as _),
        (
            Layers::TARGET,
            ompt_callback_target_data_op_emi,
            on_data_op as _,
        ),
        (
            Layers::TARGET,
            ompt_callback_target_submit_emi,
            on_submit as _,
        ),
    ]
}

fn device_event(callback: u32, device: c_int, bytes: u64) {
    let Some(session) = enter(|thread| thread.session) else {
        return;
    };
    if [ompt_callback_device_initialize, ompt_callback_device_load].contains(&callback) {
        session
            .constructs
            .ompt_connected
            .store(session.gate.traces(Layers::TARGET), Relaxed);
        session.constructs.count_load();
    }
    if session.gate.traces(Layers::DEVICE) {
        host::instant(callback, 0, [device as u64, bytes]);
    }
}

extern "C" fn on_device<const CALLBACK: u32>(device: c_int) {
    device_event(CALLBACK, device, 0);
}

extern "C" fn on_device_load(
    device: c_int,
    _file: Opaque,
    _offset: i64,
    _address: Opaque,
    bytes: u64,
) {
    device_event(ompt_callback_device_load, device, bytes);
}

/// An endpoint is a begin, an end, or both at once.
fn is_begin(endpoint: u32) -> bool {
    endpoint & ompt_scope_begin != 0
}

/// An end is never skipped, since its begin may not have been.
fn is_skipped(endpoint: u32) -> bool {
    !is_end(endpoint) && gate::is_dormant()
}

fn is_end(endpoint: u32) -> bool {
    endpoint & ompt_scope_end != 0
}

extern "C" fn on_target(
    kind: u32,
    endpoint: u32,
    device: c_int,
    _: Opaque,
    _: Opaque,
    _: Opaque,
    caller: u64,
) {
    let is_ours = |thread: &Thread| {
        thread
            .calls
            .last()
            .is_some_and(|call| call.seen == Seen::ByOmpt)
    };
    if is_skipped(endpoint) {
        return;
    }
    enter(|thread| {
        if is_begin(endpoint) {
            // Constructs do not nest on a thread, so one that is still open has lost its end.
            if is_ours(thread) {
                construct::end(thread, end::FORCED, None);
            }
            if thread.calls.last().is_none_or(|call| call.announced) {
                begin_unseen(thread, kind, device, caller);
            }
            construct::own_work_begins(thread);
            if let Some(call) = thread.calls.last_mut() {
                (call.announced, call.device) = (true, device);
            }
        }
        if is_end(endpoint) && is_ours(thread) {
            construct::end(thread, 0, None);
        }
    });
}

/// Begins a construct that passed none of the agent's entry points.
#[allow(non_upper_case_globals)]
fn begin_unseen(thread: &mut Thread, kind: u32, device: c_int, caller: u64) {
    let construct = match kind {
        ompt_target_enter_data => ENTER_DATA,
        ompt_target_exit_data => EXIT_DATA,
        ompt_target_update => UPDATE,
        ompt_target_nowait => TARGET | NOWAIT,
        ompt_target_enter_data_nowait => ENTER_DATA | NOWAIT,
        ompt_target_exit_data_nowait => EXIT_DATA | NOWAIT,
        ompt_target_update_nowait => UPDATE | NOWAIT,
        _ => TARGET,
    };
    let site = thread
        .session
        .sites
        .id(thread.session, &Place::bare(caller, construct), |_| {});
    construct::begin(
        thread,
        Seen::ByOmpt,
        site,
        device,
        &Description {
            construct,
            ..Description::default()
        },
    );
}

#[allow(non_upper_case_globals)]
extern "C" fn on_data_op(
    endpoint: u32,
    _task: Opaque,
    _target: Opaque,
    _id: Opaque,
    operation: u32,
    source: u64,
    source_device: c_int,
    destination: u64,
    destination_device: c_int,
    bytes: u64,
) {
    if is_skipped(endpoint) {
        return;
    }
    enter(|thread| {
        if is_begin(endpoint) {
            // From LLVM 22, a routine may load the images, and OMPT tells of what the loader then writes.
            let is_loaders = |thread: &mut Thread| {
                construct::has_waited_for_load(thread)
                    && operation == ompt_target_data_transfer_to_device
                    && hsa::may_be_loaders_copy(thread, destination, bytes)
            };
            if thread
                .calls
                .last()
                .is_some_and(|call| call.seen == Seen::AsRoutine)
                && !is_loaders(thread)
            {
                construct::own_work_begins(thread);
            }
            let host_side = match operation {
                ompt_target_data_alloc | ompt_target_data_alloc_async => Some((source, false)),
                ompt_target_data_transfer_to_device | ompt_target_data_transfer_to_device_async => {
                    Some((source, true))
                }
                ompt_target_data_transfer_from_device
                | ompt_target_data_transfer_from_device_async => Some((destination, false)),
                _ => None,
            };
            let call = thread.calls.last().filter(|_| host_side.is_some());
            let role = call.map_or(role::VARIABLE, |call| call.items.role());
            let is_chosen = [source_device, destination_device]
                .iter()
                .any(|device| thread.session.gate.plan.records_device(*device as u32));
            let asked = (thread.context.site == 0)
                .then(|| thread.session.constructs.pending.claim(destination, bytes))
                .flatten();
            let (
                id,
                Context {
                    range: parent,
                    site,
                    ..
                },
            ) = (
                if is_chosen {
                    thread.id_if_recording()
                } else {
                    0
                },
                asked.unwrap_or(thread.context),
            );
            if id != 0 {
                if let Some((host_address, _)) = host_side.filter(|_| role == role::BY_ITEMS) {
                    items::journal_once(thread);
                    items::journal_mapper_parts(thread, host_address);
                }
                thread.write(&record::DataOp {
                    time: os::now(),
                    id,
                    parent,
                    source,
                    destination,
                    bytes,
                    site,
                    variable: TextId(0),
                    source_device,
                    destination_device,
                    operation,
                    role,
                });
            }
            thread.push_scope(
                ScopeKind::DataOp,
                Context {
                    range: id,
                    site,
                    role,
                },
            );
            thread.sending = None;
            let is_copy =
                ![ompt_target_data_alloc, ompt_target_data_alloc_async].contains(&operation);
            if let Some((address, to_device)) = host_side.filter(|_| is_copy) {
                contents::expect(thread, Copied { id, address, bytes }, to_device);
            }
        }
        // An end without its begin is ignored.
        if is_end(endpoint) && thread.innermost_scope() == Some(ScopeKind::DataOp) {
            contents::end_operation(thread, destination);
        }
    });
}

extern "C" fn on_submit(endpoint: u32, _target: Opaque, _id: Opaque, teams: u32) {
    if is_skipped(endpoint) {
        return;
    }
    enter(|thread| {
        if is_begin(endpoint) {
            thread.begin(
                ScopeKind::Submit,
                range::SUBMIT,
                thread.context.site,
                os::now,
            );
        }
        if is_end(endpoint) && thread.innermost_scope() == Some(ScopeKind::Submit) {
            thread.end(
                ScopeKind::Submit,
                record::End {
                    time: thread.ending_time(),
                    value: teams.into(),
                    ..Default::default()
                },
            );
        }
    });
}
