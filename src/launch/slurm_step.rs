//! The hsaprofs that one `srun` has started on the nodes of a job. The first gathers what the others have found, through
//! a folder that all nodes see.

use crate::sys::job;
use anyhow::{Context, Result};
use std::{
    env, fs,
    io::Write,
    path::{Path, PathBuf},
    time::{Duration, Instant},
};

/// How long the first node waits for one more of the others. docs/attaching.md states the time.
const PATIENCE: Duration = Duration::from_secs(60);
const POLL_PERIOD: Duration = Duration::from_millis(100);

pub struct SlurmStep {
    node: u32,
    node_count: u32,
    /// Whether this is the first task on its node. Any further ones have nothing to do.
    pub leads_node: bool,
    folder: PathBuf,
}

fn number(variable: &str) -> Option<u32> {
    env::var(variable).ok()?.parse().ok()
}

impl SlurmStep {
    /// `None` unless `srun` has started this process.
    pub fn of_this_process(shared_folder: &Path) -> Option<Self> {
        job::rank()?;
        let name = format!(
            ".hsaprof-attach-{}.{}",
            number("SLURM_JOB_ID")?,
            number("SLURM_STEP_ID")?
        );
        Some(Self {
            node: number("SLURM_NODEID")?,
            node_count: number("SLURM_STEP_NUM_NODES")?,
            leads_node: number("SLURM_LOCALID")? == 0,
            folder: shared_folder.join(name),
        })
    }

    pub fn is_first_node(&self) -> bool {
        self.node == 0
    }

    pub fn has_other_nodes(&self) -> bool {
        self.node_count > 1
    }

    fn part_of(&self, node: u32) -> PathBuf {
        self.folder.join(node.to_string())
    }

    /// Leaves this node's part for the first node.
    pub fn hand_in(&self, part: &[u8]) -> Result<()> {
        let write = || {
            fs::create_dir_all(&self.folder)?;
            let mut draft = tempfile::NamedTempFile::new_in(&self.folder)?;
            draft.write_all(part)?;
            draft.persist(self.part_of(self.node))?;
            anyhow::Ok(())
        };
        write().with_context(|| {
            format!(
                "cannot write to {}. Name a shared folder with -d",
                self.folder.display()
            )
        })
    }

    /// Gives each other node's part to `take`. Returns the numbers of the nodes that gave none in time.
    pub fn gather(&self, mut take: impl FnMut(&[u8]) -> Result<()>) -> Result<Vec<u32>> {
        let mut missing = Vec::new();
        let mut last_arrival = Instant::now();
        for node in 1..self.node_count {
            let path = self.part_of(node);
            while !path.exists() && last_arrival.elapsed() < PATIENCE {
                std::thread::sleep(POLL_PERIOD);
            }
            let Ok(part) = fs::read(&path) else {
                missing.push(node);
                continue;
            };
            last_arrival = Instant::now();
            take(&part).with_context(|| format!("cannot read {}", path.display()))?;
            _ = fs::remove_file(path);
        }
        _ = fs::remove_dir(&self.folder);
        Ok(missing)
    }
}
