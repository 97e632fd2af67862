//! A GPU's performance counters, as far as the PM4 commands of aqlprofile use them on gfx90a, gfx942 and gfx950.
//!
//! The counters are the whole GPU's: while they run, they count every queue's kernels.

use super::shared::SharedMemory;
use crate::ledger::Work;
use std::{
    collections::BTreeMap,
    sync::{Mutex, atomic::Ordering::Relaxed},
};

// PM4's operations.
const PREDICATED: u32 = 0x23;
const COPY_DATA: u32 = 0x40;
const SET_SH_REGISTER: u32 = 0x76;
const SET_UCONFIG_REGISTER: u32 = 0x79;
/// `COPY_DATA`'s destination.
const TO_MEMORY: u32 = 5;

// Registers, from the start of their spaces.
const UCONFIG_SPACE: u32 = 0xc000;
const COUNTING_ENABLED: u32 = 0x20b;
const UNIT_INDEX: u32 = 0x200;
const CONTROL: u32 = 0x1808;

// The states of the control register.
const RESET: u32 = 0;
const RUNNING: u32 = 1;

const ALL_INSTANCES: u32 = 1 << 30;
const ENGINES_PER_XCC: u64 = 4;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Block {
    Grbm,
    Sq,
    Tcc,
}

/// Each counter's block, the register that selects its event, and the register of its low word.
fn counter_registers() -> impl Iterator<Item = (Block, u32, u32)> {
    let grbm = [(0x1840, 0x1040), (0x1841, 0x1043)].map(|(select, low)| (Block::Grbm, select, low));
    let sq = (0..8).map(|slot| (Block::Sq, 0x19c0 + slot, 0x11c0 + 2 * slot));
    let tcc = (0..)
        .zip([0x1b80, 0x1b82, 0x1b84, 0x1b85])
        .map(|(slot, select)| (Block::Tcc, select, 0x1380 + 2 * slot));
    grbm.into_iter().chain(sq).chain(tcc)
}

/// What a kernel adds to an event, over all units. `version` is the driver's `gfx_target_version`.
fn count_of(version: u64, block: Block, event: u32, work: &Work) -> u64 {
    // gfx942 and gfx950 have further events before these, and read in requests of 128 bytes.
    let (sq_shift, tcc_shift, wide_request) = match version {
        90402 => (5, 0, Some(56)),
        90500 => (21, 4, Some(41)),
        _ => (0, 0, None),
    };
    let request_bytes = if wide_request.is_some() { 128 } else { 64 };
    let whole_reads = work.read_bytes / request_bytes;
    let short_reads = work.read_bytes % request_bytes / 32;
    let whole_writes = work.written_bytes / 64;
    let writes = work.written_bytes.div_ceil(64);
    let instructions = work.fp64_additions + work.fp64_fmas + work.fp32_fmas + work.waves;
    match (block, event) {
        (Block::Grbm, 0 | 2) => 1000,
        (Block::Grbm, _) => 0,
        (Block::Sq, 4) => work.waves,
        (Block::Sq, 33) => work.fp32_fmas,
        (Block::Sq, 35) => work.fp64_additions,
        (Block::Sq, 37) => work.fp64_fmas,
        (Block::Sq, _) => match event.wrapping_sub(sq_shift) {
            99 => instructions,
            113 => instructions * work.active_lanes,
            121 => work.lds_conflicts,
            126 => work.lds_accesses + work.lds_conflicts,
            _ => 0,
        },
        (Block::Tcc, _) => match event.wrapping_sub(tcc_shift) {
            // A quarter of all accesses hit.
            17 => whole_reads + writes,
            19 => 3 * (whole_reads + writes),
            26 => writes,
            27 => whole_writes,
            38 => whole_reads + short_reads,
            39 => short_reads,
            other if Some(other) == wide_request => whole_reads,
            _ => 0,
        },
    }
}

#[derive(Default)]
struct State {
    control: u32,
    unit_index: u32,
    /// The event that each counter counts, by its selecting register and its instance.
    events: BTreeMap<(u32, u32), u32>,
    /// The kernels that have run since the counters were reset.
    counted: Vec<Work>,
    /// The kernels that are running, and whose queues let them be counted.
    running: Vec<Work>,
}

