//! A stored summary: a magic, a version, a checksum, then its fields.
//!
//! In a file of its own it is all that is left of a rank. So it is MessagePack whose fields have names, and a version
//! only adds fields that have a default, and kinds of finding.
//!
//! In a database it is a cache. That is postcard, which has neither names nor types, and is quick to read. Its version
//! is a hash of hsaprof's source, so any other build works the summary out from the events, with its own analyses.

use super::{draft::Draft, run_name::with_ending};
use crate::analysis::Summary;
use anyhow::{Context, Result, ensure};
use bytemuck::{Pod, Zeroable};
use rmp_serde::{Deserializer, Serializer};
use serde::{Deserialize, Serialize};
use std::{
    fs,
    io::Write,
    path::{Path, PathBuf},
};
use twox_hash::XxHash3_64;

pub const EXTENSION: &str = "hsas";
pub const MAGIC: &[u8; 8] = b"HSAPROFS";
const VERSION: u64 = 3;
const CACHE_MAGIC: &[u8; 8] = b"HSAPROFC";
const CACHE_VERSION: u64 = match u64::from_str_radix(env!("SOURCE_HASH"), 16) {
    Ok(hash) => hash,
    Err(_) => panic!("build.rs gives the hash in hexadecimal"),
};

#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
struct Header {
    magic: [u8; 8],
    version: u64,
    checksum: u64,
}

impl Header {
    fn of(magic: &[u8; 8], version: u64, body: &[u8]) -> Self {
        Self {
            magic: *magic,
            version,
            checksum: XxHash3_64::oneshot(body),
        }
    }

    fn before(self, body: &[u8]) -> Vec<u8> {
        [bytemuck::bytes_of(&self), body].concat()
    }
}

pub fn encode(summary: &Summary) -> Vec<u8> {
    let mut body = Vec::new();
    let mut out = Serializer::new(&mut body)
        .with_struct_map()
        .with_human_readable();
    summary
        .serialize(&mut out)
        .expect("a summary is plain data");
    Header::of(MAGIC, VERSION, &body).before(&body)
}

pub fn decode(bytes: &[u8]) -> Result<Summary> {
    let (header, body) = bytes
        .split_at_checked(size_of::<Header>())
        .context("it is cut off")?;
    let Header {
        magic,
        version,
        checksum,
    } = bytemuck::pod_read_unaligned(header);
    ensure!(magic == *MAGIC, "it is not an hsaprof summary");
    ensure!(
        version <= VERSION,
        "it is a summary of version {version}, which needs a newer hsaprof"
    );
    ensure!(
        checksum == XxHash3_64::oneshot(body),
        "it is cut off or damaged"
    );
    let mut input = Deserializer::from_read_ref(body).with_human_readable();
    Ok(Summary::deserialize(&mut input)?)
}

pub fn to_cache(summary: &Summary) -> Vec<u8> {
    let body = postcard::to_allocvec(summary).expect("a summary is plain data");
    let cache = Header::of(CACHE_MAGIC, CACHE_VERSION, &body).before(&body);
    // A cache that cannot be read would only make reports slow, which no test sees.
    debug_assert!(
        from_cache(&cache).is_some(),
        "a field needs its name or its type"
    );
    cache
}

/// `None` for a cache that is damaged, or another build's.
pub fn from_cache(bytes: &[u8]) -> Option<Summary> {
    let (header, body) = bytes.split_at_checked(size_of::<Header>())?;
    let expected = Header::of(CACHE_MAGIC, CACHE_VERSION, body);
    (header == bytemuck::bytes_of(&expected)).then(|| postcard::from_bytes(body).ok())?
}

pub fn read(path: &Path) -> Result<Summary> {
    let read = || decode(&fs::read(path)?);
    read().with_context(|| format!("cannot read {}", path.display()))
}

pub fn write(summary: &Summary, name: &Path) -> Result<PathBuf> {
    let mut draft = Draft::new(&with_ending(name, format!("_results.{EXTENSION}")))?;
    draft
        .write_all(&encode(summary))
        .with_context(|| draft.failure())?;
    draft.publish()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_cache_holds_only_while_it_is_whole_and_this_builds() {
        let summary = Summary {
            untimed: 7,
            ..Summary::default()
        };
        let cache = to_cache(&summary);
        assert_eq!(from_cache(&cache).unwrap().untimed, 7);
        assert!(from_cache(&encode(&summary)).is_none());
        for position in 0..cache.len() {
            let mut changed = cache.clone();
            changed[position] ^= 1;
            assert!(from_cache(&changed).is_none(), "{position}");
            assert!(from_cache(&cache[..position]).is_none(), "{position}");
        }
    }
}
