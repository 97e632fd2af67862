//! A collector watches one thing, such as HSA or MPI, and journals its events.
//!
//! Its hooks are plain functions, which the runtimes call directly. This trait is only for what happens to the whole
//! process. A collector keeps its state in `Session::states` and `Thread::states`, so a forked child starts afresh.

use super::{session::Session, thread::Thread};
use crate::sys::control::{LateRequest, Plan};

pub trait Collector: Sync {
    /// The session has just started.
    fn start(&self, _session: &'static Session) {}

    /// Hooks a runtime that is already running. The error is a message for the user.
    fn attach(&self, _session: &'static Session, _request: &LateRequest) -> Result<(), String> {
        Ok(())
    }

    /// A late window is about to close.
    fn close_window(&self, _thread: &mut Thread) {}

    /// After a late window has closed: whether some of its work is still under way.
    fn has_unfinished_work(&self) -> bool {
        false
    }

    /// Undoes [`Self::attach`], even if that has failed. Hooks may still be running, or be called once more.
    fn detach(&self) {}

    /// Libraries may have been loaded. This runs as a runtime starts, or on the agent's own thread.
    fn hook_new_libraries(&self, _session: &Session) {}

    /// HSA has started, so `gpus::get` has an answer.
    fn gpus_found(&self, _session: &Session) {}

    /// Under `--paused`, constructs are about to be followed again, after a time in which they were not.
    fn wake(&self, _session: &Session) {}

    /// Journals what has happened since the last sweep. This runs on the agent's own thread, about every 20 ms.
    fn sweep(&self, _thread: &mut Thread) {}

    /// Drops what a forked child has inherited and cannot use. Returns a note if GPU work will be missing for that.
    fn forget_parent(&self) -> Option<&'static str> {
        None
    }

    /// At exit: why this collector saw nothing, though the plan asked for it. A session is started for such a note.
    fn explain_absence(&self, _plan: &Plan) -> Option<String> {
        None
    }

    /// The last sweep. The runtimes' destructors may have run.
    fn exit(&self, _thread: &mut Thread) {}
}

/// Each collector adds itself to this list, which the linker puts together. Its order means nothing.
///
/// A list that a constructor filled would come too late: a library with target regions calls the agent from its own
/// constructor, before the agent's has run.
#[linkme::distributed_slice]
pub static COLLECTORS: [&dyn Collector];

pub fn hook_new_libraries(session: &Session) {
    for collector in COLLECTORS {
        collector.hook_new_libraries(session);
    }
}
