//! A stored summary: a magic, a version, a checksum, then MessagePack with named fields.
//!
//! In a database it is a cache, and one of another version is worked out again. In a file of its own it is all that is
//! left of a rank, so a version only adds fields that have a default, and kinds of finding.

use super::{draft::Draft, run_name::with_ending};
use crate::analysis::Summary;
use anyhow::{Context, Result, ensure};
use std::{
    fs,
    io::Write,
    path::{Path, PathBuf},
};
use twox_hash::XxHash3_64;

pub const EXTENSION: &str = "hsas";
pub const MAGIC: &[u8; 8] = b"HSAPROFS";
/// Raise it too when the analysis gives other results, so that caches are renewed.
const VERSION: u64 = 3;

pub fn encode(summary: &Summary) -> Vec<u8> {
    let body = rmp_serde::to_vec_named(summary).expect("a summary is plain data");
    [
        MAGIC,
        &VERSION.to_le_bytes(),
        &XxHash3_64::oneshot(&body).to_le_bytes(),
        &body[..],
    ]
    .concat()
}

/// Returns the file's version and its summary.
pub fn decode(bytes: &[u8]) -> Result<(u64, Summary)> {
    let (head, body) = bytes.split_first_chunk::<24>().context("it is cut off")?;
    let [magic, version, checksum]: [u64; 3] = bytemuck::pod_read_unaligned(head);
    ensure!(
        magic.to_le_bytes() == *MAGIC,
        "it is not an hsaprof summary"
    );
    ensure!(
        version <= VERSION,
        "it is a summary of version {version}, which needs a newer hsaprof"
    );
    ensure!(
        checksum == XxHash3_64::oneshot(body),
        "it is cut off or damaged"
    );
    Ok((version, rmp_serde::from_slice(body)?))
}

pub fn from_cache(bytes: &[u8]) -> Option<Summary> {
    decode(bytes)
        .ok()
        .filter(|(version, _)| *version == VERSION)
        .map(|(_, summary)| summary)
}

pub fn read(path: &Path) -> Result<Summary> {
    let read = || decode(&fs::read(path)?);
    Ok(read()
        .with_context(|| format!("cannot read {}", path.display()))?
        .1)
}

pub fn write(summary: &Summary, name: &Path) -> Result<PathBuf> {
    let mut draft = Draft::new(&with_ending(name, format!("_results.{EXTENSION}")))?;
    draft
        .write_all(&encode(summary))
        .with_context(|| draft.failure())?;
    draft.publish()
}
