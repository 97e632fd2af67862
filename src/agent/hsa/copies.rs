//! Hooks copies and fills. A copy's direction comes from who owns its addresses, since libomptarget names the GPU as
//! both agents of a copy to or from the host.

use super::{
    Runtime,
    devices::Device,
    slot::{Operation, Reservation, Times, journal_done},
    table::{Tables, hooks, next},
    with_runtime,
};
use crate::{
    agent::{construct, openmp::contents, thread::Thread},
    journal::record::{self, UNKNOWN},
    sys::{bindings::*, control::Layers, os},
};
use std::{ffi::c_void, sync::LazyLock};

pub fn hook(tables: &Tables) {
    hooks!(tables,
    copy => hsa_amd_memory_async_copy,
    copy_on_engine => hsa_amd_memory_async_copy_on_engine,
    copy_rectangle => hsa_amd_memory_async_copy_rect,
    blocking_copy => hsa_memory_copy,
    fill => hsa_amd_memory_fill,
    );
}

pub fn keep_profiling_on(tables: &Tables) {
    hooks!(tables, set_profiling => hsa_amd_profiling_async_copy_enable);
    // SAFETY: the runtime is loaded.
    unsafe { set_profiling(true) };
}

/// Profiling stays on, whatever the program asks.
unsafe extern "C" fn set_profiling(_on: bool) -> hsa_status_t {
    // SAFETY: the runtime is loaded.
    unsafe { next!(hsa_amd_profiling_async_copy_enable_fn)(true) }
}

#[derive(Clone, Copy)]
pub struct Extent {
    pub to: u64,
    /// Nothing for a fill.
    pub from: Option<u64>,
    pub bytes: u64,
}

/// Describes a transfer as it is about to be submitted. It is journalled only if the runtime accepts it, and has an id.
fn describe(runtime: &Runtime, thread: &mut Thread, extent: Extent) -> record::Transfer {
    if !thread.session.gate.admits(Layers::COPIES) {
        return record::Transfer::default();
    }
    let destination = runtime.owners.owner(runtime, thread, extent.to);
    let source = extent
        .from
        .map(|from| runtime.owners.owner(runtime, thread, from));
    if !runtime.devices.record_any(&[
        destination.node,
        source.map_or(UNKNOWN, |source| source.node),
    ]) {
        return record::Transfer::default();
    }
    let on_globals = !destination.is_allocated || source.is_some_and(|source| !source.is_allocated);
    let is_large = extent.bytes >= LOADER_COPIES_BELOW;
    construct::before_gpu_work(thread, |call| {
        !on_globals || is_large || call.may_update_global(extent.bytes)
    });
    let (context, site) = (thread.context, thread.issuing_site());
    record::Transfer {
        id: thread.new_id(),
        parent: thread.issuer(),
        source: extent.from.unwrap_or(0),
        destination: extent.to,
        bytes: extent.bytes,
        site,
        variable: record::TextId(0),
        source_node: source.map_or(UNKNOWN, |source| source.node),
        destination_node: destination.node,
        // In a construct, a copy with no data operation is the runtime's own only if OMPT would have told of one.
        role: if thread
            .calls
            .last()
            .is_some_and(|call| !call.has_operations(thread))
        {
            record::role::UNKNOWN
        } else {
            context.role
        },
        unused: 0,
        time: 0,
    }
}

/// What libomptarget writes to an image's globals as it loads it is smaller than this.
pub const LOADER_COPIES_BELOW: u64 = 4096;

/// An asynchronous copy that is about to be submitted.
pub struct Submission {
    transfer: record::Transfer,
    /// Its signal, if it has that to itself, and the device whose clock stamps it.
    timing: Option<(Reservation, &'static Device)>,
}

impl Submission {
    /// `agents` are those that the runtime chooses its copier from: the first if that is a GPU, else the second.
    /// Nothing if the copy needs no attention.
    #[inline]
    pub fn prepare(
        runtime: &'static Runtime,
        thread: &mut Thread,
        extent: Extent,
        agents: [hsa_agent_t; 2],
        signal: hsa_signal_t,
    ) -> Option<Self> {
        let transfer = describe(runtime, thread, extent);
        let [first, second] = agents.map(|agent| runtime.devices.get(agent));
        let device = first.filter(|device| device.is_gpu).or(second);
        // An empty copy never touches its signal.
        let is_timed = device.is_some() && signal.handle != 0 && extent.bytes != 0;
        let is_watched = transfer.id != 0 || thread.session.gate.is_open();
        let reservation = is_timed
            .then(|| {
                runtime
                    .signals
                    .slot_to_guard(signal, is_watched)?
                    .reserve(runtime, thread)
            })
            .flatten();
        (is_watched || reservation.is_some()).then(|| Self {
            transfer: record::Transfer {
                time: os::now(),
                ..transfer
            },
            timing: reservation.zip(device),
        })
    }

