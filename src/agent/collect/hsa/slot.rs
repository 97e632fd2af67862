//! What the agent knows of one signal: which operation has it, and what its stamps were before.
//!
//! A slot is idle, then reserved by the thread that submits an operation, then armed. Any thread may read an armed
//! slot's signal. It then claims the operation by a compare-and-swap, which fails if the signal has been used again
//! meanwhile. So nobody waits for a reader, and an operation is journalled once.

use super::{
    clocks::SystemClock,
    copy_times::{CopyTimes, SignalReading},
    devices::Device,
    operation::{GpuOperation, Stamps, Times, journal_times, journal_untimed},
};
use crate::{
    agent::core::thread::Thread,
    sys::{
        bindings::{amd_signal_t, hsa_signal_t},
        os,
    },
};
use crossbeam_queue::SegQueue;
use std::{
    mem::offset_of,
    ptr::{self, null_mut},
    sync::{
        Mutex,
        atomic::{
            AtomicBool, AtomicPtr, AtomicU32, AtomicU64,
            Ordering::{AcqRel, Acquire, Relaxed, Release, SeqCst},
        },
    },
};

// A slot's state is a phase, a flag, and above them a generation that counts the slot's uses.
const PHASE: u64 = 3;
const IDLE: u64 = 0;
const RESERVED: u64 = 1;
const ARMED: u64 = 2;
/// The signal counts several operations, so its stamps may be those of any of them.
const SHARED: u64 = 4;
const GENERATION: u64 = 8;
/// A state that no slot is ever in.
const NEVER: u64 = u64::MAX;

/// Where a pair of stamps is in a signal.
#[derive(Clone, Copy)]
struct StampOffsets {
    start: usize,
    end: usize,
}

/// Where a copy engine stamps. This is private to the runtime, so [`CopyTimes`] checks it.
const SDMA_STAMPS: StampOffsets = StampOffsets { start: 64, end: 96 };
const PACKET_STAMPS: StampOffsets = StampOffsets {
    start: offset_of!(amd_signal_t, start_ts),
    end: offset_of!(amd_signal_t, end_ts),
};
const VALUE: usize = offset_of!(amd_signal_t, value);

const NO_STAMPS_NOTE: &str = "The GPU gave some operations no stamps. It starts to stamp a running queue's only once its \
    driver has remapped that queue, which hsaprof cannot bring about on every GPU. Start the program under `hsaprof --paused` to time them.";

/// The occasion on which a signal is looked at.
#[derive(Clone, Copy, PartialEq)]
pub enum Look {
    /// The GPU may be in the middle of stamping.
    Passing,
    /// The GPU may be stamping, and the runtime must not be called.
    WithoutCalls,
    /// The signal is about to be used again or destroyed.
    Last,
}

#[derive(Default)]
struct AtomicStamps {
    start: AtomicU64,
    end: AtomicU64,
}

impl AtomicStamps {
    #[inline]
    fn load(&self) -> Stamps {
        Stamps {
            start: self.start.load(Relaxed),
            end: self.end.load(Relaxed),
        }
    }

    #[inline]
    fn store(&self, stamps: Stamps) {
        self.start.store(stamps.start, Relaxed);
        self.end.store(stamps.end, Relaxed);
    }
}

/// What all slots of one life of the runtime share.
pub struct SlotPool {
    /// The slots of the agent's own signals that are not in use.
    pub spare: SegQueue<&'static Slot>,
    pub copy_times: CopyTimes,
}

/// The latest kernel whose signal was carried by a barrier, while a lent signal took its place.
#[derive(Clone)]
struct Relay {
    kernel: Ticket,
    /// The stamps of the kernel that finished last.
    stamps: Option<Stamps>,
}

pub struct Slot {
    signal: hsa_signal_t,
    pool: &'static SlotPool,
    state: AtomicU64,
    /// How many threads may be reading the signal. Its destruction waits for them, since that can unmap it.
    readers: AtomicU32,
    /// The state of the last use that was given up before it was seen to finish.
    abandoned_state: AtomicU64,

