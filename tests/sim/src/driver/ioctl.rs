//! The requests of /dev/kfd, with the argument blocks that Linux's kfd_ioctl.h gives them.

use super::{
    Driver, aql, clock, engine::Ring, events::EventData, recorder::count, shared::SharedMemory,
};
use crate::FIRST_GPU_ID;
use std::{
    ffi::{c_int, c_void},
    slice,
    sync::atomic::Ordering,
    time::Duration,
};

/// The top two bits of an `mmap` offset say what is being mapped.
pub const DOORBELL_OFFSET: u64 = 3 << 62;
const EVENT_PAGE_OFFSET: u64 = 2 << 62;
pub const GPU_SHIFT: u32 = 46;
const GPU_MEMORY: u64 = 64 << 30;

type Outcome = Result<(), c_int>;

#[repr(C)]
struct CreateQueue {
    ring_base: u64,
    write_pointer: u64,
    read_pointer: u64,
    doorbell_offset: u64,
    ring_size: u32,
    gpu_id: u32,
    queue_type: u32,
    _percentage: u32,
    priority: u32,
    queue_id: u32,
}

#[repr(C)]
struct UpdateQueue {
    _ring_base: u64,
    queue_id: u32,
    _ring_size: u32,
    _percentage: u32,
    priority: u32,
}

#[repr(C)]
struct SetCuMask {
    queue_id: u32,
    bits: u32,
    mask: u64,
}

/// # Safety
/// `args` is a request from the runtime, whose addresses are valid.
unsafe fn set_cu_mask(driver: &Driver, args: &SetCuMask) {
    // SAFETY: the runtime passes a mask of this many bits.
    let words = unsafe { SharedMemory::new(args.mask, u64::from(args.bits.div_ceil(32)) * 4) };
    let word = |index: u32| {
        u64::from(words.word32(u64::from(index) * 4).load(Ordering::Relaxed)) << (32 * index)
    };
    let mask = (0..args.bits.div_ceil(32).min(2)).map(word).sum();
    driver
        .engine
        .retune(args.queue_id)
        .cu_mask
        .store(mask, Ordering::Relaxed);
}

/// # Safety
/// `args` is a request from the runtime, whose addresses are valid.
unsafe fn create_queue(driver: &'static Driver, args: &mut CreateQueue) -> Outcome {
    const COMPUTE_AQL: u32 = 2;
    let is_aql = args.queue_type == COMPUTE_AQL;
    let read_index_bytes = if is_aql { aql::QUEUE_FIELDS_BYTES } else { 8 };
    // SAFETY: the runtime keeps a queue's ring and indexes mapped until it has destroyed the queue.
    let ring = unsafe {
        Ring {
            id: 0,
            gpu: args.gpu_id - FIRST_GPU_ID,
            slots: SharedMemory::new(args.ring_base, args.ring_size.into()),
            read_index: SharedMemory::new(args.read_pointer, read_index_bytes),
            write_index: SharedMemory::new(args.write_pointer, 8),
        }
    };
    args.queue_id = driver
        .engine
        .create_queue(driver, ring, is_aql)
        .ok_or(libc::ENOMEM)?;
    let tuning = &driver.engine.tunings[args.queue_id as usize];
    tuning
        .priority
        .store(args.priority.into(), Ordering::Relaxed);
    tuning.cu_mask.store(0, Ordering::Relaxed);
    args.doorbell_offset =
        DOORBELL_OFFSET | u64::from(ring.gpu) << GPU_SHIFT | (u64::from(args.queue_id) * 8);
    Ok(())
}

#[repr(C)]
struct ClockCounters {
    gpu: u64,
    cpu: u64,
    system: u64,
    system_frequency: u64,
    gpu_id: u32,
}

fn clock_counters(driver: &Driver, args: &mut ClockCounters) {
    count!(driver, clock_ioctls);
    args.cpu = clock::read(libc::CLOCK_MONOTONIC_RAW);
    args.system_frequency = 1_000_000_000;
    (args.gpu, args.system) = driver
        .clocks
        .correlate(args.gpu_id.checked_sub(FIRST_GPU_ID));
}

#[repr(C)]
struct CreateEvent {
    page_offset: u64,
    trigger_data: u32,
    event_type: u32,
    auto_reset: u32,
    _node_id: u32,
    event_id: u32,
    slot_index: u32,
}

fn create_event(driver: &Driver, args: &mut CreateEvent) -> Outcome {
    const SIGNAL: u32 = 0;
    const MEMORY: u32 = 8;
    count!(driver, events_created);
    let id = driver
        .events
        .create(args.auto_reset != 0, args.event_type == MEMORY)
        .ok_or(libc::ENOSPC)?;
    args.event_id = id;
    args.slot_index = id;
    args.trigger_data = id;
    args.page_offset = if args.event_type == SIGNAL {
        EVENT_PAGE_OFFSET
    } else {
        0
    };
    Ok(())
}

#[repr(C)]
struct WaitEvents {
    events: *mut EventData,
    count: u32,
    for_all: u32,
    timeout_ms: u32,
    timed_out: u32,
}

