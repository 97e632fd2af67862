//! A copy engine's queue of SDMA commands.

use super::{
    Driver, clock,
    engine::{Queue, Ring},
    recorder::count,
    rough::Dice,
    shared::SharedMemory,
};
use crate::ledger::{Entry, Kind};
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};

const NOP: u64 = 0;
const COPY: u64 = 1;
const FENCE: u64 = 5;
const TRAP: u64 = 6;
const POLL: u64 = 8;
const ATOMIC_ADD: u64 = 10;
const FILL: u64 = 11;
const TIMESTAMP: u64 = 13;
const CACHE_CONTROL: u64 = 17;
const COPY_RECT: u64 = 4;

/// A command that the runtime has put in a ring, so the addresses in it are those that it gave the GPU.
#[derive(Clone, Copy)]
struct Command {
    slots: SharedMemory,
    offset: u64,
}

impl Command {
    fn word(self, index: u64) -> u64 {
        self.slots
            .word32(self.offset + index * 4)
            .load(Relaxed)
            .into()
    }

    fn bits(self, index: u64, from: u32, width: u32) -> u64 {
        self.word(index) >> from & ((1 << width) - 1)
    }

    fn wide(self, index: u64) -> u64 {
        self.word(index) | self.word(index + 1) << 32
    }

    /// # Safety
    /// The command is one whose second and third words are the address of a word of this size.
    unsafe fn target(self, bytes: u64) -> SharedMemory {
        // SAFETY: the runtime keeps a command's target mapped until the command has run.
        unsafe { SharedMemory::new(self.wide(1), bytes) }
    }

    /// Carries out a copy. Returns its bytes, and the command's length in words.
    fn copy(self, driver: &Driver) -> (u64, u64) {
        assert_eq!(self.bits(0, 0, 8), COPY);
        if self.bits(0, 8, 8) != COPY_RECT {
            let bytes = self.bits(1, 0, 30) + 1;
            // SAFETY: these are the ranges of a linear copy command.
            unsafe { driver.memory.copy(self.wide(5), self.wide(3), bytes) };
            return (bytes, 7);
        }
        let element = 1 << self.bits(0, 29, 3);
        let row_at = |side: u64, y: u64, z: u64| {
            let pitch = self.bits(side + 3, 13, 19) + 1;
            let slice = self.bits(side + 4, 0, 28) + 1;
            self.wide(side) + element * (self.bits(side + 2, 0, 14) + y * pitch + z * slice)
        };
        let row = element * (self.bits(11, 0, 14) + 1);
        let rows = self.bits(11, 16, 14) + 1;
        let slices = self.bits(12, 0, 11) + 1;
        for z in 0..slices {
            for y in 0..rows {
                // SAFETY: these are rows of the command's two rectangles.
                unsafe { driver.memory.copy(row_at(6, y, z), row_at(1, y, z), row) };
            }
        }
        (row * rows * slices, 13)
    }
}

pub struct SdmaQueue {
    ring: Ring,
    dice: Option<Dice>,
    /// The copy under way, and when it ends.
    running: Option<(Entry, u64)>,
    /// An instant that a copy shares with the timestamp command beside it.
    edge: Option<u64>,
}

impl SdmaQueue {
    pub fn new(ring: Ring, dice: Option<Dice>) -> Self {
        Self {
            ring,
            dice,
            running: None,
            edge: None,
        }
    }

    fn stamp(&mut self, driver: &Driver, target: SharedMemory) {
        let mut tick = driver
            .clocks
            .ticks(self.ring.gpu, *self.edge.get_or_insert_with(clock::now));
        if self.dice.as_mut().and_then(Dice::spoil).is_some() {
            count!(driver, spoiled_stamps);
            tick = 0;
        }
        target.word64(0).store(tick, Release);
    }

    /// Returns the command's length in words, or nothing while it must wait.
    fn execute(&mut self, driver: &Driver, command: Command) -> Option<u64> {
        Some(match command.bits(0, 0, 8) {
            NOP => 1 + command.bits(0, 16, 14),
            COPY => {
                let start_ns = self.edge.unwrap_or_else(clock::now);
                let (size, words) = command.copy(driver);
                let gpu = self.ring.gpu.into();
                let queue = self.ring.id.into();
                let entry = Entry {
                    kind: Kind::SDMA_COPY,
                    gpu,
                    queue,
                    start_ns,
                    size,
                    ..bytemuck::Zeroable::zeroed()
                };
                self.running = Some((entry, start_ns + driver.settings.copy_time(size)));
                words
            }
            FENCE => {
                // SAFETY: a fence has the address of a 32-bit word.
                unsafe { command.target(4) }
                    .word32(0)
                    .store(command.word(3) as u32, Release);
                self.edge = None;
                4
            }
            TRAP => {
                count!(driver, interrupts);
                driver.events.set(command.bits(1, 0, 28) as u32);
                2
            }
            POLL => {
                // A poll of a register, not of memory, is the HDP flush.
                let of_memory = command.bits(0, 31, 1) == 1;
                // SAFETY: a poll of memory has the address of a 32-bit word.
                let polled = || unsafe { command.target(4) }.word32(0).load(Acquire);
                if of_memory && u64::from(polled()) & command.word(4) != command.word(3) {
                    return None;
                }
                6
            }
            ATOMIC_ADD => {
                // SAFETY: an atomic command has the address of a 64-bit word.
                unsafe { command.target(8) }
                    .word64(0)
                    .fetch_add(command.wide(3), AcqRel);
                self.edge = None;
                8
            }
            FILL => {
                let bytes = command.bits(4, 0, 30) + 4;
                // SAFETY: this is the range of a fill command.
                unsafe {
                    driver
                        .memory
                        .fill(command.wide(1), command.word(3) as u32, bytes)
                };
                5
            }
            TIMESTAMP => {
                // SAFETY: a timestamp command has the address of a 64-bit word.
                self.stamp(driver, unsafe { command.target(8) });
                3
            }
            CACHE_CONTROL => 5,
            _ => panic!("kfdsim: unknown SDMA command {:#x}", command.word(0)),
        })
    }
}

impl Queue for SdmaQueue {
    fn step(&mut self, driver: &Driver) -> bool {
        if let Some((entry, until)) = self.running {
            let now = clock::now();
            if now < until {
                return true;
            }
            let end_ns = driver.settings.end_time(until, now);
            driver.ledger.record(Entry { end_ns, ..entry });
            self.running = None;
            self.edge = Some(end_ns);
        }
        let ring = self.ring;
        let read = ring.read_index.word64(0);
        let offset = read.load(Relaxed);
        if offset == ring.write_index.word64(0).load(Acquire) {
            return false;
        }
        if let Some(words) = self.execute(
            driver,
            Command {
                slots: ring.slots,
                offset: offset % ring.slots.bytes(),
            },
        ) {
            read.store(offset + words * 4, Release);
        }
        true
    }

    fn busy_until(&self) -> Option<u64> {
        self.running.map(|(_, until)| until)
    }
}
