//! A compute queue: dispatches, barriers, completion signals and requests for scratch.

use super::{
    Driver, clock,
    engine::{Queue, Ring},
    recorder::count,
    rough::{self, Dice, Spoil},
    settings::Fetch,
    shared::SharedMemory,
};
use crate::ledger::{Entry, Kind, Work};
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release, SeqCst};

const VENDOR: u8 = 0;
const INVALID: u8 = 1;
const DISPATCH: u8 = 2;
const BARRIER_AND: u8 = 3;
const BARRIER_OR: u8 = 5;
const VENDOR_COMMANDS: u8 = 1;
const VENDOR_BARRIER_VALUE: u8 = 2;
const VENDOR_EXTENDED_DISPATCH: u8 = 3;

// Fields of `amd_queue_t`, as offsets from its read index.
const SCRATCH_LANE_BYTES: u64 = 48;
const PROPERTIES: u64 = 52;
const INACTIVE_SIGNAL: u64 = 64;
pub const QUEUE_FIELDS_BYTES: u64 = INACTIVE_SIGNAL + 8;

// Bits of a queue's properties.
const PROFILING: u32 = 8;
const SCRATCH_ONCE: u32 = 16;

// What the inactive signal tells the runtime.
const NEEDS_SCRATCH: u64 = 1;
const RETURNS_SCRATCH: u64 = 512;

/// How long a kernel with a memory fault takes.
const FOR_EVER_NS: u64 = u64::MAX / 4;
const PACKET_BYTES: u64 = 64;
const DESCRIPTOR_BYTES: u64 = 64;

/// A valid packet from a live ring, so the addresses in it are those that the runtime gave the GPU.
#[derive(Clone, Copy)]
struct Packet([u64; 8]);

impl Packet {
    fn kind(&self) -> u8 {
        self.0[0] as u8
    }
    fn waits_for_earlier(&self) -> bool {
        self.0[0] & 1 << 8 != 0
    }
    fn workgroup_x(&self) -> u64 {
        self.0[0] >> 32 & 0xffff
    }
    fn is_extended_dispatch(&self) -> bool {
        self.kind() == VENDOR && (self.0[0] >> 16) as u8 == VENDOR_EXTENDED_DISPATCH
    }
    /// The PM4 commands that a vendor's packet runs, if it is of that kind.
    fn commands(&self) -> Option<SharedMemory> {
        let runs_commands = self.kind() == VENDOR && (self.0[0] >> 16) as u8 == VENDOR_COMMANDS;
        let words = self.0[2] & 0xf_ffff;
        // SAFETY: such a packet has the address and the length of a buffer that was given to the GPU.
        runs_commands.then(|| unsafe { SharedMemory::new(self.0[1], words * 4) })
    }
    fn workgroup_items(&self) -> u64 {
        self.workgroup_x() * (self.0[0] >> 48) * (self.0[1] & 0xffff)
    }
    fn grid(&self) -> [u64; 3] {
        if self.is_extended_dispatch() {
            let bytes: [u8; 64] = bytemuck::cast(self.0);
            let half = |at: usize| u64::from(u16::from_le_bytes([bytes[at], bytes[at + 1]]));
            let clusters = [self.0[1] >> 32, half(16), half(18)];
            return std::array::from_fn(|axis| {
                clusters[axis] * u64::from(bytes[20 + axis]) * half(4 + 2 * axis)
            });
        }
        [self.0[1] >> 32, self.0[2] & 0xffff_ffff, self.0[2] >> 32]
    }
    fn private_size(&self) -> u32 {
        self.0[3] as u32
    }
    fn kernel_object(&self) -> u64 {
        self.0[4]
    }
    fn descriptor(&self) -> SharedMemory {
        let is_dispatch = self.kind() == DISPATCH || self.is_extended_dispatch();
        let bytes = if is_dispatch { DESCRIPTOR_BYTES } else { 0 };
        // SAFETY: a dispatch's kernel object is the address of a kernel descriptor.
        unsafe { SharedMemory::new(self.kernel_object(), bytes) }
    }
    /// # Safety
    /// The kernel has an argument at this index.
    unsafe fn argument_unchecked(&self, index: u64) -> u64 {
        // SAFETY: the caller promises that the kernel's arguments reach this far.
        unsafe { SharedMemory::new(self.0[5] + index * 8, 8) }
            .word64(0)
            .load(Relaxed)
    }
    fn argument(&self, index: u64) -> Option<u64> {
        // SAFETY: the index is below the count that the kernel's descriptor gives.
        (index < self.argument_count()).then(|| unsafe { self.argument_unchecked(index) })
    }
    /// # Safety
    /// This word of the packet is a signal's handle.
    unsafe fn signal(&self, word: usize) -> Option<Signal> {
        // SAFETY: the runtime keeps a packet's signals alive until the packet has completed.
        unsafe { Signal::new(self.0[word]) }
    }
    /// The number of the kernel's arguments, from its descriptor.
    fn argument_count(&self) -> u64 {
        u64::from(self.descriptor().word32(8).load(Relaxed)) / 8
    }
    fn completion(&self) -> Option<Signal> {
        // SAFETY: the last word of every packet is its completion signal.
        unsafe { self.signal(7) }
    }

