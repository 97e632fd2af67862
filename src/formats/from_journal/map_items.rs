//! Works out what each item in a construct's map list is. Compilers build the list in three ways:
//!
//! | Compiler | What a pointer points to | The pointer |
//! | --- | --- | --- |
//! | clang to 21, flang to 22 | An item with `PTR_AND_OBJ`, whose base is the pointer's address | No item of its own |
//! | clang from 22 | A plain item | An `ATTACH` item of 8 bytes |
//! | flang from 23 | A plain item | An `ATTACH` item of the descriptor's size |
//!
//! A Fortran descriptor starts with the pointer. Flang maps it as up to four overlapping items.

use crate::journal::{
    map_type::{ATTACH, FROM, KNOWN, LITERAL, MEMBER_OF, NON_CONTIG, PTR_AND_OBJ, TO},
    record::{self, TextId},
};
use rustc_hash::{FxHashMap, FxHashSet};
use std::collections::BTreeMap;

const POINTER_BYTES: u64 = 8;
/// A descriptor has a header, then the bounds of each dimension, and for a derived type an addendum.
pub const DESCRIPTOR_HEADER_BYTES: u64 = 24;
pub const DIMENSION_BYTES: u64 = 24;
const LARGEST_DESCRIPTOR_BYTES: u64 = DESCRIPTOR_HEADER_BYTES + 15 * DIMENSION_BYTES + 16;

#[derive(Clone, Copy, Debug, Default)]
pub struct MapItem {
    /// The item's place in the construct's list, from 1. Zero for a part that a `declare mapper` function added.
    pub position: u32,
    pub base: u64,
    pub address: u64,
    pub bytes: u64,
    pub map_type: u64,
    pub name: TextId,
    pub has_mapper: bool,
}

impl From<&record::MapItem> for MapItem {
    fn from(
        &record::MapItem {
            position,
            base,
            address,
            bytes,
            map_type,
            name,
            has_mapper,
            ..
        }: &record::MapItem,
    ) -> Self {
        Self {
            position,
            base,
            address,
            bytes,
            map_type,
            name,
            has_mapper: has_mapper != 0,
        }
    }
}

impl From<&record::SiteItem> for MapItem {
    fn from(
        &record::SiteItem {
            position,
            base,
            address,
            bytes,
            map_type,
            name,
            ..
        }: &record::SiteItem,
    ) -> Self {
        Self {
            position,
            base,
            address,
            bytes,
            map_type,
            name,
            has_mapper: false,
        }
    }
}

impl MapItem {
    pub fn has(&self, flags: u64) -> bool {
        self.map_type & flags != 0
    }

    /// Whether the item stands for host memory that may be allocated or copied.
    pub fn is_storage(&self) -> bool {
        !self.has(ATTACH | LITERAL)
    }

    pub fn holds(&self, address: u64) -> bool {
        self.is_storage() && address.wrapping_sub(self.address) < self.bytes
    }
}

/// Something in a map list whose meaning is not known.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Oddity {
    Flags(u64),
    PointerBytes(u64),
}

impl Oddity {
    fn of(item: &MapItem, is_fortran: bool) -> Option<Self> {
        if item.has(!KNOWN) {
            return Some(Self::Flags(item.map_type & !KNOWN));
        }
        if !item.has(ATTACH) {
            return None;
        }
        // An attachment copies nothing, so a compiler that sets these means something else by the bit.
        if item.has(TO | FROM) {
            return Some(Self::Flags(item.map_type & (ATTACH | TO | FROM)));
        }
        (!is_pointer_size(item.bytes, is_fortran)).then_some(Self::PointerBytes(item.bytes))
    }

    pub fn note(self) -> String {
        let what = match self {
            Self::Flags(flags) => format!("has the map flags {flags:#x}"),
            Self::PointerBytes(bytes) => format!("attaches a pointer of {bytes} bytes"),
        };
        format!(
            "A construct {what}, which this hsaprof does not know. Its copies are counted, with the role \
             `unrecognized`, but there are no findings about them."
        )
    }
}