    // The armed operation, and the stamps from before it.
    id: AtomicU64,
    is_copy: AtomicBool,
    device: AtomicPtr<Device>,
    submitted: AtomicU64,
    packet_stamps_before: AtomicStamps,
    sdma_stamps_before: AtomicStamps,

    /// With live queues, the state in which the program last set the signal to 1. The stamps from before are of then.
    reset_state: AtomicU64,

    /// Whether the signal is the agent's own.
    is_lent: AtomicBool,
    /// For a lent signal, the slot of the program's signal that it stands in for, or null.
    stands_in_for: AtomicPtr<Slot>,
    /// For such a signal of the program's. It holds only while `is_relayed`.
    relay: Mutex<Option<Relay>>,
    is_relayed: AtomicBool,
}

/// One use of a slot.
#[derive(Clone)]
pub struct Ticket {
    slot: &'static Slot,
    armed_state: u64,
}

#[derive(PartialEq)]
pub enum Progress {
    Running,
    Finished,
    /// The operation was given up, since its signal was used again.
    Unknown,
}

/// The sole right to arm a slot.
pub struct Reservation(Ticket);

impl Slot {
    pub fn new(signal: hsa_signal_t, pool: &'static SlotPool) -> Self {
        Self {
            signal,
            pool,
            state: AtomicU64::new(IDLE),
            readers: AtomicU32::new(0),
            abandoned_state: AtomicU64::new(0),
            id: AtomicU64::new(0),
            is_copy: AtomicBool::new(false),
            device: AtomicPtr::default(),
            submitted: AtomicU64::new(0),
            packet_stamps_before: AtomicStamps::default(),
            sdma_stamps_before: AtomicStamps::default(),
            reset_state: AtomicU64::new(NEVER),
            is_lent: AtomicBool::new(false),
            stands_in_for: AtomicPtr::default(),
            relay: Mutex::default(),
            is_relayed: AtomicBool::new(false),
        }
    }

    pub fn signal(&self) -> hsa_signal_t {
        self.signal
    }

    /// # Safety
    /// The signal exists while the result is used, and `offset` is that of a word in it.
    #[inline]
    unsafe fn word(&self, offset: usize) -> &AtomicU64 {
        // SAFETY: a signal's handle is the address of 128 bytes, which the GPU writes a word at a time.
        unsafe { AtomicU64::from_ptr((self.signal.handle as usize + offset) as *mut u64) }
    }

    /// # Safety
    /// The signal exists.
    #[inline]
    unsafe fn value(&self) -> i64 {
        // SAFETY: the caller promises that the signal exists.
        unsafe { self.word(VALUE) }.load(Acquire) as i64
    }

    /// # Safety
    /// The signal exists.
    #[inline]
    unsafe fn stamps(&self, offsets: StampOffsets) -> Stamps {
        // SAFETY: the caller promises that the signal exists.
        unsafe {
            // The end is written last, so it is read first.
            let end = self.word(offsets.end).load(Acquire);
            let start = self.word(offsets.start).load(Acquire);
            Stamps { start, end }
        }
    }

    #[inline]
    pub fn is_idle(&self) -> bool {
        self.state.load(Relaxed) & (PHASE | SHARED) == IDLE
    }

    /// Call this before the program's signal is used for an operation. `None` if that will not have it to itself.
    ///
    /// # Safety
    /// The signal exists, until [`Self::before_destruction`] is called.
    #[inline]
    pub unsafe fn reserve(&'static self, thread: &mut Thread) -> Option<Reservation> {
        self.collect(thread, Look::Last);
        // SAFETY: the caller promises that the signal exists.
        let reservation = unsafe { (self.value() == 1).then(|| self.try_reserve()).flatten() };
        if reservation.is_some() {
            self.is_relayed.store(false, Relaxed);
        } else {
            self.state.fetch_or(SHARED, AcqRel);
            self.give_up(thread);
        }
        reservation
    }

