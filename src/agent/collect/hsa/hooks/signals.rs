//! Hooks what a program does to the signals that the agent watches.

use crate::{
    agent::{
        collect::hsa::{
            runtime::{HsaRuntime, with_runtime},
            slot::Slot,
        },
        core::{process::enter, thread::Thread},
        interpose::hsa_tables::{ApiTables, hooks, next},
    },
    sys::bindings::{
        HSA_STATUS_SUCCESS, hsa_agent_t, hsa_amd_profiling_dispatch_time_t, hsa_signal_t,
        hsa_status_t,
    },
};

pub fn install(tables: &ApiTables) {
    hooks!(tables, store::<_> => all signal_stores);
    hooks!(tables, dispatch_time => hsa_amd_profiling_get_dispatch_time_fn);
    hook_destruction(tables);
}

pub fn hook_destruction(tables: &ApiTables) {
    hooks!(tables, destroy => hsa_signal_destroy_fn);
}

/// A reset hides that the value had dropped, which is all that tells of an operation whose stamps are spoiled.
unsafe extern "C" fn store<const FUNCTION: usize>(signal: hsa_signal_t, value: i64) {
    /// # Safety
    /// The slot's signal exists.
    #[inline(never)]
    unsafe fn before_store(slot: &'static Slot) {
        // SAFETY: the caller promises that the signal exists.
        enter(
            #[inline(always)]
            move |thread| unsafe { slot.before_store(thread) },
        );
    }

    // SAFETY: this is the program's own call, so its signal exists.
    unsafe {
        if let Some(slot) =
            HsaRuntime::current().and_then(|runtime| runtime.signals.busy_slot(signal))
        {
            before_store(slot);
        }
        next!(hsa_signal_store_relaxed_fn, FUNCTION)(signal, value)
    }
}

unsafe extern "C" fn destroy(signal: hsa_signal_t) -> hsa_status_t {
    if let Some(slot) = HsaRuntime::current().and_then(|runtime| runtime.signals.known_slot(signal))
    {
        enter(|thread| slot.before_destruction(thread));
    }
    // SAFETY: this is the program's own call.
    unsafe { next!(hsa_signal_destroy_fn)(signal) }
}

/// Where a barrier carried the program's signal, the program must still read its kernel's times.
unsafe extern "C" fn dispatch_time(
    agent: hsa_agent_t,
    signal: hsa_signal_t,
    times: *mut hsa_amd_profiling_dispatch_time_t,
) -> hsa_status_t {
    let relayed_times = |runtime: &'static HsaRuntime, thread: &mut Thread| {
        let stamps = runtime.signals.known_slot(signal)?.relayed_stamps(thread)?;
        let clock = &runtime.devices.get(agent)?.clock;
        // The end comes first, as in the runtime: converting it may make the runtime measure its clocks again.
        let end = clock.to_system_time(stamps.end)?;
        let start = clock.to_system_time(stamps.start)?;
        Some(hsa_amd_profiling_dispatch_time_t { start, end })
    };
    // SAFETY: this is the program's own call.
    let status = unsafe { next!(hsa_amd_profiling_get_dispatch_time_fn)(agent, signal, times) };
    if status == HSA_STATUS_SUCCESS
        && let Some(Some(relayed)) = with_runtime(relayed_times)
    {
        // SAFETY: the runtime has just written there.
        unsafe { times.write(relayed) };
    }
    status
}
