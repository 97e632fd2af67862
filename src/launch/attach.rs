//! Finds the processes of a job that was started with `--paused`, and has them record a window.

use super::agent_file;
use crate::{
    journal::{
        self,
        reader::JournalFile,
        record::{self, Record},
    },
    sys::{
        control::{self, Request},
        os,
    },
};
use anyhow::{Context, Result, bail, ensure};
use std::{
    ffi::OsStr,
    fs,
    ops::RangeInclusive,
    os::unix::{ffi::OsStrExt, fs::MetadataExt},
    path::{Path, PathBuf},
    time::{Duration, Instant},
};

pub const HOW_TO_START: &str = "Start the program as `hsaprof --paused -- ./app`, and then attach";
/// How long processes get to answer. One on a network file system looks twice a second.
const PATIENCE: Duration = Duration::from_secs(20);

fn journal_folder(pid: u32) -> Option<PathBuf> {
    let variables = fs::read(format!("/proc/{pid}/environ")).ok()?;
    let start = format!("{}=", control::JOURNAL_FOLDER);
    variables
        .split(|byte| *byte == 0)
        .find_map(|entry| Some(OsStr::from_bytes(entry.strip_prefix(start.as_bytes())?).into()))
}

fn children(parent: u32) -> impl Iterator<Item = u32> {
    let pids = fs::read_dir("/proc")
        .into_iter()
        .flatten()
        .flatten()
        .filter_map(|entry| entry.file_name().to_str()?.parse().ok());
    let line = format!("\nPPid:\t{parent}\n");
    pids.filter(move |pid| {
        fs::read_to_string(format!("/proc/{pid}/status")).is_ok_and(|status| status.contains(&line))
    })
}

/// The folder of a process's journal, and the start of that one's name. `pid` may also be hsaprof's own.
pub fn locate(pid: u32) -> Result<(PathBuf, String)> {
    let owner = fs::metadata(format!("/proc/{pid}"))
        .with_context(|| format!("there is no process {pid} on this node"))?
        .uid();
    ensure!(
        owner == agent_file::user(),
        "process {pid} is another user's"
    );
    let folder = journal_folder(pid).or_else(|| children(pid).find_map(journal_folder));
    let folder = folder
        .with_context(|| format!("process {pid} was not started by hsaprof. {HOW_TO_START}"))?;
    Ok((folder, journal::name_start(&os::uname().host, pid)))
}

/// A process that can be asked for a window.
pub struct Listener(pub PathBuf);

impl Listener {
    /// Nothing if it was started without `--paused`.
    pub fn of(journal: &Path) -> Result<Option<Self>> {
        let Ok(file) = fs::metadata(Request::path(journal)) else {
            return Ok(None);
        };
        ensure!(
            file.uid() == agent_file::user(),
            "{} is another user's",
            journal.display()
        );
        Ok(Some(Self(journal.into())))
    }

    pub fn ask(&self, request: Request) -> Result<()> {
        let path = Request::path(&self.0);
        fs::write(&path, request.encode())
            .with_context(|| format!("cannot write {}", path.display()))
    }

    /// The windows' edges in order, and whether the process has ended.
    fn edges(file: &JournalFile) -> Result<(Vec<record::Window>, bool)> {
        let (mut edges, mut has_ended) = (
            Vec::new(),
            file.ending().is_some() || file.failure().is_some(),
        );
        file.definitions(|raw| match raw.kind {
            record::Window::KIND => edges.push(raw.read()),
            record::Exit::KIND => has_ended = true,
            _ => {}
        })?;
        Ok((edges, has_ended))
    }

    /// The id for the next window.
    pub fn next_id(&self) -> Result<u32> {
        let (edges, _) = Self::edges(&JournalFile::open(&self.0)?)?;
        if edges.last().is_some_and(|edge| edge.is_open != 0) {
            bail!(
                "another `hsaprof attach` is recording {}. Wait until its window has closed",
                self.0.display()
            );
        }
        let asked = fs::read_to_string(Request::path(&self.0))
            .ok()
            .and_then(|text| Request::decode(&text));
        Ok(asked.map_or(0, |request| request.id).wrapping_add(1))
    }

    /// The window's times, once its operations have had a few sweeps to be timed. Nothing if it never opened.
    pub fn wait_for(&self, id: u32, since: Instant) -> Result<Option<RangeInclusive<u64>>> {
        loop {
            let file = JournalFile::open(&self.0)
                .with_context(|| format!("cannot read {}", self.0.display()))?;
            let (edges, has_ended) = Self::edges(&file)?;
            let [closed, opened] = [0, 1].map(|state| {
                edges
                    .iter()
                    .find(|edge| edge.id == id && edge.is_open == state)
                    .map(|edge| edge.time)
            });
            if has_ended
                || since.elapsed() > PATIENCE
                || closed.is_some_and(|time| file.heartbeat() > time + 50_000_000)
            {
                return Ok(opened.map(|time| time..=closed.unwrap_or(u64::MAX).max(time)));
            }
            std::thread::sleep(Duration::from_millis(20));
        }
    }
}
