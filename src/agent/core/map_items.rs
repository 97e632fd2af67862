//! The items that a construct maps, as the compiler passed them.
//!
//! The agent journals them raw, and the reader works out what each is. Only three flags are looked at here, to decide
//! what is worth writing. They have kept their meaning in every LLVM.

use crate::{
    agent::{address_map::combine, stack::compiler_text::CompilerText},
    journal::{
        map_type::{LITERAL, PRESENT, RETURN_PARAM},
        record::role,
    },
};

/// The arrays that the compiler passes, in the order in which every entry point takes them.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct ItemArrays {
    bases: *const u64,
    addresses: *const u64,
    sizes: *const u64,
    map_types: *const u64,
    names: *const CompilerText,
    mappers: *const u64,
}

#[derive(Clone, Copy, Default)]
enum Listing {
    #[default]
    Empty,
    Arrays {
        arrays: ItemArrays,
        count: u32,
    },
    /// The items are in an argument block whose layout is not known.
    Unreadable,
}

/// The items of one invocation of a construct.
#[derive(Clone, Copy, Default)]
pub struct PassedItems(Listing);

#[derive(Clone, Copy)]
pub struct PassedItem {
    /// The item's place in the construct's list, from 1. Zero for a part that a `declare mapper` function adds.
    pub position: u32,
    pub base: u64,
    pub address: u64,
    pub bytes: u64,
    pub map_type: u64,
    pub name: CompilerText,
    pub has_mapper: bool,
}

impl PassedItem {
    pub fn holds(&self, address: u64) -> bool {
        address.wrapping_sub(self.address) < self.bytes
    }
}

impl PassedItems {
    pub const UNREADABLE: Self = Self(Listing::Unreadable);

    /// # Safety
    /// Each array is null or has `count` elements, for as long as the result is used. The arrays belong to the
    /// caller's frame, so that is at most until the construct's call returns.
    pub unsafe fn new(arrays: ItemArrays, count: i32) -> Self {
        let required = [
            arrays.bases,
            arrays.addresses,
            arrays.sizes,
            arrays.map_types,
        ];
        if count <= 0 || required.iter().any(|array| array.is_null()) {
            return Self::default();
        }
        let count = count as u32;
        Self(Listing::Arrays { arrays, count })
    }

    /// Every item, with the scalars that are passed by value. Their values are the program's data, and are given as
    /// zero.
    pub fn all(self) -> impl Iterator<Item = PassedItem> {
        (0..).map_while(move |index| self.get(index))
    }

    fn get(self, index: usize) -> Option<PassedItem> {
        let Listing::Arrays { arrays, count } = self.0 else {
            return None;
        };
        if index >= count as usize {
            return None;
        }
        // SAFETY: the caller of `new` promised that each array that is not null has `count` elements.
        unsafe {
            let mut item = PassedItem {
                position: index as u32 + 1,
                base: 0,
                address: 0,
                bytes: *arrays.sizes.add(index),
                map_type: *arrays.map_types.add(index),
                name: CompilerText::NONE,
                has_mapper: !arrays.mappers.is_null() && *arrays.mappers.add(index) != 0,
            };
            if item.map_type & LITERAL == 0 {
                item.base = *arrays.bases.add(index);
                item.address = *arrays.addresses.add(index);
            }
            if !arrays.names.is_null() {
                item.name = *arrays.names.add(index);
            }
            Some(item)
        }
    }

    /// The items that stand for host memory.
    pub fn in_memory(self) -> impl Iterator<Item = PassedItem> {
        self.all().filter(|item| item.map_type & LITERAL == 0)
    }

    /// Whether the construct has `use_device_ptr` or `use_device_addr`.
    pub fn returns_addresses(self) -> bool {
        self.all().any(|item| item.map_type & RETURN_PARAM != 0)
    }

    pub fn has_item_of_size(self, bytes: u64) -> bool {
        self.in_memory().any(|item| item.bytes == bytes)
    }

    /// A key that is equal for the two ends of a `target data` region, whose map types differ only in `present`.
    pub fn argument_list_key(self, location: CompilerText) -> u64 {
        let bases = match self.0 {
            Listing::Arrays { arrays, .. } => arrays.bases as u64,
            _ => 0,
        };
        let start = combine(&[location.address(), bases]);
        self.in_memory()
            .fold(start, |key, item| combine(&[key, item.map_type & !PRESENT]))
    }

    /// The [`role`] to journal for a data operation of this construct.
    pub fn role(self) -> u32 {
        match self.0 {
            Listing::Empty => role::VARIABLE,
            Listing::Arrays { .. } => role::BY_ITEMS,
            Listing::Unreadable => role::UNRECOGNIZED,
        }
    }

    /// A hash of all that is journalled of the items.
    pub fn hash(self) -> u64 {
        self.in_memory().fold(0, |hash, item| {
            combine(&[
                hash,
                item.base,
                item.address,
                item.bytes,
                item.map_type,
                item.name.address(),
            ])
        })
    }
}
