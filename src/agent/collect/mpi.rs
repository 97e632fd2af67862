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
            imports::Redirector,
            stubs::{Stubs, stubs},
        },
        stack::sites::CallSite,
    },
    journal::record::{self, End, construct, range},
    sys::{control::Layers, mpi, os},
};

/// Each stands for a number in [`mpi`]'s list.
static STUBS: Stubs<u32> = Stubs::new(first_stub);

stubs!(first_stub, entry);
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
    let (function, original) = STUBS.target_of(call);
    let is_recorded =
        function.and_then(|function| enter(|thread| begin_call(thread, call, function)));
    // SAFETY: the stub was given out for this function, whose arguments are all integers and pointers.
    let result = unsafe { call.forward(original) };
    if is_recorded == Some(true) {
        enter(|thread| thread.end(ScopeKind::Mpi, End::at(os::now())));
    }
    result
}

struct MpiCollector;

#[linkme::distributed_slice(COLLECTORS)]
static COLLECTOR: &dyn Collector = &MpiCollector;

impl Collector for MpiCollector {
    fn hook_new_libraries(&self, session: &Session) {
        static REDIRECTOR: Redirector = Redirector::new();
        if session.plan.traces(Layers::MPI) {
            let stub_for = |name: &[u8], address| STUBS.stub_for(mpi::function(name)?, address);
            // SAFETY: a stub passes all arguments on to the function that it was given out for.
            unsafe { REDIRECTOR.redirect(|name| mpi::function(name).is_some(), stub_for) };
        }
    }
}
