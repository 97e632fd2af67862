//! The user's right to look into a process, and that process's memory.

use crate::sys::os;
use anyhow::{Context, Result, bail, ensure};
use bytemuck::Pod;
use procfs::process::{Process, Stat};
use std::{
    fs::{self, File},
    io::ErrorKind,
    os::unix::fs::FileExt,
    path::{Path, PathBuf},
};

pub const PAGE_BYTES: u64 = 4096;
/// The remedy that holds for every refusal.
pub const START_PAUSED: &str = "start the program as `hsaprof --paused -- ./app`, and then attach";
pub const YAMA_SETTING: &str = "kernel.yama.ptrace_scope";

pub struct Target {
    pub process: Process,
    /// This stays bound to the program that ran when it was opened, so nothing can be read after an `exec`.
    memory: File,
}

fn has_ended(thread: &Stat) -> bool {
    "ZX".contains(thread.state)
}

/// A process lives on after its first thread has ended, for as long as it has others.
pub fn is_alive(process: &Stat) -> bool {
    !has_ended(process) || process.num_threads > 1
}

/// One of the user's own processes.
pub fn own_process(pid: u32) -> Result<Process> {
    let found = Process::new(pid as i32).and_then(|process| Ok((process.status()?, process)));
    let (status, process) = found
        .ok()
        .with_context(|| format!("there is no process {pid} on this node"))?;
    ensure!(
        [status.ruid, status.euid] == [os::user(); 2],
        "process {pid} is another user's. Run hsaprof as that user"
    );
    ensure!(
        status.tgid == process.pid,
        "{pid} is a thread of process {0}. Attach to {0}",
        status.tgid
    );
    Ok(process)
}

/// Why the kernel keeps a user from a process of their own, given Yama's setting.
fn describe_denial(yama_scope: Option<u32>) -> String {
    match yama_scope {
        Some(1) => format!(
            "{YAMA_SETTING} is 1, which lets only a process's ancestors trace it. Have an administrator set that to \
             0, or have the program call prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY), or {START_PAUSED}"
        ),
        Some(scope @ 2..) => {
            format!(
                "{YAMA_SETTING} is {scope}, which lets no user trace a process. Instead, {START_PAUSED}"
            )
        }
        _ => format!(
            "the kernel does not let you trace it, as when it has changed its ids or has turned core dumps off. \
             Instead, {START_PAUSED}"
        ),
    }
}

impl Target {
    /// Opening a process's memory takes the same right as tracing it, and the process notices nothing.
    pub fn open(pid: u32) -> Result<Self> {
        let process = own_process(pid)?;
        match File::open(format!("/proc/{pid}/mem")) {
            Ok(memory) => Ok(Self { process, memory }),
            Err(error) if error.kind() == ErrorKind::PermissionDenied => {
                let scope = fs::read_to_string("/proc/sys/kernel/yama/ptrace_scope");
                let scope = scope.ok().and_then(|text| text.trim().parse().ok());
                bail!(describe_denial(scope))
            }
            Err(error) => Err(error).context("its memory cannot be read"),
        }
    }

    pub fn pid(&self) -> u32 {
        self.process.pid as u32
    }

    /// A file of the process's folder in /proc.
    pub fn entry(&self, name: &str) -> PathBuf {
        format!("/proc/{}/{name}", self.pid()).into()
    }

    /// Where hsaprof finds what the process knows by this absolute path.
    pub fn path_from_outside(&self, path: &Path) -> PathBuf {
        self.entry("root")
            .join(path.strip_prefix("/").unwrap_or(path))
    }

    pub fn is_running(&self) -> bool {
        self.process.stat().is_ok_and(|stat| is_alive(&stat))
    }

    /// The threads that have not ended.
    pub fn threads(&self) -> Vec<Stat> {
        let tasks = self.process.tasks().into_iter().flatten();
        let threads = tasks.filter_map(|task| task.ok()?.stat().ok());
        threads.filter(|thread| !has_ended(thread)).collect()
    }

    /// Names the process that traces this one, if any does.
    pub fn debugger(&self) -> Option<String> {
        let tracer = self.process.status().ok()?.tracerpid;
        let name = Process::new(tracer).ok()?.stat().ok()?.comm;
        Some(format!("{name} (process {tracer})"))
    }

    /// Up to `most` bytes, as far as they are mapped.
    pub fn bytes(&self, address: u64, most: usize) -> Vec<u8> {
        let mut bytes = vec![0; most];
        let count = self.memory.read_at(&mut bytes, address).unwrap_or(0);
        bytes.truncate(count);
        bytes
    }

    pub fn value<T: Pod>(&self, address: u64) -> Option<T> {
        let mut value = T::zeroed();
        self.memory
            .read_exact_at(bytemuck::bytes_of_mut(&mut value), address)
            .ok()?;
        Some(value)
    }

    /// A C string of up to a page.
    pub fn text(&self, address: u64) -> String {
        String::from_utf8_lossy(os::until_nul(&self.bytes(address, PAGE_BYTES as usize)))
            .into_owned()
    }
}

#[cfg(test)]
mod tests {
    use super::describe_denial;

    #[test]
    fn a_denial_names_only_the_remedies_that_work_under_its_setting() {
        let remedies = |scope| {
            let text = describe_denial(scope);
            ["ptrace_scope", "PR_SET_PTRACER", "--paused"].map(|remedy| text.contains(remedy))
        };
        assert_eq!(remedies(Some(1)), [true, true, true]);
        assert_eq!(remedies(Some(3)), [true, false, true]);
        assert_eq!(remedies(Some(0)), [false, false, true]);
        assert_eq!(remedies(None), [false, false, true]);
    }
}
