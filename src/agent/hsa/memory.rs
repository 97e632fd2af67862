//! Hooks allocations and frees, and so knows who owns an address.

use super::{
    Runtime,
    table::{Tables, hooks, next},
    with_runtime,
};
use crate::{
    agent::thread::Thread,
    journal::record::{self, memory::*},
    sys::{bindings::*, control::Layers, os},
};
use std::{
    collections::BTreeMap,
    ffi::c_void,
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
struct Block {
    bytes: u64,
    node: u32,
}

pub struct Owners {
    by_address: RwLock<BTreeMap<u64, Block>>,
    /// Virtual memory is allocated as a handle, and gets its addresses later.
    by_handle: RwLock<BTreeMap<u64, Block>>,
}

#[derive(Clone, Copy)]
pub struct Owner {
    pub node: u32,
    /// False for what no hook saw allocated: a code object's globals, pinned or imported memory, and the heap.
    pub is_allocated: bool,
}

/// The blocks that a thread has found last, so that its copies mostly take no lock.
#[derive(Default)]
pub struct RecentBlocks {
    /// [`REMOVALS`] when they were found.
    removals: u64,
    blocks: [(u64, Block); 8],
    next: usize,
}

/// How often an address has stopped meaning what it did, in any life of the runtime.
static REMOVALS: AtomicU64 = AtomicU64::new(0);

impl Owners {
    pub fn new() -> Self {
        REMOVALS.fetch_add(1, Release);
        Self {
            by_address: RwLock::default(),
            by_handle: RwLock::default(),
        }
    }

    #[inline]
    fn block_at(&self, recent: &mut RecentBlocks, address: u64) -> Option<Block> {
        let removals = REMOVALS.load(Acquire);
        if recent.removals != removals {
            *recent = RecentBlocks {
                removals,
                ..RecentBlocks::default()
            };
        }
        let holds = |(start, block): &(u64, Block)| address.wrapping_sub(*start) < block.bytes;
        let found = recent.blocks.iter().copied().find(holds).or_else(|| {
            let blocks = self.by_address.read().unwrap();
            let found = blocks
                .range(..=address)
                .next_back()
                .map(|(start, block)| (*start, *block))
                .filter(holds)?;
            recent.next = (recent.next + 1) % recent.blocks.len();
            recent.blocks[recent.next] = found;
            Some(found)
        });
        found.map(|(_, block)| block)
    }

    /// Makes every thread look its addresses up again.
    fn remove<R>(&self, flags: u32, change: impl FnOnce(&mut BTreeMap<u64, Block>) -> R) -> R {
        let result = change(&mut self.blocks(flags).write().unwrap());
        REMOVALS.fetch_add(1, Release);
        result
    }

    pub fn owner(&self, runtime: &Runtime, thread: &mut Thread, address: u64) -> Owner {
        if let Some(block) = self.block_at(&mut thread.recent_blocks, address) {
            return Owner {
                node: block.node,
                is_allocated: true,
            };
        }
        let mut info = hsa_amd_pointer_info_t {
            size: size_of::<hsa_amd_pointer_info_t>() as u32,
            ..Default::default()
        };
        // SAFETY: `info` is valid for writing, and no list of agents is asked for.
        unsafe {
            next!(hsa_amd_pointer_info_fn)(
                address as _,
                &mut info,
                null_mut(),
                null_mut(),
                null_mut(),
            )
        };
        let is_host =
            [HSA_EXT_POINTER_TYPE_UNKNOWN, HSA_EXT_POINTER_TYPE_LOCKED].contains(&info.type_);
        let device = runtime.devices.get(info.agentOwner).filter(|_| !is_host);
        Owner {
            node: device.map_or(runtime.devices.host_node(), |device| device.node),
            is_allocated: false,
        }
    }

    fn blocks(&self, flags: u32) -> &RwLock<BTreeMap<u64, Block>> {
        if flags & VIRTUAL == 0 {
            &self.by_address
        } else {
            &self.by_handle
        }
    }
}

pub fn hook(tables: &Tables) {
    hooks!(tables,
        allocate_in_region => hsa_memory_allocate,
        allocate_in_pool => hsa_amd_memory_pool_allocate,
        create_handle => hsa_amd_vmem_handle_create,
        release_handle => hsa_amd_vmem_handle_release,
        map_handle => hsa_amd_vmem_map,
        unmap_handle => hsa_amd_vmem_unmap,
    );
    hooks!(tables, free::<_> => hsa_memory_free, hsa_amd_memory_pool_free);
}

fn journal(thread: &mut Thread, time: u64, address: u64, Block { bytes, node }: Block, flags: u32) {
    let is_chosen = || {
        !thread.is_muted
            && super::runtime().is_some_and(|runtime| runtime.devices.record_any(&[node]))
    };
    if !(thread.session.gate.admits(Layers::ALLOCATIONS) && is_chosen()) {
        return;
    }
    let (end, id, context) = (os::now(), thread.new_id(), thread.context);
    thread.write(&record::Memory {
        time,
        end,
        id,
        parent: thread.issuer(),
        address,
        bytes,
        site: context.site,
        node,
        flags,
        ..Default::default()
    });
}

/// # Safety
/// `allocate` writes the address or the handle to `result` if it succeeds.
unsafe fn allocation(
    pool: u64,
    bytes: usize,
    flags: u32,
    result: *const u64,
    allocate: impl FnOnce() -> u32,
) -> u32 {
    // A thread's first call makes a record, which must not be later than the start.
    let (start, status) = (with_runtime(|_, _| os::now()), allocate());
    if let Some(start) = start.filter(|_| status == HSA_STATUS_SUCCESS) {
        with_runtime(|runtime, thread| {
            // SAFETY: promised by the caller.
            let address = unsafe { *result };
            let block = Block {
                bytes: bytes as u64,
                node: runtime.devices.node_of_pool(pool),
            };
            journal(thread, start, address, block, flags);
            runtime
                .owners
                .blocks(flags)
                .write()
                .unwrap()
                .insert(address, block);
        });
    }
    status
}

fn release(address: u64, flags: u32, free: impl FnOnce() -> u32) -> u32 {
    // The block is forgotten first, since another thread may be given its address as soon as it is free.
    let forgotten = with_runtime(|runtime, _| {
        (
            runtime
                .owners
                .remove(flags, |blocks| blocks.remove(&address)),
            os::now(),
        )
    });
    let status = free();
    let Some((block, start)) = forgotten.filter(|_| address != 0) else {
        return status;
    };
    with_runtime(|runtime, thread| match block {
        Some(block) if status != HSA_STATUS_SUCCESS => {
            _ = runtime
                .owners
                .blocks(flags)
                .write()
                .unwrap()
                .insert(address, block)
        }
        None if status != HSA_STATUS_SUCCESS => {}
        _ => journal(
            thread,
            start,
            address,
            block.unwrap_or(Block {
                bytes: 0,
                node: record::UNKNOWN,
            }),
            flags | FREE,
        ),
    });
    status
}

unsafe extern "C" fn allocate_in_region(
    region: hsa_region_t,
    bytes: usize,
    address: *mut *mut c_void,
) -> u32 {
    // SAFETY: the program's own call.
    unsafe {
        allocation(region.handle, bytes, 0, address.cast(), || {
            next!(hsa_memory_allocate_fn)(region, bytes, address)
        })
    }
}

unsafe extern "C" fn allocate_in_pool(
    pool: hsa_amd_memory_pool_t,
    bytes: usize,
    flags: u32,
    address: *mut *mut c_void,
) -> u32 {
    // SAFETY: the program's own call.
    unsafe {
        let allocate = || next!(hsa_amd_memory_pool_allocate_fn)(pool, bytes, flags, address);
        allocation(pool.handle, bytes, 0, address.cast(), allocate)
    }
}

unsafe extern "C" fn free<const FUNCTION: usize>(address: *mut c_void) -> u32 {
    // SAFETY: the program's own call.
    release(address as u64, 0, || unsafe {
        next!(hsa_memory_free_fn, FUNCTION)(address)
    })
}

unsafe extern "C" fn create_handle(
    pool: hsa_amd_memory_pool_t,
    bytes: usize,
    kind: u32,
    flags: u64,
    handle: *mut hsa_amd_vmem_alloc_handle_t,
) -> u32 {
    // SAFETY: the program's own call.
    unsafe {
        let create = || next!(hsa_amd_vmem_handle_create_fn)(pool, bytes, kind, flags, handle);
        allocation(pool.handle, bytes, VIRTUAL, handle.cast(), create)
    }
}

unsafe extern "C" fn release_handle(handle: hsa_amd_vmem_alloc_handle_t) -> u32 {
    // SAFETY: the program's own call.
    release(handle.handle, VIRTUAL, || unsafe {
        next!(hsa_amd_vmem_handle_release_fn)(handle)
    })
}

unsafe extern "C" fn map_handle(
    at: *mut c_void,
    bytes: usize,
    offset: usize,
    handle: hsa_amd_vmem_alloc_handle_t,
    flags: u64,
) -> u32 {
    // SAFETY: the program's own call.
    let status = unsafe { next!(hsa_amd_vmem_map_fn)(at, bytes, offset, handle, flags) };
    with_runtime(|Runtime { owners, .. }, _| {
        let block = owners
            .by_handle
            .read()
            .unwrap()
            .get(&handle.handle)
            .copied()
            .filter(|_| status == HSA_STATUS_SUCCESS)?;
        owners.by_address.write().unwrap().insert(
            at as u64,
            Block {
                bytes: bytes as u64,
                ..block
            },
        )
    });
    status
}

unsafe extern "C" fn unmap_handle(at: *mut c_void, bytes: usize) -> u32 {
    // SAFETY: the program's own call.
    let status = unsafe { next!(hsa_amd_vmem_unmap_fn)(at, bytes) };
    if status == HSA_STATUS_SUCCESS {
        let is_unmapped = |start: &u64| start.wrapping_sub(at as u64) < bytes as u64;
        with_runtime(|runtime, _| {
            runtime
                .owners
                .remove(0, |blocks| blocks.retain(|start, _| !is_unmapped(start)))
        });
    }
    status
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_address_that_is_freed_and_given_to_another_node_is_not_remembered() {
        let (owners, mut recent) = (Owners::new(), RecentBlocks::default());
        for node in [1, 2] {
            owners
                .by_address
                .write()
                .unwrap()
                .insert(0x1000, Block { bytes: 64, node });
            let nodes = [0xfff, 0x1000, 0x103f, 0x1040]
                .map(|at| Some(owners.block_at(&mut recent, at)?.node));
            assert_eq!(nodes, [None, Some(node), Some(node), None]);
            owners.remove(0, |blocks| blocks.remove(&0x1000));
        }
    }
}