    /// Whether the signals that a barrier waits for let it pass.
    fn is_open(&self) -> bool {
        let is_done = |signal: Signal| signal.value() == 0;
        // SAFETY: each arm reads only the words that hold signals in its kind of packet.
        unsafe {
            let dependencies = || (1..6).filter_map(|word| self.signal(word));
            match self.kind() {
                BARRIER_AND => dependencies().all(is_done),
                BARRIER_OR => dependencies().next().is_none() || dependencies().any(is_done),
                VENDOR if (self.0[0] >> 16) as u8 == VENDOR_BARRIER_VALUE => self
                    .signal(1)
                    .is_none_or(|signal| self.meets_condition(signal)),
                _ if self.is_extended_dispatch() => self.signal(6).is_none_or(is_done),
                _ => true,
            }
        }
    }

    /// Whether a signal has the value that a barrier-value packet waits for.
    fn meets_condition(&self, signal: Signal) -> bool {
        let masked = signal.value() & self.0[3] as i64;
        let wanted = self.0[2] as i64;
        match self.0[4] as u32 {
            0 => masked == wanted,
            1 => masked != wanted,
            2 => masked < wanted,
            _ => masked >= wanted,
        }
    }

    /// ROCr's own copy and fill shaders are known by their header and carried out. No other kernel is.
    fn run_blit(&self, driver: &Driver) -> Option<(Kind, u64)> {
        let header = |index: u64| self.descriptor().word64(index * 8).load(Relaxed);
        if !self.kernel_object().is_multiple_of(4096) || self.workgroup_x() != 64 {
            return None;
        }
        if [header(0), header(1), header(2)] != [0, 0, 256] {
            return None;
        }
        // SAFETY: these are the arguments of ROCr's shaders, whose ranges the runtime gave to the GPU.
        unsafe {
            let first = self.argument_unchecked(0);
            let second = self.argument_unchecked(1);
            let fill_word = self.argument_unchecked(3);
            if fill_word >> 32 == self.grid()[0] {
                let bytes = self.argument_unchecked(2) - first;
                driver.memory.fill(first, fill_word as u32, bytes);
                return Some((Kind::BLIT_FILL, bytes));
            }
            let is_misaligned = (first ^ second) & 3 != 0;
            let bytes = self.argument_unchecked(if is_misaligned { 4 } else { 8 }) - first;
            driver.memory.copy(second, first, bytes);
            Some((Kind::BLIT_COPY, bytes))
        }
    }
}

/// An `amd_signal_t`.
#[derive(Clone, Copy)]
struct Signal(SharedMemory);

impl Signal {
    const VALUE: u64 = 8;
    const MAILBOX: u64 = 16;
    const EVENT: u64 = 24;
    const START: u64 = 32;
    const END: u64 = 40;

