//! The device buffers that OpenMP has allocated, which lend their variable's name to operations that have none.

use crate::model::{Blocks, VariableId};

struct Buffer {
    variable: Option<VariableId>,
    /// The variable of the buffer that had this address before, if its deletion has not come yet.
    replaces: Option<VariableId>,
}

#[derive(Default)]
pub struct Buffers(Blocks<Buffer>);

impl Buffers {
    /// Notes a new device buffer. `allocated` is when its allocation ended.
    pub fn add(&mut self, address: u64, bytes: u64, variable: Option<VariableId>, allocated: u64) {
        let replaces = self
            .0
            .free(&[address], u64::MAX)
            .and_then(|earlier| earlier.variable);
        self.0
            .add(address, bytes, allocated, Buffer { variable, replaces });
    }

    pub fn delete(&mut self, addresses: &[u64], time: u64) -> Option<VariableId> {
        match self.0.free(addresses, time) {
            Some(buffer) => buffer.variable,
            None => addresses
                .iter()
                .find_map(|address| self.0.holder_mut(*address)?.replaces.take()),
        }
    }

    pub fn variable_at(&self, address: u64) -> Option<VariableId> {
        self.0.holder(address)?.variable
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_deletion_that_races_with_the_next_allocation_keeps_its_own_name() {
        let a = Some(VariableId(0));
        let b = Some(VariableId(1));
        let mut buffers = Buffers::default();
        buffers.add(0x1000, 64, a, 10);
        buffers.add(0x1000, 32, b, 30);
        assert_eq!(buffers.delete(&[0x1000], 25), a);
        assert_eq!(
            (buffers.variable_at(0x101f), buffers.variable_at(0x1020)),
            (b, None)
        );
        assert_eq!(
            (buffers.delete(&[0x1000], 40), buffers.variable_at(0x1000)),
            (b, None)
        );
    }
}