fn is_descriptor_size(bytes: u64) -> bool {
    (DESCRIPTOR_HEADER_BYTES..=LARGEST_DESCRIPTOR_BYTES).contains(&bytes) && bytes.is_multiple_of(8)
}

/// Whether the runtime may write so many bytes to attach a pointer.
pub fn is_pointer_size(bytes: u64, is_fortran: bool) -> bool {
    bytes == POINTER_BYTES || (is_fortran && is_descriptor_size(bytes))
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Meaning {
    pub is_descriptor: bool,
    /// The index of the first item of the variable that this item is a part of.
    pub variable: usize,
}

/// A map list, with the meaning of each item.
#[derive(Default)]
pub struct MapList {
    pub items: Vec<MapItem>,
    pub meanings: Vec<Meaning>,
    pub oddity: Option<Oddity>,
    /// Whether an operation's addresses may not tell which item has caused it.
    pub is_tangled: bool,
    /// The indices of the items of storage that start at each address.
    starts: FxHashMap<u64, Vec<usize>>,
    /// The indices of the construct's own items, without the parts from mappers.
    own: Vec<usize>,
}

impl MapList {
    pub fn interpret(items: Vec<MapItem>, is_fortran: bool) -> Self {
        let mut list = Self {
            meanings: (0..items.len())
                .map(|variable| Meaning {
                    is_descriptor: false,
                    variable,
                })
                .collect(),
            oddity: items.iter().find_map(|item| Oddity::of(item, is_fortran)),
            own: (0..items.len())
                .filter(|index| items[*index].position != 0)
                .collect(),
            is_tangled: false,
            starts: FxHashMap::default(),
            items,
        };
        for (index, item) in list
            .items
            .iter()
            .enumerate()
            .filter(|(_, item)| item.is_storage())
        {
            list.starts.entry(item.address).or_default().push(index);
        }
        if is_fortran {
            list.join_arrays();
        }
        list.join_mapper_parts();
        let is_opaque = |item: &MapItem| item.has_mapper || item.has(NON_CONTIG);
        list.is_tangled = list.oddity.is_some()
            || list.items.iter().any(is_opaque)
            || list.has_overlapping_variables();
        list
    }

    /// The item that a compiler adds to hold a structure's members overlaps them, and copies nothing. It is left out.
    fn has_overlapping_variables(&self) -> bool {
        let parents: FxHashSet<_> = self
            .items
            .iter()
            .map(|item| (item.map_type & MEMBER_OF) >> MEMBER_OF.trailing_zeros())
            .collect();
        let is_mere_parent =
            |item: &MapItem| !item.has(TO | FROM) && parents.contains(&item.position.into());
        let mut sections: Vec<_> = self.items.iter().zip(&self.meanings).collect();
        sections.retain(|(item, _)| item.is_storage() && item.bytes > 0 && !is_mere_parent(item));
        sections.sort_by_key(|(item, _)| item.address);
        // The end and the variable of the section that reaches furthest.
        let mut furthest = (0, 0);
        for (item, meaning) in sections {
            let (end, variable) = furthest;
            if item.address < end && meaning.variable != variable {
                return true;
            }
            furthest = furthest.max((item.address.saturating_add(item.bytes), meaning.variable));
        }
        false
    }

    fn starting_at(&self, address: u64) -> impl Iterator<Item = usize> {
        self.starts.get(&address).into_iter().flatten().copied()
    }

    /// The size of the descriptor that an item is attached through, if the list maps that descriptor.
    fn descriptor_bytes(&self, link: &MapItem) -> Option<u64> {
        if link.has(ATTACH) {
            return Some(link.bytes).filter(|bytes| is_descriptor_size(*bytes));
        }
        // A derived type that starts with the descriptor has the same address, and is larger. Flang 22 maps what
        // follows the pointer as an item of its own.
        let whole = self
            .starting_at(link.base)
            .map(|index| self.items[index].bytes);
        let after_pointer = self.starting_at(link.base.wrapping_add(POINTER_BYTES));
        let split =
            after_pointer.map(|index| self.items[index].bytes.saturating_add(POINTER_BYTES));
        whole
            .chain(split)
            .filter(|bytes| is_descriptor_size(*bytes))
            .min()
    }

    /// Makes one variable of each Fortran array's descriptor, data and attachment.
    fn join_arrays(&mut self) {
        let links = || {
            self.items
                .iter()
                .filter(|item| item.has(ATTACH | PTR_AND_OBJ))
        };
        let descriptors: BTreeMap<u64, u64> = links()
            .filter_map(|link| Some((link.base, self.descriptor_bytes(link)?)))
            .collect();
        let attached_through: FxHashMap<u64, u64> = links()
            .filter(|link| link.has(ATTACH))
            .map(|link| (link.address, link.base))
            .collect();
        let enclosing_descriptor = |item: &MapItem| {
            let (start, bytes) = descriptors.range(..=item.address).next_back()?;
            let offset = item.address - start;
            (offset < *bytes && item.bytes <= bytes - offset).then_some(*start)
        };
        let mut first_items = FxHashMap::default();
        for (index, item) in self
            .items
            .iter()
            .enumerate()
            .filter(|(_, item)| !item.has(LITERAL))
        {
            let is_link = item.has(ATTACH | PTR_AND_OBJ);
            let own_descriptor = enclosing_descriptor(item).filter(|_| !is_link);
            // Two pointers may have one target. An array's base tells which it is reached through, a component's not.
            let attachment = attached_through.get(&item.address).map(|pointer| {
                if descriptors.contains_key(&item.base)
                    && item.position != 0
                    && !self.is_structure_at(item.base, &descriptors)
                {
                    item.base
                } else {
                    *pointer
                }
            });
            let pointer = if is_link {
                Some(item.base)
            } else {
                own_descriptor.or(attachment)
            };
            if let Some(pointer) = pointer {
                let variable = *first_items.entry(pointer).or_insert(index);
                self.meanings[index] = Meaning {
                    is_descriptor: own_descriptor.is_some(),
                    variable,
                };
            }
        }
    }

    /// Whether the descriptor at this address is the first component of a larger item.
    fn is_structure_at(&self, address: u64, descriptors: &BTreeMap<u64, u64>) -> bool {
        self.starting_at(address)
            .any(|index| self.items[index].bytes > descriptors[&address])
    }

    /// A mapper begins with its own item. A part that lies in no item is reached through a pointer from the latest.
    fn join_mapper_parts(&mut self) {
        let mut owner = None;
        for (index, part) in self
            .items
            .iter()
            .enumerate()
            .filter(|(_, item)| item.position == 0)
        {
            let owns = |own: &usize| {
                let item = &self.items[*own];
                item.has_mapper && (item.holds(part.address) || item.holds(part.base))
            };
            owner = owner
                .filter(owns)
                .or_else(|| self.own.iter().copied().find(owns))
                .or(owner);
            self.meanings[index].variable =
                owner.map_or(index, |owner| self.meanings[owner].variable);
        }
    }

    /// The index of the item that an operation on these host bytes serves.
    pub fn serving(&self, address: u64, bytes: u64) -> Option<usize> {
        // An allocation may be padded, and a structure holds its members, so the closest size decides.
        let distance = |index: &usize| self.items[*index].bytes.abs_diff(bytes);
        let holds = |index: &usize| self.items[*index].holds(address);
        let holders = self
            .starting_at(address)
            .chain(self.own.iter().copied())
            .filter(holds);
        holders.min_by_key(distance)
    }

    /// The indices of the strided sections, whose addresses do not tell where their elements are.
    pub fn strided(&self) -> impl Iterator<Item = usize> {
        self.own
            .iter()
            .copied()
            .filter(|index| self.items[*index].has(NON_CONTIG))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::journal::map_type::TARGET_PARAM;

    const DESCRIPTOR: u64 = 0x1000;
    const DATA: u64 = 0x80_0000;

    /// Each row is a base, an address, a size and a map type.
    fn list(rows: &[[u64; 4]], is_fortran: bool) -> MapList {
        let item = |(position, &[base, address, bytes, map_type]): (u32, &[u64; 4])| MapItem {
            position,
            base,
            address,
            bytes,
            map_type,
            ..MapItem::default()
        };
        MapList::interpret((1..).zip(rows).map(item).collect(), is_fortran)
    }

    fn descriptors(list: &MapList) -> Vec<bool> {
        list.meanings
            .iter()
            .map(|meaning| meaning.is_descriptor)
            .collect()
    }

    fn variables(list: &MapList) -> Vec<usize> {
        list.meanings
            .iter()
            .map(|meaning| meaning.variable)
            .collect()
    }

    #[test]
    fn a_structure_that_starts_with_a_pointer_is_a_descriptor_only_in_fortran() {
        let rows = [
            [DESCRIPTOR, DESCRIPTOR, 48, TO],
            [DESCRIPTOR, DATA, 4096, TO | PTR_AND_OBJ],
        ];
        assert_eq!(descriptors(&list(&rows, true)), [true, false]);
        assert_eq!(descriptors(&list(&rows, false)), [false, false]);
    }

    #[test]
    fn components_keep_their_own_arrays_where_the_first_starts_the_structure() {
        let second = DESCRIPTOR + 48;
        let components = list(
            &[
                [DESCRIPTOR, DESCRIPTOR, 96, TARGET_PARAM],
                [DESCRIPTOR, DESCRIPTOR, 48, TO],
                [DESCRIPTOR, DATA, 4096, TO],
                [DESCRIPTOR, second, 48, TO],
                [DESCRIPTOR, 2 * DATA, 4096, TO],
                [DESCRIPTOR, DATA, 48, ATTACH],
                [second, 2 * DATA, 48, ATTACH],
            ],
            true,
        );
        assert_eq!(variables(&components), [0, 1, 1, 3, 3, 1, 3]);
        assert_eq!(
            descriptors(&components),
            [false, true, false, true, false, false, false]
        );
        assert_eq!(components.serving(DESCRIPTOR, 96), Some(0));
        assert_eq!(components.serving(DESCRIPTOR, 48), Some(1));
    }

    #[test]
    fn two_pointers_to_one_target_stay_two_variables() {
        let second = DESCRIPTOR + 0x100;
        let pointers = list(
            &[
                [DESCRIPTOR, DESCRIPTOR, 48, TO],
                [DESCRIPTOR, DATA, 4096, TO],
                [second, second, 48, TO],
                [second, DATA, 4096, TO],
                [DESCRIPTOR, DATA, 48, ATTACH],
                [second, DATA, 48, ATTACH],
            ],
            true,
        );
        assert_eq!(variables(&pointers), [0, 0, 2, 2, 0, 2]);
    }

    #[test]
    fn sections_that_overlap_are_tangled_and_a_structures_members_are_not() {
        let is_tangled = |rows: &[[u64; 4]]| list(rows, false).is_tangled;
        assert!(is_tangled(&[
            [DATA, DATA, 64, FROM],
            [DATA, DATA + 56, 64, TO]
        ]));
        assert!(!is_tangled(&[
            [DATA, DATA, 64, FROM],
            [DATA, DATA + 64, 64, TO]
        ]));
        assert!(!is_tangled(&[
            [DATA, DATA, 64, 0],
            [DATA, DATA, 8, TO | 1 << 48]
        ]));
    }

    #[test]
    fn unknown_flags_and_pointer_sizes_are_oddities() {
        let oddity = |map_type, bytes| list(&[[DESCRIPTOR, DATA, bytes, map_type]], false).oddity;
        assert_eq!(oddity(TO | 0x10000, 64), Some(Oddity::Flags(0x10000)));
        assert_eq!(oddity(ATTACH | TO, 8), Some(Oddity::Flags(0x4001)));
        assert_eq!(oddity(ATTACH, 16), Some(Oddity::PointerBytes(16)));
        assert_eq!(oddity(ATTACH, 8), None);
    }
}
