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
    Joules(f64),
    /// A number that people see rounded, and with its unit.
    Quantity(f64, &'static str),
    /// A count that may be huge.
    Amount(f64),
    /// Operations a second.
    FlopRate(f64),
    Decimal(f64),
    /// A part of one.
    Fraction(f64),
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
            Self::Joules(joules) => units::energy(joules),
            Self::Quantity(number, unit) => {
                format!("{} {unit}", units::count(number.round() as u64))
            }
            Self::Fraction(fraction) => units::share(fraction),
            Self::Amount(count) => units::amount(count),
            Self::FlopRate(rate) => units::flop_rate(rate),
            Self::Decimal(number) => units::decimal(number),
            Self::Text(ref text) => text.clone(),
        }
    }

    pub fn json(&self) -> Value {
        match *self {
            Self::Unknown => Value::Null,
            Self::Time(number) | Self::Bytes(number) | Self::Count(number) => json!(number),
            Self::FineTime(number)
            | Self::Joules(number)
            | Self::Amount(number)
            | Self::FlopRate(number)
            | Self::Decimal(number)
            | Self::Quantity(number, _)
            | Self::Fraction(number) => json!(number),
            Self::Share { part, whole } => json!(part as f64 / whole as f64),
            Self::Rate(bytes_per_second) => json!(bytes_per_second as u64),
            Self::Text(ref text) => json!(text),
        }
    }
}
