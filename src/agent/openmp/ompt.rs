//! The OMPT tool. Events are paired by the thread's own stack of ranges, since runtimes' ids cannot be trusted.

use super::Items;
use crate::{
    agent::{
        construct::{self, Seen},
        enter,
        session::Session,
        sites::Place,
        thread::{Context, ScopeKind, Thread},
    },
    journal::record::{self, TextId, construct::*, end, range, role},
    sys::{bindings::*, control, os},
};
use std::{
    ffi::{c_char, c_int, c_void},
    ptr::null_mut,
    sync::atomic::{AtomicBool, Ordering::Relaxed},
};

type Opaque = *mut c_void;

static INITIALIZED: AtomicBool = AtomicBool::new(false);

/// Tells the reader why OMPT did not announce a region that ran on a device.
#[cold]
pub fn explain_silence(session: &Session) {
    static TOLD: AtomicBool = AtomicBool::new(false);
    if TOLD.load(Relaxed) || TOLD.swap(true, Relaxed) {
        return;
    }
    let cause = if INITIALIZED.load(Relaxed) {
        "libomptarget lacks OMPT, or did not find libomp.so: add that library's folder to LD_LIBRARY_PATH"
    } else if std::env::var_os("OMP_TOOL").is_some_and(|setting| setting.eq_ignore_ascii_case("disabled")) {
        "OMP_TOOL disables it"
    } else {
        "the program has an OMPT tool of its own, or its OpenMP runtime takes none"
    };
    session.note(&format!("Copies have no variable names, since those need OMPT, and {cause}."));
}

#[unsafe(no_mangle)]
unsafe extern "C" fn ompt_start_tool(version: u32, runtime: *const c_char) -> *mut ompt_start_tool_result_t {
    static ASKED_BEFORE: AtomicBool = AtomicBool::new(false);
    static mut TOOL: ompt_start_tool_result_t = ompt_start_tool_result_t {
        initialize: Some(initialize),
        finalize: Some(finalize),
        tool_data: ompt_data_t { value: 0 },
    };
    // The runtime asks a preloaded tool first. The program's own, linked or listed, must keep its place.
    if !ASKED_BEFORE.swap(true, Relaxed) {
        // SAFETY: whatever has this name has this signature.
        let linked = unsafe {
            let next: Option<unsafe extern "C" fn(u32, *const c_char) -> *mut ompt_start_tool_result_t> =
                std::mem::transmute(libc::dlsym(libc::RTLD_NEXT, c"ompt_start_tool".as_ptr()));
            next.map_or(null_mut(), |next| next(version, runtime))
        };
        if !linked.is_null() || std::env::var_os(control::OMPT_LAST).is_some() {
            return linked;
        }
    }
    enter(|_| &raw mut TOOL).unwrap_or(null_mut())
}

unsafe extern "C" fn initialize(lookup: ompt_function_lookup_t, _host_device: c_int, _: *mut ompt_data_t) -> c_int {
    // SAFETY: the runtime's lookup gives null or a function with the signature that OMPT specifies.
    let set_callback: ompt_set_callback_t =
        lookup.and_then(|lookup| unsafe { std::mem::transmute(lookup(c"ompt_set_callback".as_ptr())) });
    let Some(set_callback) = set_callback else { return 0 };
    for (event, callback) in [
        (ompt_callback_device_initialize, on_device_initialize as *const c_void),
        (ompt_callback_device_finalize, on_device::<ompt_callback_device_finalize> as _),
        (ompt_callback_device_load, on_device_load as _),
        (ompt_callback_device_unload, on_device::<ompt_callback_device_unload> as _),
        (ompt_callback_target_emi, on_target as _),
        (ompt_callback_target_data_op_emi, on_data_op as _),
        (ompt_callback_target_submit_emi, on_submit as _),
    ] {
        // SAFETY: each callback takes the leading arguments of its event.
        unsafe { set_callback(event, callback) };
    }
    INITIALIZED.store(true, Relaxed);
    1
}

