//! The tool's life in a runtime that is already running, and that does not know it as a tool.

use super::{
    hooks,
    runtime::{HsaRuntime, Life},
    sensors,
    tool::{self, HsaCollector},
};
use crate::{
    agent::{
        core::{
            collector::{COLLECTORS, Collector},
            gpus,
            process::enter,
            session::Session,
            thread::Thread,
        },
        interpose::{
            hsa_tables::{ApiTables, hooks, next},
            imports, next_library,
        },
    },
    sys::{
        bindings::{HSA_STATUS_SUCCESS, HSA_SYSTEM_INFO_TIMESTAMP_FREQUENCY, hsa_status_t},
        control::{LateRequest, Layers},
    },
};
use std::{
    ffi::c_void,
    sync::{
        LazyLock, Mutex, MutexGuard, PoisonError,
        atomic::{AtomicBool, AtomicU32, Ordering::Relaxed},
    },
    time::{Duration, Instant},
};

/// How long a shutdown may go on that began before the agent could hook it.
const LONGEST_SHUTDOWN: Duration = Duration::from_millis(200);

#[derive(Default)]
struct Attachment {
    tables: Option<ApiTables>,
    has_enabled_copy_profiling: bool,
    is_process_exiting: bool,
}

/// This is held while the tool starts or ends, and through a shutdown of the runtime.
static ATTACHMENT: LazyLock<Mutex<Attachment>> = LazyLock::new(Mutex::default);
static ATTACHED_PROCESS: AtomicU32 = AtomicU32::new(0);
static HAS_SEEN_LAUNCH: AtomicBool = AtomicBool::new(false);

/// `None` in a forked child, where the lock may be held for ever.
fn attachment() -> Option<MutexGuard<'static, Attachment>> {
    (ATTACHED_PROCESS.load(Relaxed) == std::process::id())
        .then(|| ATTACHMENT.lock().unwrap_or_else(PoisonError::into_inner))
}

fn is_runtime_running() -> bool {
    let mut frequency = 0u64;
    // SAFETY: the attribute is a word. A runtime that is not running refuses the call.
    let status = unsafe {
        next!(hsa_system_get_info_fn)(
            HSA_SYSTEM_INFO_TIMESTAMP_FREQUENCY,
            (&raw mut frequency).cast(),
        )
    };
    status == HSA_STATUS_SUCCESS
}

unsafe extern "C" fn note_launch<const FUNCTION: usize>(queue: *const c_void, count: u64) -> u64 {
    HAS_SEEN_LAUNCH.store(true, Relaxed);
    // SAFETY: this is the program's own call.
    unsafe { next!(hsa_queue_add_write_index_relaxed_fn, FUNCTION)(queue, count) }
}

/// The runtime must not be called while it shuts down. From now on that waits for the agent. That none is under way
/// already is shown by a launch, or else by time.
fn guard_against_shutdown(request: &LateRequest) -> Result<(), String> {
    // SAFETY: the handler stays loaded.
    static HAS_EXIT_HANDLER: LazyLock<bool> =
        LazyLock::new(|| unsafe { libc::atexit(at_exit) } == 0);

    ATTACHED_PROCESS.store(std::process::id(), Relaxed);
    // This reference is never given back, so that the tables stay.
    let library = next_library::open_library_at(request.tables.core as *const c_void);
    let mut attachment = attachment()
        .filter(|_| library.is_some() && *HAS_EXIT_HANDLER)
        .ok_or("it is ending")?;
    // SAFETY: hsaprof has found these tables, and has seen that they hold only the runtime's functions.
    let tables =
        unsafe { ApiTables::without_root(request.tables.core as _, request.tables.amd as _) }?;
    let tables = attachment.tables.insert(tables);
    hooks!(tables, shut_down => hsa_shut_down_fn);
    HAS_SEEN_LAUNCH.store(false, Relaxed);
    hooks!(tables, note_launch::<_> => all write_index_additions);
    drop(attachment);
    let start = Instant::now();
    while !HAS_SEEN_LAUNCH.load(Relaxed) && start.elapsed() < LONGEST_SHUTDOWN {
        std::thread::sleep(Duration::from_millis(1));
    }
    Ok(())
}

