//! The functions that the agent puts into ROCr's tables. Each forwards the program's call, whether the agent is on or
//! off.

mod api_trace;
mod batch_copies;
mod copies;
mod doorbells;
mod executables;
mod faults;
mod memory;
mod queue_creation;
mod queues;
mod scratch;
mod signals;
mod untraced;

use crate::agent::{core::session::Session, interpose::hsa_tables::ApiTables};

pub fn install(session: &Session, tables: &ApiTables) {
    if session.plan.reads_live_queues() {
        signals::hook_destruction(tables);
        doorbells::install(tables);
    } else {
        signals::install(tables);
        queues::install(tables);
    }
    queue_creation::install(tables);
    copies::install(session, tables);
    batch_copies::install(tables);
    memory::install(tables);
    executables::install(tables);
    faults::install(tables);
    untraced::install(tables);
    scratch::install(session, tables);
    // These wrappers go around all other hooks, so they come last.
    api_trace::install(session, tables);
}

/// [`install`] for a runtime that is in use. What ends a signal's or a queue's life is hooked before what uses it.
pub fn install_late(session: &Session, tables: &ApiTables) {
    signals::hook_destruction(tables);
    executables::install(tables);
    doorbells::install(tables);
    copies::install(session, tables);
    batch_copies::install(tables);
    memory::install(tables);
    api_trace::install(session, tables);
}
