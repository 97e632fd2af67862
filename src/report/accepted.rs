//! The file of accepted findings, which is TOML. docs/edits.md describes it.

use super::repository::relative_path;
use crate::{
    analysis::{Summary, acceptance::AcceptedFinding, review::Review},
    formats::text_file,
};
use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};
use std::{collections::BTreeSet, path::Path};

const FORMAT: u32 = 1;
const LARGEST_FILE: u64 = 4 << 20;
const HEAD: &str =
    "# Findings of hsaprof that are known. With `--accept FILE`, they fail no build.\n";

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct AcceptedFile {
    #[serde(default)]
    format: u32,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    accept: Vec<AcceptedFinding>,
}

pub fn read(path: &Path) -> Result<Vec<AcceptedFinding>> {
    let read = || {
        ensure!(
            path.metadata()?.len() <= LARGEST_FILE,
            "it is larger than {} MiB",
            LARGEST_FILE >> 20
        );
        let parsed: AcceptedFile = text_file::parse_toml(&text_file::read(path, LARGEST_FILE)?)?;
        ensure!(
            parsed.format <= FORMAT,
            "it has format {}, which needs a newer hsaprof",
            parsed.format
        );
        Ok(parsed.accept)
    };
    read().with_context(|| format!("cannot read the accepted findings in {}", path.display()))
}

/// A file that accepts every finding of the summary. It keeps the reasons of the entries that were given.
pub fn render(summary: &Summary) -> String {
    let mut entries = BTreeSet::new();
    let review = Review::of(summary);
    for entry in review
        .entries
        .iter()
        .filter(|entry| !entry.worded.finding.kind.is_praise())
    {
        let finding = entry.worded.finding;
        let mut accepted = AcceptedFinding::of(finding);
        let given = summary
            .criteria
            .accepted
            .iter()
            .filter(|given| given.covers(&accepted));
        accepted.reason = given.filter_map(|given| given.reason.clone()).next();
        accepted.file = accepted
            .file
            .map(|file| relative_path(&file).display().to_string());
        // Two directives that are written alike need an entry each.
        let line = accepted
            .fingerprint
            .as_ref()
            .and(finding.place.site())
            .and_then(|site| site.line);
        entries.insert((accepted.file.clone(), line, accepted));
    }
    let file = AcceptedFile {
        format: FORMAT,
        accept: entries
            .into_iter()
            .map(|(_, _, accepted)| accepted)
            .collect(),
    };
    HEAD.to_owned() + &toml::to_string(&file).expect("the entries are plain data")
}
