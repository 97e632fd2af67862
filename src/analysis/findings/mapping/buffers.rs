//! Follows each device buffer, to tell whether anything could have read what was sent to it.

use super::{recent::REMEMBERED, unread::UnreadCopies};
use crate::{
    analysis::{
        attribution::{Cost, CostedKernel, CostedOperation},
        findings::variable_costs::{Charge, Sender, VariableCosts, Waste},
        proof::Obstacle,
    },
    model::{Blocks, Role, SiteId, Timing},
};
use rustc_hash::FxHashMap;
use std::{collections::BTreeMap, mem::take};

/// The kernels of one GPU, or of all.
#[derive(Clone, Copy, Default)]
struct Kernels {
    count: u64,
    busy_until: u64,
}

impl Kernels {
    fn add(&mut self, end: u64) {
        self.count += 1;
        self.busy_until = self.busy_until.max(end);
    }

    /// The count, unless a kernel may still run at this time.
    fn quiet_at(self, time: u64) -> Option<u64> {
        (self.busy_until <= time).then_some(self.count)
    }
}

/// A copy to a GPU.
struct SentCopy {
    /// `None` outside any construct.
    sender: Option<Sender>,
    role: Option<Role>,
    /// `None` for a descriptor or a pointer.
    charge: Option<Charge>,
    /// The count of foreign uses when it was made.
    foreign_uses: u64,
}

impl SentCopy {
    fn was_read(self, accounts: &mut VariableCosts) {
        let obstacle = match self.role {
            Some(Role::Descriptor) => Obstacle::Descriptor,
            _ => Obstacle::Needed,
        };
        accounts
            .obstacles
            .extend(self.sender.map(|sender| (sender, obstacle)));
        if let Some(charge) = self.charge {
            accounts.settle(charge);
        }
    }

    fn was_wasted(self, waste: Waste, exposure: Exposure, accounts: &mut VariableCosts) {
        if exposure.is_own
            || (exposure.has_met_kernel && exposure.foreign_uses != self.foreign_uses)
        {
            accounts.obstacles.extend(
                self.sender
                    .map(|sender| (sender, Obstacle::AddressMayBeKnown)),
            );
        }
        if let Some(charge) = self.charge {
            accounts.settle(Charge {
                waste: Some(waste),
                ..charge
            });
        }
    }
}

/// How a buffer's address may be known without the runtime having handed it out.
#[derive(Clone, Copy)]
struct Exposure {
    /// The program allocated the buffer itself.
    is_own: bool,
    /// A kernel has run, and may have stored the address for the host.
    has_met_kernel: bool,
    /// The count of foreign uses so far.
    foreign_uses: u64,
}

struct Buffer {
    gpu: u32,
    host_address: u64,
    bytes: u64,
    /// `None` for a descriptor's buffer, and for the runtime's own.
    allocation: Option<Charge>,
    /// The count of kernels when the buffer was allocated, unless one was running.
    unused_since: Option<u64>,
    /// What the copies cost that went to the buffer and came back before any kernel.
    idle_trips: Cost,
    /// The program has the buffer's address, so MPI or a library may read it.
    is_exposed: bool,
    was_read: bool,
    /// If the program allocated the buffer itself, the count of foreign uses until then.
    own_since: Option<u64>,
    unread: UnreadCopies<SentCopy>,
    /// The count of kernels when those copies were made.
    unread_since: u64,
    /// The latest copy of a variable to the buffer. An update goes on to send the buffer's attached pointers.
    latest: Option<(Sender, Charge)>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum ReadFrom {
    /// Nothing was brought back from the buffer before.
    NewBuffer,
    Other,
}

/// All that may have read a buffer so far, besides copies.
#[derive(Clone, Copy)]
struct Readers {
    kernels: Kernels,
    foreign_uses: u64,
}

impl Buffer {
    /// Settles the copies that a kernel or the holder of the buffer's address may have read by now.
    fn catch_up(&mut self, readers: Readers, accounts: &mut VariableCosts) -> Exposure {
        self.is_exposed |= self
            .own_since
            .is_some_and(|before| before != readers.foreign_uses || self.was_read);
        let has_new_kernel = std::mem::replace(&mut self.unread_since, readers.kernels.count)
            != readers.kernels.count;
        if has_new_kernel || self.is_exposed || self.unread.range_count() >= REMEMBERED {
            self.unread
                .take_all()
                .for_each(|copy| copy.was_read(accounts));
        }
        Exposure {
            is_own: self.own_since.is_some(),
            has_met_kernel: self.unused_since != Some(readers.kernels.count),
            foreign_uses: readers.foreign_uses,
        }
    }

