//! Keeps a table by name bounded under `--summary-only`, since a program may give each of its ranges a name of its own.

use super::fold::Merge;
use rustc_hash::FxHashMap;
use std::cmp::Reverse;

/// The name of the row that stands for all that were folded.
pub const RARE_NAMES: &str = "(rarer names)";

/// A table is folded to half of this size when it passes it. Each name counts with its length and [`ROW_BYTES`].
const MOST_BYTES: usize = 4 << 20;
const ROW_BYTES: usize = 256;

pub fn note() -> String {
    format!(
        "There were too many names for --summary-only, so the rarest were folded together as \"{RARE_NAMES}\". A name that \
         came again after that lacks its earlier calls."
    )
}

/// The size of one table.
#[derive(Default)]
pub struct NameBudget {
    bytes: usize,
}

impl NameBudget {
    /// Call this before a name is added to the table. `frequency` orders the rows, and the greatest are kept.
    pub fn make_room<Row: Merge + Default, Frequency: Ord>(
        &mut self,
        rows: &mut FxHashMap<String, Row>,
        name: &str,
        frequency: impl Fn(&Row) -> Frequency,
    ) {
        if self.bytes > MOST_BYTES {
            let mut folded = rows.remove(RARE_NAMES).unwrap_or_default();
            let mut ranked = Vec::from_iter(rows.drain());
            ranked.sort_by_key(|(_, row)| Reverse(frequency(row)));
            self.bytes = 0;
            for (name, row) in ranked {
                if self.bytes < MOST_BYTES / 2 {
                    self.bytes += name.len() + ROW_BYTES;
                    rows.insert(name, row);
                } else {
                    folded.merge(row);
                }
            }
            rows.insert(RARE_NAMES.into(), folded);
        }
        self.bytes += name.len() + ROW_BYTES;
    }
}
