//! Times the MPI calls that may block, in any implementation and any language's binding. Only their names are known.

use crate::{
    agent::{
        core::{
            call_sites,
            collector::{COLLECTORS, Collector},
            process::enter,
            session::Session,
            thread::{ScopeKind, Thread},
        },
        interpose::{
            forward::{InterceptedCall, stand_in},
            imports::{Original, Redirector},
        },
        stack::sites::CallSite,
    },
    journal::record::{self, End, construct, range},
    sys::{control::Layers, mpi, os},
};
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

const STUB_COUNT: usize = 512;
const STUB_BYTES: u64 = 16;

/// The function that one stub stands for.
struct StubTarget {
    original: Original,
    /// Its number in [`mpi`]'s list.
    function: AtomicU32,
}

static TARGETS: [StubTarget; STUB_COUNT] = [const {
    StubTarget {
        original: Original::unknown(),
        function: AtomicU32::new(0),
    }
}; STUB_COUNT];

/// The stubs, one after the other. Each passes its own number to [`entry`], in a register that the arguments leave
/// free.
#[unsafe(naked)]
unsafe extern "C-unwind" fn stubs() {
    std::arch::naked_asm!(
        ".set hsaprof_stub, 0",
        ".rept {count}",
        "mov r11d, offset hsaprof_stub",
        // This is `jmp 2f`, written out so that the assembler cannot shorten it.
        ".byte 0xe9", ".long 2f - . - 4",
        ".fill 5, 1, 0xcc",
        ".set hsaprof_stub, hsaprof_stub + 1",
        ".endr",
        "2:", "movq xmm3, r11", "jmp {entry}",
        count = const STUB_COUNT,
        entry = sym entry,
    )
}

stand_in!(entry, time_call);

/// Returns whether the call is recorded.
fn begin_call(thread: &mut Thread, call: &InterceptedCall, function: u32) -> bool {
    // A PMPI tool's own call is inside the program's.
    if !thread.session.gate.is_open() || thread.position_of(ScopeKind::Mpi).is_some() {
        return false;
    }
    let call_site = CallSite {
        callers: call_sites::callers(thread, call.caller),
        ..CallSite::new(call.return_address(), construct::CALL)
    };
    let site = call_sites::id(thread.session, &call_site);
    let id = thread.new_id();
    thread.write(&record::Begin {
        time: os::now(),
        id,
        parent: thread.attribution.range,
        site,
        kind: range::FIRST_MPI_FUNCTION + function,
        trip_count: 0,
    });
    thread.push_range(ScopeKind::Mpi, id);
    true
}

/// # Safety
/// The call came through a stub.
unsafe fn time_call(call: &InterceptedCall) -> u64 {
    let target = &TARGETS[call.stub_number as usize % STUB_COUNT];
    let is_recorded = enter(|thread| begin_call(thread, call, target.function.load(Relaxed)));
    // SAFETY: the stub was given out for this function, whose arguments are all integers and pointers.
    let result = unsafe { call.forward(target.original.address()) };
    if is_recorded == Some(true) {
        enter(|thread| thread.end(ScopeKind::Mpi, End::at(os::now())));
    }
    result
}

/// The address of the stub for the function with this name and address. `None` if all stubs are taken.
fn stub_for(name: &[u8], address: u64) -> Option<u64> {
    let function = mpi::function(name)?;
    let index = TARGETS
        .iter()
        .position(|target| target.original.claim(address))?;
    TARGETS[index].function.store(function, Relaxed);
    Some(stubs as *const () as u64 + index as u64 * STUB_BYTES)
}

struct MpiCollector;

#[linkme::distributed_slice(COLLECTORS)]
static COLLECTOR: &dyn Collector = &MpiCollector;

impl Collector for MpiCollector {
    fn hook_new_libraries(&self, session: &Session) {
        static REDIRECTOR: Redirector = Redirector::new();
        if session.plan.traces(Layers::MPI) {
            // SAFETY: a stub passes all arguments on to the function that it was given out for.
            unsafe { REDIRECTOR.redirect(|name| mpi::function(name).is_some(), stub_for) };
        }
    }
}
