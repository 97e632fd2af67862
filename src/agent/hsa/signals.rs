//! Every signal that has completed an operation, the ones that the agent lends, and the hooks that watch them.

use super::{
    Runtime, clocks, runtime,
    slot::{Look, Operation, Reservation, Slot, Times},
    table::{Tables, hooks, next},
    with_runtime,
};
use crate::{
    agent::{address_map::AddressMap, thread::Thread},
    sys::{bindings::*, control},
};
use crossbeam_queue::SegQueue;
use std::sync::atomic::{AtomicU8, Ordering::Relaxed};

pub struct Signals {
    slots: AddressMap<Slot>,
    spare: SegQueue<&'static Slot>,
    pub copy_times: CopyTimes,
}

impl Signals {
    pub fn new(runtime_is_new: bool) -> Self {
        let asked = std::env::var_os(control::COPY_TIMES).is_some_and(|source| source == "runtime");
        let source = AtomicU8::new(if asked { FROM_RUNTIME } else { UNCHECKED });
        Self {
            slots: AddressMap::default(),
            spare: SegQueue::new(),
            copy_times: CopyTimes {
                source,
                runtime_is_new,
            },
        }
    }

    #[inline]
    pub fn slot(&self, signal: hsa_signal_t) -> &Slot {
        self.slots
            .get_or_insert(signal.handle, || Slot::new(signal.handle))
    }

    /// For an operation that is not journalled, and must only be kept from spoiling the stamps of those that are.
    /// While `is_watched` is false, that can only be one from before.
    #[inline]
    pub fn slot_to_guard(&self, signal: hsa_signal_t, is_watched: bool) -> Option<&Slot> {
        if is_watched {
            Some(self.slot(signal))
        } else {
            self.slots.get(signal.handle).filter(|slot| !slot.is_idle())
        }
    }

    /// A signal that raises no interrupt.
    pub fn lend(&'static self, stands_in_for: Option<&'static Slot>) -> Option<Reservation> {
        let create = || {
            let (mut signal, flags) = (hsa_signal_t::default(), HSA_AMD_SIGNAL_AMD_GPU_ONLY.into());
            // SAFETY: there are no consumers to list, and `signal` is valid for writing.
            let status = unsafe {
                next!(hsa_amd_signal_create_fn)(1, 0, std::ptr::null(), flags, &mut signal)
            };
            (status == HSA_STATUS_SUCCESS)
                .then(|| self.slot(signal))
                .inspect(|slot| slot.is_lent.store(true, Relaxed))
        };
        self.spare
            .pop()
            .or_else(create)?
            .reserve_lent(stands_in_for)
    }

    pub fn give_back(&self, slot: &'static Slot) {
        self.spare.push(slot);
    }

    /// Destroys the lent signals that are not in use. A runtime with assertions complains about signals that outlive it.
    pub fn destroy_spare(&self, runtime: &Runtime, thread: &mut Thread) {
        while let Some(slot) = self.spare.pop() {
            slot.before_destruction(runtime, thread);
            slot.disown();
            // SAFETY: the agent created this signal, and nothing else has it now.
            unsafe {
                next!(hsa_signal_destroy_fn)(hsa_signal_t {
                    handle: slot.signal,
                })
            };
        }
    }

    /// Destroys the rest, as the runtime goes away.
    pub fn destroy_lent(&self) {
        for slot in self
            .slots
            .values()
            .filter(|slot| slot.is_lent.load(Relaxed))
        {
            // SAFETY: the agent created this signal, and the runtime is shutting down.
            unsafe {
                next!(hsa_signal_destroy_fn)(hsa_signal_t {
                    handle: slot.signal,
                })
            };
        }
    }

    pub fn collect_all(&'static self, runtime: &Runtime, thread: &mut Thread, look: Look) {
        self.slots
            .values()
            .for_each(|slot| slot.collect(runtime, thread, look));
    }
}

const UNCHECKED: u8 = 0;
const FROM_SIGNAL: u8 = 1;
const FROM_RUNTIME: u8 = 2;
/// How far the runtime's answer may be from the conversion of a stamp, if it measured its clocks in between.
const AGREEMENT_NS: u64 = 1_000_000;

/// Where copies' times come from. The first SDMA copy shows whether its stamps are where the agent reads them.
pub struct CopyTimes {
    source: AtomicU8,
    runtime_is_new: bool,
}

