//! Traces the calls of HIP and RCCL. Nothing is redirected unless an option asks for it.

use crate::{
    agent::{
        core::{
            call_sites,
            collector::{COLLECTORS, Collector},
            config,
            process::enter,
            session::Session,
            thread::Thread,
        },
        interpose::{
            forward::{InterceptedCall, stand_in},
            imports::Redirector,
            next_library::real_dlsym,
            stubs::{Stubs, stubs},
        },
    },
    journal::record::{self, End, construct, range},
    sys::{
        control::{Layers, Plan},
        hip::{self, Effect, Function, Size},
        os,
    },
};
use std::{
    ffi::{c_int, c_void},
    sync::OnceLock,
};

const LAYERS: Layers = Layers::HIP_RUNTIME
    .union(Layers::HIP_COMPILER)
    .union(Layers::RCCL);
/// HIP's and RCCL's status for a call that worked.
const SUCCESS: u32 = 0;

static STUBS: Stubs<&Function> = Stubs::new(first_stub);

stubs!(first_stub, entry);
stand_in!(entry, trace_call);

/// The traced call that a thread was in before the current one.
#[derive(Clone, Copy)]
struct OuterCall {
    id: u64,
    site: u32,
}

/// `None` if the call is not recorded. Only a call that a report has a line for pays for a walk of the stack.
#[inline(always)]
fn begin_call(
    thread: &mut Thread,
    call: &InterceptedCall,
    function: &Function,
    original: u64,
) -> Option<OuterCall> {
    if !thread.is_recording() {
        return None;
    }
    let outer = OuterCall {
        id: thread.api_call,
        site: thread.api_site,
    };
    let site = match function.effect {
        _ if outer.site != 0 => outer.site,
        Effect::IssuesWork => {
            call_sites::of_api_call(thread, call.caller, construct::LIBRARY, original)
        }
        Effect::Waits => call_sites::of_api_call(thread, call.caller, construct::CALL, 0),
        Effect::Other => 0,
    };
    let id = thread.new_id();
    thread.write(&record::Begin {
        time: os::now(),
        id,
        parent: if outer.id != 0 {
            outer.id
        } else {
            thread.attribution.range
        },
        site,
        kind: range::FIRST_HIP_FUNCTION + function.number,
        trip_count: 0,
    });
    thread.api_call = id;
    if function.effect == Effect::IssuesWork {
        thread.api_site = site;
    }
    Some(outer)
}

/// Asks the library that has `original` how many ranks a communicator has.
///
/// # Safety
/// RCCL has just accepted the communicator.
unsafe fn rank_count(original: u64, communicator: u64) -> Option<c_int> {
    type CountRanks = unsafe extern "C" fn(u64, &mut c_int) -> u32;
    static COUNT_RANKS: OnceLock<Option<CountRanks>> = OnceLock::new();

    // SAFETY: the library is loaded, and this is the type of its function. The handle keeps the library loaded.
    let find = || unsafe {
        let mut owner: libc::Dl_info = std::mem::zeroed();
        libc::dladdr(original as *const c_void, &mut owner);
        let library = libc::dlopen(owner.dli_fname, libc::RTLD_LAZY | libc::RTLD_NOLOAD);
        let function =
            (!library.is_null()).then(|| real_dlsym()(library, c"ncclCommCount".as_ptr()))?;
        std::mem::transmute::<*mut c_void, Option<CountRanks>>(function)
    };
    let count_ranks = (*COUNT_RANKS.get_or_init(|| os::keeping_errno(find)))?;
    let mut count = 0;
    // SAFETY: the caller promises a communicator.
    (unsafe { count_ranks(communicator, &mut count) } == SUCCESS).then_some(count)
}

/// Tells a call's bytes, and a collective's ranks, in the record of its end. `None` if they are not known.
///
/// # Safety
/// The function at `original` has just accepted the call's arguments, which `size` describes.
unsafe fn with_size(ending: End, call: &InterceptedCall, original: u64, size: Size) -> Option<End> {
    let arguments = &call.arguments;
    // SAFETY: these are a communicator, and an array with a count for each of its ranks.
    let (ranks, elements, element_type) = unsafe {
        match size {
            Size::Bytes(bytes) => {
                return Some(End {
                    value: arguments[bytes],
                    flags: record::end::HAS_BYTES,
                    ..ending
                });
            }
            Size::Elements {
                count,
                communicator,
                is_for_each_rank,
            } => {
                let ranks = rank_count(original, arguments[communicator])?;
                let shares = if is_for_each_rank { ranks as u64 } else { 1 };
                (
                    ranks,
                    arguments[count].checked_mul(shares)?,
                    arguments[count + 1],
                )
            }
            Size::Counts {
                counts,
                element_type,
                communicator,
            } => {
                let ranks = rank_count(original, arguments[communicator])?;
                let counts =
                    std::slice::from_raw_parts(arguments[counts] as *const u64, ranks as usize);
                (
                    ranks,
                    counts.iter().copied().try_fold(0, u64::checked_add)?,
                    arguments[element_type],
                )
            }
        }
    };
    Some(End {
        value: elements.checked_mul(hip::element_bytes(element_type as u32)?)?,
        device: ranks,
        flags: record::end::HAS_BYTES,
        ..ending
    })
}

/// # Safety
/// The call came through a stub.
unsafe fn trace_call(call: &InterceptedCall) -> u64 {
    let (Some(function), original) = STUBS.target_of(call) else {
        // SAFETY: a stub has its function before any call is redirected to it.
        unsafe { std::hint::unreachable_unchecked() }
    };
    let outer = enter(
        #[inline(always)]
        |thread| begin_call(thread, call, function, original),
    );
    // SAFETY: the stub was given out for this function, and the table knows how that takes its arguments.
    let result = unsafe {
        if function.takes_unique_id {
            call.forward_with_structure(original)
        } else {
            call.forward(original)
        }
    };
    let Some(outer) = outer.flatten() else {
        return result;
    };
    let mut ending = End::at(os::now());
    if let Some(size) = function.size.filter(|_| result as u32 == SUCCESS) {
        // SAFETY: the call has worked.
        ending = unsafe { with_size(ending, call, original, size) }.unwrap_or(ending);
    }
    enter(
        #[inline(always)]
        move |thread| {
            thread.write(&End {
                id: thread.api_call,
                ..ending
            });
            thread.api_call = outer.id;
            thread.api_site = outer.site;
        },
    );
    result
}

fn redirect(plan: &Plan) {
    static REDIRECTOR: Redirector = Redirector::new();

    if plan.traces(LAYERS) {
        let wanted =
            |name: &[u8]| Function::of_symbol(name).filter(|function| plan.traces(function.layer));
        let stub_for = |name: &[u8], address| STUBS.stub_for(wanted(name)?, address);
        // SAFETY: a stub passes all arguments on to the function that it was given out for.
        unsafe { REDIRECTOR.redirect(|name| wanted(name).is_some(), stub_for) };
    }
}

/// A program's first call of HIP starts HSA, and so comes before anything else would start the agent.
extern "C" fn redirect_at_load() {
    if let Some(plan) = config::plan_from_environment() {
        os::keeping_errno(|| redirect(&plan));
    }
}

#[used]
#[unsafe(link_section = ".init_array")]
static AT_LOAD: extern "C" fn() = redirect_at_load;

struct HipCollector;

#[linkme::distributed_slice(COLLECTORS)]
static COLLECTOR: &dyn Collector = &HipCollector;

impl Collector for HipCollector {
    fn hook_new_libraries(&self, session: &Session) {
        redirect(&session.plan);
    }
}
