//! What `hsaprof accept` adds to a history: from which result on a case is judged, and why.

use super::text_file;
use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};
use std::path::Path;

const FORMAT: u64 = 1;
const LARGEST_FILE: u64 = 1 << 20;
/// The file's name ends in this. It is no result's, so older releases pass the file over.
pub const ENDING: &str = ".accepted.toml";

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct NewLevel {
    format: u64,
    /// The case's name, if it has one.
    pub name: Option<String>,
    /// When the first and the last of the accepted results were created.
    pub first_result: String,
    pub last_result: String,
    pub reason: String,
}

impl NewLevel {
    pub fn new(
        name: Option<String>,
        [first_result, last_result]: [String; 2],
        reason: String,
    ) -> Self {
        Self {
            format: FORMAT,
            name,
            first_result,
            last_result,
            reason,
        }
    }

    pub fn text(&self) -> String {
        toml::to_string(self).expect("it is plain data")
    }

    pub fn read(path: &Path) -> Result<Self> {
        let read = || {
            ensure!(
                path.metadata()?.len() <= LARGEST_FILE,
                "it is larger than 1 MiB"
            );
            let level: Self = text_file::parse_toml(&text_file::read(path, LARGEST_FILE)?)?;
            ensure!(
                level.format <= FORMAT,
                "it has format {}, which needs a newer hsaprof",
                level.format
            );
            Ok(level)
        };
        read().with_context(|| format!("cannot read {}", path.display()))
    }
}