pub struct Counters {
    version: u64,
    xccs: u64,
    state: Mutex<State>,
}

impl Counters {
    pub fn new(version: u64, xccs: u64) -> Self {
        Self {
            version,
            xccs,
            state: Mutex::default(),
        }
    }

    pub fn start_kernel(&self, work: Work) {
        let mut state = self.state.lock().unwrap();
        state.running.push(work);
        if state.control == RUNNING {
            state.counted.push(work);
        }
    }

    pub fn end_kernel(&self, work: Work) {
        let running = &mut self.state.lock().unwrap().running;
        if let Some(position) = running.iter().position(|other| *other == work) {
            running.swap_remove(position);
        }
    }

    /// The word in a register of the unit that the index names.
    fn read(&self, state: &State, xcc: u64, register: u32) -> u32 {
        let instance = state.unit_index & 0xff;
        let engine = u64::from(state.unit_index >> 16 & 0xff);
        let counter = counter_registers().find(|(_, _, low)| (*low..=low + 1).contains(&register));
        let Some((block, select, low)) = counter else {
            return 0;
        };
        let Some(&event) = state.events.get(&(select, instance)) else {
            return 0;
        };
        let total: u64 = state
            .counted
            .iter()
            .map(|work| count_of(self.version, block, event, work))
            .sum();
        let channels = if self.xccs == 1 { 32 } else { 16 };
        let (unit, units) = match block {
            Block::Grbm => (0, 1),
            Block::Sq => (xcc * ENGINES_PER_XCC + engine, self.xccs * ENGINES_PER_XCC),
            Block::Tcc => (xcc * channels + u64::from(instance), self.xccs * channels),
        };
        assert!(
            unit < units,
            "kfdsim: register {register:#x} was read in a unit that the GPU lacks"
        );
        let share = total / units + u64::from(unit < total % units);
        (share >> (32 * (register - low))) as u32
    }

    /// Runs a buffer of commands. `is_enabled` is whether the queue lets its kernels be counted.
    pub fn run(&self, commands: SharedMemory, is_enabled: &mut bool) {
        let word = |index: u64| commands.word32(index * 4).load(Relaxed);
        let mut state = self.state.lock().unwrap();
        let mut xcc = 0;
        let mut at = 0;
        while at * 4 < commands.bytes() {
            let header = word(at);
            assert_eq!(
                header >> 30,
                3,
                "kfdsim: word {at} of a buffer is no command"
            );
            match header >> 8 & 0xff {
                PREDICATED => xcc = (word(at + 1) >> 24).trailing_zeros().into(),
                SET_SH_REGISTER if word(at + 1) & 0xffff == COUNTING_ENABLED => {
                    *is_enabled = word(at + 2) != 0
                }
                SET_UCONFIG_REGISTER => state.write(word(at + 1) & 0xffff, word(at + 2)),
                COPY_DATA if word(at + 1) >> 8 & 0xf == TO_MEMORY => {
                    let value = self.read(&state, xcc, word(at + 2).wrapping_sub(UCONFIG_SPACE));
                    let address = u64::from(word(at + 4)) | u64::from(word(at + 5)) << 32;
                    // SAFETY: the runtime's tool has given this address to the GPU.
                    unsafe { SharedMemory::new(address, 4) }
                        .word32(0)
                        .store(value, Relaxed);
                }
                _ => {}
            }
            at += u64::from(header >> 16 & 0x3fff) + 2;
        }
    }
}

impl State {
    fn write(&mut self, register: u32, value: u32) {
        match register {
            UNIT_INDEX => self.unit_index = value,
            CONTROL => {
                let control = value & 0xf;
                if control == RESET {
                    self.counted.clear();
                } else if control == RUNNING && self.control != RUNNING {
                    self.counted.extend(&self.running);
                }
                self.control = control;
            }
            _ if counter_registers().any(|(_, select, _)| select == register) => {
                let instance = if self.unit_index & ALL_INSTANCES == 0 {
                    self.unit_index & 0xff
                } else {
                    0
                };
                self.events.insert((register, instance), value & 0x1ff);
            }
            _ => {}
        }
    }
}