    /// [`Self::reserve`] for a packet that is in the GPU's own ring, and so may have started or even finished.
    ///
    /// # Safety
    /// The signal exists, until [`Self::before_destruction`] is called.
    pub unsafe fn adopt(&'static self, thread: &mut Thread, is_taken: bool) -> Option<Reservation> {
        let is_unused_since_reset = self.reset_state.load(Acquire) == self.state.load(Relaxed);
        // SAFETY: the caller promises that the signal exists.
        unsafe {
            if is_unused_since_reset && self.value() <= 1 {
                let at_reset = self.packet_stamps_before.load();
                let reservation = self.try_reserve()?;
                self.packet_stamps_before.store(at_reset);
                Some(reservation)
            } else if is_taken {
                self.before_unwatched_use(thread);
                None
            } else {
                self.reserve(thread)
            }
        }
    }

    /// [`Self::before_store`] with live queues, which also notes the stamps for [`Self::adopt`].
    ///
    /// # Safety
    /// The signal exists.
    pub unsafe fn before_reset(&'static self, thread: &mut Thread, value: i64) {
        // SAFETY: the caller promises that the signal exists.
        unsafe { self.before_store(thread) };
        if value == 1 && self.is_idle() {
            // SAFETY: as above.
            self.packet_stamps_before
                .store(unsafe { self.stamps(PACKET_STAMPS) });
            self.reset_state.store(self.state.load(Relaxed), Release);
        } else {
            self.forget_reset();
        }
    }

    /// The stamps that were noted at the last reset no longer tell [`Self::adopt`] anything.
    pub fn forget_reset(&self) {
        self.reset_state.store(NEVER, Relaxed);
    }

    /// A packet in a live queue that the agent does not time may stamp the signal from now on.
    pub fn before_unwatched_use(&'static self, thread: &mut Thread) {
        self.forget_reset();
        self.state.fetch_or(SHARED, AcqRel);
        self.give_up(thread);
    }

    /// Whether an operation that is journalled has not been seen to finish.
    pub fn is_awaited(&self) -> bool {
        self.armed_state().is_some() && self.id.load(Relaxed) != 0
    }

    /// Reserves a signal of the agent's own, perhaps in the place of one of the program's.
    ///
    /// # Safety
    /// The signal exists, until [`Self::before_destruction`] is called. Nothing else is using it.
    pub unsafe fn reserve_lent(
        &'static self,
        stands_in_for: Option<&'static Slot>,
    ) -> Option<Reservation> {
        self.is_lent.store(true, Relaxed);
        let original = stands_in_for.map_or(ptr::null(), ptr::from_ref);
        self.stands_in_for.store(original.cast_mut(), Relaxed);
        // SAFETY: the caller promises that the signal exists.
        let reservation = unsafe {
            self.word(VALUE).store(1, Relaxed);
            self.try_reserve()?
        };
        if let Some(original) = stands_in_for {
            *original.relay.lock().unwrap() = Some(Relay {
                kernel: reservation.0.clone(),
                stamps: None,
            });
            original.is_relayed.store(true, Relaxed);
        }
        Some(reservation)
    }

    /// # Safety
    /// The signal exists, until [`Self::before_destruction`] is called.
    #[inline]
    unsafe fn try_reserve(&'static self) -> Option<Reservation> {
        let idle = self.state.load(Relaxed) & !(PHASE | SHARED);
        let next_use = idle + GENERATION;
        self.state
            .compare_exchange(idle, next_use | RESERVED, AcqRel, Relaxed)
            .ok()?;
        // SAFETY: the caller promises that the signal exists.
        unsafe {
            self.packet_stamps_before.store(self.stamps(PACKET_STAMPS));
            self.sdma_stamps_before.store(self.stamps(SDMA_STAMPS));
        }
        Some(Reservation(Ticket {
            slot: self,
            armed_state: next_use | ARMED,
        }))
    }

