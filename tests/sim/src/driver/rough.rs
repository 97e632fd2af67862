//! Rough mode: the liberties that hardware takes, drawn from a seed.

use std::f64::consts::TAU;

/// How many kernels of one queue may run at once.
pub const OVERLAP: usize = 4;
/// One in this many stamps is spoiled.
const SPOILED: u32 = 25;
const JITTER_NS: i64 = 1_500;
const SLEW_PPM: f64 = 20.0;
const SLEW_PERIOD_NS: f64 = 0.7e9;

/// How far a GPU's counter is ahead of its straight line, as its rate swings to and fro.
pub fn slew_ns(gpu: u32, elapsed_ns: i64) -> i64 {
    let amplitude = SLEW_PPM * 1e-6 * SLEW_PERIOD_NS / TAU;
    (amplitude * (TAU * elapsed_ns as f64 / SLEW_PERIOD_NS + f64::from(gpu)).sin()) as i64
}

#[derive(Clone, Copy, PartialEq)]
pub enum Spoil {
    ZeroStart,
    ZeroEnd,
    ZeroBoth,
    Reversed,
}

impl Spoil {
    pub fn apply(self, start: u64, end: u64) -> (u64, u64) {
        match self {
            Self::ZeroStart => (0, end),
            Self::ZeroEnd => (start, 0),
            Self::ZeroBoth => (0, 0),
            Self::Reversed => (end, start),
        }
    }
}

/// Each queue has its own dice, so that its nth packet fares the same in every run.
pub struct Dice(fastrand::Rng);

impl Dice {
    pub fn new(seed: u64, stream: u64) -> Self {
        Self(fastrand::Rng::with_seed(
            seed.wrapping_mul(0x9e37_79b9_7f4a_7c15) ^ stream,
        ))
    }

    /// Between a quarter of `ns` and three times it, so that a later kernel often finishes first.
    pub fn stretch(&mut self, ns: u64) -> u64 {
        self.0.u64(ns / 4..=ns * 3)
    }

    pub fn spoil(&mut self) -> Option<Spoil> {
        let ways = [
            Spoil::ZeroStart,
            Spoil::ZeroEnd,
            Spoil::ZeroBoth,
            Spoil::Reversed,
        ];
        (self.0.u32(..SPOILED) == 0).then(|| ways[self.0.usize(..ways.len())])
    }

    pub fn clock_jitter_ns(&mut self) -> i64 {
        self.0.i64(-JITTER_NS..=JITTER_NS)
    }
}
