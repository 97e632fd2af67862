//! The HSA tool: hooks in ROCr's tables, from `hsa_init` to the last `hsa_shut_down`.

mod api_trace;
mod batch_copies;
mod clocks;
mod copies;
mod devices;
mod executables;
mod faults;
mod memory;
mod paging;
mod queue_creation;
mod queues;
mod scratch;
mod signals;
mod slot;
mod table;
mod throttle;
mod untraced;

pub use {memory::RecentBlocks, slot::Ticket};

use super::{enter, enter_anew, thread::Thread};
use crate::{
    journal::record::fact,
    sys::{
        bindings::{HsaApiTable, hsa_status_t},
        control::{Layers, Switches},
    },
};
use slot::Look;
use std::sync::{
    Mutex, Once,
    atomic::{AtomicPtr, Ordering},
};
use table::{Tables, hooks, next};

/// What the agent keeps for one life of the runtime. It is never freed, since other threads may still refer to it.
struct Runtime {
    devices: devices::Devices,
    signals: signals::Signals,
    queues: queues::Queues,
    owners: memory::Owners,
    executables: executables::Executables,
    paging: paging::Logs,
    /// Held through a sweep, so that the runtime does not go away under it.
    life: Mutex<Life>,
}

#[derive(Clone, Copy, PartialEq)]
enum Life {
    Running,
    /// The process is running destructors, ROCr's among them. Signals can still be read.
    Exiting,
    ShutDown,
}

static RUNTIME: AtomicPtr<Runtime> = AtomicPtr::new(std::ptr::null_mut());

#[inline]
fn runtime() -> Option<&'static Runtime> {
    // SAFETY: the pointer is null or was leaked.
    unsafe { RUNTIME.load(Ordering::Acquire).as_ref() }
}

/// In a forked child, which has none of the GPUs' mappings. Returns whether HSA had been started.
pub fn forget_runtime() -> bool {
    // SAFETY: the pointer is null or was leaked.
    let runtime = unsafe {
        RUNTIME
            .swap(std::ptr::null_mut(), Ordering::AcqRel)
            .as_ref()
    };
    runtime.is_some_and(|runtime| {
        !runtime
            .life
            .try_lock()
            .is_ok_and(|life| *life == Life::ShutDown)
    })
}

