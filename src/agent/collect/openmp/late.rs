//! Sees the constructs of a program that was running before the agent came, by redirecting its calls of libomptarget.

use super::{
    entry_points::{self, Handler},
    late_items,
};
use crate::agent::{
    core::{
        collector::{COLLECTORS, Collector},
        session::Session,
    },
    interpose::{
        forward::{InterceptedCall, stand_in},
        imports::Redirector,
        stubs::{Stubs, stubs},
    },
};

static STUBS: Stubs<Handler> = Stubs::new(first_stub);

stubs!(first_stub, entry);
stand_in!(entry, handle_call);

/// # Safety
/// The call came through a stub.
unsafe fn handle_call(call: &InterceptedCall) -> u64 {
    // SAFETY: the stub was given out for this handler's entry point.
    unsafe {
        match STUBS.target_of(call) {
            (Some(handler), original) => handler(call, original),
            (None, original) => call.forward(original),
        }
    }
}

struct LateOpenMpCollector;

#[linkme::distributed_slice(COLLECTORS)]
static COLLECTOR: &dyn Collector = &LateOpenMpCollector;

impl Collector for LateOpenMpCollector {
    fn hook_new_libraries(&self, session: &Session) {
        static REDIRECTOR: Redirector = Redirector::new();

        if session.plan.is_late() {
            late_items::prepare(session);
            let stub_for =
                |name: &[u8], address| STUBS.stub_for(entry_points::handler(name)?, address);
            // SAFETY: a handler passes all arguments on to the function that its stub was given out for.
            unsafe { REDIRECTOR.redirect(|name| entry_points::handler(name).is_some(), stub_for) };
        }
    }
}