    /// Journals the copy, if the runtime has accepted it.
    #[inline]
    pub fn conclude(self, thread: &mut Thread, status: hsa_status_t) {
        let Self { transfer, timing } = self;
        if status != HSA_STATUS_SUCCESS {
            return timing.map_or((), |(reservation, _)| reservation.cancel());
        }
        thread.write_if(transfer.id != 0, &transfer);
        match timing {
            Some((reservation, device)) => {
                reservation.arm(
                    thread,
                    Operation {
                        id: transfer.id,
                        is_copy: true,
                        device,
                        submitted: transfer.time,
                    },
                );
            }
            None => journal_done(thread, transfer.id, Times::Untimed, 0),
        }
        contents::hash_sent(thread);
    }
}

#[inline]
fn asynchronous(
    extent: Extent,
    agents: [hsa_agent_t; 2],
    signal: hsa_signal_t,
    submit: impl FnOnce() -> u32,
) -> u32 {
    let submission = with_runtime(|runtime, thread| {
        Submission::prepare(runtime, thread, extent, agents, signal)
    });
    let status = submit();
    if let Some(submission) = submission.flatten() {
        with_runtime(|_, thread| submission.conclude(thread, status));
    }
    status
}

/// These have no signal, so their times are the host's.
fn blocking(extent: Extent, run: impl FnOnce() -> u32) -> u32 {
    let transfer = with_runtime(|runtime, thread| describe(runtime, thread, extent));
    let (start, status, end) = (os::now(), run(), os::now());
    if let Some(transfer) =
        transfer.filter(|transfer| transfer.id != 0 && status == HSA_STATUS_SUCCESS)
    {
        with_runtime(|_, thread| {
            thread.write(&record::Transfer {
                time: start,
                ..transfer
            });
            journal_done(thread, transfer.id, Times::Host([start, end]), 0);
        });
    }
    status
}

pub fn copiers(from: hsa_agent_t, to: hsa_agent_t) -> [hsa_agent_t; 2] {
    static REVERSED: LazyLock<bool> =
        LazyLock::new(|| std::env::var_os("HSA_REV_COPY_DIR").is_some_and(|on| on == "1"));
    if *REVERSED { [to, from] } else { [from, to] }
}

fn linear(to: *mut c_void, from: *const c_void, bytes: usize) -> Extent {
    Extent {
        to: to as u64,
        from: Some(from as u64),
        bytes: bytes as u64,
    }
}

unsafe extern "C" fn copy(
    to: *mut c_void,
    to_agent: hsa_agent_t,
    from: *const c_void,
    from_agent: hsa_agent_t,
    bytes: usize,
    wait_count: u32,
    waits: *const hsa_signal_t,
    done: hsa_signal_t,
) -> hsa_status_t {
    // SAFETY: the program's own call.
    asynchronous(
        linear(to, from, bytes),
        copiers(from_agent, to_agent),
        done,
        || unsafe {
            next!(hsa_amd_memory_async_copy_fn)(
                to, to_agent, from, from_agent, bytes, wait_count, waits, done,
            )
        },
    )
}

unsafe extern "C" fn copy_on_engine(
    to: *mut c_void,
    to_agent: hsa_agent_t,
    from: *const c_void,
    from_agent: hsa_agent_t,
    bytes: usize,
    wait_count: u32,
    waits: *const hsa_signal_t,
    done: hsa_signal_t,
    engine: u32,
    sdma_only: bool,
) -> hsa_status_t {
    // SAFETY: the program's own call.
    asynchronous(
        linear(to, from, bytes),
        copiers(from_agent, to_agent),
        done,
        || unsafe {
            let next = next!(hsa_amd_memory_async_copy_on_engine_fn);
            next(
                to, to_agent, from, from_agent, bytes, wait_count, waits, done, engine, sdma_only,
            )
        },
    )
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
    done: hsa_signal_t,
) -> hsa_status_t {
    let first_byte = |buffer: &hsa_pitched_ptr_t, at: &hsa_dim3_t| {
        let steps = [(at.x, 1), (at.y, buffer.pitch), (at.z, buffer.slice)];
        steps
            .iter()
            .fold(buffer.base as u64, |sum, &(count, step)| {
                sum.wrapping_add(u64::from(count).wrapping_mul(step as u64))
            })
    };
    // SAFETY: the program's own call, whose pointers are null or valid.
    unsafe {
        let submit = || {
            let next = next!(hsa_amd_memory_async_copy_rect_fn);
            next(
                to,
                to_corner,
                from,
                from_corner,
                size,
                copier,
                direction,
                wait_count,
                waits,
                done,
            )
        };
        let extent = || {
            let size = size.as_ref()?;
            Some(Extent {
                to: first_byte(to.as_ref()?, to_corner.as_ref()?),
                from: Some(first_byte(from.as_ref()?, from_corner.as_ref()?)),
                bytes: (u64::from(size.x) * u64::from(size.y)).saturating_mul(size.z.into()),
            })
        };
        match extent() {
            Some(extent) => asynchronous(extent, [copier; 2], done, submit),
            None => submit(),
        }
    }
}

unsafe extern "C" fn blocking_copy(
    to: *mut c_void,
    from: *const c_void,
    bytes: usize,
) -> hsa_status_t {
    // SAFETY: the program's own call.
    blocking(linear(to, from, bytes), || unsafe {
        next!(hsa_memory_copy_fn)(to, from, bytes)
    })
}

unsafe extern "C" fn fill(to: *mut c_void, word: u32, words: usize) -> hsa_status_t {
    let extent = Extent {
        to: to as u64,
        from: None,
        bytes: (words as u64).saturating_mul(4),
    };
    // SAFETY: the program's own call.
    blocking(extent, || unsafe {
        next!(hsa_amd_memory_fill_fn)(to, word, words)
    })
}
