//! What the agent knows of one signal: which operation has it, and what its stamps were before.
//!
//! Any thread may read an armed slot's signal. It then claims the operation by a compare-and-swap, which fails if the
//! signal has been used again meanwhile. So nobody waits for a reader, and an operation is journalled once.

use super::{Runtime, clocks, devices::Device, signals::CopyTimes};
use crate::{
    agent::thread::Thread,
    journal::record::{self, clock},
    sys::{bindings::*, os},
};
use std::{
    mem::offset_of,
    sync::{
        Mutex,
        atomic::{AtomicBool, AtomicPtr, AtomicU32, AtomicU64, Ordering::*},
    },
};

// A slot's state: a phase, a flag, and above them a generation that counts its uses.
const PHASE: u64 = 3;
const IDLE: u64 = 0;
const RESERVED: u64 = 1;
const ARMED: u64 = 2;
/// The signal counts several operations, so its stamps may be anyone's.
const SHARED: u64 = 4;
const GENERATION: u64 = 8;

/// Where a copy engine stamps. This is private to the runtime, so [`CopyTimes`] checks it.
const SDMA_STAMPS: [usize; 2] = [64, 96];
const PACKET_STAMPS: [usize; 2] = [
    offset_of!(amd_signal_t, start_ts),
    offset_of!(amd_signal_t, end_ts),
];

pub type Stamps = [u64; 2];

#[derive(Clone, Copy, PartialEq)]
pub enum Look {
    /// The GPU may be in the middle of stamping.
    Passing,
    /// The same, and the runtime must not be called.
    WithoutCalls,
    /// The signal is about to be used again or destroyed.
    Last,
}

#[derive(Clone, Copy)]
pub struct Operation {
    /// Zero for a packet that is not journalled.
    pub id: u64,
    pub is_copy: bool,
    /// Whose clock stamps it.
    pub device: &'static Device,
    pub submitted: u64,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Times {
    Untimed,
    Ticks(Stamps),
    Host(Stamps),
}

#[derive(Default)]
pub struct Slot {
    pub signal: u64,
    state: AtomicU64,
    /// Threads that may be reading the signal. Its destruction waits for them, since that can unmap it.
    readers: AtomicU32,
    /// The state of the last use that was given up before it was seen to finish.
    abandoned: AtomicU64,
    id: AtomicU64,
    is_copy: AtomicBool,
    device: AtomicPtr<Device>,
    submitted: AtomicU64,
    packet_before: [AtomicU64; 2],
    sdma_before: [AtomicU64; 2],
    /// Whether the signal is the agent's own.
    pub is_lent: AtomicBool,
    /// For a lent signal, the program's signal that it stands in for, or null.
    stands_in_for: AtomicPtr<Slot>,
    /// For such a signal of the program's: its latest kernel, and the stamps of the one that finished last.
    relayed: Mutex<Option<(Ticket, Option<Stamps>)>>,
    is_relayed: AtomicBool,
}

/// One use of a slot.
#[derive(Clone)]
pub struct Ticket {
    slot: &'static Slot,
    state: u64,
}

#[derive(PartialEq)]
pub enum Progress {
    Running,
    Finished,
    Unknown,
}

/// The sole right to arm a slot.
pub struct Reservation(Ticket);

pub fn journal_done(thread: &mut Thread, id: u64, times: Times, node: u32) {
    if id != 0 {
        journal_seen(thread, id, times, node, os::now());
    }
}

fn journal_seen(thread: &mut Thread, id: u64, times: Times, node: u32, seen: u64) {
    let ([start, end], clock) = match times {
        Times::Untimed => ([0, 0], clock::UNTIMED),
        Times::Ticks(ticks) => (ticks, node),
        Times::Host(times) => (times, clock::HOST),
    };
    thread.write(&record::Done {
        time: seen,
        id,
        start,
        end,
        clock,
        unused: 0,
    });
}

/// Stamps that did not both change are an earlier operation's. Hardware also writes zeros and reversed pairs.
fn fresh([start, end]: Stamps, before: Stamps) -> Option<Stamps> {
    (start != before[0] && end != before[1] && start != 0 && start <= end).then_some([start, end])
}

impl Slot {
    pub fn new(signal: u64) -> Self {
        Self {
            signal,
            ..Self::default()
        }
    }

