//! Which agent owns each block of memory that HSA has allocated.

use super::devices::Devices;
use crate::{
    agent::{core::thread::Thread, interpose::hsa_tables::next},
    sys::bindings::{
        HSA_EXT_POINTER_TYPE_LOCKED, HSA_EXT_POINTER_TYPE_UNKNOWN, hsa_amd_pointer_info_t,
    },
};
use std::{
    collections::BTreeMap,
    ptr::null_mut,
    sync::{
        RwLock,
        atomic::{
            AtomicU64,
            Ordering::{Acquire, Release},
        },
    },
};

#[derive(Clone, Copy, Default)]
pub struct OwnedBlock {
    /// The block's address, or for virtual memory its handle.
    pub start: u64,
    pub bytes: u64,
    pub node: u32,
}

impl OwnedBlock {
    #[inline]
    fn holds(&self, address: u64) -> bool {
        address.wrapping_sub(self.start) < self.bytes
    }
}

/// What a block is known by. Virtual memory is allocated as a handle, and gets its addresses later.
#[derive(Clone, Copy, PartialEq)]
pub enum BlockKey {
    Address,
    Handle,
}

#[derive(Clone, Copy)]
pub struct AddressOwner {
    pub node: u32,
    /// False for what no hook saw allocated: a code object's globals, pinned or imported memory, and the heap.
    pub is_allocated: bool,
}

/// The blocks that a thread has found last, so that its copies mostly take no lock.
#[derive(Default)]
struct RecentBlocks {
    /// [`REMOVAL_COUNT`] when the blocks were found.
    removal_count: u64,
    blocks: [OwnedBlock; 8],
    newest: usize,
}

/// How often an address has stopped meaning what it did, in any life of the runtime. Each change makes every thread
/// look its addresses up again.
static REMOVAL_COUNT: AtomicU64 = AtomicU64::new(0);

type BlockMap = RwLock<BTreeMap<u64, OwnedBlock>>;

pub struct Owners {
    by_address: BlockMap,
    by_handle: BlockMap,
}

impl Owners {
    pub fn new() -> Self {
        REMOVAL_COUNT.fetch_add(1, Release);
        Self {
            by_address: RwLock::default(),
            by_handle: RwLock::default(),
        }
    }

    fn blocks(&self, key: BlockKey) -> &BlockMap {
        match key {
            BlockKey::Address => &self.by_address,
            BlockKey::Handle => &self.by_handle,
        }
    }

    pub fn add(&self, key: BlockKey, block: OwnedBlock) {
        self.blocks(key).write().unwrap().insert(block.start, block);
    }

    pub fn remove(&self, key: BlockKey, start: u64) -> Option<OwnedBlock> {
        let removed = self.blocks(key).write().unwrap().remove(&start);
        REMOVAL_COUNT.fetch_add(1, Release);
        removed
    }

    /// Virtual memory has been given addresses.
    pub fn map_handle(&self, handle: u64, start: u64, bytes: u64) {
        let allocated = self.by_handle.read().unwrap().get(&handle).copied();
        if let Some(OwnedBlock { node, .. }) = allocated {
            self.add(BlockKey::Address, OwnedBlock { start, bytes, node });
        }
    }

    pub fn unmap(&self, start: u64, bytes: u64) {
        let is_kept = |address: &u64, _: &mut OwnedBlock| address.wrapping_sub(start) >= bytes;
        self.by_address.write().unwrap().retain(is_kept);
        REMOVAL_COUNT.fetch_add(1, Release);
    }

    #[inline]
    fn block_at(&self, recent: &mut RecentBlocks, address: u64) -> Option<OwnedBlock> {
        let removal_count = REMOVAL_COUNT.load(Acquire);
        if recent.removal_count != removal_count {
            *recent = RecentBlocks {
                removal_count,
                ..RecentBlocks::default()
            };
        }
        if let Some(block) = recent.blocks.iter().find(|block| block.holds(address)) {
            return Some(*block);
        }
        let blocks = self.by_address.read().unwrap();
        let (_, &block) = blocks.range(..=address).next_back()?;
        if !block.holds(address) {
            return None;
        }
        recent.newest = (recent.newest + 1) % recent.blocks.len();
        recent.blocks[recent.newest] = block;
        Some(block)
    }

    pub fn owner_of(&self, devices: &Devices, thread: &mut Thread, address: u64) -> AddressOwner {
        match self.block_at(thread.states.get(), address) {
            Some(block) => AddressOwner {
                node: block.node,
                is_allocated: true,
            },
            None => AddressOwner {
                node: ask_runtime_for_node(devices, address),
                is_allocated: false,
            },
        }
    }
}

fn ask_runtime_for_node(devices: &Devices, address: u64) -> u32 {
    let mut info = hsa_amd_pointer_info_t {
        size: size_of::<hsa_amd_pointer_info_t>() as u32,
        ..Default::default()
    };
    // SAFETY: any address may be asked about. `info` is valid for writing, and no list of agents is asked for.
    unsafe {
        next!(hsa_amd_pointer_info_fn)(address as _, &mut info, null_mut(), null_mut(), null_mut())
    };
    let is_host_memory =
        [HSA_EXT_POINTER_TYPE_UNKNOWN, HSA_EXT_POINTER_TYPE_LOCKED].contains(&info.type_);
    match devices.get(info.agentOwner) {
        Some(device) if !is_host_memory => device.node,
        _ => devices.host_node(),
    }
}

#[cfg(test)]
mod tests {
    use super::{BlockKey, OwnedBlock, Owners, RecentBlocks};

    #[test]
    fn an_address_that_is_freed_and_given_to_another_node_is_not_remembered() {
        let owners = Owners::new();
        let mut recent = RecentBlocks::default();
        for node in [1, 2] {
            let block = OwnedBlock {
                start: 0x1000,
                bytes: 64,
                node,
            };
            owners.add(BlockKey::Address, block);
            let nodes = [0xfff, 0x1000, 0x103f, 0x1040]
                .map(|address| Some(owners.block_at(&mut recent, address)?.node));
            assert_eq!(nodes, [None, Some(node), Some(node), None]);
            owners.remove(BlockKey::Address, block.start);
        }
    }
}
