//! Each GPU has a 100 MHz counter with its own origin and drift.

use super::{rough, settings::Settings};
use std::sync::Mutex;

pub fn read(clock: libc::clockid_t) -> u64 {
    let mut time = libc::timespec {
        tv_sec: 0,
        tv_nsec: 0,
    };
    // SAFETY: `time` is valid for writing.
    unsafe { libc::clock_gettime(clock, &mut time) };
    time.tv_sec as u64 * 1_000_000_000 + time.tv_nsec as u64
}

pub fn now() -> u64 {
    read(libc::CLOCK_BOOTTIME)
}

pub struct Clocks {
    epoch: u64,
    drift_ppm: i64,
    skew_ns: i64,
    system_offset_ns: i64,
    rough: Option<Mutex<rough::Dice>>,
}

impl Clocks {
    pub fn new(settings: &Settings) -> Self {
        Self {
            epoch: now(),
            drift_ppm: settings.drift_ppm,
            skew_ns: settings.skew_ns,
            system_offset_ns: settings.system_offset_ns,
            rough: settings
                .rough_seed
                .map(|seed| Mutex::new(rough::Dice::new(seed, u64::MAX))),
        }
    }

    pub fn ticks(&self, gpu: u32, ns: u64) -> u64 {
        let rank = i64::from(gpu) + 1;
        let elapsed = ns.wrapping_sub(self.epoch) as i64;
        let slew = if self.rough.is_some() {
            rough::slew_ns(gpu, elapsed)
        } else {
            0
        };
        (rank * 7_000_000_000_000
            + (elapsed + elapsed * self.drift_ppm * rank / 1_000_000 + slew) / 10) as u64
    }

    /// A tick of `gpu` and the system time that the driver claims for it.
    pub fn correlate(&self, gpu: Option<u32>) -> (u64, u64) {
        let ns = now();
        let jitter = self
            .rough
            .as_ref()
            .map_or(0, |dice| dice.lock().unwrap().clock_jitter_ns());
        let tick = gpu.map_or(0, |gpu| {
            self.ticks(gpu, ns.wrapping_add_signed(jitter - self.skew_ns))
        });
        (tick, ns.wrapping_add_signed(self.system_offset_ns))
    }
}
