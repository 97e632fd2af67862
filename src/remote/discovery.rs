//! Finds the processes that run on ROCr: those under a launcher, and those of a Slurm job.

use super::{process::is_alive, rocr};
use crate::sys::os;
use procfs::process::{MMapPath, Process, all_processes};
use std::{collections::BTreeMap, env, ffi::OsStr};

/// The descendants of a process that have not ended.
pub fn descendants(ancestor: u32) -> Vec<u32> {
    let mut children = BTreeMap::<u32, Vec<u32>>::new();
    let states = all_processes()
        .into_iter()
        .flatten()
        .filter_map(|process| process.ok()?.stat().ok());
    for process in states.filter(is_alive) {
        children
            .entry(process.ppid as u32)
            .or_default()
            .push(process.pid as u32);
    }
    let mut found = Vec::new();
    let mut parents = vec![ancestor];
    while let Some(parent) = parents.pop() {
        let own = children.remove(&parent).unwrap_or_default();
        found.extend(&own);
        parents.extend(own);
    }
    found
}

/// `None` if the process's mappings cannot be read.
pub fn has_rocr(pid: u32) -> Option<bool> {
    let mappings = Process::new(pid as i32).ok()?.maps().ok()?;
    let is_rocr = |path: &MMapPath| matches!(path, MMapPath::Path(path) if rocr::is_its_file(path));
    Some(mappings.iter().any(|mapping| is_rocr(&mapping.pathname)))
}

/// The user's processes on this node that run on ROCr, and that belong to the same Slurm job as hsaprof.
pub fn ranks_of_slurm_job() -> Vec<u32> {
    let is_of_job = |process: &Process| {
        let variables = process.environ().unwrap_or_default();
        ["SLURM_JOB_ID", "SLURMD_NODENAME"]
            .iter()
            .all(|name| variables.get(OsStr::new(name)) == env::var_os(name).as_ref())
    };
    let processes = all_processes().into_iter().flatten().flatten();
    processes
        .filter(|process| process.uid().is_ok_and(|user| user == os::user()) && is_of_job(process))
        .map(|process| process.pid as u32)
        .filter(|pid| has_rocr(*pid) == Some(true))
        .collect()
}