    /// # Safety
    /// `handle` is zero or a live signal.
    unsafe fn new(handle: u64) -> Option<Self> {
        // SAFETY: a signal's handle is the address of its fields.
        (handle != 0).then(|| Self(unsafe { SharedMemory::new(handle, Self::END + 8) }))
    }

    fn value(self) -> i64 {
        self.0.word64(Self::VALUE).load(Acquire) as i64
    }

    fn stamp(self, field: u64, tick: u64) {
        self.0.word64(field).store(tick, Release);
    }

    /// Changes the value, and raises the signal's interrupt if it has one.
    fn update(self, driver: &Driver, change: impl Fn(u64) -> u64) {
        // The owner may free the signal as soon as its value changes.
        let interrupts = self.0.word64(Self::MAILBOX).load(Relaxed) != 0;
        let event = self.0.word32(Self::EVENT).load(Relaxed);
        let _always_ok = self
            .0
            .word64(Self::VALUE)
            .fetch_update(AcqRel, Acquire, |value| Some(change(value)));
        if interrupts {
            count!(driver, interrupts);
            driver.events.set(event);
        }
    }
}

struct Running {
    packet: Packet,
    entry: Entry,
    until: u64,
    spoil: Option<Spoil>,
    can_be_counted: bool,
}

#[derive(PartialEq)]
enum Scratch {
    Settled,
    Requested,
    Returning,
}

pub struct AqlQueue {
    ring: Ring,
    dice: Option<Dice>,
    /// The write index at the last doorbell. The queue looks no further.
    rung_to: u64,
    running: Vec<Running>,
    scratch: Scratch,
    kernels: u64,
    lets_kernels_be_counted: bool,
    /// `None` until the first dispatch.
    profiling: Option<LatchedProfiling>,
}

/// Firmware reads a queue's profiling bit at its first dispatch, and not again until the queue is remapped.
#[derive(Clone, Copy)]
struct LatchedProfiling {
    is_on: bool,
    remap_count: u64,
}

impl AqlQueue {
    pub fn new(ring: Ring, dice: Option<Dice>) -> Self {
        Self {
            ring,
            dice,
            rung_to: 0,
            running: Vec::new(),
            scratch: Scratch::Settled,
            kernels: 0,
            lets_kernels_be_counted: false,
            profiling: None,
        }
    }

    fn latch_profiling(&mut self, driver: &Driver) {
        let remap_count = driver.engine.remap_count(self.ring.gpu);
        if self.profiling.is_none_or(|latched| {
            latched.remap_count != remap_count && !driver.settings.never_remaps
        }) {
            let is_on = self.has_property(PROFILING);
            self.profiling = Some(LatchedProfiling { is_on, remap_count });
        }
    }

    fn is_profiling(&self) -> bool {
        self.profiling
            .map_or_else(|| self.has_property(PROFILING), |latched| latched.is_on)
    }

    fn has_property(&self, property: u32) -> bool {
        self.ring.read_index.word32(PROPERTIES).load(Acquire) & property != 0
    }

    fn inactive_signal(&self) -> Signal {
        let handle = self.ring.read_index.word64(INACTIVE_SIGNAL).load(Acquire);
        // SAFETY: the runtime keeps a queue's inactive signal for as long as the queue.
        unsafe { Signal::new(handle) }.expect("kfdsim: a queue has no inactive signal")
    }

    fn complete(
        &self,
        driver: &Driver,
        packet: &Packet,
        (start, end): (u64, u64),
        spoil: Option<Spoil>,
    ) {
        let Some(signal) = packet.completion() else {
            return;
        };
        if self.is_profiling() && !driver.settings.omits_stamps {
            let mut start_tick = driver.clocks.ticks(self.ring.gpu, start);
            let mut end_tick = driver.clocks.ticks(self.ring.gpu, end);
            if let Some(spoil) = spoil {
                count!(driver, spoiled_stamps);
                (start_tick, end_tick) = spoil.apply(start_tick, end_tick);
            }
            if packet.kind() == DISPATCH {
                end_tick = end_tick.wrapping_add(driver.settings.late_stamp_ns / 10);
            }
            signal.stamp(Signal::START, start_tick);
            signal.stamp(Signal::END, end_tick);
        }
        signal.update(driver, |value| value.wrapping_sub(1));
    }