    /// The caller must know that the signal exists: it is being used, or the slot is armed and counts the reader.
    #[inline]
    fn word(&self, offset: usize) -> &AtomicU64 {
        // SAFETY: a signal's handle is the address of 128 bytes, which the GPU writes a word at a time.
        unsafe { AtomicU64::from_ptr((self.signal as usize + offset) as *mut u64) }
    }

    #[inline]
    fn value(&self) -> i64 {
        self.word(offset_of!(amd_signal_t, value)).load(Acquire) as i64
    }

    #[inline]
    fn stamps(&self, [start, end]: [usize; 2]) -> Stamps {
        let end = self.word(end).load(Acquire);
        [self.word(start).load(Acquire), end]
    }

    #[inline]
    pub fn is_idle(&self) -> bool {
        self.state.load(Relaxed) & (PHASE | SHARED) == IDLE
    }

    /// Before the program's signal is used for an operation. Gives nothing if that will not have it to itself.
    #[inline]
    pub fn reserve(&'static self, runtime: &Runtime, thread: &mut Thread) -> Option<Reservation> {
        self.collect(runtime, thread, Look::Last);
        let reservation = if self.value() == 1 {
            self.try_reserve()
        } else {
            None
        };
        match reservation {
            Some(_) => self.is_relayed.store(false, Relaxed),
            None => {
                self.state.fetch_or(SHARED, AcqRel);
                self.give_up(runtime, thread);
            }
        }
        reservation
    }

    /// Readies a signal of the agent's own, which nothing else is using.
    pub fn reserve_lent(
        &'static self,
        stands_in_for: Option<&'static Slot>,
    ) -> Option<Reservation> {
        self.word(offset_of!(amd_signal_t, value)).store(1, Relaxed);
        self.stands_in_for.store(
            stands_in_for
                .map_or(std::ptr::null(), std::ptr::from_ref)
                .cast_mut(),
            Relaxed,
        );
        let reservation = self.try_reserve()?;
        if let Some(original) = stands_in_for {
            *original.relayed.lock().unwrap() = Some((reservation.0.clone(), None));
            original.is_relayed.store(true, Relaxed);
        }
        Some(reservation)
    }

    #[inline]
    fn try_reserve(&'static self) -> Option<Reservation> {
        let idle = self.state.load(Relaxed) & !(PHASE | SHARED);
        self.state
            .compare_exchange(idle, (idle + GENERATION) | RESERVED, AcqRel, Relaxed)
            .ok()?;
        for (before, offsets) in [
            (&self.packet_before, PACKET_STAMPS),
            (&self.sdma_before, SDMA_STAMPS),
        ] {
            before
                .iter()
                .zip(self.stamps(offsets))
                .for_each(|(before, stamp)| before.store(stamp, Relaxed));
        }
        Some(Reservation(Ticket {
            slot: self,
            state: (idle + GENERATION) | ARMED,
        }))
    }

    /// Takes the operation that was armed as `state` off the slot, unless another thread has.
    #[inline]
    fn claim(&self, state: u64) -> bool {
        self.state
            .fetch_update(SeqCst, Relaxed, |now| {
                (now & !SHARED == state).then_some(now & !PHASE)
            })
            .is_ok()
    }

    #[inline]
    fn armed(&self) -> Option<u64> {
        Some(self.state.load(SeqCst) & !SHARED).filter(|state| state & PHASE == ARMED)
    }

    #[inline]
    fn operation(&self) -> Operation {
        Operation {
            id: self.id.load(Relaxed),
            is_copy: self.is_copy.load(Relaxed),
            // SAFETY: a slot that has been armed has a device, which is never freed.
            device: unsafe { &*self.device.load(Relaxed) },
            submitted: self.submitted.load(Relaxed),
        }
    }