    fn retire(mut self, readers: Readers, accounts: &mut VariableCosts) {
        let exposure = self.catch_up(readers, accounts);
        for copy in self.unread.take_all() {
            copy.was_wasted(Waste::Unread, exposure, accounts);
        }
        let Some(mut allocation) = self.allocation else {
            return;
        };
        if !(self.is_exposed || exposure.has_met_kernel) {
            allocation.waste = Some(Waste::UnusedAllocation);
            allocation.sum.cost += self.idle_trips;
        }
        accounts.settle(allocation);
        accounts.of(&allocation).freed += 1;
    }
}

#[derive(Default)]
pub struct BufferUses {
    kernels: FxHashMap<u32, Kernels>,
    all_kernels: Kernels,
    /// By device address.
    buffers: Blocks<Buffer>,
    /// The buffers' device addresses, by GPU and host address.
    mapped: BTreeMap<(u32, u64), u64>,
    pub foreign_uses: u64,
}

impl BufferUses {
    /// The program may give the address of a buffer of its own to any GPU's kernel.
    fn readers(&self, gpu: u32, is_own: bool) -> Readers {
        let kernels = if is_own {
            Some(&self.all_kernels)
        } else {
            self.kernels.get(&gpu)
        };
        Readers {
            kernels: kernels.copied().unwrap_or_default(),
            foreign_uses: self.foreign_uses,
        }
    }

    fn holder(&mut self, address: u64) -> Option<(&mut Buffer, Readers)> {
        let buffer = self.buffers.holder(address)?;
        let readers = self.readers(buffer.gpu, buffer.own_since.is_some());
        Some((self.buffers.holder_mut(address)?, readers))
    }

    fn retire(&mut self, buffer: Buffer, accounts: &mut VariableCosts) {
        self.mapped.remove(&(buffer.gpu, buffer.host_address));
        let readers = self.readers(buffer.gpu, buffer.own_since.is_some());
        buffer.retire(readers, accounts);
    }

    pub fn launch(&mut self, kernel: &CostedKernel) {
        let end = match kernel.launch.timing {
            Timing::Timed { end, .. } => end,
            Timing::Untimed => 0,
            Timing::Unfinished => u64::MAX,
        };
        self.kernels.entry(kernel.gpu).or_default().add(end);
        self.all_kernels.add(end);
    }

    pub fn allocate(&mut self, costed: &CostedOperation, accounts: &mut VariableCosts) {
        let address = costed.operation.destination;
        let host_address = costed.operation.source;
        let bytes = costed.operation.bytes;
        // The earlier buffer's end was not seen, so nothing is known of its use.
        if let Some(earlier) = self.buffers.free(&[address], u64::MAX) {
            self.retire(
                Buffer {
                    is_exposed: true,
                    ..earlier
                },
                accounts,
            );
        }
        if address == 0 {
            return;
        }
        let mut allocation = Charge::of(costed);
        if let Some(allocation) = &mut allocation {
            let account = accounts.of(allocation);
            account.allocations += 1;
            if account.freed > 0 {
                account.freed -= 1;
                allocation.waste = Some(Waste::Reallocated);
            }
        }
        let gpu = costed.gpu;
        let is_own = host_address == 0;
        let kernels = self.readers(gpu, is_own).kernels;
        let buffer = Buffer {
            gpu,
            host_address,
            bytes,
            allocation,
            unused_since: kernels.quiet_at(costed.time.start),
            idle_trips: Cost::default(),
            is_exposed: false,
            was_read: false,
            own_since: is_own.then_some(self.foreign_uses),
            unread: UnreadCopies::default(),
            unread_since: kernels.count,
            latest: None,
        };
        self.buffers.add(address, bytes, costed.time.end, buffer);
        self.mapped.insert((gpu, host_address), address);
    }

