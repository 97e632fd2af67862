//! Phrases that several rules use.

use super::variable_costs::Sum;
use crate::units;

/// Such as `once` or `1,000 times`.
pub fn times(count: u64) -> String {
    match count {
        1 => "once".into(),
        2 => "twice".into(),
        _ => format!("{} times", units::count(count)),
    }
}

/// Such as `1,000 times (7.81 GiB)`.
pub fn how_much(sum: Sum) -> String {
    format!("{} ({})", times(sum.count), units::bytes(sum.bytes))
}
