//! The structures and functions that ROCr gained after 7.2. No packaged header has them, so unlike
//! [`bindings`](super::bindings) they are written by hand, and tests/abi.rs cannot check them.

use super::bindings::{hsa_agent_t, hsa_kernel_dispatch_packet_t, hsa_signal_t, hsa_status_t};
use std::{ffi::c_void, mem::offset_of};

/// A queue that `hsa_amd_queue_create` is asked for.
#[repr(C)]
pub struct QueueDescriptor {
    pub version: u16,
    /// Which parts of the queue go into device memory.
    pub placement: u16,
    pub engine: u8,
    pub ring_bytes: u32,
    pub priority: u32,
    pub on_error: *mut c_void,
    pub error_state: *mut c_void,
    /// The result. Null if this queue could not be made.
    pub queue: *mut c_void,
    // The rest holds for the compute engine only.
    pub cu_mask: *const u32,
    pub kind: u32,
    pub private_bytes: u32,
    pub cu_mask_bits: u32,
    reserved: [u32; 9],
}

impl QueueDescriptor {
    pub const VERSION: u16 = 1;
    pub const COMPUTE_ENGINE: u8 = 0;
    pub const NORMAL_PRIORITY: u32 = 1;
}

const _: () =
    assert!(size_of::<QueueDescriptor>() == 96 && offset_of!(QueueDescriptor, cu_mask_bits) == 56);

/// One operation of `hsa_amd_memory_async_batch_copy`.
///
/// With `entries` above zero, `destination` is the address of an array. So are `source` and `bytes`, except in a
/// broadcast.
#[repr(C)]
pub struct CopyOperation {
    pub version: u16,
    pub kind: u16,
    pub entries: u16,
    pub signal: hsa_signal_t,
    pub source: u64,
    pub source_agent: hsa_agent_t,
    /// An array's address whenever `destination` is.
    pub destination_agent: hsa_agent_t,
    pub destination: u64,
    pub bytes: u64,
    /// In a swap with no entries, how many bytes go from the destination to the source.
    pub bytes_back: u64,
    reserved: [u64; 8],
}

impl CopyOperation {
    pub const VERSION: u16 = 1;
    pub const COPY: u16 = 0;
    pub const BROADCAST: u16 = 1;
    pub const SWAP: u16 = 2;
}

const _: () = assert!(size_of::<CopyOperation>() == 128 && offset_of!(CopyOperation, bytes) == 48);

#[allow(non_camel_case_types)]
pub type hsa_amd_queue_create_fn =
    Option<unsafe extern "C" fn(hsa_agent_t, *mut QueueDescriptor, u32) -> hsa_status_t>;
#[allow(non_camel_case_types)]
pub type hsa_amd_memory_async_batch_copy_fn = Option<
    unsafe extern "C" fn(*const CopyOperation, u32, u32, *const hsa_signal_t) -> hsa_status_t,
>;

/// A vendor's packet with this format is a dispatch that counts clusters of workgroups.
pub const EXTENDED_DISPATCH_FORMAT: u32 = 3;

/// The grid of an extended dispatch, in work-items. Its other fields are where a plain dispatch has them.
pub fn extended_grid(packet: &hsa_kernel_dispatch_packet_t) -> [u32; 3] {
    let clusters = [
        packet.grid_size_x,
        packet.grid_size_y & 0xffff,
        packet.grid_size_y >> 16,
    ];
    let workgroups_in_cluster = packet.grid_size_z.to_le_bytes();
    let workgroup = [
        packet.workgroup_size_x,
        packet.workgroup_size_y,
        packet.workgroup_size_z,
    ];
    std::array::from_fn(|axis| {
        clusters[axis]
            .saturating_mul(workgroups_in_cluster[axis].into())
            .saturating_mul(workgroup[axis].into())
    })
}
