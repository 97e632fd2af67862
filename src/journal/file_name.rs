//! A journal is named `HOST-PID-TIME.hsaj`. The time tells apart the programs that `exec` runs under one pid.

use std::path::Path;

pub const EXTENSION: &str = "hsaj";

fn escape_host(host: &str) -> String {
    host.replace('/', "_")
}

/// What the names of all of one process's journals start with.
pub fn prefix(host: &str, pid: u32) -> String {
    format!("{}-{pid}-", escape_host(host))
}

pub fn new(host: &str, pid: u32, time: u64) -> String {
    format!("{}{time:x}.{EXTENSION}", prefix(host, pid))
}

/// Whether the path is that of a journal which was written on this host.
pub fn is_of_host(path: &Path, host: &str) -> bool {
    let stem = path.file_stem().unwrap_or_default().to_string_lossy();
    let named_host = stem.rsplitn(3, '-').nth(2);
    path.extension().is_some_and(|found| found == EXTENSION)
        && named_host == Some(&escape_host(host))
}
