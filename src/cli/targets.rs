//! From the pids and folders that `attach` is given to the processes that it looks at.

use crate::{
    formats::from_journal::JournalTrace,
    journal,
    launch::attach::{self, JournalLocation, Listener},
    pipeline::inputs,
    remote::{
        discovery,
        process::{START_PAUSED, own_process},
    },
    sys::os,
};
use anyhow::{Result, ensure};
use std::{
    collections::BTreeSet,
    path::{Path, PathBuf},
};

/// The running processes that were asked for.
#[derive(Default)]
pub struct Targets {
    /// The journals of those that hsaprof started.
    journals: BTreeSet<PathBuf>,
    /// The pids of the others.
    pub unprepared: BTreeSet<u32>,
}

/// A process with no journal of its own, such as a launcher, stands for all that it started.
fn running_journals(location: &JournalLocation) -> Result<Vec<PathBuf>> {
    let mut journals = inputs::files_under(&location.folder)?;
    journals.retain(|path| inputs::has_extension(path, journal::file_name::EXTENSION));
    let is_own = |path: &PathBuf| {
        path.file_name()
            .is_some_and(|name| name.to_string_lossy().starts_with(&location.name_prefix))
    };
    if journals.iter().any(is_own) {
        journals.retain(is_own);
    }
    journals
        .retain(|path| JournalTrace::process(path).is_ok_and(|process| process.ending.is_running));
    Ok(journals)
}

impl Targets {
    /// `target` is a pid, or the output folder of a job that hsaprof started.
    pub fn add(&mut self, target: &Path, with_descendants: bool) -> Result<()> {
        match target.to_str().and_then(|pid| pid.parse().ok()) {
            Some(pid) => self.add_process(pid, with_descendants),
            None => self.add_journals(
                target,
                &JournalLocation {
                    folder: target.into(),
                    name_prefix: String::new(),
                },
            ),
        }
    }

    fn add_journals(&mut self, target: &Path, location: &JournalLocation) -> Result<()> {
        let journals = running_journals(location)?;
        ensure!(
            !journals.is_empty(),
            "{} has no running process that has used HSA or OpenMP yet. Name a process's pid, or {START_PAUSED}",
            target.display()
        );
        self.journals.extend(journals);
        Ok(())
    }

    pub fn add_process(&mut self, pid: u32, with_descendants: bool) -> Result<()> {
        if let Some(location) = attach::locate(&own_process(pid)?) {
            return self.add_journals(pid.to_string().as_ref(), &location);
        }
        let mut descendants = discovery::descendants(pid);
        descendants.retain(|child| with_descendants && discovery::has_rocr(*child) == Some(true));
        // If its mappings cannot be read, the attempt to attach says why.
        let is_itself_meant = discovery::has_rocr(pid).unwrap_or(descendants.is_empty());
        ensure!(
            is_itself_meant || !descendants.is_empty(),
            "process {pid} has not loaded ROCr{}. Attach to a process that uses an AMD GPU, on its own node",
            if with_descendants {
                ", nor has any that it started"
            } else {
                ""
            }
        );
        self.unprepared.extend(is_itself_meant.then_some(pid));
        for child in descendants
            .into_iter()
            .filter_map(|child| own_process(child).ok())
        {
            match attach::locate(&child) {
                Some(location) => self.journals.extend(running_journals(&location)?),
                None => _ = self.unprepared.insert(child.pid as u32),
            }
        }
        Ok(())
    }

    /// The processes that were started with `--paused`. It is an error if hsaprof started some, and none so.
    pub fn listeners(&self) -> Result<Vec<Listener>> {
        let listeners: Vec<_> = self
            .journals
            .iter()
            .filter_map(|journal| Listener::of(journal).transpose())
            .collect::<Result<_>>()?;
        if let Some(journal) = self.journals.first() {
            ensure!(
                !listeners.is_empty(),
                "hsaprof started it without --paused, so it is recording already, and `hsaprof report {}` shows it. For \
                 windows, {START_PAUSED}",
                journal.parent().unwrap_or(journal).display()
            );
        }
        Ok(listeners)
    }

    /// The pids of all, which must be on this node.
    pub fn pids(&self) -> Result<BTreeSet<u32>> {
        let mut pids = self.unprepared.clone();
        for journal in &self.journals {
            let process = JournalTrace::process(journal)?;
            ensure!(
                process.host == os::uname().host,
                "process {} is on {}. For all nodes of a Slurm job, use `srun --overlap hsaprof attach --stacks`",
                process.pid,
                process.host
            );
            pids.insert(process.pid);
        }
        Ok(pids)
    }
}