/// [`enter`], for a hook.
#[inline(always)]
fn with_runtime<R>(work: impl FnOnce(&'static Runtime, &mut Thread) -> R) -> Option<R> {
    let runtime = runtime()?;
    enter(|thread| work(runtime, thread))
}

#[unsafe(export_name = "OnLoad")]
unsafe extern "C" fn on_load(root: *mut HsaApiTable) -> bool {
    let loaded = enter_anew(|thread| {
        // SAFETY: ROCr passes its root table, which outlives the hooks.
        let tables = match unsafe { Tables::new(root) } {
            Ok(tables) => tables,
            Err(unknown) => {
                let message = format!(
                    "This HSA runtime is not traced: {unknown}. A newer hsaprof may know it."
                );
                super::say(format_args!("{message}"));
                thread.session.note_missing_work(&message);
                thread.session.define_fact(fact::UNKNOWN_HSA_LAYOUT, "");
                return false;
            }
        };
        super::settings::define_runtime(thread.session, root as u64);
        if tables.unknown_functions > 0 {
            thread.session.define_fact(
                fact::UNKNOWN_HSA_FUNCTIONS,
                &tables.unknown_functions.to_string(),
            );
        }
        let runtime = Runtime {
            devices: devices::Devices::discover(thread.session),
            signals: signals::Signals::new(tables.is_newer_than_known()),
            queues: queues::Queues::default(),
            owners: memory::Owners::new(),
            executables: executables::Executables::new(),
            paging: paging::Logs::default(),
            life: Mutex::new(Life::Running),
        };
        let runtime: &Runtime = Box::leak(Box::new(runtime));
        RUNTIME.store(std::ptr::from_ref(runtime).cast_mut(), Ordering::Release);
        for install in [
            signals::hook,
            queues::hook,
            queue_creation::hook,
            copies::hook,
            batch_copies::hook,
            memory::hook,
            executables::hook,
            faults::hook,
            untraced::hook,
        ] {
            install(&tables);
        }
        if thread.session.gate.traces(Layers::COPIES) {
            copies::keep_profiling_on(&tables);
        }
        hooks!(tables, shut_down => hsa_shut_down);
        scratch::hook(&tables, thread.session);
        api_trace::hook(&tables, thread.session);
        if thread
            .session
            .gate
            .plan
            .switches
            .contains(Switches::TRACES_PAGES)
        {
            paging::start(runtime, thread);
        }
        super::openmp::unified::settle(thread.session);
        thread.session.hook_imports();
        // Registered after ROCr was loaded, this runs before ROCr's destructors.
        static AT_EXIT: Once = Once::new();
        // SAFETY: the handler stays loaded.
        AT_EXIT.call_once(|| _ = unsafe { libc::atexit(at_exit) });
        true
    });
    loaded == Some(true)
}

/// ROCr 7.2 refuses every call while it unloads its tools, so what needs a call is done before. This may not be the
/// last shutdown, so nothing is given up.
unsafe extern "C" fn shut_down() -> hsa_status_t {
    with_runtime(|runtime, thread| {
        let life = runtime.life.lock().unwrap();
        if *life != Life::ShutDown {
            runtime.signals.collect_all(runtime, thread, Look::Passing);
            clocks::calibrate_active(runtime, thread);
            runtime.signals.destroy_spare(runtime, thread);
        }
    });
    // SAFETY: the program's own call.
    unsafe { next!(hsa_shut_down_fn)() }
}

#[unsafe(export_name = "OnUnload")]
extern "C" fn on_unload() {
    with_runtime(|runtime, thread| {
        let mut life = runtime.life.lock().unwrap();
        if std::mem::replace(&mut *life, Life::ShutDown) != Life::ShutDown {
            runtime.signals.collect_all(runtime, thread, Look::Passing);
            clocks::calibrate_active(runtime, thread);
            runtime.signals.destroy_lent();
            runtime.paging.drain(runtime, thread, true);
        }
        thread.session.flush_if_exiting();
    });
}

/// A short HIP program may get here before the first sweep, with its GPU's clock not yet measured.
extern "C" fn at_exit() {
    with_runtime(|runtime, thread| {
        let mut life = runtime.life.lock().unwrap();
        if *life == Life::Running {
            runtime.signals.collect_all(runtime, thread, Look::Passing);
            runtime.paging.drain(runtime, thread, true);
            *life = Life::Exiting;
        }
    });
}

/// Whether every GPU has XNACK on, and whether each is an APU. Nothing without GPUs.
pub fn sharing() -> Option<(bool, bool)> {
    let gpus = runtime()?.devices.0.iter().filter(|device| device.is_gpu);
    gpus.map(|gpu| (gpu.has_xnack, gpu.is_apu))
        .reduce(|all, gpu| (all.0 && gpu.0, all.1 && gpu.1))
}

/// Whether an address is in a GPU's memory, which the CPU may not be able to read.
pub fn is_on_gpu(thread: &mut Thread, address: u64) -> bool {
    runtime().is_some_and(|runtime| {
        let node = runtime.owners.owner(runtime, thread, address).node;
        runtime
            .devices
            .0
            .iter()
            .any(|device| device.node == node && device.is_gpu)
    })
}

/// Whether a copy is small, and goes to an image's global variable.
pub fn may_be_loaders_copy(thread: &mut Thread, destination: u64, bytes: u64) -> bool {
    bytes < copies::LOADER_COPIES_BELOW
        && runtime().is_some_and(|runtime| {
            !runtime
                .owners
                .owner(runtime, thread, destination)
                .is_allocated
        })
}

/// Journals the times of what has finished.
pub fn sweep(thread: &mut Thread) {
    let Some(runtime) = runtime() else { return };
    let life = runtime.life.lock().unwrap();
    match *life {
        Life::Running => {
            runtime.signals.collect_all(runtime, thread, Look::Passing);
            clocks::calibrate_active(runtime, thread);
        }
        Life::Exiting => runtime
            .signals
            .collect_all(runtime, thread, Look::WithoutCalls),
        Life::ShutDown => {}
    }
}

/// The same, when ROCr's destructors may have run.
pub fn sweep_without_calls(thread: &mut Thread) {
    if let Some(mut life) = runtime()
        .map(|runtime| runtime.life.lock().unwrap())
        .filter(|life| **life == Life::Running)
    {
        *life = Life::Exiting;
    }
    sweep(thread);
}

/// The same for the thread's tickets from `first` on. Gives the time of the last record, if it wrote any.
#[inline]
pub fn collect_tickets(thread: &mut Thread, first: usize) -> Option<u64> {
    let (runtime, mut seen) = (runtime()?, None);
    for index in first..thread.tickets.len() {
        seen = thread.tickets[index]
            .clone()
            .collect(runtime, thread)
            .or(seen);
    }
    seen
}
