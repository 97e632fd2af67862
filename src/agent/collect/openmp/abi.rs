//! The structures that LLVM's compilers pass to libomp and libomptarget.

use crate::agent::{core::map_items::ItemArrays, stack::compiler_text::CompilerText};
use std::ops::RangeInclusive;

/// `ident_t`
#[repr(C)]
pub struct Ident {
    _flags: [i32; 4],
    location: CompilerText,
}

/// # Safety
/// `ident` is null, or the compiler has passed it.
#[inline]
pub unsafe fn location_of(ident: *const Ident) -> CompilerText {
    // SAFETY: the caller promises null or an `ident_t`.
    unsafe { ident.as_ref() }.map_or(CompilerText::NONE, |ident| ident.location)
}

/// The start of `__tgt_target_kernel`'s argument block.
#[repr(C)]
pub struct KernelArguments {
    pub version: u32,
    pub item_count: i32,
    pub arrays: ItemArrays,
    pub trip_count: u64,
    /// This is there from version 2 on.
    pub flags: u64,
}

impl KernelArguments {
    /// The versions of the block that start alike.
    pub const KNOWN_VERSIONS: RangeInclusive<u32> = 1..=5;
    pub const NOWAIT_FLAG: u64 = 1;
}

/// The argument of `__tgt_register_lib`.
#[repr(C)]
pub struct BinaryDescription {
    _image_count: i32,
    _images: usize,
    entries_start: *const u64,
    entries_end: *const u64,
}

/// The `requires` flags among a binary's offload entries.
///
/// # Safety
/// `description` is null, or the compiler has passed it.
pub unsafe fn requirements(description: *const BinaryDescription) -> u64 {
    /// The flags of an entry that stands for a `requires` directive.
    const REQUIRES: u64 = 0x10;

    // SAFETY: the caller promises null or a description, whose pointers bound its entries.
    let words = unsafe {
        match description.as_ref() {
            Some(binary)
                if !binary.entries_start.is_null() && binary.entries_end > binary.entries_start =>
            {
                let count = binary
                    .entries_end
                    .offset_from_unsigned(binary.entries_start);
                std::slice::from_raw_parts(binary.entries_start, count)
            }
            _ => return 0,
        }
    };
    let mut required = 0;
    // From LLVM 20 on, an entry has seven words, and starts with a zero and a version.
    if words.len() % 7 == 0 && words.first() == Some(&0) && words[1] & 0xffff == 1 {
        for [_, version_and_flags, _, _, _, data, _] in words.as_chunks().0 {
            if version_and_flags >> 32 == REQUIRES {
                required |= data;
            }
        }
    } else {
        for [_, _, _, flags_and_data] in words.as_chunks().0 {
            if flags_and_data & 0xffff_ffff == REQUIRES {
                required |= flags_and_data >> 32;
            }
        }
    }
    required
}