    /// Journals the armed operation, if it has finished.
    #[inline]
    pub fn collect(&'static self, runtime: &Runtime, thread: &mut Thread, look: Look) {
        if let Some(state) = self.armed() {
            self.collect_armed(runtime, thread, look, state);
        }
    }

    /// Gives the time of its record, if it wrote one.
    fn collect_armed(
        &'static self,
        runtime: &Runtime,
        thread: &mut Thread,
        look: Look,
        state: u64,
    ) -> Option<u64> {
        let operation = self.operation();
        self.readers.fetch_add(1, SeqCst);
        let times = (self.armed() == Some(state))
            .then(|| self.observe(runtime, &operation, look))
            .flatten();
        self.readers.fetch_sub(1, Release);
        let times = times?;
        self.relay(state, times);
        // Before the claim, after which the construct that waits for the operation may end.
        let seen = (operation.id != 0).then(os::now);
        if !self.claim(state) {
            return None;
        }
        if let (Times::Ticks([_, end]), false) = (times, look == Look::WithoutCalls) {
            clocks::saw_tick(operation.device, thread, end);
        }
        if self.is_lent.load(Relaxed) {
            runtime.signals.give_back(self);
        }
        seen.inspect(|seen| journal_seen(thread, operation.id, times, operation.device.node, *seen))
    }

    /// The operation's times, once it has finished: its signal's value dropped, or its stamps changed. The value
    /// alone cannot tell, since the program may have reset it.
    fn observe(&self, runtime: &Runtime, operation: &Operation, look: Look) -> Option<Times> {
        let dropped = self.value() < 1;
        if !dropped && self.is_lent.load(Relaxed) {
            return None;
        }
        let load = |before: &[AtomicU64; 2]| [before[0].load(Relaxed), before[1].load(Relaxed)];
        let (mut stamps, mut before) = (self.stamps(PACKET_STAMPS), load(&self.packet_before));
        let mut by_sdma = false;
        if operation.is_copy {
            // Submitting a copy zeroes the SDMA stamps. If they stay so, it ran as a kernel or on a CPU.
            let (sdma, sdma_before) = (self.stamps(SDMA_STAMPS), load(&self.sdma_before));
            by_sdma = sdma != [0, 0] && sdma != sdma_before;
            if by_sdma {
                (stamps, before) = (sdma, sdma_before);
            }
        }
        let valid = fresh(stamps, before);
        let has_ended = stamps[1] != before[1] && !(by_sdma && stamps[1] == 0);
        if !(dropped || valid.is_some() || (look == Look::Last && has_ended)) {
            return None;
        }
        let times = match valid.filter(|_| operation.id != 0) {
            Some(ticks) if operation.device.is_gpu => Times::Ticks(ticks),
            Some(_) if look == Look::WithoutCalls => Times::Untimed,
            Some(system) => {
                let clock = clocks::SystemClock::measure();
                Times::Host(system.map(|time| clock.host_time(time)))
            }
            None => Times::Untimed,
        };
        let copy_times: &CopyTimes = &runtime.signals.copy_times;
        let may_check = operation.id != 0
            && operation.is_copy
            && operation.device.is_gpu
            && look != Look::WithoutCalls;
        let is_current = || self.armed().is_some() && self.id.load(Relaxed) == operation.id;
        Some(if may_check {
            copy_times.confirm(self.signal, operation, times, by_sdma, is_current)
        } else {
            times
        })
    }

    /// Leaves a lent signal's stamps where the program will ask for them.
    fn relay(&self, state: u64, times: Times) {
        if let (Some(original), Times::Ticks(ticks)) =
            // SAFETY: slots are never freed.
            (unsafe { self.stands_in_for.load(Relaxed).as_ref() }, times)
            && let Some((_, latest)) = &mut *original.relayed.lock().unwrap()
            && self.armed() == Some(state)
            && latest.is_none_or(|[_, end]| end < ticks[1])
        {
            *latest = Some(ticks);
        }
    }

    /// The stamps that the signal would have now, had a barrier not carried it in place of its kernel.
    pub fn relayed_stamps(&self, runtime: &Runtime, thread: &mut Thread) -> Option<Stamps> {
        let latest = || {
            self.relayed
                .lock()
                .unwrap()
                .clone()
                .filter(|_| self.is_relayed.load(Relaxed))
        };
        latest()?.0.progress(runtime, thread);
        latest()?.1
    }