unsafe extern "C" fn shut_down() -> hsa_status_t {
    let attachment = attachment();
    let runtime = HsaRuntime::current().filter(|_| attachment.is_some());
    let mut life =
        runtime.map(|runtime| runtime.life.lock().unwrap_or_else(PoisonError::into_inner));
    if let Some(runtime) = runtime.filter(|_| life.as_deref() != Some(&Life::ShutDown)) {
        enter(|thread| {
            runtime.collect_and_calibrate(thread);
            runtime.signals.destroy_spare(thread);
        });
    }
    // SAFETY: this is the program's own call.
    let status = unsafe { next!(hsa_shut_down_fn)() };
    if let Some(life) = life.as_mut().filter(|_| !is_runtime_running()) {
        if **life == Life::Running {
            enter(|thread| {
                thread
                    .session
                    .note("The program shut HSA down, so any later GPU work is missing.")
            });
        }
        **life = Life::ShutDown;
    }
    status
}

extern "C" fn at_exit() {
    if let Some(mut attachment) = attachment() {
        attachment.is_process_exiting = true;
        tool::at_exit();
    }
}

/// ROCr does not tell whether copies were being profiled. A program that may have asked for that keeps it.
fn stop_profiling_copies() {
    if !imports::is_imported("hsa_amd_profiling_async_copy_enable") {
        // SAFETY: the runtime is running.
        unsafe { next!(hsa_amd_profiling_async_copy_enable_fn)(false) };
    }
}

struct LateHsaCollector;

#[linkme::distributed_slice(COLLECTORS)]
static COLLECTOR: &dyn Collector = &LateHsaCollector;

impl Collector for LateHsaCollector {
    fn attach(&self, session: &'static Session, request: &LateRequest) -> Result<(), String> {
        guard_against_shutdown(request)?;
        let mut attachment = attachment()
            .filter(|attachment| !attachment.is_process_exiting)
            .ok_or("it is ending")?;
        let tables = attachment.tables.as_ref().filter(|_| is_runtime_running());
        let tables = tables
            .ok_or("it has not started HSA, or has shut it down. Attach once it uses a GPU")?;
        session.define_runtime(request.tables.core);
        HsaRuntime::start(session, tables);
        gpus::announce(session, &HsaCollector);
        hooks::install_late(session, tables);
        attachment.has_enabled_copy_profiling = session.plan.traces(Layers::COPIES);
        Ok(())
    }

    fn close_window(&self, thread: &mut Thread) {
        if let Some(runtime) = HsaRuntime::current() {
            sensors::sample(&runtime.devices, thread, true);
        }
    }

    fn has_unfinished_work(&self) -> bool {
        HsaRuntime::current().is_some_and(|runtime| runtime.signals.has_awaited_operations())
    }

    fn detach(&self) {
        let Some(mut attachment) = attachment() else {
            return;
        };
        let has_enabled_copy_profiling = std::mem::take(&mut attachment.has_enabled_copy_profiling);
        let is_usable = |runtime: &&HsaRuntime| {
            !attachment.is_process_exiting && runtime.life_without_waiting() == Some(Life::Running)
        };
        if let Some(runtime) = HsaRuntime::current().filter(is_usable) {
            if has_enabled_copy_profiling {
                stop_profiling_copies();
            }
            if let Some(queues) = &runtime.live_queues {
                queues.undo_changes();
            }
            enter(|thread| runtime.signals.destroy_spare(thread));
        }
        if let Some(tables) = attachment.tables.take() {
            tables.unhook_all();
        }
        HsaRuntime::forget();
    }
}