    fn finish_one(&mut self, driver: &Driver) {
        let now = clock::now();
        let Some(position) = self.running.iter().position(|kernel| kernel.until <= now) else {
            return;
        };
        let Running {
            packet,
            entry,
            spoil,
            until,
            can_be_counted,
        } = self.running.swap_remove(position);
        let end_ns = driver.settings.end_time(until, now);
        driver.ledger.record(Entry { end_ns, ..entry });
        if entry.kind == Kind::KERNEL {
            driver.sensors.end_kernel(self.ring.gpu, end_ns);
        }
        if can_be_counted {
            driver.counters[self.ring.gpu as usize].end_kernel(entry.work);
        }
        self.complete(driver, &packet, (entry.start_ns, end_ns), spoil);
        if packet.private_size() != 0 && self.has_property(SCRATCH_ONCE) {
            self.inactive_signal().update(driver, |_| RETURNS_SCRATCH);
            self.scratch = Scratch::Returning;
        }
    }

    fn waits_for_scratch(&mut self) -> bool {
        let waits = match self.scratch {
            Scratch::Settled => return false,
            Scratch::Requested => self.inactive_signal().value() != 0,
            Scratch::Returning => {
                self.inactive_signal().value() != 0 || self.has_property(SCRATCH_ONCE)
            }
        };
        if !waits {
            self.scratch = Scratch::Settled;
        }
        waits
    }

    /// The index up to which the queue may take packets. `None` if that has not changed.
    fn fetch_limit(&self, driver: &Driver) -> Option<u64> {
        let write_index = || self.ring.write_index.word64(0).load(Acquire);
        if driver.settings.fetch == Fetch::Eager {
            return Some(write_index());
        }
        let doorbell = driver
            .engine
            .doorbell(&self.ring)
            .filter(|bell| bell.word64(0).load(Acquire) != u64::MAX)?;
        let rung_index = doorbell.word64(0).swap(u64::MAX, SeqCst);
        // Producers may ring out of order, so the doorbell's value serves only a queue with one.
        Some(match driver.settings.fetch {
            Fetch::Rung => rung_index + 1,
            _ => write_index(),
        })
    }

    /// The next packet and its offset in the ring, if it was rung for and is valid.
    fn peek(&mut self, driver: &Driver) -> Option<(Packet, u64)> {
        let index = self.ring.read_index.word64(0).load(Relaxed);
        let backlog = driver.settings.backlog;
        if index == 0
            && backlog * PACKET_BYTES <= self.ring.slots.bytes()
            && self.ring.write_index.word64(0).load(Acquire) < backlog
        {
            return None;
        }
        if index >= self.rung_to {
            self.rung_to = self.fetch_limit(driver)?;
        }
        let slot = index * PACKET_BYTES % self.ring.slots.bytes();
        (index < self.rung_to && self.ring.slots.word32(slot).load(Acquire) as u8 != INVALID).then(
            || {
                (
                    Packet(std::array::from_fn(|word| {
                        self.ring.slots.word64(slot + word as u64 * 8).load(Relaxed)
                    })),
                    slot,
                )
            },
        )
    }

    /// Does what the settings say that a kernel does. Returns how long the kernel takes.
    fn run_kernel(&mut self, driver: &Driver, packet: &Packet, items: u64, start_ns: u64) -> u64 {
        let settings = &driver.settings;
        let gpu_id = crate::FIRST_GPU_ID + self.ring.gpu;
        for &(argument, offset) in &settings.writes {
            if let Some(address) = packet.argument(argument) {
                driver.memory.change(address.wrapping_add(offset));
            }
        }
        let mut stalled_ns = 0;
        for &(argument, bytes) in &settings.touches {
            if let Some(address) = packet.argument(argument) {
                stalled_ns +=
                    driver
                        .paging
                        .touch(driver, gpu_id, address, bytes, start_ns + stalled_ns);
            }
        }
        self.kernels += 1;
        if let Some([nth, argument, offset]) = settings.fault
            && nth == self.kernels
        {
            let address = packet.argument(argument).unwrap_or(0);
            driver
                .events
                .raise_fault(address.wrapping_add(offset), gpu_id);
            return FOR_EVER_NS;
        }
        settings.kernel_time(items) + stalled_ns
    }

