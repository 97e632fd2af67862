//! One figure for each run, from a construct's total and its histogram.

use crate::analysis::measurement::{Time, median};

/// The longest calls that may be left out, in hundredths.
const TRIMS: [u64; 4] = [0, 1, 5, 25];
/// Long calls belong to the program if they add this part of the time, and about as much in each run.
const LEAST_PART: f64 = 0.02;
const MOST_VARIATION: f64 = 0.15;
/// With fewer calls than this, no call is set aside as one of the longest.
const FEWEST_CALLS: u64 = 10;
/// Where one side has so many times the other's calls, its longest are other calls, and none is set aside.
const UNLIKE_CALLS: f64 = 1.25;

/// Nanoseconds for each run of each side. A run without the construct has zero.
pub type Series = [Vec<f64>; 2];

fn timed_calls(time: &Time) -> u64 {
    let counts = time.histogram.iter().map(|(_, count)| *count);
    counts.fold(0, u64::saturating_add)
}

/// Calls with no time count as average ones.
fn total(time: &Time, hundredths: u64) -> f64 {
    let timed = timed_calls(time);
    let mut left = if timed < FEWEST_CALLS {
        0
    } else {
        (timed / 100 * hundredths + timed % 100 * hundredths / 100).max(hundredths.min(1))
    };
    let mut dropped = 0.0;
    let mut kept = 0.0;
    let share = (timed.saturating_add(time.untimed)) as f64 / (timed - left).max(1) as f64;
    for &(ns, count) in time.histogram.iter().rev() {
        let taken = left.min(count);
        left -= taken;
        dropped += taken as f64 * ns as f64;
        kept += (count - taken) as f64 * ns as f64;
    }
    // The total is exact, and the histogram is not.
    (if dropped <= kept {
        time.ns as f64 - dropped
    } else {
        kept
    })
    .max(0.0)
        * if timed == 0 { 1.0 } else { share }
}

pub fn logarithms(values: &[f64]) -> Vec<f64> {
    values
        .iter()
        .filter(|value| **value > 0.0)
        .map(|value| value.ln())
        .collect()
}

/// Whether the calls that one series has and the other lacks add the same in every run.
fn is_regular(with: &Series, without: &Series) -> bool {
    let is_regular = |(with, without): (&Vec<f64>, &Vec<f64>)| {
        let parts: Vec<_> = with
            .iter()
            .zip(without)
            .filter(|(with, _)| **with > 0.0)
            .map(|(with, without)| 1.0 - without / with)
            .collect();
        let mean = parts.iter().sum::<f64>() / parts.len() as f64;
        // The share is taken as odds, so that a part which is nearly all of the time does not look steady for that
        // alone.
        let odds = logarithms(
            &parts
                .iter()
                .map(|part| part / (1.0 - part))
                .collect::<Vec<_>>(),
        );
        let middle = median(&odds);
        parts.len() < 2
            || (mean > LEAST_PART
                && odds.len() == parts.len()
                && odds.iter().map(|odds| (odds - middle).powi(2)).sum::<f64>()
                    < MOST_VARIATION.powi(2) * odds.len() as f64)
    };
    with.iter().zip(without).all(is_regular)
}

fn trimmed(times: &[Vec<&Time>; 2], hundredths: u64) -> Series {
    times
        .each_ref()
        .map(|side| side.iter().map(|time| total(time, hundredths)).collect())
}

/// Each run's time as it was measured. Only these times are shown.
pub fn measured(times: &[Vec<&Time>; 2]) -> Series {
    times
        .each_ref()
        .map(|side| side.iter().map(|time| time.ns as f64).collect())
}

/// The median of the runs that have a time. Zero if none has.
pub fn median_of_present(values: &[f64]) -> f64 {
    median(&Vec::from_iter(
        values.iter().copied().filter(|value| *value > 0.0),
    ))
}

fn have_unlike_calls(times: &[Vec<&Time>; 2]) -> bool {
    let calls = |side: &Vec<&Time>| {
        median_of_present(&Vec::from_iter(
            side.iter().map(|time| timed_calls(time) as f64),
        ))
    };
    let [base, new] = times.each_ref().map(calls);
    base.min(new) > 0.0 && base.max(new) > UNLIKE_CALLS * base.min(new)
}

pub fn whole(times: &[Vec<&Time>; 2]) -> Series {
    trimmed(times, 0)
}

/// Each run's time without its longest calls, down to those that are long in every run, scaled to the size of the
/// whole. Where one run is judged, a single long call must not decide, so some are always left out.
/// No run had these times, so they serve verdicts alone.
pub fn steady(times: &[Vec<&Time>; 2], judges_one_run: bool) -> Series {
    if have_unlike_calls(times) {
        return whole(times);
    }
    let mut candidates = TRIMS[usize::from(judges_one_run)..]
        .iter()
        .map(|hundredths| trimmed(times, *hundredths));
    let mut best = candidates.next().unwrap_or_default();
    for deeper in candidates {
        if is_regular(&best, &deeper) {
            break;
        }
        best = deeper;
    }
    let ratios = whole(times)
        .concat()
        .into_iter()
        .zip(best.concat())
        .filter(|(_, part)| *part > 0.0)
        .map(|(all, part)| all / part);
    let scale = median(&ratios.collect::<Vec<_>>());
    best.map(|side| side.iter().map(|ns| ns * scale).collect())
}
