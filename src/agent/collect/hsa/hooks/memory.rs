//! Hooks allocations and frees.

use crate::{
    agent::{
        collect::hsa::{
            owners::{BlockKey, OwnedBlock},
            runtime::{HsaRuntime, with_runtime},
        },
        core::thread::Thread,
        interpose::hsa_tables::{ApiTables, hooks, next},
    },
    journal::record::{self, UNKNOWN, memory},
    sys::{
        bindings::{
            HSA_STATUS_SUCCESS, hsa_amd_memory_pool_t, hsa_amd_vmem_alloc_handle_t, hsa_region_t,
            hsa_status_t,
        },
        control::Layers,
        os,
    },
};
use std::ffi::c_void;

pub fn install(tables: &ApiTables) {
    hooks!(tables,
        allocate_in_region => hsa_memory_allocate_fn,
        allocate_in_pool => hsa_amd_memory_pool_allocate_fn,
        create_handle => hsa_amd_vmem_handle_create_fn,
        release_handle => hsa_amd_vmem_handle_release_fn,
        map_handle => hsa_amd_vmem_map_fn,
        unmap_handle => hsa_amd_vmem_unmap_fn,
    );
    hooks!(tables, free::<_> as hsa_memory_free_fn => hsa_memory_free, hsa_amd_memory_pool_free);
}

/// The flags from [`memory`] for the allocation of such a block.
fn flags_of(key: BlockKey) -> u32 {
    if key == BlockKey::Handle {
        memory::VIRTUAL
    } else {
        0
    }
}

/// Journals an allocation or a free that began at `start`, and ends now.
fn journal(runtime: &HsaRuntime, thread: &mut Thread, start: u64, block: OwnedBlock, flags: u32) {
    let is_recorded = thread.session.is_recording(Layers::ALLOCATIONS)
        && !thread.is_muted
        && runtime.devices.records_work_on(&[block.node]);
    if !is_recorded {
        return;
    }
    let record = record::Memory {
        time: start,
        end: os::now(),
        id: thread.new_id(),
        parent: thread.issuing_range(),
        address: block.start,
        bytes: block.bytes,
        site: thread.attribution.site,
        node: block.node,
        flags,
        ..Default::default()
    };
    thread.write(&record);
}

/// # Safety
/// If `allocate` succeeds, it has written the address or the handle to `result`.
unsafe fn record_allocation(
    pool: u64,
    bytes: usize,
    key: BlockKey,
    result: *const u64,
    allocate: impl FnOnce() -> hsa_status_t,
) -> hsa_status_t {
    // The clock is read inside the agent, since a thread's first entry writes a record, which must not be later.
    let start = with_runtime(|_, _| os::now());
    let status = allocate();
    if let Some(start) = start.filter(|_| status == HSA_STATUS_SUCCESS) {
        with_runtime(|runtime, thread| {
            let block = OwnedBlock {
                // SAFETY: the caller promises that the result has been written.
                start: unsafe { *result },
                bytes: bytes as u64,
                node: runtime.devices.node_of_pool(pool),
            };
            journal(runtime, thread, start, block, flags_of(key));
            runtime.owners.add(key, block);
        });
    }
    status
}

fn record_free(
    address_or_handle: u64,
    key: BlockKey,
    free: impl FnOnce() -> hsa_status_t,
) -> hsa_status_t {
    // The block is forgotten first, since another thread may be given its address as soon as it is free.
    let mut known_block = None;
    let start = with_runtime(|runtime, _| {
        known_block = runtime.owners.remove(key, address_or_handle);
        os::now()
    });
    let status = free();
    let Some(start) = start.filter(|_| address_or_handle != 0) else {
        return status;
    };
    with_runtime(|runtime, thread| {
        if status == HSA_STATUS_SUCCESS {
            let unknown_block = OwnedBlock {
                start: address_or_handle,
                bytes: 0,
                node: UNKNOWN,
            };
            let block = known_block.unwrap_or(unknown_block);
            journal(runtime, thread, start, block, flags_of(key) | memory::FREE);
        } else if let Some(block) = known_block {
            runtime.owners.add(key, block);
        }
    });
    status
}

unsafe extern "C" fn allocate_in_region(
    region: hsa_region_t,
    bytes: usize,
    address: *mut *mut c_void,
) -> hsa_status_t {
    // SAFETY: this is the program's own call.
    unsafe {
        let allocate = || next!(hsa_memory_allocate_fn)(region, bytes, address);
        record_allocation(
            region.handle,
            bytes,
            BlockKey::Address,
            address.cast(),
            allocate,
        )
    }
}

unsafe extern "C" fn allocate_in_pool(
    pool: hsa_amd_memory_pool_t,
    bytes: usize,
    flags: u32,
    address: *mut *mut c_void,
) -> hsa_status_t {
    // SAFETY: this is the program's own call.
    unsafe {
        let allocate = || next!(hsa_amd_memory_pool_allocate_fn)(pool, bytes, flags, address);
        record_allocation(
            pool.handle,
            bytes,
            BlockKey::Address,
            address.cast(),
            allocate,
        )
    }
}

unsafe extern "C" fn free<const FUNCTION: usize>(address: *mut c_void) -> hsa_status_t {
    // SAFETY: this is the program's own call.
    let free = || unsafe { next!(hsa_memory_free_fn, FUNCTION)(address) };
    record_free(address as u64, BlockKey::Address, free)
}

unsafe extern "C" fn create_handle(
    pool: hsa_amd_memory_pool_t,
    bytes: usize,
    kind: u32,
    flags: u64,
    handle: *mut hsa_amd_vmem_alloc_handle_t,
) -> hsa_status_t {
    // SAFETY: this is the program's own call.
    unsafe {
        let create = || next!(hsa_amd_vmem_handle_create_fn)(pool, bytes, kind, flags, handle);
        record_allocation(pool.handle, bytes, BlockKey::Handle, handle.cast(), create)
    }
}

unsafe extern "C" fn release_handle(handle: hsa_amd_vmem_alloc_handle_t) -> hsa_status_t {
    // SAFETY: this is the program's own call.
    let release = || unsafe { next!(hsa_amd_vmem_handle_release_fn)(handle) };
    record_free(handle.handle, BlockKey::Handle, release)
}

unsafe extern "C" fn map_handle(
    address: *mut c_void,
    bytes: usize,
    offset: usize,
    handle: hsa_amd_vmem_alloc_handle_t,
    flags: u64,
) -> hsa_status_t {
    // SAFETY: this is the program's own call.
    let status = unsafe { next!(hsa_amd_vmem_map_fn)(address, bytes, offset, handle, flags) };
    if status == HSA_STATUS_SUCCESS {
        with_runtime(|runtime, _| {
            runtime
                .owners
                .map_handle(handle.handle, address as u64, bytes as u64)
        });
    }
    status
}

unsafe extern "C" fn unmap_handle(address: *mut c_void, bytes: usize) -> hsa_status_t {
    // SAFETY: this is the program's own call.
    let status = unsafe { next!(hsa_amd_vmem_unmap_fn)(address, bytes) };
    if status == HSA_STATUS_SUCCESS {
        with_runtime(|runtime, _| runtime.owners.unmap(address as u64, bytes as u64));
    }
    status
}
