//! A compute queue: dispatches, barriers, completion signals and requests for scratch.

use super::{
    Driver, clock,
    engine::{Queue, Ring},
    recorder::count,
    rough::{self, Dice, Spoil},
    word32, word64,
};
use crate::ledger::{Entry, Kind};
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release, SeqCst};

const VENDOR: u8 = 0;
const INVALID: u8 = 1;
const DISPATCH: u8 = 2;
const BARRIER_AND: u8 = 3;
const BARRIER_OR: u8 = 5;
const VENDOR_BARRIER_VALUE: u8 = 2;
const VENDOR_EXTENDED_DISPATCH: u8 = 3;

// Fields of `amd_queue_t`, as offsets from its read index.
const SCRATCH_LANE_BYTES: u64 = 48;
const PROPERTIES: u64 = 52;
const INACTIVE_SIGNAL: u64 = 64;
const PROFILING: u32 = 8;
const SCRATCH_ONCE: u32 = 16;

// What the inactive signal tells the runtime.
const NEEDS_SCRATCH: u64 = 1;
const RETURNS_SCRATCH: u64 = 512;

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
    fn argument(&self, index: u64) -> u64 {
        word64(self.0[5] + index * 8).load(Relaxed)
    }
    /// From the kernel's descriptor.
    fn argument_count(&self) -> u64 {
        u64::from(word32(self.kernel_object() + 8).load(Relaxed)) / 8
    }
    fn completion(&self) -> Option<Signal> {
        Signal::new(self.0[7])
    }

    /// Whether the signals that a barrier waits for let it pass.
    fn is_open(&self) -> bool {
        let mut dependencies = self.0[1..6]
            .iter()
            .filter_map(|&handle| Signal::new(handle))
            .peekable();
        match self.kind() {
            BARRIER_AND => dependencies.all(|signal| signal.value() == 0),
            BARRIER_OR => {
                dependencies.peek().is_none() || dependencies.any(|signal| signal.value() == 0)
            }
            VENDOR if (self.0[0] >> 16) as u8 == VENDOR_BARRIER_VALUE => Signal::new(self.0[1])
                .is_none_or(|signal| {
                    let (have, want) = (signal.value() & self.0[3] as i64, self.0[2] as i64);
                    [have == want, have != want, have < want, have >= want]
                        [(self.0[4] as u32).min(3) as usize]
                }),
            _ if self.is_extended_dispatch() => {
                Signal::new(self.0[6]).is_none_or(|signal| signal.value() == 0)
            }
            _ => true,
        }
    }

    /// ROCr's own copy and fill shaders are known by their header and carried out. No other kernel is.
    fn run_blit(&self, driver: &Driver) -> Option<(Kind, u64)> {
        let header = |index: u64| word64(self.kernel_object() + index * 8).load(Relaxed);
        if !self.kernel_object().is_multiple_of(4096) || self.workgroup_x() != 64 {
            return None;
        }
        if [header(0), header(1), header(2)] != [0, 0, 256] {
            return None;
        }
        let (first, second) = (self.argument(0), self.argument(1));
        if self.argument(3) >> 32 == self.grid()[0] {
            let bytes = self.argument(2) - first;
            driver.memory.fill(first, self.argument(3) as u32, bytes);
            return Some((Kind::BLIT_FILL, bytes));
        }
        let misaligned = (first ^ second) & 3 != 0;
        let bytes = self.argument(if misaligned { 4 } else { 8 }) - first;
        driver.memory.copy(second, first, bytes);
        Some((Kind::BLIT_COPY, bytes))
    }
}

/// The address of an `amd_signal_t`.
#[derive(Clone, Copy)]
struct Signal(u64);

impl Signal {
    const VALUE: u64 = 8;
    const MAILBOX: u64 = 16;
    const EVENT: u64 = 24;
    const START: u64 = 32;
    const END: u64 = 40;

    fn new(handle: u64) -> Option<Self> {
        (handle != 0).then_some(Self(handle))
    }

    fn value(self) -> i64 {
        word64(self.0 + Self::VALUE).load(Acquire) as i64
    }

    fn stamp(self, field: u64, tick: u64) {
        word64(self.0 + field).store(tick, Release);
    }