    pub fn delete(&mut self, costed: &CostedOperation, accounts: &mut VariableCosts) {
        if let Some(mut buffer) = self
            .buffers
            .free(&costed.operation.addresses(), costed.time.start)
        {
            if let Some(allocation) = &mut buffer.allocation {
                allocation.sum.cost += costed.cost;
            }
            self.retire(buffer, accounts);
        }
    }

    pub fn receive(
        &mut self,
        costed: &CostedOperation,
        construct: Option<SiteId>,
        charge: Option<Charge>,
        accounts: &mut VariableCosts,
    ) {
        let operation = &costed.operation;
        let role = operation.purpose.role;
        // Flang has several items for one descriptor, of which not all copy.
        let clause = operation
            .clause
            .filter(|clause| clause.copies_to() || role == Some(Role::Descriptor));
        let mut copy = SentCopy {
            sender: construct.map(|construct| Sender {
                construct,
                item: clause.map(|clause| clause.item),
            }),
            role,
            charge,
            foreign_uses: self.foreign_uses,
        };
        let range = operation.device_range();
        let holder = self.holder(range.start).filter(|_| !range.is_empty());
        if role == Some(Role::Attachment) {
            // A map clause attaches its pointers whatever its type is.
            let latest = holder.as_ref().and_then(|(buffer, _)| buffer.latest);
            let Some((sender, update)) = latest
                .filter(|(sender, _)| costed.is_update && Some(sender.construct) == construct)
            else {
                return;
            };
            copy.sender = Some(sender);
            accounts.settle(update.with_pointer(costed));
        }
        // A global variable has no buffer, and neither has memory from HIP.
        let Some((buffer, readers)) = holder else {
            return copy.was_read(accounts);
        };
        buffer.latest = copy.sender.zip(charge).or(buffer.latest);
        let exposure = buffer.catch_up(readers, accounts);
        if buffer.is_exposed || readers.kernels.quiet_at(costed.time.start).is_none() {
            return copy.was_read(accounts);
        }
        buffer.unread.write(range, copy, |earlier| {
            earlier.was_wasted(Waste::Overwritten, exposure, accounts)
        });
    }

    /// Before any kernel, this takes the cost of the copy and of those that it reads for the buffer's own account.
    pub fn read(&mut self, costed: &mut CostedOperation, accounts: &mut VariableCosts) -> ReadFrom {
        let range = costed.operation.device_range();
        let Some((buffer, readers)) = self.holder(range.start) else {
            return ReadFrom::Other;
        };
        let exposure = buffer.catch_up(readers, accounts);
        let is_idle_trip = !(exposure.has_met_kernel || exposure.is_own || buffer.is_exposed);
        for mut copy in buffer.unread.read(range) {
            if let Some(charge) = copy.charge.as_mut().filter(|_| is_idle_trip) {
                buffer.idle_trips += take(&mut charge.sum.cost);
            }
            copy.was_read(accounts);
        }
        if is_idle_trip {
            buffer.idle_trips += take(&mut costed.cost);
        }
        if std::mem::replace(&mut buffer.was_read, true) {
            ReadFrom::Other
        } else {
            ReadFrom::NewBuffer
        }
    }

    /// Returns whether the address is in a buffer.
    pub fn expose_own(&mut self, address: u64) -> bool {
        self.buffers
            .holder_mut(address)
            .map(|buffer| buffer.is_exposed = true)
            .is_some()
    }

    pub fn expose(&mut self, host_address: u64) {
        let mut next_gpu = self.mapped.keys().next().map(|(gpu, _)| *gpu);
        while let Some(gpu) = next_gpu {
            let mapped = self
                .mapped
                .range((gpu, 0)..=(gpu, host_address))
                .next_back();
            if let Some(buffer) = mapped.and_then(|(_, address)| self.buffers.holder_mut(*address))
            {
                buffer.is_exposed |= host_address.wrapping_sub(buffer.host_address) < buffer.bytes;
            }
            let later = self.mapped.range((gpu, u64::MAX)..);
            next_gpu = later.map(|((gpu, _), _)| *gpu).find(|other| *other > gpu);
        }
    }

    pub fn finish(&mut self, is_complete: bool, accounts: &mut VariableCosts) {
        for mut buffer in take(&mut self.buffers).into_values() {
            buffer.is_exposed |= !is_complete;
            self.retire(buffer, accounts);
        }
    }
}
