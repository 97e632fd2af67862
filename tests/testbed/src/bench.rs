//! What the benchmarks share.

use crate::children_of;
use std::{
    fs,
    os::unix::process::CommandExt,
    process::{Command, Stdio},
};

/// The lower quartile, the median and the upper quartile.
pub fn quartiles(mut values: Vec<f64>) -> [f64; 3] {
    values.sort_by(f64::total_cmp);
    [1, 2, 3].map(|quarter| values[values.len() * quarter / 4])
}

/// The parts that the arguments name. With none, all.
pub fn chosen_parts<'a, T>(parts: &'a [(&str, T)]) -> impl Iterator<Item = &'a T> {
    let chosen: Vec<_> = std::env::args()
        .skip(1)
        .filter(|word| !word.starts_with('-'))
        .collect();
    parts
        .iter()
        .filter(move |(name, _)| chosen.is_empty() || chosen.iter().any(|word| word == name))
        .map(|(_, part)| part)
}

/// The peak resident memory of one process, without its children, in KiB. It is read as the process exits.
fn peak_kib(pid: u32) -> Option<f64> {
    let status = fs::read_to_string(format!("/proc/{pid}/status")).ok()?;
    status
        .lines()
        .find_map(|line| line.strip_prefix("VmHWM:"))?
        .trim_end_matches("kB")
        .trim()
        .parse()
        .ok()
}

/// The peaks of a command and of its child, sampled until it ends.
pub fn peaks_kib(mut command: Command) -> [f64; 2] {
    let mut child = command
        .process_group(0)
        .stdout(Stdio::null())
        .stderr(Stdio::null())
        .spawn()
        .expect("it starts");
    let pid = child.id();
    let mut peaks = [0.0; 2];
    while child
        .try_wait()
        .expect("it is our child")
        .inspect(|status| assert!(status.success()))
        .is_none()
    {
        let inner = children_of(pid).first().copied();
        for (peak, pid) in peaks.iter_mut().zip([Some(pid), inner]) {
            *peak = pid.and_then(peak_kib).unwrap_or(0.0).max(*peak);
        }
        std::thread::sleep(std::time::Duration::from_millis(5));
    }
    peaks
}

/// The executable of an earlier release that a benchmark is held against, if `HSAPROF_EARLIER_RELEASE` names one.
pub fn earlier_release() -> Option<std::path::PathBuf> {
    let path = std::env::var_os("HSAPROF_EARLIER_RELEASE");
    if path.is_none() {
        crate::skipped(
            "the comparison with an earlier release",
            "HSAPROF_EARLIER_RELEASE names none",
        );
    }
    path.map(Into::into)
}
