//! How much of a summary a report shows.

use crate::{analysis::grouping::GroupBy, units};

/// This many notes are shown, however few rows are asked for.
const FEWEST_NOTES: usize = 10;

#[derive(Clone, Copy)]
pub struct Layout {
    /// The most rows of a table. Zero means all of them, with names in full.
    pub top: usize,
    pub group_by: GroupBy,
}

impl Layout {
    pub const COMPLETE: Self = Self {
        top: 0,
        group_by: GroupBy::Site,
    };

    pub fn is_complete(self) -> bool {
        self.top == 0
    }

    pub fn most_rows(self) -> usize {
        if self.is_complete() {
            usize::MAX
        } else {
            self.top
        }
    }

    pub fn most_notes(self) -> usize {
        self.most_rows().max(FEWEST_NOTES)
    }
}

/// The line under a list that was cut short, or nothing.
pub fn more(total: usize, shown: usize) -> String {
    if total > shown {
        format!(
            "... and {} more (--top 0 shows all)\n",
            units::count((total - shown) as u64)
        )
    } else {
        String::new()
    }
}