impl CopyTimes {
    /// The times of a finished copy, given those `read` off its signal.
    #[inline]
    pub fn confirm(
        &self,
        signal: u64,
        copy: &Operation,
        read: Times,
        by_sdma: bool,
        is_current: impl Fn() -> bool,
    ) -> Times {
        let source = self.source.load(Relaxed);
        // A runtime with assertions prints a warning when it is asked about bad stamps.
        let is_bad = read == Times::Untimed && !self.runtime_is_new;
        if source == FROM_SIGNAL
            || is_bad
            || (source == UNCHECKED && !by_sdma && read != Times::Untimed)
        {
            return read;
        }
        let mut answer = hsa_amd_profiling_async_copy_time_t::default();
        // SAFETY: the signal exists while its slot is read, and `answer` is valid for writing.
        let status = unsafe {
            next!(hsa_amd_profiling_get_async_copy_time_fn)(
                hsa_signal_t { handle: signal },
                &mut answer,
            )
        };
        let clock = clocks::SystemClock::measure();
        let [start, end] = [answer.start, answer.end].map(|time| clock.host_time(time));
        // It answers with an earlier operation's times just as readily.
        if status != HSA_STATUS_SUCCESS
            || start > end
            || start + AGREEMENT_NS < copy.submitted
            || !is_current()
        {
            return if source == UNCHECKED {
                read
            } else {
                Times::Untimed
            };
        }
        if source == UNCHECKED {
            let agrees = |tick, time: u64| {
                clocks::to_system(copy.device.agent, tick)
                    .is_some_and(|own| clock.host_time(own).abs_diff(time) < AGREEMENT_NS)
            };
            let is_right = matches!(read, Times::Ticks(ticks) if agrees(ticks[0], start) && agrees(ticks[1], end));
            self.source
                .store(if is_right { FROM_SIGNAL } else { FROM_RUNTIME }, Relaxed);
            if is_right {
                return read;
            }
        }
        Times::Host([start, end])
    }
}

pub fn hook(tables: &Tables) {
    hooks!(tables, store::<_> =>
        hsa_signal_store_relaxed, hsa_signal_store_screlease,
        hsa_signal_silent_store_relaxed, hsa_signal_silent_store_screlease,
    );
    hooks!(tables, destroy => hsa_signal_destroy, dispatch_time => hsa_amd_profiling_get_dispatch_time);
}

#[inline]
fn known_slot(signal: hsa_signal_t) -> Option<&'static Slot> {
    runtime()?.signals.slots.get(signal.handle)
}

/// A reset hides that the value had dropped, which is all that tells of an operation whose stamps are spoiled.
unsafe extern "C" fn store<const FUNCTION: usize>(signal: hsa_signal_t, value: i64) {
    #[inline(never)]
    fn before(slot: &'static Slot) {
        with_runtime(|runtime, thread| slot.before_store(runtime, thread));
    }
    known_slot(signal)
        .filter(|slot| !slot.is_idle())
        .into_iter()
        .for_each(before);
    // SAFETY: the program's own call.
    unsafe { next!(hsa_signal_store_relaxed_fn, FUNCTION)(signal, value) }
}

unsafe extern "C" fn destroy(signal: hsa_signal_t) -> hsa_status_t {
    if let Some(slot) = known_slot(signal) {
        with_runtime(|runtime, thread| slot.before_destruction(runtime, thread));
    }
    // SAFETY: the program's own call.
    unsafe { next!(hsa_signal_destroy_fn)(signal) }
}

/// Where a barrier carried the program's signal, the program must still read its kernel's times.
unsafe extern "C" fn dispatch_time(
    agent: hsa_agent_t,
    signal: hsa_signal_t,
    times: *mut hsa_amd_profiling_dispatch_time_t,
) -> hsa_status_t {
    // SAFETY: the program's own call.
    let status = unsafe { next!(hsa_amd_profiling_get_dispatch_time_fn)(agent, signal, times) };
    let relayed = |runtime, thread: &mut Thread| {
        let [start, end] = known_slot(signal)?.relayed_stamps(runtime, thread)?;
        let (end, start) = clocks::to_system(agent, end).zip(clocks::to_system(agent, start))?;
        Some(hsa_amd_profiling_dispatch_time_t { start, end })
    };
    if let Some(relayed) = (status == HSA_STATUS_SUCCESS)
        .then(|| with_runtime(relayed))
        .flatten()
        .flatten()
    {
        // SAFETY: the runtime has just written there.
        unsafe { times.write(relayed) };
    }
    status
}
