//! What each counter's name means on one architecture: ROCm's definitions, over hsaprof's own.

use super::built_in;
use crate::{formats::text_file, sys::libraries::rocm_folders};
use anyhow::{Context, Result};
use serde::Deserialize;
use serde_json::Value;
use std::{
    collections::BTreeMap,
    env,
    path::{Path, PathBuf},
};

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(
    untagged,
    expecting = "a definition needs a block and an event, or an expression"
)]
pub enum Meaning {
    Derived { expression: String },
    Hardware { block: String, event: u32 },
}

#[derive(Clone)]
pub struct Definition {
    pub description: String,
    pub meaning: Meaning,
}

/// By the counter's name.
pub type Definitions = BTreeMap<String, Definition>;

#[derive(Deserialize)]
struct ListedCounter {
    name: String,
    description: Option<String>,
    definitions: Vec<ListedMeaning>,
}

#[derive(Deserialize)]
struct ListedMeaning {
    architectures: Vec<String>,
    #[serde(flatten)]
    meaning: Meaning,
}

/// Before ROCm 7, a counter is a key of the file, and its architectures are joined by slashes.
#[derive(Deserialize)]
struct KeyedCounter {
    description: Option<String>,
    architectures: BTreeMap<String, Meaning>,
}

impl KeyedCounter {
    fn listed(self, name: String) -> ListedCounter {
        let meaning = |(archs, meaning): (String, Meaning)| ListedMeaning {
            architectures: archs.split('/').map(String::from).collect(),
            meaning,
        };
        ListedCounter {
            name,
            description: self.description,
            definitions: self.architectures.into_iter().map(meaning).collect(),
        }
    }
}

fn read(path: &Path) -> Result<Vec<ListedCounter>> {
    let mut keys: BTreeMap<String, Value> = text_file::read_yaml(path)?;
    if let Some(mut root) = keys.remove("rocprofiler-sdk") {
        let counters = root
            .get_mut("counters")
            .context("it has no key `counters`")?;
        return Ok(serde_json::from_value(counters.take())?);
    }
    let counter = |(name, value): (String, Value)| {
        let counter: KeyedCounter =
            serde_json::from_value(value).with_context(|| format!("its counter {name}"))?;
        Ok(counter.listed(name))
    };
    keys.into_iter()
        .filter(|(name, _)| name != "schema-version")
        .map(counter)
        .collect()
}

fn file_of_node() -> Option<PathBuf> {
    let in_rocm = rocm_folders()
        .chain(["/usr".into()])
        .map(|rocm| rocm.join("share/rocprofiler-sdk"));
    let folders = env::var_os("ROCPROFILER_METRICS_PATH")
        .map(PathBuf::from)
        .into_iter()
        .chain(in_rocm);
    let mut files = folders
        .flat_map(|folder| ["counter_defs.yaml", "config.yaml"].map(|name| folder.join(name)));
    files.find(|file| file.is_file())
}

/// The counters of ROCm's file and of the user's, for all architectures.
#[derive(Default)]
pub struct DefinitionFiles {
    pub of_node: Option<PathBuf>,
    counters: Vec<ListedCounter>,
}

impl DefinitionFiles {
    pub fn read(extra: Option<&Path>) -> Result<Self> {
        let of_node = file_of_node();
        let mut counters = Vec::new();
        for path in of_node.as_deref().into_iter().chain(extra) {
            counters.extend(
                read(path)
                    .with_context(|| format!("cannot read the counters in {}", path.display()))?,
            );
        }
        Ok(Self { of_node, counters })
    }

    /// A later definition takes the place of an earlier one.
    pub fn of_arch(&self, arch: &str) -> Definitions {
        let mut definitions = Definitions::new();
        let mut define = |name: String, description: &str, meaning| {
            definitions.insert(
                name,
                Definition {
                    description: description.into(),
                    meaning,
                },
            );
        };
        for (counter, event) in built_in::of_arch(arch) {
            let name = counter.name;
            define(
                name.into(),
                counter.description,
                Meaning::Hardware {
                    block: counter.block().into(),
                    event,
                },
            );
            if counter.block() == "TCC" {
                define(
                    format!("{name}_sum"),
                    counter.description,
                    Meaning::Derived {
                        expression: format!("reduce({name},sum)"),
                    },
                );
            }
        }
        for counter in &self.counters {
            let is_for_arch =
                |listed: &&ListedMeaning| listed.architectures.iter().any(|known| known == arch);
            if let Some(listed) = counter.definitions.iter().rfind(is_for_arch) {
                define(
                    counter.name.clone(),
                    counter.description.as_deref().unwrap_or_default().trim(),
                    listed.meaning.clone(),
                );
            }
        }
        definitions
    }
}