extern "C" fn finalize(_: *mut ompt_data_t) {
    enter(|thread| thread.session.flush_if_exiting());
}

fn device_event(callback: u32, device: c_int, bytes: u64) {
    enter(|thread| {
        if [ompt_callback_device_initialize, ompt_callback_device_load].contains(&callback) {
            thread.session.constructs.ompt_connected.store(true, Relaxed);
            thread.session.constructs.count_load();
        }
        let (id, parent) = (thread.new_id(), thread.context.range);
        thread.write(&record::Device { time: os::now(), id, parent, bytes, device, callback });
    });
}

extern "C" fn on_device<const CALLBACK: u32>(device: c_int) {
    device_event(CALLBACK, device, 0);
}

extern "C" fn on_device_initialize(device: c_int) {
    device_event(ompt_callback_device_initialize, device, 0);
}

extern "C" fn on_device_load(device: c_int, _file: Opaque, _offset: i64, _address: Opaque, bytes: u64) {
    device_event(ompt_callback_device_load, device, bytes);
}

/// An endpoint is a begin, an end, or both at once.
fn is_begin(endpoint: u32) -> bool {
    endpoint & ompt_scope_begin != 0
}

fn is_end(endpoint: u32) -> bool {
    endpoint & ompt_scope_end != 0
}

extern "C" fn on_target(kind: u32, endpoint: u32, device: c_int, _: Opaque, _: Opaque, _: Opaque, caller: u64) {
    let is_ours = |thread: &Thread| thread.calls.last().is_some_and(|call| call.seen == Seen::ByOmpt);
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
    let place = Place { return_address: caller, location: std::ptr::null(), region: 0, construct };
    let site = thread.session.sites.id(&thread.session.journal, &place, |_| {});
    construct::begin(thread, Seen::ByOmpt, site, construct, device, Items::default());
}

/// An end without its begin is ignored.
fn end_operation(thread: &mut Thread, kind: ScopeKind, value: u64) {
    if thread.innermost_scope() == Some(kind) {
        thread.end(kind, record::End { time: os::now(), value, ..Default::default() });
    }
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
    enter(|thread| {
        if is_begin(endpoint) {
            let host_side = match operation {
                ompt_target_data_alloc | ompt_target_data_alloc_async => Some((source, false)),
                ompt_target_data_transfer_to_device | ompt_target_data_transfer_to_device_async => Some((source, true)),
                ompt_target_data_transfer_from_device | ompt_target_data_transfer_from_device_async => {
                    Some((destination, false))
                }
                _ => None,
            };
            let (variable, role) = match (thread.calls.last(), host_side) {
                (Some(call), Some((address, to_device))) => {
                    let (name, role) = call.items.serving(address, bytes, to_device);
                    (thread.session.sites.name(&thread.session.journal, name), role)
                }
                _ => (TextId(0), role::VARIABLE),
            };
            let (id, Context { range: parent, site, .. }) = (thread.new_id(), thread.context);
            thread.write(&record::DataOp {
                time: os::now(),
                id,
                parent,
                source,
                destination,
                bytes,
                site,
                variable,
                source_device,
                destination_device,
                operation,
                role,
            });
            thread.push_scope(ScopeKind::DataOp, Context { range: id, site, variable, role });
        }
        if is_end(endpoint) {
            end_operation(thread, ScopeKind::DataOp, destination);
        }
    });
}

extern "C" fn on_submit(endpoint: u32, _target: Opaque, _id: Opaque, teams: u32) {
    enter(|thread| {
        if is_begin(endpoint) {
            thread.begin(ScopeKind::Submit, range::SUBMIT, thread.context.site, os::now());
        }
        if is_end(endpoint) {
            end_operation(thread, ScopeKind::Submit, teams.into());
        }
    });
}
