//! Works out what a kernel of HIP's copied, from its arguments. Their layout has changed between versions, so each
//! layout is taken only if it agrees with itself and with the launch. A kernel that fits none stays a kernel.

use crate::{journal::record::CopyingKernel, sys::libraries::ALIGNED_COPY_KERNEL};

#[derive(Debug, PartialEq)]
pub struct Extent {
    pub source: u64,
    pub destination: u64,
    pub bytes: u64,
}

/// From HIP 6 on: the bytes, a remainder that is copied byte by byte, and the address at which that begins.
fn with_end_address(
    [source, destination, bytes, remainder_and_width, end, _]: [u64; 6],
) -> Option<Extent> {
    let remainder = u64::from(remainder_and_width as u32);
    let is_consistent = end.checked_add(remainder)? == destination.checked_add(bytes)?;
    is_consistent.then_some(Extent {
        source,
        destination,
        bytes,
    })
}

/// Before that: an offset into each buffer, the number of work-items, and a remainder or the width of each item.
fn with_offsets(arguments: [u64; 6], is_aligned: bool, grid: u32) -> Option<Extent> {
    const WORKGROUP: u64 = 256;
    const WORD_BYTES: u64 = 4;

    let [
        source,
        destination,
        source_offset,
        destination_offset,
        items,
        last,
    ] = arguments;
    let last = u64::from(last as u32);
    if items.checked_next_multiple_of(WORKGROUP)? != u64::from(grid) {
        return None;
    }
    let (offset_unit, bytes) = match last {
        4 | 16 if is_aligned => (last, items * last),
        // The last work-item copies the remainder.
        0..WORD_BYTES if !is_aligned => (1, items.checked_sub(1)? * WORD_BYTES + last),
        _ => return None,
    };
    Some(Extent {
        source: source.checked_add(source_offset.checked_mul(offset_unit)?)?,
        destination: destination.checked_add(destination_offset.checked_mul(offset_unit)?)?,
        bytes,
    })
}

pub fn extent(record: &CopyingKernel, symbol: &str, grid: u32) -> Option<Extent> {
    let is_aligned = symbol.starts_with(ALIGNED_COPY_KERNEL);
    with_end_address(record.arguments).or_else(|| with_offsets(record.arguments, is_aligned, grid))
}
