//! The tool's life: ROCr loads and unloads it, and the agent sweeps it.

use super::{
    hooks,
    runtime::{HsaRuntime, Life, with_runtime},
    sensors,
    slot::{self, Look},
};
use crate::{
    agent::{
        core::{
            collector::{self, COLLECTORS, Collector},
            gate,
            gpus::{self, Gpus, MemoryKind, MemorySharing},
            own_thread,
            process::enter_even_if_forked,
            session::Session,
            thread::Thread,
        },
        interpose::hsa_tables::{ApiTables, hooks, next},
        status,
    },
    journal::record::fact,
    sys::{
        bindings::{HsaApiTable, hsa_status_t},
        control::Switches,
    },
};
use std::{os::fd::RawFd, sync::Once};

pub struct HsaCollector;

#[linkme::distributed_slice(COLLECTORS)]
static COLLECTOR: &dyn Collector = &HsaCollector;

impl Collector for HsaCollector {
    fn sweep(&self, thread: &mut Thread) {
        let Some(runtime) = HsaRuntime::current() else {
            return;
        };
        sensors::sample(&runtime.devices, thread, false);
        let life = runtime.life.lock().unwrap();
        match *life {
            Life::Running => runtime.collect_and_calibrate(thread),
            Life::Exiting => runtime.signals.collect_all(thread, Look::WithoutCalls),
            Life::ShutDown => {}
        }
        if let Some(queues) = &runtime.live_queues
            && gate::is_dormant()
            && !queues.is_asleep()
            && !runtime.signals.has_awaited_operations()
        {
            queues.sleep();
        }
    }

    fn wake(&self, _: &Session) {
        if let Some(runtime) = HsaRuntime::current()
            && let Some(queues) = &runtime.live_queues
            && queues.is_asleep()
        {
            runtime.signals.forget_resets();
            queues.wake();
        }
    }

    /// A forked child has none of the GPUs' mappings.
    fn forget_parent(&self) -> Option<&'static str> {
        let had_shut_down = HsaRuntime::forget()?.life_without_waiting() == Some(Life::ShutDown);
        (!had_shut_down).then_some(
            "A process was forked after HSA had started, so it cannot use the GPUs. Only its host events are recorded.",
        )
    }

    fn exit(&self, thread: &mut Thread) {
        if let Some(runtime) = HsaRuntime::current() {
            let mut life = runtime.life.lock().unwrap();
            if *life != Life::ShutDown {
                *life = Life::Exiting;
                runtime.signals.collect_all(thread, Look::WithoutCalls);
            }
            drop(life);
            sensors::sample(&runtime.devices, thread, true);
        }
    }
}

impl Gpus for HsaCollector {
    fn memory_sharing(&self) -> Option<MemorySharing> {
        let devices = &HsaRuntime::current()?.devices;
        devices.gpus().next()?;
        Some(MemorySharing {
            all_have_xnack: devices.gpus().all(|gpu| gpu.has_xnack),
            all_are_apus: devices.gpus().all(|gpu| gpu.is_apu),
        })
    }

    fn memory_at(&self, thread: &mut Thread, address: u64) -> Option<MemoryKind> {
        let runtime = HsaRuntime::current()?;
        let owner = runtime.owner_of(thread, address);
        Some(MemoryKind {
            is_on_gpu: runtime.devices.gpus().any(|gpu| gpu.node == owner.node),
            is_allocated: owner.is_allocated,
        })
    }

    fn leave_construct(&self, thread: &mut Thread, has_waited: bool) -> Option<u64> {
        slot::drop_construct_tickets(thread, has_waited)
    }
}

