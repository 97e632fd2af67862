//! The device buffers that OpenMP has allocated, which lend their variable's name to operations that have none.

use crate::trace::VariableId;
use std::collections::BTreeMap;

struct Buffer {
    bytes: u64,
    variable: Option<VariableId>,
    allocated: u64,
    /// The variable of the buffer that had this address before, if its deletion has not come yet. One thread's
    /// allocation can begin before another's deletion, and still be given that address.
    replaces: Option<VariableId>,
}

#[derive(Default)]
pub struct Buffers(BTreeMap<u64, Buffer>);

impl Buffers {
    /// `allocated` is when the allocation ended.
    pub fn add(&mut self, address: u64, bytes: u64, variable: Option<VariableId>, allocated: u64) {
        let replaces = self.0.get(&address).and_then(|earlier| earlier.variable);
        self.0.insert(address, Buffer { bytes, variable, allocated, replaces });
    }

    pub fn delete(&mut self, address: u64, time: u64) -> Option<VariableId> {
        let buffer = self.0.get_mut(&address)?;
        if time < buffer.allocated { buffer.replaces.take() } else { self.0.remove(&address)?.variable }
    }

    pub fn variable_at(&self, address: u64) -> Option<VariableId> {
        self.0.range(..=address).next_back().filter(|(start, buffer)| address - *start < buffer.bytes)?.1.variable
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_deletion_that_races_with_the_next_allocation_keeps_its_own_name() {
        let (a, b, mut buffers) = (Some(VariableId(0)), Some(VariableId(1)), Buffers::default());
        buffers.add(0x1000, 64, a, 10);
        buffers.add(0x1000, 32, b, 30);
        assert_eq!(buffers.delete(0x1000, 25), a);
        assert_eq!((buffers.variable_at(0x101f), buffers.variable_at(0x1020)), (b, None));
        assert_eq!((buffers.delete(0x1000, 40), buffers.variable_at(0x1000)), (b, None));
    }
}
