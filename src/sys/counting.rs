//! Which hardware counters are collected, and of which launches. A journal holds this as JSON, so no name changes.

use super::numbers::Numbers;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;

/// How each of the agent's notes begins that tells why there are no counters.
pub const NOTHING_COUNTED: &str = "Nothing was counted";

/// Every set has this counter if it has room, since the grid tells what its value must be.
pub const WAVES: &str = "SQ_WAVES";

/// One event of one block of a GPU, counted in every unit of that block.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct HardwareCounter {
    pub name: String,
    pub block: String,
    pub event: u32,
    /// 1 or 2 adds a level up over time, every fourth cycle or every cycle. 0 counts the event itself.
    pub accumulation: u32,
}

/// How the values of a counter's units become one.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Reduction {
    Sum,
    Least,
    Greatest,
    Mean,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Operator {
    Add,
    Subtract,
    Multiply,
    Divide,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Formula {
    Number(f64),
    /// One of the GPU's properties, under the driver's name.
    Property(String),
    Counter(HardwareCounter, Reduction),
    Operation(Operator, Box<[Formula; 2]>),
}

/// A counter as the user knows it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct NamedCounter {
    pub name: String,
    pub description: String,
    /// A derived counter's definition, as it was written.
    pub expression: Option<String>,
    pub formula: Formula,
}

/// What is counted on the GPUs of one architecture.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Selection {
    /// A launch is counted with one of these.
    pub sets: Vec<Vec<HardwareCounter>>,
    /// A launch gets each of these that its set gives.
    pub outputs: Vec<NamedCounter>,
}

/// Which launches are counted. What is empty leaves none out.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct LaunchFilter {
    /// Regular expressions, which are searched for in a kernel's name.
    pub include: Option<String>,
    pub exclude: Option<String>,
    pub matches_mangled_names: bool,
    /// Each kernel's launches are numbered from 1.
    pub iterations: Numbers,
    /// Hashes of symbols, from [`hash_of_symbol`].
    pub kernels: Vec<u64>,
}

pub fn hash_of_symbol(symbol: &str) -> u64 {
    let symbol = symbol.strip_suffix(".kd").unwrap_or(symbol);
    twox_hash::XxHash3_64::oneshot(symbol.as_bytes())
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Counting {
    /// What aqlprofile is loaded as.
    pub library: String,
    /// By architecture.
    pub selections: BTreeMap<String, Selection>,
    /// Whether only the first few launches of each kernel are counted, with one set after the other.
    pub takes_turns: bool,
    /// How often the command has run before. The turns begin with the set of this index.
    pub pass: u32,
    pub filter: LaunchFilter,
    /// How long after a kernel's submission another launch still waits for its end.
    pub timeout_ns: u64,
}