    fn launch(&mut self, driver: &Driver, packet: Packet) {
        self.latch_profiling(driver);
        let start_ns = clock::now();
        let items = packet.grid().iter().product();
        let (kind, size) = packet.run_blit(driver).unwrap_or((Kind::KERNEL, items));
        let mut ns = if kind == Kind::KERNEL {
            driver.sensors.start_kernel(self.ring.gpu, start_ns);
            self.run_kernel(driver, &packet, items, start_ns)
        } else {
            driver.settings.copy_time(size)
        };
        let mut spoil = None;
        if let Some(dice) = &mut self.dice {
            ns = dice.stretch(ns);
            spoil = dice.spoil();
            if let Some(signal) = packet.completion().filter(|_| self.is_profiling()) {
                signal.stamp(Signal::START, driver.clocks.ticks(self.ring.gpu, start_ns));
            }
        }
        let gpu = self.ring.gpu.into();
        let queue = self.ring.id.into();
        let workgroup = packet.workgroup_x();
        let kernel_object = packet.kernel_object();
        let tuning = &driver.engine.tunings[self.ring.id as usize];
        let priority = tuning.priority.load(Relaxed);
        let cu_mask = tuning.cu_mask.load(Relaxed);
        let work = if kind == Kind::KERNEL {
            driver
                .workloads
                .of_launch(kernel_object, items, packet.workgroup_items())
        } else {
            Work::default()
        };
        if self.lets_kernels_be_counted {
            driver.counters[self.ring.gpu as usize].start_kernel(work);
        }
        let entry = Entry {
            work,
            kind,
            gpu,
            queue,
            start_ns,
            end_ns: 0,
            size,
            workgroup,
            kernel_object,
            priority,
            cu_mask,
        };
        self.running.push(Running {
            packet,
            entry,
            until: start_ns + ns,
            spoil,
            can_be_counted: self.lets_kernels_be_counted,
        });
    }
}

impl Queue for AqlQueue {
    fn step(&mut self, driver: &Driver) -> bool {
        if !self.running.is_empty() {
            self.finish_one(driver);
            if self.dice.is_none() || self.running.len() >= rough::OVERLAP {
                return true;
            }
        }
        if self.waits_for_scratch() {
            return true;
        }
        let Some((packet, slot)) = self.peek(driver) else {
            return !self.running.is_empty();
        };
        let is_dispatch = packet.kind() == DISPATCH || packet.is_extended_dispatch();
        // Scratch changes hands only while the queue is empty.
        let runs_alone = packet.waits_for_earlier() || (is_dispatch && packet.private_size() != 0);
        if (runs_alone && !self.running.is_empty()) || !packet.is_open() {
            return true;
        }
        if is_dispatch
            && packet.private_size()
                > self
                    .ring
                    .read_index
                    .word32(SCRATCH_LANE_BYTES)
                    .load(Acquire)
        {
            self.inactive_signal().update(driver, |_| NEEDS_SCRATCH);
            self.scratch = Scratch::Requested;
            return true;
        }

        count!(driver, aql_packets);
        self.ring.slots.word32(slot).store(INVALID.into(), Release);
        self.ring.read_index.word64(0).fetch_add(1, Release);
        if is_dispatch {
            self.launch(driver, packet);
        } else {
            count!(driver, barrier_packets);
            if let Some(commands) = packet.commands() {
                driver.counters[self.ring.gpu as usize]
                    .run(commands, &mut self.lets_kernels_be_counted);
            }
            let now = clock::now();
            self.complete(driver, &packet, (now, now), None);
        }
        true
    }

    fn busy_until(&self) -> Option<u64> {
        self.running.iter().map(|kernel| kernel.until).min()
    }
}
