//! The GPUs' power, clocks and heat, which follow the kernels that run.

use super::{clock, settings::Settings, shared::SharedMemory};
use crate::ledger::{IDLE_WATTS, KERNEL_WATTS};
use std::{fs::File, os::fd::AsRawFd, sync::atomic::Ordering};

const FULL_MHZ: u64 = 1700;
const IDLE_MHZ: u64 = 800;

// The words of the shared state. Each GPU has the last two, at a multiple of `GPU_BYTES`.
const LOCK: u64 = 0;
const FIRST_OPENED: u64 = 8;
const RUNNING_COUNT: u64 = 16;
const ENDS_LESS_STARTS: u64 = 24;
const GPU_BYTES: u64 = 16;
const STATE_BYTES: u64 = 4096;

/// The state of the node, which processes share through the file `KFDSIM_SENSORS`.
pub struct Sensors(SharedMemory);

/// What one GPU's firmware knows.
pub struct SensorValues {
    pub watts: u64,
    /// In 2^-16 J.
    pub energy: u64,
    pub compute_mhz: u64,
    pub memory_mhz: u64,
    pub hotspot_celsius: u64,
    pub memory_celsius: u64,
    pub is_throttled: bool,
    /// The firmware looks for throttling once a millisecond.
    pub checks: u64,
    pub throttled_checks: u64,
}

struct Load {
    running_count: u64,
    kernel_ns: u64,
    elapsed_ns: u64,
}

impl Sensors {
    pub fn open(settings: &Settings) -> Self {
        let file = settings.sensors_file.as_ref().map(|path| {
            let file = File::options()
                .read(true)
                .append(true)
                .create(true)
                .open(path);
            let file = file.expect("kfdsim: KFDSIM_SENSORS");
            file.set_len(STATE_BYTES).expect("kfdsim: KFDSIM_SENSORS");
            file
        });
        let (flags, descriptor) = match &file {
            Some(file) => (libc::MAP_SHARED, file.as_raw_fd()),
            None => (libc::MAP_PRIVATE | libc::MAP_ANONYMOUS, -1),
        };
        let protection = libc::PROT_READ | libc::PROT_WRITE;
        // SAFETY: this is a new mapping at an address of the kernel's choice, and is never unmapped.
        let state = unsafe {
            let address = libc::mmap(
                std::ptr::null_mut(),
                STATE_BYTES as usize,
                protection,
                flags,
                descriptor,
                0,
            );
            assert!(
                address != libc::MAP_FAILED,
                "kfdsim: cannot map the sensors"
            );
            SharedMemory::new(address as u64, STATE_BYTES)
        };
        _ = state.word64(FIRST_OPENED).compare_exchange(
            0,
            clock::now(),
            Ordering::Relaxed,
            Ordering::Relaxed,
        );
        Self(state)
    }

    fn locked<R>(&self, work: impl FnOnce() -> R) -> R {
        while self.0.word64(LOCK).swap(1, Ordering::Acquire) != 0 {
            std::thread::yield_now();
        }
        let result = work();
        self.0.word64(LOCK).store(0, Ordering::Release);
        result
    }

    fn add(&self, gpu: u32, word: u64, amount: u64) -> u64 {
        self.0
            .word64(word + u64::from(gpu) * GPU_BYTES)
            .fetch_add(amount, Ordering::Relaxed)
    }

    pub fn start_kernel(&self, gpu: u32, start_ns: u64) {
        self.locked(|| {
            self.add(gpu, RUNNING_COUNT, 1);
            self.add(gpu, ENDS_LESS_STARTS, start_ns.wrapping_neg());
        });
    }

    pub fn end_kernel(&self, gpu: u32, end_ns: u64) {
        self.locked(|| {
            self.add(gpu, RUNNING_COUNT, 1u64.wrapping_neg());
            self.add(gpu, ENDS_LESS_STARTS, end_ns);
        });
    }

    fn load(&self, gpu: u32) -> Load {
        self.locked(|| {
            let now = clock::now();
            let running_count = self.add(gpu, RUNNING_COUNT, 0);
            Load {
                running_count,
                kernel_ns: self
                    .add(gpu, ENDS_LESS_STARTS, 0)
                    .wrapping_add(running_count * now),
                elapsed_ns: now - self.0.word64(FIRST_OPENED).load(Ordering::Relaxed),
            }
        })
    }

    pub fn values(&self, settings: &Settings, gpu: u32) -> SensorValues {
        let dies = match (settings.has_two_dies, gpu % 2) {
            (false, _) => gpu..gpu + 1,
            (true, 0) => gpu..gpu + 2,
            (true, _) => gpu..gpu,
        };
        let mut watts = 0;
        let mut nanojoules = 0;
        for load in dies.clone().map(|die| self.load(die)) {
            watts += IDLE_WATTS + KERNEL_WATTS * load.running_count;
            nanojoules += u128::from(IDLE_WATTS * load.elapsed_ns + KERNEL_WATTS * load.kernel_ns);
        }
        let counted = settings
            .first_energy
            .wrapping_add(((nanojoules << 16) / 1_000_000_000) as u64);

        let load = self.load(gpu);
        let is_busy = load.running_count > 0;
        let has_throttle = settings.throttle_percent > 0;
        SensorValues {
            watts,
            energy: if dies.is_empty() { 0 } else { counted },
            compute_mhz: if is_busy {
                FULL_MHZ * (100 - settings.throttle_percent) / 100
            } else {
                IDLE_MHZ
            },
            memory_mhz: 1600,
            hotspot_celsius: if is_busy {
                70 + settings.throttle_percent / 2
            } else {
                40
            },
            memory_celsius: 55,
            is_throttled: is_busy && has_throttle,
            checks: load.elapsed_ns / 1_000_000,
            throttled_checks: if has_throttle {
                load.kernel_ns.min(load.elapsed_ns) / 1_000_000
            } else {
                0
            },
        }
    }
}
