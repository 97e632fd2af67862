//! One window in a process that hsaprof did not start.

use super::{attach::WindowHistory, journals};
use crate::{
    journal::reader::JournalFile,
    remote::{
        loader::{Errand, Loader},
        process::Target,
        rocr,
    },
    sys::control::{LATE_ENTRY_POINT, LATE_WINDOW_ID, LateRequest, Plan, TableAddresses},
};
use anyhow::{Context, Result, bail, ensure};
use std::{
    fs::{self, File},
    os::unix::{ffi::OsStrExt, fs::MetadataExt},
    path::{self, Path, PathBuf},
    time::{Duration, Instant},
};
use tempfile::TempDir;

/// How long the agent gets to open its window, and to finish its journal afterwards.
const PATIENCE: Duration = Duration::from_secs(20);
const POLL_PERIOD: Duration = Duration::from_millis(5);

/// A process that can be attached, as far as is seen from outside. It has not been touched.
pub struct Candidate {
    target: Target,
    tables: TableAddresses,
    loader: Loader,
    agent: PathBuf,
}

pub struct LateWindow {
    target: Target,
    /// The user's own folder, with the lease and the agent's message.
    exchange: TempDir,
    /// The window stays open only while this is locked.
    lease: Option<File>,
    journal_folder: PathBuf,
}

/// Whether the process finds the same file as hsaprof at an absolute path.
fn sees(target: &Target, path: &Path) -> bool {
    let identity = |path: &Path| fs::metadata(path).ok().map(|file| (file.dev(), file.ino()));
    identity(&target.path_from_outside(path)) == identity(path)
}

impl Candidate {
    /// `agent` is the unpacked library.
    pub fn check(pid: u32, agent: &Path) -> Result<Self> {
        let target = Target::open(pid)?;
        let tables = rocr::find_tables(&target)?;
        let loader = Loader::prepare(&target)?;
        ensure!(
            sees(&target, agent),
            "its container cannot see the agent, {}. Set TMPDIR to a folder that the container has at the same path, \
             or run hsaprof inside it",
            agent.display()
        );
        Ok(Self {
            target,
            tables,
            loader,
            agent: agent.into(),
        })
    }

    pub fn pid(&self) -> u32 {
        self.target.pid()
    }

    /// Sends the agent on its way. The journal goes under `results` if the process can see that, and else is temporary.
    pub fn load_agent(
        self,
        plan: &Plan,
        duration: Duration,
        results: Option<&Path>,
    ) -> Result<LateWindow> {
        let own_folder = self.agent.parent().unwrap_or(&self.agent);
        let exchange = tempfile::Builder::new()
            .prefix("window-")
            .tempdir_in(own_folder)?;
        let lease_path = exchange.path().join("lease");
        let lease = File::create(&lease_path)?;
        lease
            .lock()
            .with_context(|| format!("cannot lock {}", lease_path.display()))?;

        let among_results = results
            .map(|folder| {
                Ok::<_, anyhow::Error>(path::absolute(journals::new_folder(folder, "-d")?)?)
            })
            .transpose()?;
        let journal_folder = match among_results {
            Some(folder) if sees(&self.target, &folder) => folder,
            unseen => {
                _ = unseen.map(fs::remove_dir);
                journals::new_folder(own_folder, "TMPDIR")?
            }
        };
        let window = LateWindow {
            target: self.target,
            exchange,
            lease: Some(lease),
            journal_folder,
        };
        let request = LateRequest {
            plan: plan.clone(),
            tables: self.tables,
            journal_folder: window.journal_folder.clone(),
            duration_ns: duration.as_nanos().try_into().unwrap_or(u64::MAX),
            lease: lease_path,
            message: window.message_link(),
        };
        let errand = Errand {
            library: self.agent.as_os_str().as_bytes(),
            entry_point: LATE_ENTRY_POINT.as_bytes(),
            argument: &serde_json::to_vec(&request)
                .context("the names of -d and TMPDIR must be UTF-8")?,
            message_link: request.message.as_os_str().as_bytes(),
        };
        self.loader.send(&window.target, &errand)?;
        Ok(window)
    }
}

impl LateWindow {
    pub fn pid(&self) -> u32 {
        self.target.pid()
    }

    fn message_link(&self) -> PathBuf {
        self.exchange.path().join("message")
    }

    /// What the agent had to say, if anything.
    pub fn message(&self) -> Option<String> {
        Some(
            fs::read_link(self.message_link())
                .ok()?
                .display()
                .to_string(),
        )
    }

    fn journal(&self) -> Option<PathBuf> {
        Some(
            fs::read_dir(&self.journal_folder)
                .ok()?
                .flatten()
                .next()?
                .path(),
        )
    }

    fn history(&self) -> Option<WindowHistory> {
        WindowHistory::read(&JournalFile::open(&self.journal()?).ok()?).ok()
    }

    pub fn wait_until_open(&self) -> Result<()> {
        let start = Instant::now();
        let opening = || self.history()?.time_of_edge(LATE_WINDOW_ID, true);
        while opening().is_none() {
            let failure = match self.message() {
                Some(message) => Some(message),
                None if !self.target.is_running() => Some("it has ended".into()),
                None => (start.elapsed() > PATIENCE).then(|| {
                    format!(
                        "the agent has not started after {} s, as when a thread holds the loader's lock. It will \
                         record nothing. See where the threads are with --stacks",
                        PATIENCE.as_secs()
                    )
                }),
            };
            if let Some(failure) = failure.filter(|_| opening().is_none()) {
                _ = self.journal().map(fs::remove_file);
                bail!(failure);
            }
            std::thread::sleep(POLL_PERIOD);
        }
        Ok(())
    }

    /// Whether the agent may still write. It holds a lock on its journal until its hooks are out.
    pub fn is_recording(&self) -> bool {
        let file = self
            .journal()
            .and_then(|path| JournalFile::open_header(&path).ok());
        // Some file systems have no locks.
        let has_ended = || {
            self.message().is_some()
                || self
                    .history()
                    .is_none_or(|history| history.has_process_ended)
        };
        self.target.is_running() && (file.is_some_and(|file| file.is_live()) || !has_ended())
    }

    /// Asks for the window's end.
    pub fn close(&mut self) {
        self.lease = None;
    }

    /// The journal of a window that was open, once it is whole or the agent has had its time since `closed`.
    pub fn wait_for_journal(&self, closed: Instant) -> Result<PathBuf> {
        while self.is_recording() && closed.elapsed() < PATIENCE {
            std::thread::sleep(POLL_PERIOD);
        }
        self.journal()
            .with_context(|| format!("the journal is gone from {}", self.journal_folder.display()))
    }
}

impl Drop for LateWindow {
    /// This fails, as it should, while a journal is left in the folder.
    fn drop(&mut self) {
        _ = fs::remove_dir(&self.journal_folder);
    }
}