    /// Takes the operation that was armed in this state off the slot. Returns false if another thread has.
    #[inline]
    fn claim(&self, armed_state: u64) -> bool {
        let make_idle = |state| (state & !SHARED == armed_state).then_some(state & !PHASE);
        self.state.fetch_update(SeqCst, Relaxed, make_idle).is_ok()
    }

    #[inline]
    fn armed_state(&self) -> Option<u64> {
        let state = self.state.load(SeqCst) & !SHARED;
        (state & PHASE == ARMED).then_some(state)
    }

    /// Journals the armed operation, if it has finished.
    #[inline]
    pub fn collect(&'static self, thread: &mut Thread, look: Look) {
        if let Some(armed_state) = self.armed_state() {
            self.collect_armed(thread, look, armed_state);
        }
    }

    /// Returns the time of the operation's record, if this call wrote one.
    fn collect_armed(
        &'static self,
        thread: &mut Thread,
        look: Look,
        armed_state: u64,
    ) -> Option<u64> {
        let operation = GpuOperation {
            id: self.id.load(Relaxed),
            is_copy: self.is_copy.load(Relaxed),
            // SAFETY: the pointer is null, or to a device, which is never freed.
            device: unsafe { self.device.load(Relaxed).as_ref() }?,
            submitted: self.submitted.load(Relaxed),
        };
        self.readers.fetch_add(1, SeqCst);
        let times = if self.armed_state() == Some(armed_state) {
            // SAFETY: the slot is still armed and counts this reader, so the signal's destruction waits.
            unsafe { self.times_if_finished(&operation, look) }
        } else {
            None
        };
        self.readers.fetch_sub(1, Release);
        let times = times?;
        self.relay_stamps(armed_state, times);
        // The clock is read before the claim, after which the construct that waits for the operation may end.
        let seen = (operation.id != 0).then(os::now);
        if !self.claim(armed_state) {
            return None;
        }
        if let Times::Ticks { stamps, .. } = times
            && look != Look::WithoutCalls
        {
            operation
                .device
                .clock
                .note_tick(&thread.session.journal, stamps.end);
        }
        if self.is_lent.load(Relaxed) {
            self.pool.spare.push(self);
        }
        let time = seen?;
        if times == Times::Untimed && thread.session.plan.is_late() {
            thread.session.note(NO_STAMPS_NOTE);
        }
        journal_times(thread, operation.id, times, time);
        seen
    }

    /// An operation has finished once its signal's value has dropped, or its stamps have changed. The value alone
    /// cannot tell, since the program may have reset it.
    ///
    /// # Safety
    /// The signal exists until this returns.
    unsafe fn times_if_finished(&self, operation: &GpuOperation, look: Look) -> Option<Times> {
        // SAFETY: the caller promises that the signal exists.
        let has_dropped = unsafe { self.value() } < 1;
        if !has_dropped && self.is_lent.load(Relaxed) {
            return None;
        }
        // SAFETY: the caller promises that the signal exists.
        let mut stamps = unsafe { self.stamps(PACKET_STAMPS) };
        let mut before = self.packet_stamps_before.load();
        let mut is_by_sdma = false;
        if operation.is_copy {
            // SAFETY: the caller promises that the signal exists.
            let sdma_stamps = unsafe { self.stamps(SDMA_STAMPS) };
            let sdma_before = self.sdma_stamps_before.load();
            // Submitting a copy zeroes the SDMA stamps. If they stay so, the copy ran as a kernel or on a CPU.
            is_by_sdma = sdma_stamps != Stamps::default() && sdma_stamps != sdma_before;
            if is_by_sdma {
                stamps = sdma_stamps;
                before = sdma_before;
            }
        }
        let are_fresh = stamps.are_fresh(before);
        let has_end_stamp = stamps.end != before.end && !(is_by_sdma && stamps.end == 0);
        if !(has_dropped || are_fresh || (look == Look::Last && has_end_stamp)) {
            return None;
        }
        if operation.id == 0 {
            return Some(Times::Untimed);
        }

        let device = operation.device;
        let may_call_runtime = look != Look::WithoutCalls;
        let times = if are_fresh && device.is_gpu {
            Times::Ticks {
                stamps,
                node: device.node,
            }
        } else if are_fresh && may_call_runtime {
            // A CPU stamps with the runtime's system clock.
            let system_clock = SystemClock::measure();
            Times::Host(stamps.map(|time| system_clock.host_time(time)))
        } else {
            Times::Untimed
        };
        if !(operation.is_copy && device.is_gpu && may_call_runtime) {
            return Some(times);
        }
        let reading = SignalReading {
            signal: self.signal,
            times,
            is_by_sdma,
        };
        let is_current = || self.armed_state().is_some() && self.id.load(Relaxed) == operation.id;
        // SAFETY: the caller promises that the signal exists.
        Some(unsafe { self.pool.copy_times.confirm(operation, reading, is_current) })
    }