/// Returns whether the agent stays as a tool of this runtime.
#[unsafe(export_name = "OnLoad")]
unsafe extern "C" fn on_load(root: *mut HsaApiTable) -> bool {
    let is_hooked = enter_even_if_forked(|thread| {
        let session = thread.session;
        // SAFETY: ROCr passes its root table, and is loading its tools.
        match unsafe { ApiTables::new(root) } {
            Ok(tables) => {
                session.define_runtime(root as u64);
                start(session, &tables);
                true
            }
            Err(unknown_layout) => {
                let message = format!(
                    "This HSA runtime is not traced: {unknown_layout}. A newer hsaprof may know it."
                );
                status::say(format_args!("{message}"));
                session.note_missing_work(&message);
                session.define_fact(fact::UNKNOWN_HSA_LAYOUT, "");
                false
            }
        }
    });
    is_hooked == Some(true)
}

fn start(session: &'static Session, tables: &ApiTables) {
    let runtime = HsaRuntime::start(session, tables);
    hooks!(tables, shut_down => hsa_shut_down_fn);
    hooks::install(session, tables);
    if session.plan.has(Switches::TRACES_PAGES) {
        let descriptors = runtime.paging_logs.open(session, &runtime.devices);
        own_thread::spawn(move || watch_paging_logs(runtime, descriptors));
    }
    gpus::announce(session, &HsaCollector);
    collector::hook_new_libraries(session);

    // A handler that is registered after ROCr was loaded runs before ROCr's destructors.
    static AT_EXIT: Once = Once::new();
    // SAFETY: the handler stays loaded.
    AT_EXIT.call_once(|| _ = unsafe { libc::atexit(at_exit) });
}

/// The driver keeps only a few kilobytes of each log, so a thread of its own waits on them.
fn watch_paging_logs(runtime: &'static HsaRuntime, descriptors: Vec<RawFd>) {
    const TIMEOUT_MS: i32 = 100;
    let wait_on = |fd| libc::pollfd {
        fd,
        events: libc::POLLIN,
        revents: 0,
    };
    let mut waits: Vec<_> = descriptors.into_iter().map(wait_on).collect();
    while with_runtime(|_, thread| runtime.drain_paging_logs(thread, false)).is_some()
        && runtime
            .life_without_waiting()
            .is_none_or(|life| life == Life::Running)
    {
        // SAFETY: the list has this length.
        unsafe { libc::poll(waits.as_mut_ptr(), waits.len() as u64, TIMEOUT_MS) };
        // A descriptor that the program has closed would never block again.
        waits.retain(|wait| wait.revents & !libc::POLLIN == 0);
    }
}

/// ROCr 7.2 refuses every call while it unloads its tools, so what needs a call is done before. This may not be the
/// last shutdown, so no operation is given up.
unsafe extern "C" fn shut_down() -> hsa_status_t {
    with_runtime(|runtime, thread| {
        let life = runtime.life.lock().unwrap();
        if *life != Life::ShutDown {
            runtime.collect_and_calibrate(thread);
            runtime.signals.destroy_spare(thread);
        }
    });
    // SAFETY: this is the program's own call.
    unsafe { next!(hsa_shut_down_fn)() }
}

#[unsafe(export_name = "OnUnload")]
unsafe extern "C" fn on_unload() {
    with_runtime(|runtime, thread| {
        let mut life = runtime.life.lock().unwrap();
        if *life != Life::ShutDown {
            *life = Life::ShutDown;
            runtime.collect_and_calibrate(thread);
            // SAFETY: ROCr is shutting down, and sweeps leave a runtime alone once it has.
            unsafe { runtime.signals.destroy_lent() };
            runtime.drain_paging_logs(thread, true);
        }
        thread.session.flush_if_exiting();
    });
}

/// A short HIP program may get here before the first sweep, with its GPU's clock not yet measured.
pub extern "C" fn at_exit() {
    with_runtime(|runtime, thread| {
        let mut life = runtime.life.lock().unwrap();
        if *life == Life::Running {
            runtime.signals.collect_all(thread, Look::Passing);
            if let Some(counters) = &runtime.counters {
                counters.close(thread);
            }
            runtime.drain_paging_logs(thread, true);
            *life = Life::Exiting;
        }
    });
}
