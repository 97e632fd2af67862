//! A copy engine's queue of SDMA commands.

use super::{
    Driver, clock,
    engine::{Queue, Ring},
    recorder::count,
    rough::Dice,
    word32, word64,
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

/// The address of a command's first word.
#[derive(Clone, Copy)]
struct Command(u64);

impl Command {
    fn word(self, index: u64) -> u64 {
        word32(self.0 + index * 4).load(Relaxed).into()
    }

    fn bits(self, index: u64, from: u32, width: u32) -> u64 {
        self.word(index) >> from & ((1 << width) - 1)
    }

    fn wide(self, index: u64) -> u64 {
        self.word(index) | self.word(index + 1) << 32
    }

    /// Carries out a copy. Returns its bytes, and the command's length in words.
    fn copy(self, driver: &Driver) -> (u64, u64) {
        if self.bits(0, 8, 8) != COPY_RECT {
            let bytes = self.bits(1, 0, 30) + 1;
            driver.memory.copy(self.wide(5), self.wide(3), bytes);
            return (bytes, 7);
        }
        let element = 1 << self.bits(0, 29, 3);
        let row_at = |side: u64, y: u64, z: u64| {
            let (pitch, slice) = (
                self.bits(side + 3, 13, 19) + 1,
                self.bits(side + 4, 0, 28) + 1,
            );
            self.wide(side) + element * (self.bits(side + 2, 0, 14) + y * pitch + z * slice)
        };
        let (row, rows, slices) = (
            element * (self.bits(11, 0, 14) + 1),
            self.bits(11, 16, 14) + 1,
            self.bits(12, 0, 11) + 1,
        );
        for z in 0..slices {
            for y in 0..rows {
                driver.memory.copy(row_at(6, y, z), row_at(1, y, z), row);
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

    fn stamp(&mut self, driver: &Driver, address: u64) {
        let mut tick = driver
            .clocks
            .ticks(self.ring.gpu, *self.edge.get_or_insert_with(clock::now));
        if self.dice.as_mut().and_then(Dice::spoil).is_some() {
            count!(driver, spoiled_stamps);
            tick = 0;
        }
        word64(address).store(tick, Release);
    }

    /// Returns the command's length in words, or nothing while it must wait.
    fn execute(&mut self, driver: &Driver, command: Command) -> Option<u64> {
        Some(match command.bits(0, 0, 8) {
            NOP => 1 + command.bits(0, 16, 14),
            COPY => {
                let start_ns = self.edge.unwrap_or_else(clock::now);
                let (size, words) = command.copy(driver);
                let (gpu, queue) = (self.ring.gpu.into(), self.ring.id.into());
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
                word32(command.wide(1)).store(command.word(3) as u32, Release);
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
                if of_memory
                    && u64::from(word32(command.wide(1)).load(Acquire)) & command.word(4)
                        != command.word(3)
                {
                    return None;
                }
                6
            }
            ATOMIC_ADD => {
                word64(command.wide(1)).fetch_add(command.wide(3), AcqRel);
                self.edge = None;
                8
            }
            FILL => {
                driver.memory.fill(
                    command.wide(1),
                    command.word(3) as u32,
                    command.bits(4, 0, 30) + 4,
                );
                5
            }
            TIMESTAMP => {
                self.stamp(driver, command.wide(1));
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
        let read = word64(self.ring.read_index);
        let offset = read.load(Relaxed);
        if offset == word64(self.ring.write_index).load(Acquire) {
            return false;
        }
        if let Some(words) =
            self.execute(driver, Command(self.ring.base + offset % self.ring.bytes))
        {
            read.store(offset + words * 4, Release);
        }
        true
    }

    fn busy_until(&self) -> Option<u64> {
        self.running.map(|(_, until)| until)
    }
}
