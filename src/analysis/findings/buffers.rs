//! Follows each device buffer, to tell whether a kernel could have used it and what was sent to it.
//!
//! A kernel may reach any buffer of its GPU through a pointer, so every kernel counts as a use of all of them.

use super::{
    recent::REMEMBERED,
    variable_costs::{Charge, VariableCosts, Waste},
};
use crate::{
    analysis::attribution::{CostedKernel, CostedOperation},
    model::{Blocks, Timing},
};
use rustc_hash::FxHashMap;
use std::collections::BTreeMap;

#[derive(Clone, Copy, Default)]
struct Gpu {
    kernels: u64,
    busy_until: u64,
}

struct Buffer {
    gpu: u32,
    host_address: u64,
    bytes: u64,
    allocation: Charge,
    /// The GPU's count of kernels when the buffer was allocated, unless one was running.
    unused_since: Option<u64>,
    /// The program has the buffer's address, so MPI or a library may read it.
    is_exposed: bool,
    was_read: bool,
    /// If the program allocated the buffer itself, the count of foreign uses until then.
    own_since: Option<u64>,
    /// By address, the copies to the buffer that no kernel has followed yet.
    waiting: BTreeMap<u64, Charge>,
    /// The GPU's count of kernels when those copies were made.
    waiting_since: u64,
}

#[derive(Clone, Copy, PartialEq)]
pub enum ReadFrom {
    /// Nothing was brought back from the buffer before.
    NewBuffer,
    Other,
}

#[derive(Default)]
pub struct BufferUses {
    gpus: FxHashMap<u32, Gpu>,
    /// By device address.
    buffers: Blocks<Buffer>,
    /// The buffers' device addresses, by GPU and host address.
    mapped: BTreeMap<(u32, u64), u64>,
    pub foreign_uses: u64,
}

impl Gpu {
    /// The GPU's count of kernels, unless one may still run at this time.
    fn quiet_at(self, time: u64) -> Option<u64> {
        (self.busy_until <= time).then_some(self.kernels)
    }
}

impl Buffer {
    fn note_foreign_uses(&mut self, count: u64) {
        self.is_exposed |= self
            .own_since
            .is_some_and(|before| before != count || self.was_read);
    }

    fn settle_waiting(&mut self, waste: Option<Waste>, accounts: &mut VariableCosts) {
        for copy in std::mem::take(&mut self.waiting).into_values() {
            accounts.settle(Charge {
                waste: waste.or(copy.waste),
                ..copy
            });
        }
    }

    /// `kernels` is its GPU's count, where all that it ran is known.
    fn retire(mut self, kernels: Option<u64>, accounts: &mut VariableCosts) {
        let kernels = kernels.filter(|_| !self.is_exposed);
        self.settle_waiting(
            (kernels == Some(self.waiting_since)).then_some(Waste::Unread),
            accounts,
        );
        let is_unused = kernels.is_some() && kernels == self.unused_since;
        accounts.settle(Charge {
            waste: is_unused
                .then_some(Waste::UnusedAllocation)
                .or(self.allocation.waste),
            ..self.allocation
        });
        accounts.of(&self.allocation).freed += 1;
    }
}

impl BufferUses {
    fn gpu(&mut self, number: u32) -> &mut Gpu {
        self.gpus.entry(number).or_default()
    }

    fn holder(&mut self, address: u64) -> Option<&mut Buffer> {
        let buffer = self.buffers.holder_mut(address)?;
        buffer.note_foreign_uses(self.foreign_uses);
        Some(buffer)
    }

    fn remove(&mut self, addresses: &[u64], time: u64) -> Option<Buffer> {
        let mut buffer = self.buffers.free(addresses, time)?;
        buffer.note_foreign_uses(self.foreign_uses);
        self.mapped.remove(&(buffer.gpu, buffer.host_address));
        Some(buffer)
    }

    pub fn launch(&mut self, kernel: &CostedKernel) {
        let gpu = self.gpu(kernel.gpu);
        gpu.kernels += 1;
        gpu.busy_until = gpu.busy_until.max(match kernel.launch.timing {
            Timing::Timed { end, .. } => end,
            Timing::Untimed => 0,
            Timing::Unfinished => u64::MAX,
        });
    }