    /// Changes the value, and raises the signal's interrupt if it has one.
    fn update(self, driver: &Driver, change: impl Fn(u64) -> u64) {
        // The owner may free the signal as soon as its value changes.
        let interrupts = word64(self.0 + Self::MAILBOX).load(Relaxed) != 0;
        let event = word32(self.0 + Self::EVENT).load(Relaxed);
        let _always_ok =
            word64(self.0 + Self::VALUE).fetch_update(AcqRel, Acquire, |value| Some(change(value)));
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
        }
    }

    fn has_property(&self, property: u32) -> bool {
        word32(self.ring.read_index + PROPERTIES).load(Acquire) & property != 0
    }

    fn inactive_signal(&self) -> Signal {
        Signal(word64(self.ring.read_index + INACTIVE_SIGNAL).load(Acquire))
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
        if self.has_property(PROFILING) && !driver.settings.omits_stamps {
            let mut ticks = (
                driver.clocks.ticks(self.ring.gpu, start),
                driver.clocks.ticks(self.ring.gpu, end),
            );
            if let Some(spoil) = spoil {
                count!(driver, spoiled_stamps);
                ticks = spoil.apply(ticks.0, ticks.1);
            }
            if packet.kind() == DISPATCH {
                ticks.1 = ticks.1.wrapping_add(driver.settings.late_stamp_ns / 10);
            }
            signal.stamp(Signal::START, ticks.0);
            signal.stamp(Signal::END, ticks.1);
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
        } = self.running.swap_remove(position);
        let end_ns = driver.settings.end_time(until, now);
        driver.ledger.record(Entry { end_ns, ..entry });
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

    /// The next packet and its address, if it was rung for and is valid.
    fn peek(&mut self, driver: &Driver) -> Option<(Packet, u64)> {
        let index = word64(self.ring.read_index).load(Relaxed);
        let backlog = driver.settings.backlog;
        if index == 0
            && backlog * 64 <= self.ring.bytes
            && word64(self.ring.write_index).load(Acquire) < backlog
        {
            return None;
        }
        if index >= self.rung_to {
            // Producers may ring out of order, so the doorbell's value is not used.
            let doorbell = driver
                .engine
                .doorbell(&self.ring)
                .filter(|bell| bell.load(Acquire) != u64::MAX)?;
            doorbell.swap(u64::MAX, SeqCst);
            self.rung_to = word64(self.ring.write_index).load(Acquire);
        }
        let slot = self.ring.base + index * 64 % self.ring.bytes;
        (index < self.rung_to && word32(slot).load(Acquire) as u8 != INVALID).then(|| {
            (
                Packet(std::array::from_fn(|word| {
                    word64(slot + word as u64 * 8).load(Relaxed)
                })),
                slot,
            )
        })
    }

    fn launch(&mut self, driver: &Driver, packet: Packet) {
        let start_ns = clock::now();
        let items = packet.grid().iter().product();
        let (kind, size) = packet.run_blit(driver).unwrap_or((Kind::KERNEL, items));
        let mut ns = if kind == Kind::KERNEL {
            driver.settings.kernel_time(items)
        } else {
            driver.settings.copy_time(size)
        };
        for &(argument, offset) in driver
            .settings
            .writes
            .iter()
            .filter(|_| kind == Kind::KERNEL)
        {
            if argument < packet.argument_count() {
                driver
                    .memory
                    .change(packet.argument(argument).wrapping_add(offset));
            }
        }
        let mut stalled = 0;
        for &(argument, bytes) in driver
            .settings
            .touches
            .iter()
            .filter(|(argument, _)| kind == Kind::KERNEL && *argument < packet.argument_count())
        {
            stalled += driver.paging.touch(
                driver,
                crate::FIRST_GPU_ID + self.ring.gpu,
                packet.argument(argument),
                bytes,
                start_ns + stalled,
            );
        }
        ns += stalled;
        self.kernels += u64::from(kind == Kind::KERNEL);
        if let Some([_, argument, offset]) = driver
            .settings
            .fault
            .filter(|[nth, ..]| kind == Kind::KERNEL && *nth == self.kernels)
        {
            driver.events.raise_fault(
                packet.argument(argument).wrapping_add(offset),
                crate::FIRST_GPU_ID + self.ring.gpu,
            );
            ns = u64::MAX / 4;
        }
        let mut spoil = None;
        if let Some(dice) = &mut self.dice {
            (ns, spoil) = (dice.stretch(ns), dice.spoil());
            if let Some(signal) = packet.completion().filter(|_| self.has_property(PROFILING)) {
                signal.stamp(Signal::START, driver.clocks.ticks(self.ring.gpu, start_ns));
            }
        }
        let (gpu, queue) = (self.ring.gpu.into(), self.ring.id.into());
        let (workgroup, kernel_object) = (packet.workgroup_x(), packet.kernel_object());
        let tuning = &driver.engine.tunings[self.ring.id as usize];
        let priority = tuning.priority.load(Relaxed);
        let cu_mask = tuning.cu_mask.load(Relaxed);
        let entry = Entry {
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
                > word32(self.ring.read_index + SCRATCH_LANE_BYTES).load(Acquire)
        {
            self.inactive_signal().update(driver, |_| NEEDS_SCRATCH);
            self.scratch = Scratch::Requested;
            return true;
        }

        count!(driver, aql_packets);
        word32(slot).store(INVALID.into(), Release);
        word64(self.ring.read_index).fetch_add(1, Release);
        if is_dispatch {
            self.launch(driver, packet);
        } else {
            count!(driver, barrier_packets);
            let now = clock::now();
            self.complete(driver, &packet, (now, now), None);
        }
        true
    }

    fn busy_until(&self) -> Option<u64> {
        self.running.iter().map(|kernel| kernel.until).min()
    }
}
