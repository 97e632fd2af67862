//! The item of a `map`, `to` or `from` clause that a data operation serves.

use crate::journal::map_type::{ALWAYS, FROM, IMPLICIT, TO};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Clause {
    /// The item's index in its site's variables.
    pub item: u16,
    /// The low bits of the compiler's map type.
    pub map_type: u16,
}

impl Clause {
    /// The clause without the flags that say nothing of its copies, in which the two ends of a region may differ.
    pub fn essence(self) -> Self {
        Self {
            map_type: self.map_type & (TO | FROM | ALWAYS | IMPLICIT) as u16,
            ..self
        }
    }

    fn has(self, flag: u64) -> bool {
        u64::from(self.map_type) & flag != 0
    }

    pub fn copies_to(self) -> bool {
        self.has(TO)
    }

    pub fn copies_from(self) -> bool {
        self.has(FROM)
    }

    pub fn is_always(self) -> bool {
        self.has(ALWAYS)
    }

    /// Whether the compiler mapped the item because the region uses it, and the user wrote no clause.
    pub fn is_implicit(self) -> bool {
        self.has(IMPLICIT)
    }
}
