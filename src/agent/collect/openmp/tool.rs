//! Becomes the OpenMP runtime's OMPT tool, and explains when that was not possible.

use super::{host, target};
use crate::{
    agent::core::{collector, config, process::enter, session::Session, thread::ScopeKind},
    sys::{
        bindings::{
            ompt_callback_implicit_task, ompt_callback_task_create, ompt_data_t,
            ompt_function_lookup_t, ompt_set_callback_t, ompt_start_tool_result_t,
        },
        control::{Layers, Plan, Switches},
    },
};
use std::{
    env,
    ffi::{CStr, c_char, c_int},
    ptr::null_mut,
    sync::atomic::{AtomicBool, Ordering::Relaxed},
};

static WAS_ASKED_FOR_TOOL: AtomicBool = AtomicBool::new(false);
static IS_INITIALIZED: AtomicBool = AtomicBool::new(false);
static IS_FINALIZED: AtomicBool = AtomicBool::new(false);

type StartTool = unsafe extern "C" fn(u32, *const c_char) -> *mut ompt_start_tool_result_t;

#[unsafe(no_mangle)]
unsafe extern "C" fn ompt_start_tool(
    version: u32,
    runtime: *const c_char,
) -> *mut ompt_start_tool_result_t {
    static mut TOOL: ompt_start_tool_result_t = ompt_start_tool_result_t {
        initialize: Some(initialize),
        finalize: Some(finalize),
        tool_data: ompt_data_t { value: 0 },
    };

    // The runtime asks a preloaded tool first, and those in OMP_TOOL_LIBRARIES later. The program's own tool, linked or
    // listed, must keep its place.
    if !WAS_ASKED_FOR_TOOL.swap(true, Relaxed) {
        // SAFETY: whatever has this name has this signature.
        let linked_tool = unsafe {
            let next: Option<StartTool> =
                std::mem::transmute(libc::dlsym(libc::RTLD_NEXT, c"ompt_start_tool".as_ptr()));
            next.map_or(null_mut(), |start_tool| start_tool(version, runtime))
        };
        if !linked_tool.is_null()
            || config::plan_from_environment().is_some_and(|plan| plan.is_last_ompt_tool)
        {
            return linked_tool;
        }
    }
    if enter(|thread| thread.session.plan.traces(Layers::OMPT)) == Some(true) {
        &raw mut TOOL
    } else {
        null_mut()
    }
}

/// Returns whether the agent stays as the tool.
unsafe extern "C" fn initialize(
    lookup: ompt_function_lookup_t,
    _host_device: c_int,
    _: *mut ompt_data_t,
) -> c_int {
    // SAFETY: the runtime's lookup gives null or a function with the signature that OMPT specifies.
    let set_callback: ompt_set_callback_t = lookup
        .and_then(|lookup| unsafe { std::mem::transmute(lookup(c"ompt_set_callback".as_ptr())) });
    let Some((set_callback, session)) = set_callback.zip(enter(|thread| thread.session)) else {
        return 0;
    };
    let plan = &session.plan;
    // SAFETY: each handler takes the leading arguments of its event.
    unsafe {
        for callback in target::callbacks().into_iter().chain(host::callbacks()) {
            if plan.traces(callback.layers) {
                set_callback(callback.event, callback.handler);
            }
        }
        if plan.traces(Layers::SYNC) && !plan.traces(Layers::TASK) {
            set_callback(ompt_callback_task_create, host::on_untraced_task as _);
        }
    }
    enter(|_| collector::hook_new_libraries(session));
    IS_INITIALIZED.store(true, Relaxed);
    1
}

extern "C" fn finalize(_: *mut ompt_data_t) {
    IS_FINALIZED.store(true, Relaxed);
    enter(|thread| {
        let session = thread.session;
        thread.force_end(ScopeKind::Ompt(ompt_callback_implicit_task));
        // A preloaded agent's destructor runs before the runtime's.
        if session.plan.has(Switches::PRELOADED | Switches::WANTS_OMPT) && !session.is_exiting() {
            session.note("The OpenMP runtime ended OMPT before the program ended, so later OMPT events are missing.");
        }
        session.flush_if_exiting();
    });
}

/// Why a runtime that has OMPT did not take the agent.
fn cause_of_refusal() -> &'static str {
    if env::var_os("OMP_TOOL").is_some_and(|setting| setting.eq_ignore_ascii_case("disabled")) {
        "OMP_TOOL disables it"
    } else {
        "the program has an OMPT tool of its own, or its OpenMP runtime takes none"
    }
}

/// Tells the reader, once, why OMPT did not announce a region that ran on a device.
#[cold]
pub fn explain_missing_operations(session: &Session) {
    static IS_TOLD: AtomicBool = AtomicBool::new(false);

    // The load spares each later launch a write to a line that all threads share.
    if IS_TOLD.load(Relaxed)
        || session.plan.is_late()
        || IS_TOLD.swap(true, Relaxed)
        || !session.plan.traces(Layers::TARGET | Layers::COPIES)
    {
        return;
    }
    let cause = if !session.plan.traces(Layers::TARGET) {
        "the options leave out its target events (--ompt-trace target adds them)"
    } else if IS_FINALIZED.load(Relaxed) {
        "the runtime ended it early"
    } else if IS_INITIALIZED.load(Relaxed) {
        "libomptarget lacks OMPT, or did not find libomp.so: add that library's folder to LD_LIBRARY_PATH"
    } else {
        cause_of_refusal()
    };
    session.note(&format!(
        "Copies have no variable names, since those need OMPT, and {cause}."
    ));
}

/// At exit: why a process that was to be traced through OMPT never called the agent. `None` if it has no OpenMP.
pub fn explain_absence(plan: &Plan) -> Option<String> {
    if IS_INITIALIZED.load(Relaxed) || !plan.has(Switches::WANTS_OMPT) {
        return None;
    }
    // SAFETY: the name is a C string.
    let is_defined =
        |name: &CStr| !unsafe { libc::dlsym(libc::RTLD_DEFAULT, name.as_ptr()) }.is_null();
    let cause = if is_defined(c"__kmpc_fork_call") {
        cause_of_refusal()
    } else if is_defined(c"GOMP_parallel") {
        "the program uses GCC's libgomp, which has no OMPT. Link it with LLVM's libomp"
    } else {
        return None;
    };
    Some(format!("There are no OMPT events: {cause}."))
}