    /// Journals the armed operation, as untimed if it has not finished: its stamps are about to be lost.
    fn give_up(&'static self, runtime: &Runtime, thread: &mut Thread) {
        self.collect(runtime, thread, Look::Last);
        if let Some(state) = self.armed() {
            let id = self.id.load(Relaxed);
            self.abandoned.store(state, Release);
            if self.claim(state) {
                journal_done(thread, id, Times::Untimed, 0);
            }
        }
    }

    /// Before the program stores a value. If the count had run out, the signal is free again.
    pub fn before_store(&'static self, runtime: &Runtime, thread: &mut Thread) {
        self.collect(runtime, thread, Look::Passing);
        if self.value() < 1 {
            self.state.fetch_and(!SHARED, AcqRel);
        }
    }

    /// The lent signal is about to be destroyed, and one of the program's may then get its address.
    pub fn disown(&self) {
        self.is_lent.store(false, Relaxed);
        self.stands_in_for.store(std::ptr::null_mut(), Relaxed);
    }

    pub fn before_destruction(&'static self, runtime: &Runtime, thread: &mut Thread) {
        self.give_up(runtime, thread);
        self.state.fetch_and(!SHARED, AcqRel);
        self.is_relayed.store(false, Relaxed);
        while self.readers.load(SeqCst) != 0 {
            std::thread::yield_now();
        }
    }
}

impl Reservation {
    pub fn signal(&self) -> hsa_signal_t {
        hsa_signal_t {
            handle: self.0.slot.signal,
        }
    }

    /// Call this after journalling the submission. The operation is untimed if another has come to share the signal.
    #[inline]
    pub fn arm(self, thread: &mut Thread, operation: Operation) -> Option<Ticket> {
        let Ticket { slot, state } = self.0;
        slot.id.store(operation.id, Relaxed);
        slot.is_copy.store(operation.is_copy, Relaxed);
        slot.device
            .store(std::ptr::from_ref(operation.device).cast_mut(), Relaxed);
        slot.submitted.store(operation.submitted, Relaxed);
        if slot
            .state
            .compare_exchange(state & !PHASE | RESERVED, state, Release, Relaxed)
            .is_err()
        {
            self.cancel();
            journal_done(thread, operation.id, Times::Untimed, 0);
            return None;
        }
        if !thread.calls.is_empty() {
            thread.tickets.push(self.0.clone());
        }
        Some(self.0)
    }

    pub fn cancel(self) {
        self.0.slot.state.fetch_and(!PHASE, Release);
    }
}

impl Ticket {
    /// Collects the operation if it has finished. Gives the time of its record, if this wrote it.
    #[inline]
    pub(super) fn collect(&self, runtime: &Runtime, thread: &mut Thread) -> Option<u64> {
        self.is_armed().then(|| {
            self.slot
                .collect_armed(runtime, thread, Look::Passing, self.state)
        })?
    }

    #[inline]
    fn is_armed(&self) -> bool {
        self.slot.armed() == Some(self.state)
    }

    /// The same, and tells how far it is.
    #[inline]
    pub(super) fn progress(&self, runtime: &Runtime, thread: &mut Thread) -> Progress {
        self.collect(runtime, thread);
        if self.is_armed() {
            return Progress::Running;
        }
        if self.slot.abandoned.load(Acquire) >= self.state {
            Progress::Unknown
        } else {
            Progress::Finished
        }
    }
}

#[cfg(test)]
mod tests {
    use super::fresh;

    #[test]
    fn only_new_ordered_stamps_are_an_operations_own() {
        let before = [100, 110];
        assert_eq!(fresh([200, 210], before), Some([200, 210]));
        for spoiled in [
            before,
            [100, 210],
            [200, 110],
            [0, 210],
            [200, 0],
            [0, 0],
            [210, 200],
        ] {
            assert_eq!(fresh(spoiled, before), None, "{spoiled:?}");
        }
    }
}
