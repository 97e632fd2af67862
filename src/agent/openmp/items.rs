//! The items that a construct maps, as the compiler passed them.
//!
//! The agent journals them raw, and the reader works out what each is. Only three flags are looked at here, to decide
//! what is worth writing. They have kept their meaning in every LLVM.

use crate::{
    agent::{address_map::combine, thread::Thread},
    journal::{
        map_type::{LITERAL, PRESENT, RETURN_PARAM},
        record::{self, role},
    },
    sys::os,
};
use std::ffi::c_char;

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
pub enum Items {
    #[default]
    None,
    Listed {
        arrays: Arrays,
        count: u32,
    },
    /// They are in an argument block whose layout is not known.
    Unreadable,
}

#[derive(Clone, Copy)]
pub struct Item {
    /// Its place in the construct's list, from 1. Zero for a part that a `declare mapper` function adds.
    pub position: u32,
    pub base: u64,
    pub address: u64,
    pub bytes: u64,
    pub map_type: u64,
    /// The compiler's C string, or null.
    pub name: *const c_char,
    pub has_mapper: bool,
}

impl Item {
    fn holds(&self, address: u64) -> bool {
        address.wrapping_sub(self.address) < self.bytes
    }
}

impl Items {
    /// # Safety
    /// Each array is null or has `count` elements, for as long as the result is used.
    pub unsafe fn new(arrays: Arrays, count: i32) -> Self {
        let required = [arrays.bases, arrays.addresses, arrays.sizes, arrays.types];
        if count > 0 && required.iter().all(|array| !array.is_null()) {
            Self::Listed {
                arrays,
                count: count as u32,
            }
        } else {
            Self::None
        }
    }

    /// With the scalars that are passed by value. Their values are the program's data, and are given as zero.
    pub fn all(self) -> impl Iterator<Item = Item> {
        let count = if let Self::Listed { count, .. } = self {
            count
        } else {
            0
        };
        (1..=count).filter_map(move |position| self.get(position))
    }

    fn get(self, position: u32) -> Option<Item> {
        let Self::Listed { arrays, count } = self else {
            return None;
        };
        let index = position.checked_sub(1).filter(|index| *index < count)? as usize;
        // SAFETY: the caller of `new` promised that each array that is not null has `count` elements.
        unsafe {
            let map_type = *arrays.types.add(index);
            let is_literal = map_type & LITERAL != 0;
            Some(Item {
                position,
                base: if is_literal {
                    0
                } else {
                    *arrays.bases.add(index)
                },
                address: if is_literal {
                    0
                } else {
                    *arrays.addresses.add(index)
                },
                bytes: *arrays.sizes.add(index),
                map_type,
                name: if arrays.names.is_null() {
                    std::ptr::null()
                } else {
                    *arrays.names.add(index)
                },
                has_mapper: !arrays.mappers.is_null() && *arrays.mappers.add(index) != 0,
            })
        }
    }

    /// Those that stand for host memory.
    pub fn in_memory(self) -> impl Iterator<Item = Item> {
        self.all().filter(|item| item.map_type & LITERAL == 0)
    }

    /// Whether the construct has `use_device_ptr` or `use_device_addr`.
    pub fn returns_addresses(self) -> bool {
        self.all().any(|item| item.map_type & RETURN_PARAM != 0)
    }

    pub fn has_size(self, bytes: u64) -> bool {
        self.in_memory().any(|item| item.bytes == bytes)
    }

    /// Equal for the two ends of a `target data` region, whose map types differ only in `present`.
    pub fn identity(self, location: *const c_char) -> u64 {
        let bases = if let Self::Listed { arrays, .. } = self {
            arrays.bases as u64
        } else {
            0
        };
        let start = combine(&[location as u64, bases]);
        self.in_memory().fold(start, |hash, item| {
            combine(&[hash, item.map_type & !PRESENT])
        })
    }

    /// The [`role`] to journal for a data operation of this construct.
    pub fn role(self) -> u32 {
        match self {
            Self::None => role::VARIABLE,
            Self::Listed { .. } => role::BY_ITEMS,
            Self::Unreadable => role::UNRECOGNIZED,
        }
    }

    fn hash(self) -> u64 {
        self.in_memory().fold(0, |hash, item| {
            combine(&[
                hash,
                item.base,
                item.address,
                item.bytes,
                item.map_type,
                item.name as u64,
            ])
        })
    }
}

/// Journals the items of the thread's innermost construct, unless they are those that the thread last wrote for its
/// site. A construct that moves no data never gets here, and so costs nothing for its items.
pub fn journal_once(thread: &mut Thread) {
    let Some(call) = thread
        .calls
        .last_mut()
        .filter(|call| !call.are_items_journalled)
    else {
        return;
    };
    call.are_items_journalled = true;
    let items = call.items;
    let site = call.site;
    let hash = items.hash();
    if thread.journalled_items.insert(site, hash) != Some(hash) {
        thread.write(&record::MapList {
            time: os::now(),
            site,
            unused: 0,
        });
        journal(thread, site, items.in_memory());
    }
}

/// Journals what mappers have added to the innermost construct, if an operation on this host memory may be for that.
/// An array of structures has many parts, which mostly need no operation.
pub fn journal_mapper_parts(thread: &mut Thread, host_address: u64) {
    let Some(call) = thread
        .calls
        .last_mut()
        .filter(|call| !call.mapper_parts.is_empty())
    else {
        return;
    };
    if call
        .items
        .in_memory()
        .any(|item| !item.has_mapper && item.holds(host_address))
    {
        return;
    }
    let parts = std::mem::take(&mut call.mapper_parts);
    let site = call.site;
    // The next call must begin a list without these.
    thread.journalled_items.remove(&site);
    journal(thread, site, parts.into_iter());
}

fn journal(thread: &mut Thread, site: u32, items: impl Iterator<Item = Item>) {
    let time = os::now();
    for Item {
        position,
        base,
        address,
        bytes,
        map_type,
        name,
        has_mapper,
    } in items
    {
        let name = thread.session.sites.name(&thread.session.journal, name);
        let has_mapper = has_mapper.into();
        thread.write(&record::MapItem {
            time,
            base,
            address,
            bytes,
            map_type,
            site,
            position,
            name,
            has_mapper,
        });
    }
}