/// # Safety
/// `args` is a request from the runtime, whose addresses are valid.
unsafe fn wait_events(driver: &Driver, args: &mut WaitEvents) {
    count!(driver, wait_ioctls);
    // SAFETY: the runtime passes an array of this length.
    let events = unsafe { slice::from_raw_parts_mut(args.events, args.count as usize) };
    let timeout = Duration::from_millis(args.timeout_ms.into());
    args.timed_out = u32::from(!driver.events.wait(events, args.for_all != 0, timeout));
}

#[repr(C)]
struct Apertures {
    lds: [u64; 2],
    scratch: [u64; 2],
    gpuvm: [u64; 2],
    gpu_id: u32,
}

#[repr(C)]
struct GetApertures {
    list: *mut Apertures,
    count: u32,
}

/// # Safety
/// `args` is a request from the runtime, whose addresses are valid.
unsafe fn apertures(driver: &Driver, args: &mut GetApertures) {
    let window = |base: u64| [base, base | 0xffff_ffff];
    for gpu in 0..driver.settings.gpus.min(args.count) {
        let gpuvm = [0x10000, (1 << 47) - 1];
        let gpu_id = FIRST_GPU_ID + gpu;
        let entry = Apertures {
            lds: window(1 << 48),
            scratch: window(2 << 48),
            gpuvm,
            gpu_id,
        };
        // SAFETY: the list has room for `count` entries.
        unsafe { args.list.add(gpu as usize).write(entry) };
    }
    args.count = driver.settings.gpus;
}

#[repr(C)]
struct Allocate {
    address: u64,
    size: u64,
    handle: u64,
    /// For pinned memory, its host address.
    mmap_offset: u64,
    gpu_id: u32,
    flags: u32,
}

/// # Safety
/// `args` is a request from the runtime, whose addresses are valid.
unsafe fn allocate(driver: &Driver, args: &mut Allocate) -> Outcome {
    const USER_POINTER: u32 = 1 << 2;
    const DOORBELL: u32 = 1 << 3;
    args.handle = driver.memory.new_handle(args.gpu_id);
    if args.flags & USER_POINTER != 0 {
        driver
            .memory
            .pin(args.handle, args.address, args.mmap_offset, args.size);
        return Ok(());
    }
    if args.flags & DOORBELL != 0 {
        driver.engine.doorbells[(args.gpu_id - FIRST_GPU_ID) as usize]
            .handle
            .store(args.handle, Ordering::Relaxed);
    }
    if args.size > GPU_MEMORY {
        return Err(libc::ENOMEM);
    }
    if args.address != 0 {
        // SAFETY: the runtime reserved the range for this allocation.
        unsafe { driver.memory.back(args.handle, args.address, args.size) };
    }
    args.mmap_offset = 1 << 32;
    Ok(())
}

#[repr(C)]
struct MapMemory {
    _handle: u64,
    _devices: u64,
    count: u32,
    succeeded: u32,
}

/// # Safety
/// `args` points to the argument block of the request that has this `number`.
pub unsafe fn handle(driver: &'static Driver, number: u8, args: *mut c_void) -> Outcome {
    // SAFETY: each arm reads `args` as the type that its request has.
    unsafe {
        match number {
            0x01 => *args.cast::<[u32; 2]>() = [1, 14], // the interface's version
            0x02 => create_queue(driver, &mut *args.cast())?,
            0x03 => driver
                .engine
                .destroy_queues(|ring| ring.id == *args.cast::<u32>()),
            0x05 => clock_counters(driver, &mut *args.cast()),
            0x07 => {
                let args = &*args.cast::<UpdateQueue>();
                driver
                    .engine
                    .retune(args.queue_id)
                    .priority
                    .store(args.priority.into(), Ordering::Relaxed);
            }
            0x08 => create_event(driver, &mut *args.cast())?,
            0x09 => driver.events.destroy(*args.cast()),
            0x0a => {
                count!(driver, set_ioctls);
                driver.events.set(*args.cast());
            }
            0x0b => driver.events.reset(*args.cast()),
            0x0c => wait_events(driver, &mut *args.cast()),
            0x14 => apertures(driver, &mut *args.cast()),
            0x16 => allocate(driver, &mut *args.cast())?,
            0x17 => {
                driver.memory.release(*args.cast());
                driver.engine.free_doorbells(*args.cast());
            }
            0x18 | 0x19 => {
                let args = &mut *args.cast::<MapMemory>();
                args.succeeded = args.count;
            }
            0x1a => set_cu_mask(driver, &*args.cast()),
            0x1f => {
                let [gpu_id, descriptor] = &mut *args.cast::<[u32; 2]>();
                *descriptor = driver.paging.open_log(*gpu_id).map_err(|_| libc::EMFILE)?;
            }
            // XNACK is off unless it is asked for. A negative number only asks how it is.
            0x21 => {
                let asked = &mut *args.cast::<i32>();
                let state = &driver.paging.has_xnack;
                if *asked >= 0 {
                    state.store(*asked > 0, Ordering::Relaxed);
                }
                *asked = state.load(Ordering::Relaxed).into();
            }
            0x23 => *args.cast::<u64>() = GPU_MEMORY,
            // Cache policies, trap handlers and the like, which need no answer.
            0x04 | 0x11 | 0x12 | 0x13 | 0x15 | 0x1e | 0x25 => {}
            _ => return Err(libc::EINVAL),
        }
    }
    Ok(())
}
