//! Picks a place in a table whose length is a power of two.

/// 2^64 over the golden ratio. Multiplying by it carries every bit of a key into the upper ones.
pub const SPREAD: u64 = 0x9e37_79b9_7f4a_7c15;

/// A key's place in a table of 2^`bits` places.
#[inline(always)]
pub fn place_of(key: u64, bits: u32) -> usize {
    (key.wrapping_mul(SPREAD) >> (u64::BITS - bits)) as usize
}