    pub fn allocate(&mut self, costed: &CostedOperation, accounts: &mut VariableCosts) {
        let address = costed.operation.destination;
        let host_address = costed.operation.source;
        let bytes = costed.operation.bytes;
        if let Some(earlier) = self.remove(&[address], u64::MAX) {
            earlier.retire(None, accounts);
        }
        let Some(mut allocation) = Charge::of(costed).filter(|_| address != 0) else {
            return;
        };
        let account = accounts.of(&allocation);
        account.allocations += 1;
        if account.freed > 0 {
            account.freed -= 1;
            allocation.waste = Some(Waste::Reallocated);
        }
        let gpu = costed.gpu;
        let buffer = Buffer {
            gpu,
            host_address,
            bytes,
            allocation,
            unused_since: self.gpu(gpu).quiet_at(costed.time.start),
            is_exposed: false,
            was_read: false,
            own_since: (host_address == 0).then_some(self.foreign_uses),
            waiting: BTreeMap::new(),
            waiting_since: 0,
        };
        self.buffers.add(address, bytes, costed.time.end, buffer);
        self.mapped.insert((gpu, host_address), address);
    }

    pub fn delete(&mut self, costed: &CostedOperation, accounts: &mut VariableCosts) {
        if let Some(mut buffer) = self.remove(&costed.operation.addresses(), costed.time.start) {
            buffer.allocation.sum.cost += costed.cost;
            let kernels = self.gpu(buffer.gpu).kernels;
            buffer.retire(Some(kernels), accounts);
        }
    }

    pub fn receive(
        &mut self,
        costed: &CostedOperation,
        copy: Option<Charge>,
        accounts: &mut VariableCosts,
    ) {
        let Some(copy) = copy else { return };
        let start = costed.operation.destination;
        let quiet = self.gpu(costed.gpu).quiet_at(costed.time.start);
        let end = start.saturating_add(copy.sum.bytes);
        // A global variable has no buffer, and neither has memory from HIP.
        let Some((buffer, kernels)) = self
            .holder(start)
            .filter(|buffer| !buffer.is_exposed)
            .zip(quiet)
        else {
            return accounts.settle(copy);
        };
        if buffer.waiting_since != kernels || buffer.waiting.len() >= REMEMBERED {
            buffer.settle_waiting(None, accounts);
        }
        let waiting = &mut buffer.waiting;
        while let Some((&address, &earlier)) = waiting.range(start..end).next() {
            let is_covered = address.saturating_add(earlier.sum.bytes) <= end;
            accounts.settle(Charge {
                waste: is_covered.then_some(Waste::Overwritten).or(earlier.waste),
                ..earlier
            });
            waiting.remove(&address);
        }
        waiting.insert(start, copy);
        buffer.waiting_since = kernels;
    }

    pub fn read(&mut self, costed: &CostedOperation) -> ReadFrom {
        let was_read = self
            .holder(costed.operation.source)
            .is_none_or(|buffer| std::mem::replace(&mut buffer.was_read, true));
        if was_read {
            ReadFrom::Other
        } else {
            ReadFrom::NewBuffer
        }
    }

    /// Returns whether the address is in a buffer.
    pub fn expose_own(&mut self, address: u64) -> bool {
        self.holder(address)
            .map(|buffer| buffer.is_exposed = true)
            .is_some()
    }

    pub fn expose(&mut self, host_address: u64) {
        for &gpu in self.gpus.keys() {
            let mapped = self
                .mapped
                .range((gpu, 0)..=(gpu, host_address))
                .next_back();
            if let Some(buffer) = mapped.and_then(|(_, address)| self.buffers.holder_mut(*address))
            {
                buffer.is_exposed |= host_address - buffer.host_address < buffer.bytes;
            }
        }
    }

    /// A process that was cut short may have been about to use what is left.
    pub fn finish(&mut self, is_complete: bool, accounts: &mut VariableCosts) {
        for mut buffer in std::mem::take(&mut self.buffers).into_values() {
            buffer.note_foreign_uses(self.foreign_uses);
            let kernels = self.gpu(buffer.gpu).kernels;
            buffer.retire(is_complete.then_some(kernels), accounts);
        }
    }
}
