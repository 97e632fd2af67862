//! Hooks copies and fills. A copy's direction comes from who owns its addresses, since libomptarget names the GPU as
//! both agents of a copy to or from the host.

use crate::{
    agent::{
        collect::hsa::{
            devices::Device,
            operation::{GpuOperation, Stamps, Times, journal_times, journal_untimed},
            runtime::{HsaRuntime, with_runtime},
            slot::Reservation,
        },
        core::{
            call_sites, constructs, data_check, expected_copies, gpus::LOADER_COPIES_BELOW,
            process::enter, session::Session, thread::Thread,
        },
        interpose::hsa_tables::{ApiTables, hooks, next},
    },
    journal::record::{self, UNKNOWN, role},
    sys::{
        bindings::{
            HSA_STATUS_SUCCESS, hsa_agent_t, hsa_dim3_t, hsa_pitched_ptr_t, hsa_signal_t,
            hsa_status_t,
        },
        control::Layers,
        os,
    },
};
use std::{env, ffi::c_void, sync::LazyLock};

pub fn install(session: &Session, tables: &ApiTables) {
    hooks!(tables,
        copy => hsa_amd_memory_async_copy_fn,
        copy_on_engine => hsa_amd_memory_async_copy_on_engine_fn,
        copy_rectangle => hsa_amd_memory_async_copy_rect_fn,
        blocking_copy => hsa_memory_copy_fn,
        fill => hsa_amd_memory_fill_fn,
    );
    if session.plan.traces(Layers::COPIES) {
        hooks!(tables, set_profiling => hsa_amd_profiling_async_copy_enable_fn);
        // SAFETY: the runtime is loaded.
        unsafe { set_profiling(true) };
    }
}

/// Profiling stays on, whatever the program asks.
unsafe extern "C" fn set_profiling(_is_on: bool) -> hsa_status_t {
    // SAFETY: the runtime is loaded.
    unsafe { next!(hsa_amd_profiling_async_copy_enable_fn)(true) }
}

/// The memory that a copy or a fill touches.
#[derive(Clone, Copy)]
pub struct Extent {
    pub destination: u64,
    /// `None` for a fill.
    pub source: Option<u64>,
    pub bytes: u64,
}

impl Extent {
    fn of_copy(destination: *mut c_void, source: *const c_void, bytes: usize) -> Self {
        Self {
            destination: destination as u64,
            source: Some(source as u64),
            bytes: bytes as u64,
        }
    }
}

/// The agents that the runtime chooses a copy's engine from: the first if that is a GPU, else the second.
#[derive(Clone, Copy)]
pub struct Copiers {
    preferred: hsa_agent_t,
    other: hsa_agent_t,
}

impl Copiers {
    pub fn of(source: hsa_agent_t, destination: hsa_agent_t) -> Self {
        static IS_REVERSED: LazyLock<bool> =
            LazyLock::new(|| env::var_os("HSA_REV_COPY_DIR").is_some_and(|on| on == "1"));
        if *IS_REVERSED {
            Self {
                preferred: destination,
                other: source,
            }
        } else {
            Self {
                preferred: source,
                other: destination,
            }
        }
    }

    #[inline]
    fn device(self, runtime: &HsaRuntime) -> Option<&Device> {
        let preferred = runtime
            .devices
            .get(self.preferred)
            .filter(|device| device.is_gpu);
        preferred.or_else(|| runtime.devices.get(self.other))
    }
}

/// The record of a transfer that is about to be submitted, but for its time. Its id is zero if it is not recorded.
fn describe(runtime: &HsaRuntime, thread: &mut Thread, extent: Extent) -> record::Transfer {
    let session = thread.session;
    if !session.is_recording(Layers::COPIES) {
        return record::Transfer::default();
    }
    let destination = runtime.owner_of(thread, extent.destination);
    let source = extent
        .source
        .map(|address| runtime.owner_of(thread, address));
    let source_node = source.map_or(UNKNOWN, |source| source.node);
    if !runtime
        .devices
        .records_work_on(&[destination.node, source_node])
    {
        return record::Transfer::default();
    }

    let touches_globals =
        !destination.is_allocated || source.is_some_and(|source| !source.is_allocated);
    let may_be_loaders = touches_globals && extent.bytes < LOADER_COPIES_BELOW;
    constructs::before_gpu_work(thread, |invocation| {
        !may_be_loaders || invocation.may_update_global(extent.bytes)
    });
    // In a construct, a copy with no data operation is the runtime's own only if OMPT would have told of one.
    let role = match thread.invocations.last() {
        Some(invocation) if !session.constructs.has_ompt_operations(invocation) => role::UNKNOWN,
        _ => thread.attribution.role,
    };
    let item = if session.plan.is_late() {
        item_of_copy(runtime, thread, extent, destination.node)
    } else {
        0
    };
    record::Transfer {
        item,
        site: call_sites::of_gpu_work(thread),
        id: thread.new_id(),
        parent: thread.issuing_range(),
        source: extent.source.unwrap_or(0),
        destination: extent.destination,
        bytes: extent.bytes,
        source_node,
        destination_node: destination.node,
        role,
        ..Default::default()
    }
}

