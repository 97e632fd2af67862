//! The work of the agent's own thread: it sweeps for finished operations, and keeps the journal supplied.

use super::{
    collector::{self, COLLECTORS},
    own_thread,
    session::Session,
    thread::Thread,
    window::WindowWatcher,
};
use crate::{
    agent::status,
    sys::{control::Switches, os},
};
use std::time::Duration;

pub const SWEEP_PERIOD: Duration = Duration::from_millis(20);
const SWEEPS_BETWEEN_THREAD_COUNTS: u64 = 16;

pub struct Service {
    sweep_count: u64,
    window: Option<WindowWatcher>,
    sweeps_between_requests: u64,
    has_told_of_failure: bool,
}

impl Service {
    pub fn new(session: &Session) -> Self {
        let awaits_attach = session.plan.has(Switches::AWAITS_ATTACH);
        Self {
            sweep_count: 0,
            window: awaits_attach.then(|| WindowWatcher::new(session)),
            // A buffered journal is on a network, where a thousand ranks may be asking one file server.
            sweeps_between_requests: if session.journal.is_buffered() { 25 } else { 5 },
            has_told_of_failure: false,
        }
    }

    pub fn sweep(&mut self, thread: &mut Thread) {
        let session = thread.session;
        self.sweep_count += 1;
        if let Some(window) = &mut self.window {
            window.poll(
                session,
                self.sweep_count
                    .is_multiple_of(self.sweeps_between_requests),
            );
        }
        if session.take_request_for_hooks() {
            collector::hook_new_libraries(session);
        }
        for collector in COLLECTORS {
            collector.sweep(thread);
        }
        session.journal.beat(os::now());
        session.journal.maintain();
        if let Some(error) = session
            .journal
            .failure()
            .filter(|_| !self.has_told_of_failure)
        {
            status::say(format_args!(
                "recording has stopped, and the program runs on: cannot write the journal: {error}"
            ));
            self.has_told_of_failure = true;
        }
    }

    pub fn is_done(&self) -> bool {
        let counts_threads = self
            .sweep_count
            .is_multiple_of(SWEEPS_BETWEEN_THREAD_COUNTS);
        status::is_off() || (counts_threads && own_thread::is_last_thread())
    }
}
