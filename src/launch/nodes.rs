//! Brings the agent to the other nodes of a job, when one hsaprof runs its launcher.

use super::agent_file;
use crate::sys::job;
use anyhow::{Context, Result};
use std::{
    env,
    ffi::{OsStr, OsString},
    fs,
    path::{Path, PathBuf},
    process::Command,
};

const LAUNCHERS: [&str; 9] = [
    "mpirun", "mpiexec", "orterun", "prterun", "oshrun", "srun", "aprun", "jsrun", "flux",
];
/// Open MPI takes `-x` options from the files that this lists. Unlike `mca_base_env_list`, it goes with the user's `-x`.
const OPEN_MPI_FILES: &str = "OMPI_MCA_mca_base_envar_file_prefix";

/// Whether the command may start processes on other nodes: it names a launcher, or it is a script that does.
pub fn may_spread(command: &[OsString]) -> bool {
    let names_launcher = |text: &str| {
        text.split(|c: char| !(c.is_alphanumeric() || "_-".contains(c)))
            .any(|word| LAUNCHERS.contains(&word))
    };
    let script = |word: &OsString| {
        let is_small = fs::metadata(word).is_ok_and(|file| file.is_file() && file.len() < 1 << 18);
        is_small.then(|| fs::read_to_string(word).ok()).flatten()
    };
    let is_launching = |word: &OsString| {
        names_launcher(&word.to_string_lossy())
            || script(word).is_some_and(|text| names_launcher(&text))
    };
    let nodes = env::var("SLURM_JOB_NUM_NODES")
        .ok()
        .and_then(|nodes| nodes.parse().ok())
        .unwrap_or(1u32);
    job::rank().is_none() && (nodes > 1 || command.iter().take(8).any(is_launching))
}

/// A folder among the results that holds the agent for as long as the job runs.
pub struct Outpost {
    folder: tempfile::TempDir,
    pub agent: PathBuf,
}

impl Outpost {
    pub fn new(results: &Path) -> Result<Self> {
        let folder = tempfile::Builder::new()
            .prefix(".hsaprof-agent-")
            .tempdir_in(fs::canonicalize(results)?)?;
        Ok(Self {
            agent: agent_file::unpack_under(folder.path())?,
            folder,
        })
    }

    /// Slurm, MPICH, PALS and Flux pass the whole environment on. Open MPI passes only what it is told to.
    pub fn forward_variables(&self, command: &mut Command) -> Result<()> {
        let path = self.folder.path().join("open-mpi.conf");
        let names = command.get_envs().map(|(name, _)| name);
        let options: String = names
            .map(|name| format!("-x {}\n", name.display()))
            .collect();
        fs::write(&path, options).with_context(|| format!("cannot write {}", path.display()))?;
        let files: Vec<_> = env::var_os(OPEN_MPI_FILES)
            .into_iter()
            .chain([path.into()])
            .collect();
        command.env(OPEN_MPI_FILES, files.join(OsStr::new(",")));
        Ok(())
    }
}