/// The position of the construct's item that is copied, or zero.
#[cold]
fn item_of_copy(
    runtime: &HsaRuntime,
    thread: &mut Thread,
    extent: Extent,
    destination_node: u32,
) -> u32 {
    let is_to_device = runtime
        .devices
        .gpus()
        .any(|gpu| gpu.node == destination_node);
    let device_address = if is_to_device {
        Some(extent.destination)
    } else {
        extent.source
    };
    device_address.map_or(0, |address| {
        expected_copies::claim(thread, is_to_device, address, extent.bytes)
    })
}

/// An asynchronous copy that is about to be submitted.
pub struct Submission {
    transfer: record::Transfer,
    /// `None` unless the copy has its signal to itself.
    reservation: Option<Reservation>,
    /// The device whose clock stamps the copy.
    device: Option<&'static Device>,
}

impl Submission {
    /// `None` if the copy needs no attention.
    ///
    /// # Safety
    /// `signal` is zero, or the program is submitting a copy with it.
    #[inline]
    pub unsafe fn prepare(
        runtime: &'static HsaRuntime,
        thread: &mut Thread,
        extent: Extent,
        copiers: Copiers,
        signal: hsa_signal_t,
    ) -> Option<Self> {
        let mut transfer = describe(runtime, thread, extent);
        let device = copiers.device(runtime);
        if let (Some(queues), Some(device)) = (&runtime.live_queues, device)
            && thread.session.plan.is_late()
            && device.is_recorded
            && thread.session.plan.traces(Layers::COPIES)
        {
            queues.before_copy(device);
        }
        let is_watching = transfer.id != 0 || thread.session.gate.is_open();
        let mut reservation = None;
        // An empty copy never touches its signal.
        if device.is_some() && signal.handle != 0 && extent.bytes != 0 {
            let slot = runtime.signals.slot_to_guard(signal, is_watching);
            // SAFETY: the program is using the signal, so it exists, and its destruction is hooked.
            reservation = slot.and_then(|slot| unsafe { slot.reserve(thread) });
        }
        if !is_watching && reservation.is_none() {
            return None;
        }
        transfer.time = os::now();
        Some(Self {
            transfer,
            reservation,
            device,
        })
    }

    /// Journals the copy, if the runtime has accepted it.
    #[inline]
    pub fn conclude(self, thread: &mut Thread, status: hsa_status_t) {
        if status != HSA_STATUS_SUCCESS {
            if let Some(reservation) = self.reservation {
                reservation.cancel();
            }
            return;
        }
        let id = self.transfer.id;
        if id != 0 {
            thread.write(&self.transfer);
        }
        match self.reservation.zip(self.device) {
            Some((reservation, device)) => {
                let operation = GpuOperation {
                    id,
                    is_copy: true,
                    device,
                    submitted: self.transfer.time,
                };
                reservation.arm(thread, operation);
            }
            None => journal_untimed(thread, id),
        }
        data_check::hash_outgoing_copy(thread);
    }
}

/// # Safety
/// `signal` is zero, or `submit` submits the program's copy with it.
#[inline]
unsafe fn record_asynchronous(
    extent: Extent,
    copiers: Copiers,
    signal: hsa_signal_t,
    submit: impl FnOnce() -> hsa_status_t,
) -> hsa_status_t {
    // SAFETY: the caller promises that the program is using the signal.
    let submission = with_runtime(|runtime, thread| unsafe {
        Submission::prepare(runtime, thread, extent, copiers, signal)
    });
    let status = submit();
    if let Some(submission) = submission.flatten() {
        enter(
            #[inline(always)]
            |thread| submission.conclude(thread, status),
        );
    }
    status
}

/// A blocking copy or a fill has no signal, so its times are the host's.
fn record_blocking(extent: Extent, run: impl FnOnce() -> hsa_status_t) -> hsa_status_t {
    let transfer = with_runtime(|runtime, thread| describe(runtime, thread, extent));
    let start = os::now();
    let status = run();
    let end = os::now();
    if let Some(mut transfer) = transfer
        && transfer.id != 0
        && status == HSA_STATUS_SUCCESS
    {
        transfer.time = start;
        enter(|thread| {
            thread.write(&transfer);
            journal_times(
                thread,
                transfer.id,
                Times::Host(Stamps { start, end }),
                os::now(),
            );
        });
    }
    status
}

