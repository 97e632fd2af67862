//! The blocks of memory that are allocated at one point of a trace.
//!
//! Events come in the order in which they began. One thread's allocation can begin before another's free, and still be
//! given that address. So a free that began before a block's allocation ended is of the block before it.

use std::collections::BTreeMap;

struct Block<T> {
    bytes: u64,
    allocated: u64,
    value: T,
}

/// A value for each block, by address.
pub struct Blocks<T>(BTreeMap<u64, Block<T>>);

impl<T> Default for Blocks<T> {
    fn default() -> Self {
        Self(BTreeMap::new())
    }
}

impl<T> Blocks<T> {
    /// `allocated` is when the allocation ended. Gives the block that had this address, and whose free is still to come.
    pub fn add(&mut self, address: u64, bytes: u64, allocated: u64, value: T) -> Option<T> {
        self.0
            .insert(
                address,
                Block {
                    bytes,
                    allocated,
                    value,
                },
            )
            .map(|earlier| earlier.value)
    }

    /// Removes the block at the first of these addresses that has one, for a free that began at `time`.
    pub fn free(&mut self, addresses: &[u64], time: u64) -> Option<T> {
        let is_it = |address: &&u64| {
            self.0
                .get(address)
                .is_some_and(|block| block.allocated <= time)
        };
        self.0
            .remove(addresses.iter().find(is_it)?)
            .map(|block| block.value)
    }

    pub fn holder(&self, address: u64) -> Option<&T> {
        let (start, block) = self.0.range(..=address).next_back()?;
        (address - start < block.bytes).then_some(&block.value)
    }

    pub fn holder_mut(&mut self, address: u64) -> Option<&mut T> {
        let (start, block) = self.0.range_mut(..=address).next_back()?;
        (address - start < block.bytes).then_some(&mut block.value)
    }

    pub fn values(&self) -> impl Iterator<Item = &T> {
        self.0.values().map(|block| &block.value)
    }

    pub fn into_values(self) -> impl Iterator<Item = T> {
        self.0.into_values().map(|block| block.value)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_free_that_races_with_the_next_allocation_leaves_that_alone() {
        let mut blocks = Blocks::default();
        assert_eq!(
            (
                blocks.add(0x1000, 64, 10, 'a'),
                blocks.add(0x1000, 32, 30, 'b')
            ),
            (None, Some('a'))
        );
        assert_eq!(blocks.free(&[0x1000], 25), None);
        assert_eq!(
            (blocks.holder(0x101f), blocks.holder(0x1020)),
            (Some(&'b'), None)
        );
        assert_eq!(
            (blocks.free(&[0, 0x1000], 40), blocks.holder(0x1000)),
            (Some('b'), None)
        );
    }
}
