//! Differences in the GPUs' clocks and throttling, which change times whatever the program does.

use crate::{
    analysis::measurement::{GpuState, Measurement},
    model::named_enum,
};

/// The medians of two sides differ from this part of a clock, or of the time.
const LEAST_CLOCK_CHANGE: f64 = 0.02;
const LEAST_THROTTLING_CHANGE: f64 = 0.05;

named_enum! {
    StateFigure {
        ComputeMhz = "compute_mhz",
        MemoryMhz = "memory_mhz",
        ThrottledShare = "throttled_share",
    }
}

pub struct StateChange {
    pub figure: StateFigure,
    pub medians: [f64; 2],
}

pub fn changes(base: &Measurement, new: &Measurement) -> Vec<StateChange> {
    let [base, new] = [base, new].map(|side| GpuState::median_of(&side.gpu_states));
    let figures = [
        (
            StateFigure::ComputeMhz,
            base.compute_mhz.zip(new.compute_mhz),
        ),
        (StateFigure::MemoryMhz, base.memory_mhz.zip(new.memory_mhz)),
        (
            StateFigure::ThrottledShare,
            base.throttled_share.zip(new.throttled_share),
        ),
    ];
    let change = |(figure, medians): (StateFigure, Option<(f64, f64)>)| {
        let (base, new) = medians?;
        let least = match figure {
            StateFigure::ThrottledShare => LEAST_THROTTLING_CHANGE,
            _ => LEAST_CLOCK_CHANGE * base,
        };
        ((new - base).abs() > least).then_some(StateChange {
            figure,
            medians: [base, new],
        })
    };
    figures.into_iter().filter_map(change).collect()
}
