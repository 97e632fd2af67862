//! The items that a construct maps, and which of them a data operation serves.

use crate::{agent::address_map::combine, journal::record::role};
use std::ffi::c_char;

// Bits of a map type.
const POINTER_AND_OBJECT: u64 = 0x10;
const RETURNS_ADDRESS: u64 = 0x40;
const LITERAL: u64 = 0x100;
const PRESENT: u64 = 0x1000;

/// The arrays that the compiler passes, in the order in which every entry point takes them. They belong to the
/// caller's frame, so they are read only while the construct's call lasts.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct Arrays {
    pub bases: *const u64,
    pub addresses: *const u64,
    pub sizes: *const u64,
    pub types: *const u64,
    pub names: *const *const c_char,
    pub mappers: *const u64,
}

#[derive(Clone, Copy, Default)]
pub struct Items(Option<(Arrays, usize)>);

#[derive(Clone, Copy)]
struct Item {
    base: u64,
    address: u64,
    size: u64,
    map_type: u64,
    name: *const c_char,
    has_mapper: bool,
}

impl Items {
    /// # Safety
    /// Each array is null or has `count` elements, for as long as the result is used.
    pub unsafe fn new(arrays: Arrays, count: i32) -> Self {
        let required = [arrays.bases, arrays.addresses, arrays.sizes, arrays.types];
        Self((count > 0 && required.iter().all(|array| !array.is_null())).then_some((arrays, count as usize)))
    }

    /// Scalars that are passed by value are left out.
    fn iter(&self) -> impl Iterator<Item = Item> {
        let items = self.0.into_iter().flat_map(|(arrays, count)| {
            // SAFETY: promised to `new`.
            (0..count).map(move |index| unsafe {
                Item {
                    base: *arrays.bases.add(index),
                    address: *arrays.addresses.add(index),
                    size: *arrays.sizes.add(index),
                    map_type: *arrays.types.add(index),
                    name: if arrays.names.is_null() { std::ptr::null() } else { *arrays.names.add(index) },
                    has_mapper: !arrays.mappers.is_null() && *arrays.mappers.add(index) != 0,
                }
            })
        });
        items.filter(|item| item.map_type & LITERAL == 0)
    }

    /// Each item's address, size and name, which may be null.
    pub fn extents(&self) -> impl Iterator<Item = (u64, u64, *const c_char)> {
        self.iter().map(|item| (item.address, item.size, item.name))
    }

    /// The host addresses of what is in `use_device_ptr` or `use_device_addr`. A Fortran array is several items.
    pub fn addresses_taken(&self) -> impl Iterator<Item = u64> {
        let taken = self.iter().filter(|item| item.map_type & RETURNS_ADDRESS != 0);
        taken.flat_map(|taken| {
            let is_part =
                move |item: &Item| item.address == taken.address || (!item.name.is_null() && item.name == taken.name);
            self.iter().filter(is_part).map(|item| item.address)
        })
    }

    pub fn has_size(&self, bytes: u64) -> bool {
        self.iter().any(|item| item.size == bytes)
    }

    /// Equal for the two ends of a `target data` region, whose map types differ only in `present`.
    pub fn identity(&self, location: *const c_char) -> u64 {
        let start = combine(&[location as u64, self.0.map_or(0, |(arrays, _)| arrays.bases as u64)]);
        self.iter().fold(start, |hash, item| combine(&[hash, item.map_type & !PRESENT]))
    }

    /// The name, which may be null, and the role of what an operation on these host bytes serves.
    pub fn serving(&self, address: u64, bytes: u64, to_device: bool) -> (*const c_char, u32) {
        let pointees = || self.iter().filter(|item| item.map_type & POINTER_AND_OBJECT != 0);
        // An allocation may be padded, and a structure holds its members: take the closest size.
        let holders = self.iter().filter(|item| address.wrapping_sub(item.address) < item.size);
        if let Some(item) = holders.min_by_key(|item| item.size.abs_diff(bytes)) {
            // Flang maps an array's descriptor under the array's own name.
            let describes = |array: Item| array.base == item.address && array.name == item.name && !item.name.is_null();
            let is_descriptor = item.map_type & POINTER_AND_OBJECT == 0 && pointees().any(describes);
            return (item.name, if is_descriptor { role::DESCRIPTOR } else { role::VARIABLE });
        }
        // A mapper adds items that only the runtime sees.
        let mut mapped = self.iter().filter(|item| item.has_mapper);
        let (first, second) = (mapped.next(), mapped.next());
        if to_device && bytes == 8 && (first.is_some() || pointees().next().is_some()) {
            return (std::ptr::null(), role::ATTACHMENT);
        }
        (first.filter(|_| second.is_none()).map_or(std::ptr::null(), |item| item.name), role::VARIABLE)
    }
}