    /// Leaves a lent signal's stamps where the program will ask for them.
    fn relay_stamps(&self, armed_state: u64, times: Times) {
        // SAFETY: the pointer is null, or to a slot, which is never freed.
        let original = unsafe { self.stands_in_for.load(Relaxed).as_ref() };
        if let Some(original) = original
            && let Times::Ticks { stamps, .. } = times
            && let Some(relay) = &mut *original.relay.lock().unwrap()
            && self.armed_state() == Some(armed_state)
            && relay.stamps.is_none_or(|latest| latest.end < stamps.end)
        {
            relay.stamps = Some(stamps);
        }
    }

    /// The stamps that the signal would have now, had a barrier not carried it in place of its kernel.
    pub fn relayed_stamps(&self, thread: &mut Thread) -> Option<Stamps> {
        let current_relay = || {
            let relay = self.relay.lock().unwrap().clone();
            relay.filter(|_| self.is_relayed.load(Relaxed))
        };
        current_relay()?.kernel.collect(thread);
        current_relay()?.stamps
    }

    /// Journals the armed operation, as untimed if it has not finished: its stamps are about to be lost.
    fn give_up(&'static self, thread: &mut Thread) {
        self.collect(thread, Look::Last);
        if let Some(armed_state) = self.armed_state() {
            let id = self.id.load(Relaxed);
            self.abandoned_state.store(armed_state, Release);
            if self.claim(armed_state) {
                journal_untimed(thread, id);
            }
        }
    }

    /// Call this before the program stores a value. If the signal's count had run out, it is no longer shared.
    ///
    /// # Safety
    /// The signal exists.
    pub unsafe fn before_store(&'static self, thread: &mut Thread) {
        self.collect(thread, Look::Passing);
        // SAFETY: the caller promises that the signal exists.
        if unsafe { self.value() } < 1 {
            self.state.fetch_and(!SHARED, AcqRel);
        }
    }

    /// After this, no thread reads the signal until the slot is reserved again.
    pub fn before_destruction(&'static self, thread: &mut Thread) {
        // A copy is armed only after its submission, by when it may have finished and been waited for. Its reservation
        // is ended first, so that it cannot be armed behind the look for an armed operation.
        let end_reservation = |state| (state & PHASE == RESERVED).then_some(state & !PHASE);
        _ = self.state.fetch_update(SeqCst, Relaxed, end_reservation);
        self.give_up(thread);
        self.state.fetch_and(!SHARED, AcqRel);
        self.is_relayed.store(false, Relaxed);
        self.forget_reset();
        while self.readers.load(SeqCst) != 0 {
            std::thread::yield_now();
        }
    }

    pub fn is_lent(&self) -> bool {
        self.is_lent.load(Relaxed)
    }

