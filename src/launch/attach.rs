//! Finds the processes of a job that was started with `--paused`, and has them record a window.

use crate::{
    journal::{
        file_name,
        reader::JournalFile,
        record::{self, Definition},
    },
    sys::{
        control::{self, WindowRequest},
        os,
    },
};
use anyhow::{Context, Result, ensure};
use procfs::process::{Process, all_processes};
use std::{
    ffi::OsStr,
    fs,
    ops::RangeInclusive,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
    time::{Duration, Instant},
};

/// How long processes get to answer. One on a network file system looks twice a second.
const PATIENCE: Duration = Duration::from_secs(20);
/// How long after a window has closed its operations are taken to be timed: a few sweeps.
const SETTLING_NS: u64 = 50_000_000;
const POLL_PERIOD: Duration = Duration::from_millis(20);

fn journal_folder(process: &Process) -> Option<PathBuf> {
    let folder = process
        .environ()
        .ok()?
        .remove(OsStr::new(control::JOURNAL_FOLDER))?;
    Some(folder.into())
}

fn journal_folder_of_a_child(parent: &Process) -> Option<PathBuf> {
    let is_child = |process: &Process| process.stat().is_ok_and(|stat| stat.ppid == parent.pid);
    let mut children = all_processes().ok()?.flatten().filter(is_child);
    children.find_map(|child| journal_folder(&child))
}

/// Where the journals of a process are.
pub struct JournalLocation {
    pub folder: PathBuf,
    /// What the names of the process's own journals start with.
    pub name_prefix: String,
}

/// `None` unless hsaprof has started the process, or is the process.
pub fn locate(process: &Process) -> Option<JournalLocation> {
    Some(JournalLocation {
        folder: journal_folder(process).or_else(|| journal_folder_of_a_child(process))?,
        name_prefix: file_name::prefix(&os::uname().host, process.pid as u32),
    })
}

/// What a journal says of its process's windows.
pub struct WindowHistory {
    /// Each opening and closing, in order.
    edges: Vec<record::Window>,
    pub has_process_ended: bool,
}

impl WindowHistory {
    pub fn read(file: &JournalFile) -> Result<Self> {
        let mut history = Self {
            edges: Vec::new(),
            has_process_ended: file.termination().is_some() || file.failure().is_some(),
        };
        file.definitions(|raw| match Definition::decode(raw) {
            Some(Definition::Window(edge)) => history.edges.push(edge),
            Some(Definition::Exit(_)) => history.has_process_ended = true,
            _ => {}
        })?;
        Ok(history)
    }

    pub fn time_of_edge(&self, id: u32, is_open: bool) -> Option<u64> {
        let is_wanted =
            |edge: &&record::Window| edge.id == id && edge.is_open == u32::from(is_open);
        self.edges.iter().find(is_wanted).map(|edge| edge.time)
    }
}

/// A process that can be asked for a window.
pub struct Listener {
    pub journal: PathBuf,
}

impl Listener {
    /// `None` if the journal's process was started without `--paused`.
    pub fn of(journal: &Path) -> Result<Option<Self>> {
        let Ok(file) = fs::metadata(WindowRequest::path(journal)) else {
            return Ok(None);
        };
        ensure!(
            file.uid() == os::user(),
            "{} is another user's",
            journal.display()
        );
        Ok(Some(Self {
            journal: journal.into(),
        }))
    }

    pub fn ask(&self, request: WindowRequest) -> Result<()> {
        let path = WindowRequest::path(&self.journal);
        fs::write(&path, request.encode())
            .with_context(|| format!("cannot write {}", path.display()))
    }

    /// The id for the next window.
    pub fn next_id(&self) -> Result<u32> {
        let history = WindowHistory::read(&JournalFile::open(&self.journal)?)?;
        ensure!(
            history.edges.last().is_none_or(|edge| edge.is_open == 0),
            "another `hsaprof attach` is recording {}. Wait until its window has closed",
            self.journal.display()
        );
        let text = fs::read_to_string(WindowRequest::path(&self.journal)).unwrap_or_default();
        let latest_id = WindowRequest::decode(&text).map_or(0, |request| request.id);
        Ok(latest_id.wrapping_add(1))
    }

    /// A window's times, once its operations have been timed. `None` if it never opened.
    pub fn wait_for(&self, id: u32, since: Instant) -> Result<Option<RangeInclusive<u64>>> {
        loop {
            let file = JournalFile::open(&self.journal)
                .with_context(|| format!("cannot read {}", self.journal.display()))?;
            let history = WindowHistory::read(&file)?;
            let closed = history.time_of_edge(id, false);
            let has_settled = closed.is_some_and(|time| file.heartbeat() > time + SETTLING_NS);
            if has_settled || history.has_process_ended || since.elapsed() > PATIENCE {
                let opened = history.time_of_edge(id, true);
                return Ok(opened.map(|opened| opened..=closed.unwrap_or(u64::MAX).max(opened)));
            }
            std::thread::sleep(POLL_PERIOD);
        }
    }
}
