//! rocprofv3's input files. Each job of one is a run of the command, with counters and options of its own.

use crate::formats::text_file;
use anyhow::{Context, Result, bail, ensure};
use serde::Deserialize;
use serde_json::{Map, Value};
use std::path::Path;

#[derive(Debug, PartialEq)]
pub struct Job {
    /// Each option's long name, and its values.
    pub options: Vec<(String, Vec<String>)>,
}

pub struct InputFile {
    pub jobs: Vec<Job>,
    /// What the folder of each job's results is called, before its number.
    pub folder_prefix: &'static str,
}

#[derive(Deserialize)]
struct Jobs {
    jobs: Vec<Map<String, Value>>,
}

fn words(value: &Value) -> Vec<String> {
    match value {
        Value::Null => Vec::new(),
        Value::String(text) => vec![text.clone()],
        Value::Array(values) => values.iter().flat_map(words).collect(),
        other => vec![other.to_string()],
    }
}

/// rocprof 1's files have three further kinds of line, which rocprofv3 passes over in silence.
fn parse_text(text: &str) -> Result<Vec<Job>> {
    let mut jobs = Vec::new();
    for (index, line) in text.replace("\r\n", "\n").split(['\n', '\r']).enumerate() {
        let line = line.split('#').next().unwrap_or_default().trim();
        let (key, rest) = line.split_once(':').unwrap_or((line, ""));
        let number = index + 1;
        match (&*key.trim().to_lowercase(), rest.trim()) {
            ("" | "range" | "gpu" | "kernel", "") => {}
            ("pmc", "") => bail!("line {number} names no counter"),
            ("pmc", names) => jobs.push(Job {
                options: vec![("pmc".into(), vec![names.into()])],
            }),
            ("range", _) => {
                bail!("line {number} is rocprof 1's. Use --kernel-iteration-range in its place")
            }
            ("gpu", _) => bail!("line {number} is rocprof 1's. Use --devices in its place"),
            ("kernel", _) => {
                bail!("line {number} is rocprof 1's. Use --kernel-include-regex in its place")
            }
            _ => bail!("line {number} does not start with `pmc:`"),
        }
    }
    Ok(jobs)
}

impl InputFile {
    pub fn read(path: &Path) -> Result<Self> {
        let read = || {
            let extension = path.extension().unwrap_or_default().to_ascii_lowercase();
            let file = if ["json", "yaml", "yml"]
                .iter()
                .any(|known| extension == *known)
            {
                let option =
                    |(key, value): (&String, &Value)| (key.replace('_', "-"), words(value));
                let job = |keys: &Map<String, Value>| Job {
                    options: keys.iter().map(option).collect(),
                };
                let jobs = text_file::read_yaml::<Jobs>(path)?
                    .jobs
                    .iter()
                    .map(job)
                    .collect();
                Self {
                    jobs,
                    folder_prefix: "pass_",
                }
            } else {
                Self {
                    jobs: parse_text(&text_file::read_whole(path)?)?,
                    folder_prefix: "pmc_",
                }
            };
            ensure!(
                !file.jobs.is_empty(),
                "it has no job, and no line such as `pmc: SQ_WAVES`"
            );
            Ok(file)
        };
        read().with_context(|| format!("cannot read {}", path.display()))
    }
}
