//! Becomes the OpenMP runtime's tool, and explains when that was not possible.

use super::{host, target};
use crate::{
    agent::{enter, session::Session, thread::ScopeKind},
    sys::{
        bindings::*,
        control::{self, Layers, Plan, Switches},
    },
};
use std::{
    ffi::{CStr, c_char, c_int},
    ptr::null_mut,
    sync::atomic::{AtomicBool, Ordering::Relaxed},
};

static INITIALIZED: AtomicBool = AtomicBool::new(false);
static FINALIZED: AtomicBool = AtomicBool::new(false);
/// Whether the runtime has asked the agent for a tool.
static ASKED: AtomicBool = AtomicBool::new(false);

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
    // The runtime asks a preloaded tool first. The program's own, linked or listed, must keep its place.
    if !ASKED.swap(true, Relaxed) {
        // SAFETY: whatever has this name has this signature.
        let linked = unsafe {
            let next: Option<
                unsafe extern "C" fn(u32, *const c_char) -> *mut ompt_start_tool_result_t,
            > = std::mem::transmute(libc::dlsym(libc::RTLD_NEXT, c"ompt_start_tool".as_ptr()));
            next.map_or(null_mut(), |next| next(version, runtime))
        };
        if !linked.is_null() || std::env::var_os(control::OMPT_LAST).is_some() {
            return linked;
        }
    }
    if enter(|thread| thread.session.gate.traces(Layers::OMPT)) == Some(true) {
        &raw mut TOOL
    } else {
        null_mut()
    }
}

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
    for (layers, event, callback) in target::callbacks().into_iter().chain(host::callbacks()) {
        if session.gate.traces(layers) {
            // SAFETY: each callback takes the leading arguments of its event.
            unsafe { set_callback(event, callback) };
        }
    }
    if session.gate.traces(Layers::SYNC) && !session.gate.traces(Layers::TASK) {
        // SAFETY: as above.
        unsafe { set_callback(ompt_callback_task_create, host::on_untraced_task as _) };
    }
    enter(|_| session.hook_imports());
    INITIALIZED.store(true, Relaxed);
    1
}

extern "C" fn finalize(_: *mut ompt_data_t) {
    FINALIZED.store(true, Relaxed);
    enter(|thread| {
        thread.force_end(ScopeKind::Host(ompt_callback_implicit_task));
        // A preloaded agent's destructor runs before the runtime's.
        let session = thread.session;
        if session
            .gate
            .plan
            .switches
            .contains(Switches::PRELOADED | Switches::WANTS_OMPT)
            && !session.is_exiting()
        {
            session.note("The OpenMP runtime ended OMPT before the program ended, so later OMPT events are missing.");
        }
        session.flush_if_exiting();
    });
}

/// Why a runtime that has OMPT did not take the agent.
fn refusal() -> &'static str {
    if std::env::var_os("OMP_TOOL").is_some_and(|setting| setting.eq_ignore_ascii_case("disabled"))
    {
        "OMP_TOOL disables it"
    } else {
        "the program has an OMPT tool of its own, or its OpenMP runtime takes none"
    }
}

/// Tells the reader why OMPT did not announce a region that ran on a device.
#[cold]
pub fn explain_silence(session: &Session) {
    static TOLD: AtomicBool = AtomicBool::new(false);
    if TOLD.load(Relaxed) || TOLD.swap(true, Relaxed) {
        return;
    }
    let cause = if !session.gate.traces(Layers::TARGET) {
        if !session.gate.traces(Layers::COPIES) {
            return;
        }
        "the options leave out its target events (--ompt-trace target adds them)"
    } else if FINALIZED.load(Relaxed) {
        "the runtime ended it early"
    } else if INITIALIZED.load(Relaxed) {
        "libomptarget lacks OMPT, or did not find libomp.so: add that library's folder to LD_LIBRARY_PATH"
    } else {
        refusal()
    };
    session.note(&format!(
        "Copies have no variable names, since those need OMPT, and {cause}."
    ));
}

/// At exit: why a process that was to be traced through OMPT never called the agent. Nothing if it has no OpenMP.
pub fn absence(plan: &Plan) -> Option<String> {
    if INITIALIZED.load(Relaxed) || !plan.switches.contains(Switches::WANTS_OMPT) {
        return None;
    }
    // SAFETY: the name is a C string.
    let find = |name: &CStr| unsafe { libc::dlsym(libc::RTLD_DEFAULT, name.as_ptr()) };
    let cause = if !find(c"__kmpc_fork_call").is_null() {
        refusal()
    } else if !find(c"GOMP_parallel").is_null() {
        "the program uses GCC's libgomp, which has no OMPT. Link it with LLVM's libomp"
    } else {
        return None;
    };
    Some(format!("There are no OMPT events: {cause}."))
}
