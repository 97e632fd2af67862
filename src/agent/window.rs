//! Under `--paused`: opens the gate for as long as `hsaprof attach` asks.

use super::{gate, session::Session};
use crate::{
    journal::record,
    sys::{control::Request, os},
};
use std::{
    fs::{self, File},
    io,
    os::unix::fs::OpenOptionsExt,
    path::{Path, PathBuf},
};

pub struct Watcher {
    path: PathBuf,
    /// The request that was seen last, and when its window closes if that is open.
    current: Request,
    closes: Option<u64>,
    /// Its window opens at the next poll. By then, the constructs that were not followed have issued their work.
    is_waking: bool,
}

impl Watcher {
    /// The file is there from the start, since a network file system may go on denying one that came later.
    pub fn create_file(journal: &Path) -> io::Result<()> {
        File::options()
            .write(true)
            .create_new(true)
            .mode(0o600)
            .open(Request::path(journal))
            .map(drop)
    }

    pub fn new(journal: &Path) -> Self {
        Self {
            path: Request::path(journal),
            current: Request::default(),
            closes: None,
            is_waking: false,
        }
    }

    fn close(&mut self, session: &Session) {
        if self.closes.take().is_some() {
            session.gate.attach(false);
            session.journal.define(&record::Window {
                time: os::now(),
                id: self.current.id,
                is_open: 0,
            });
        }
    }

    /// A window closes by itself, so that recording ends even if whoever asked for it is killed.
    pub fn poll(&mut self, session: &Session, reads_file: bool) {
        // A poll late, so that the last constructs of a window are followed to their end.
        gate::set_dormant(self.closes.is_none() && !self.is_waking);
        if std::mem::take(&mut self.is_waking) {
            let time = os::now();
            session.journal.define(&record::Window {
                time,
                id: self.current.id,
                is_open: 1,
            });
            session.gate.attach(true);
            self.closes = Some(time.saturating_add(self.current.duration_ns));
        }
        let request = reads_file
            .then(|| Request::decode(&fs::read_to_string(&self.path).ok()?))
            .flatten();
        if let Some(request) = request.filter(|request| *request != self.current) {
            self.is_waking = request.id != self.current.id && request.duration_ns > 0;
            self.close(session);
            self.current = request;
            if self.is_waking {
                gate::set_dormant(false);
                session.memory.forget_fresh();
            }
        }
        if self.closes.is_some_and(|closes| os::now() >= closes) {
            self.close(session);
        }
    }
}
