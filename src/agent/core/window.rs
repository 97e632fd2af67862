//! Under `--paused`: opens the gate for as long as `hsaprof attach` asks.

use super::{collector::COLLECTORS, gate, own_thread, session::Session};
use crate::sys::{control::WindowRequest, os};
use std::{
    fs,
    path::PathBuf,
    time::{Duration, SystemTime},
};

/// A file that was changed this long ago gets another time of change if it is changed again.
const SETTLED_AFTER: Duration = Duration::from_secs(2);

#[derive(Clone, Copy, PartialEq)]
enum WindowState {
    Closed,
    /// The window opens at the next poll. By then, the constructs that were not followed have issued their work.
    Opening,
    /// A window closes by itself, so that recording ends even if whoever asked for it is killed.
    Open {
        until: u64,
    },
}

pub struct WindowWatcher {
    request_path: PathBuf,
    latest_request: WindowRequest,
    /// When the file of requests had been changed as it was last read, if that was long before.
    settled_change: Option<SystemTime>,
    state: WindowState,
}

impl WindowWatcher {
    pub fn new(session: &Session) -> Self {
        Self {
            request_path: WindowRequest::path(&session.journal_path),
            latest_request: WindowRequest::default(),
            settled_change: None,
            state: WindowState::Closed,
        }
    }

    pub fn poll(&mut self, session: &Session, reads_request: bool) {
        // The process falls dormant a poll late, so that the last constructs of a window are followed to their end.
        gate::set_dormant(self.state == WindowState::Closed);
        if self.state == WindowState::Opening {
            self.open(session);
        }
        if reads_request {
            self.follow_request(session);
        }
        if matches!(self.state, WindowState::Open { until } if os::now() >= until) {
            self.close(session);
        }
    }

    /// `None` if the file is known to be unchanged. A network file system tells of a change only when the file is opened.
    fn read_request(&mut self, is_on_network: bool) -> Option<WindowRequest> {
        let changed = fs::metadata(&self.request_path)
            .and_then(|file| file.modified())
            .ok();
        if changed.is_some() && changed == self.settled_change && !is_on_network {
            return None;
        }
        let has_settled =
            changed.is_some_and(|time| time.elapsed().is_ok_and(|age| age > SETTLED_AFTER));
        let text =
            own_thread::with_own_descriptors(|| fs::read_to_string(&self.request_path))?.ok()?;
        self.settled_change = changed.filter(|_| has_settled);
        WindowRequest::decode(&text)
    }

    fn follow_request(&mut self, session: &Session) {
        let request = self.read_request(session.journal.is_buffered());
        let Some(request) = request.filter(|request| *request != self.latest_request) else {
            return;
        };
        let asks_for_window = request.id != self.latest_request.id && request.duration_ns > 0;
        self.close(session);
        self.latest_request = request;
        if asks_for_window {
            self.state = WindowState::Opening;
            gate::set_dormant(false);
            for collector in COLLECTORS {
                collector.wake(session);
            }
        }
    }

    fn open(&mut self, session: &Session) {
        let id = self.latest_request.id;
        let time = session.gate.turn_window(&session.journal, id, true);
        let until = time.saturating_add(self.latest_request.duration_ns);
        self.state = WindowState::Open { until };
    }

    fn close(&mut self, session: &Session) {
        if let WindowState::Open { .. } = self.state {
            let id = self.latest_request.id;
            session.gate.turn_window(&session.journal, id, false);
        }
        self.state = WindowState::Closed;
    }
}
