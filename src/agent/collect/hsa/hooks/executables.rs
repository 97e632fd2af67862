//! Hooks the freezing of an executable, which ends the loading of an image.

use crate::{
    agent::{
        collect::hsa::runtime::with_runtime,
        core::startup,
        interpose::hsa_tables::{ApiTables, hooks, next},
    },
    journal::record::range,
    sys::{
        bindings::{HSA_STATUS_SUCCESS, hsa_executable_t, hsa_status_t},
        os,
    },
};
use std::ffi::c_char;

pub fn install(tables: &ApiTables) {
    hooks!(tables, freeze => hsa_executable_freeze_fn);
}

unsafe extern "C" fn freeze(executable: hsa_executable_t, options: *const c_char) -> hsa_status_t {
    startup::record(range::START_IMAGE, || {
        // SAFETY: this is the program's own call.
        let status = unsafe { next!(hsa_executable_freeze_fn)(executable, options) };
        if status == HSA_STATUS_SUCCESS {
            with_runtime(|runtime, thread| {
                let session = thread.session;
                // SAFETY: the runtime has just frozen the executable.
                let kernels = unsafe {
                    runtime.executables.define(
                        &session.journal,
                        &runtime.devices,
                        executable,
                        os::now(),
                    )
                };
                if let Some(counters) = &runtime.counters {
                    counters.add_kernels(&kernels);
                }
                if let Some(queues) = &runtime.live_queues {
                    queues.add_kernels(&kernels);
                }
                session.constructs.count_load();
                // The image may be that of a library which the program has just opened.
                session.ask_for_hooks();
            });
        }
        status
    })
}
