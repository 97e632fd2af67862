//! Journals a GPU's memory fault before the program's handler ends the process.
//!
//! The agent registers no handler of its own: ROCr 5.2 takes only one, and libomptarget and HIP need theirs.

use super::{
    table::{Tables, hooks, next},
    with_runtime,
};
use crate::{journal::record, sys::bindings::*};
use std::ffi::c_void;

type Handler = (
    unsafe extern "C" fn(*const hsa_amd_event_t, *mut c_void) -> hsa_status_t,
    *mut c_void,
);

pub fn hook(tables: &Tables) {
    hooks!(tables, register => hsa_amd_register_system_event_handler);
}

unsafe extern "C" fn register(
    callback: hsa_amd_system_event_callback_t,
    data: *mut c_void,
) -> hsa_status_t {
    // SAFETY: the program's own call, with a handler in front that is given the program's. None is ever unregistered.
    unsafe {
        let next = next!(hsa_amd_register_system_event_handler_fn);
        match callback {
            Some(callback) => next(
                Some(on_event),
                Box::into_raw(Box::<Handler>::new((callback, data))).cast(),
            ),
            None => next(None, data),
        }
    }
}

unsafe extern "C" fn on_event(event: *const hsa_amd_event_t, handler: *mut c_void) -> hsa_status_t {
    // SAFETY: the runtime passes an event, and the handler that `register` leaked.
    let (
        hsa_amd_event_t {
            event_type,
            memory_fault: fault,
        },
        (callback, data),
    ) = unsafe { (*event, *handler.cast::<Handler>()) };
    if event_type == HSA_AMD_GPU_MEMORY_FAULT_EVENT {
        with_runtime(|runtime, thread| {
            // What has finished is then not among the suspects.
            runtime
                .signals
                .collect_all(runtime, thread, super::Look::Passing);
            let node = runtime
                .devices
                .get(fault.agent)
                .map_or(record::UNKNOWN, |device| device.node);
            thread.session.journal.define(&record::Fault {
                address: fault.virtual_address,
                node,
                reasons: fault.fault_reason_mask,
            });
            thread.session.journal.flush();
        });
    }
    // SAFETY: as the runtime would have called it.
    unsafe { callback(event, data) }
}
