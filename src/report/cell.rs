//! One typed value of a table.

use crate::units;
use serde_json::{Value, json};

pub enum Cell {
    Unknown,
    /// Nanoseconds.
    Time(u64),
    /// Nanoseconds, where a fraction of one matters.
    FineTime(f64),
    Bytes(u64),
    Count(u64),
    Share {
        part: u64,
        whole: u64,
    },
    /// Bytes a second.
    Rate(f64),
    /// A name or a source location. It may hold any character, and each format escapes it.
    Text(String),
}

impl Cell {
    pub fn text(&self) -> String {
        match *self {
            Self::Unknown => "-".into(),
            Self::Time(ns) => units::time(ns),
            Self::FineTime(ns) => units::fine_time(ns),
            Self::Bytes(bytes) => units::bytes(bytes),
            Self::Count(count) => units::count(count),
            Self::Share { part, whole } => units::percent(part, whole),
            Self::Rate(bytes_per_second) => units::rate(bytes_per_second),
            Self::Text(ref text) => text.clone(),
        }
    }

    pub fn json(&self) -> Value {
        match *self {
            Self::Unknown => Value::Null,
            Self::Time(number) | Self::Bytes(number) | Self::Count(number) => json!(number),
            Self::FineTime(ns) => json!(ns),
            Self::Share { part, whole } => json!(part as f64 / whole as f64),
            Self::Rate(bytes_per_second) => json!(bytes_per_second as u64),
            Self::Text(ref text) => json!(text),
        }
    }
}