unsafe extern "C" fn copy(
    to: *mut c_void,
    to_agent: hsa_agent_t,
    from: *const c_void,
    from_agent: hsa_agent_t,
    bytes: usize,
    wait_count: u32,
    waits: *const hsa_signal_t,
    signal: hsa_signal_t,
) -> hsa_status_t {
    let extent = Extent::of_copy(to, from, bytes);
    // SAFETY: this is the program's own call.
    unsafe {
        let copy = next!(hsa_amd_memory_async_copy_fn);
        let submit = || {
            copy(
                to, to_agent, from, from_agent, bytes, wait_count, waits, signal,
            )
        };
        record_asynchronous(extent, Copiers::of(from_agent, to_agent), signal, submit)
    }
}

unsafe extern "C" fn copy_on_engine(
    to: *mut c_void,
    to_agent: hsa_agent_t,
    from: *const c_void,
    from_agent: hsa_agent_t,
    bytes: usize,
    wait_count: u32,
    waits: *const hsa_signal_t,
    signal: hsa_signal_t,
    engine: u32,
    sdma_only: bool,
) -> hsa_status_t {
    let extent = Extent::of_copy(to, from, bytes);
    // SAFETY: this is the program's own call.
    unsafe {
        let copy = next!(hsa_amd_memory_async_copy_on_engine_fn);
        let submit = || {
            copy(
                to, to_agent, from, from_agent, bytes, wait_count, waits, signal, engine, sdma_only,
            )
        };
        record_asynchronous(extent, Copiers::of(from_agent, to_agent), signal, submit)
    }
}

/// The address of the byte at a corner of a buffer with rows and slices.
fn address_of_corner(buffer: &hsa_pitched_ptr_t, corner: &hsa_dim3_t) -> u64 {
    let rows = u64::from(corner.y).wrapping_mul(buffer.pitch as u64);
    let slices = u64::from(corner.z).wrapping_mul(buffer.slice as u64);
    let offsets = [corner.x.into(), rows, slices];
    offsets
        .into_iter()
        .fold(buffer.base as u64, u64::wrapping_add)
}

unsafe extern "C" fn copy_rectangle(
    to: *const hsa_pitched_ptr_t,
    to_corner: *const hsa_dim3_t,
    from: *const hsa_pitched_ptr_t,
    from_corner: *const hsa_dim3_t,
    size: *const hsa_dim3_t,
    copier: hsa_agent_t,
    direction: u32,
    wait_count: u32,
    waits: *const hsa_signal_t,
    signal: hsa_signal_t,
) -> hsa_status_t {
    // SAFETY: this is the program's own call, whose pointers are null or valid.
    unsafe {
        let copy = next!(hsa_amd_memory_async_copy_rect_fn);
        let submit = || {
            copy(
                to,
                to_corner,
                from,
                from_corner,
                size,
                copier,
                direction,
                wait_count,
                waits,
                signal,
            )
        };
        let extent = || {
            let size = size.as_ref()?;
            Some(Extent {
                destination: address_of_corner(to.as_ref()?, to_corner.as_ref()?),
                source: Some(address_of_corner(from.as_ref()?, from_corner.as_ref()?)),
                bytes: (u64::from(size.x) * u64::from(size.y)).saturating_mul(size.z.into()),
            })
        };
        match extent() {
            Some(extent) => {
                record_asynchronous(extent, Copiers::of(copier, copier), signal, submit)
            }
            None => submit(),
        }
    }
}

unsafe extern "C" fn blocking_copy(
    to: *mut c_void,
    from: *const c_void,
    bytes: usize,
) -> hsa_status_t {
    // SAFETY: this is the program's own call.
    let run = || unsafe { next!(hsa_memory_copy_fn)(to, from, bytes) };
    record_blocking(Extent::of_copy(to, from, bytes), run)
}

unsafe extern "C" fn fill(to: *mut c_void, word: u32, word_count: usize) -> hsa_status_t {
    let extent = Extent {
        destination: to as u64,
        source: None,
        bytes: (word_count as u64).saturating_mul(size_of::<u32>() as u64),
    };
    // SAFETY: this is the program's own call.
    let run = || unsafe { next!(hsa_amd_memory_fill_fn)(to, word, word_count) };
    record_blocking(extent, run)
}
