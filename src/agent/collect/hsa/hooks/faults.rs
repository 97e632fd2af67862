//! Journals a GPU's memory fault before the program's handler ends the process.
//!
//! The agent registers no handler of its own: ROCr 5.2 takes only one, and libomptarget and HIP need theirs.

use crate::{
    agent::{
        collect::hsa::{runtime::with_runtime, slot::Look},
        interpose::hsa_tables::{ApiTables, hooks, next},
    },
    journal::record,
    sys::bindings::{
        HSA_AMD_GPU_MEMORY_FAULT_EVENT, hsa_amd_event_t, hsa_amd_system_event_callback_t,
        hsa_status_t,
    },
};
use std::ffi::c_void;

#[derive(Clone, Copy)]
struct ProgramsHandler {
    callback: unsafe extern "C" fn(*const hsa_amd_event_t, *mut c_void) -> hsa_status_t,
    data: *mut c_void,
}

pub fn install(tables: &ApiTables) {
    hooks!(tables, register => hsa_amd_register_system_event_handler_fn);
}

unsafe extern "C" fn register(
    callback: hsa_amd_system_event_callback_t,
    data: *mut c_void,
) -> hsa_status_t {
    // SAFETY: this is the program's own call, with a handler in front that is given the program's. No handler is ever
    // unregistered, so the box is never freed.
    unsafe {
        let register = next!(hsa_amd_register_system_event_handler_fn);
        let Some(callback) = callback else {
            return register(None, data);
        };
        let handler = Box::new(ProgramsHandler { callback, data });
        register(Some(on_event), Box::into_raw(handler).cast())
    }
}

fn journal_fault(event: &hsa_amd_event_t) {
    let fault = event.memory_fault;
    with_runtime(|runtime, thread| {
        // What has finished is then not among the suspects.
        runtime.signals.collect_all(thread, Look::Passing);
        let journal = &thread.session.journal;
        journal.define(&record::Fault {
            address: fault.virtual_address,
            node: runtime.devices.node_of_agent(fault.agent),
            reasons: fault.fault_reason_mask,
        });
        journal.flush();
    });
}

unsafe extern "C" fn on_event(event: *const hsa_amd_event_t, handler: *mut c_void) -> hsa_status_t {
    // SAFETY: the runtime passes an event, and the handler that `register` leaked. That handler is called as the
    // runtime would have called it.
    unsafe {
        if (*event).event_type == HSA_AMD_GPU_MEMORY_FAULT_EVENT {
            journal_fault(&*event);
        }
        let handler = *handler.cast::<ProgramsHandler>();
        (handler.callback)(event, handler.data)
    }
}