    /// The lent signal is about to be destroyed, and one of the program's may then get its address.
    pub fn stop_lending(&self) {
        self.is_lent.store(false, Relaxed);
        self.stands_in_for.store(null_mut(), Relaxed);
    }
}

/// What a thread has submitted in the constructs that it is in, so that their ends need not wait for a sweep.
#[derive(Default)]
struct ConstructTickets(Vec<ConstructTicket>);

struct ConstructTicket {
    /// How many constructs the thread was in.
    depth: usize,
    ticket: Ticket,
}

/// The thread has just left a construct. With `collects`, this journals the operations of it that have finished, and
/// returns the time of the last record that it wrote.
#[inline]
pub fn drop_construct_tickets(thread: &mut Thread, collects: bool) -> Option<u64> {
    let depth = thread.invocations.len();
    let tickets = &mut thread.states.get::<ConstructTickets>().0;
    let outer_count = tickets
        .iter()
        .take_while(|entry| entry.depth <= depth)
        .count();
    // Most constructs have one operation, which needs no second lookup of the thread's state.
    if collects && tickets.len() == outer_count + 1 {
        return tickets.pop()?.ticket.collect(thread);
    }
    let mut tickets = std::mem::take(tickets);
    let mut latest = None;
    if collects {
        for entry in &tickets[outer_count..] {
            latest = entry.ticket.collect(thread).or(latest);
        }
    }
    tickets.truncate(outer_count);
    thread.states.get::<ConstructTickets>().0 = tickets;
    latest
}

impl Reservation {
    pub fn signal(&self) -> hsa_signal_t {
        self.0.slot.signal
    }

    /// Call this after journalling the submission. The operation is untimed if another has come to share the signal.
    #[inline(always)]
    pub fn arm(self, thread: &mut Thread, operation: GpuOperation) -> Option<Ticket> {
        let Ticket { slot, armed_state } = self.0;
        slot.id.store(operation.id, Relaxed);
        slot.is_copy.store(operation.is_copy, Relaxed);
        slot.device
            .store(ptr::from_ref(operation.device).cast_mut(), Relaxed);
        slot.submitted.store(operation.submitted, Relaxed);
        if slot
            .state
            .compare_exchange(self.reserved_state(), armed_state, Release, Relaxed)
            .is_err()
        {
            self.cancel();
            journal_untimed(thread, operation.id);
            return None;
        }
        let depth = thread.invocations.len();
        if depth > 0 {
            let ticket = self.0.clone();
            let tickets = thread.states.get::<ConstructTickets>();
            tickets.0.push(ConstructTicket { depth, ticket });
        }
        Some(self.0)
    }

    #[inline(always)]
    fn reserved_state(&self) -> u64 {
        self.0.armed_state & !PHASE | RESERVED
    }

    /// The slot is left alone if its signal has been destroyed, since a new one may be using it.
    pub fn cancel(self) {
        let make_idle =
            |state| (state & !SHARED == self.reserved_state()).then_some(state & !PHASE);
        _ = self.0.slot.state.fetch_update(Release, Relaxed, make_idle);
    }
}

impl Ticket {
    #[inline]
    fn is_armed(&self) -> bool {
        self.slot.armed_state() == Some(self.armed_state)
    }

    /// Journals the operation if it has finished. Returns the time of its record, if this call wrote it.
    #[inline]
    fn collect(&self, thread: &mut Thread) -> Option<u64> {
        if !self.is_armed() {
            return None;
        }
        self.slot
            .collect_armed(thread, Look::Passing, self.armed_state)
    }

    /// Journals the operation if it has finished, and tells how far it is.
    #[inline]
    pub fn progress(&self, thread: &mut Thread) -> Progress {
        self.collect(thread);
        if self.is_armed() {
            Progress::Running
        } else if self.slot.abandoned_state.load(Acquire) >= self.armed_state {
            Progress::Unknown
        } else {
            Progress::Finished
        }
    }
}
