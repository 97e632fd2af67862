//! Each construct's course over a history, and the results at which it shifted.

use super::{
    estimate::Estimate,
    series::{self, logarithms, median_of_present},
};
use crate::{
    analysis::measurement::{Clock, Count, Measurement, Row, median},
    model::{Named, Place},
};

/// The chance that noise shows a shift anywhere.
const FALSE_ALARMS: f64 = 0.01;
/// A level needs this many results before it can be left, and two before it can be believed.
const SETTLED: usize = 3;
const CONFIRMED: usize = 2;

#[derive(Debug, PartialEq)]
pub enum Shift {
    /// The median time before and after.
    Time([f64; 2]),
    Count(Count, [u64; 2]),
}

pub struct Trend {
    /// The construct or kernel. `None` for the wall time.
    pub place: Option<Place>,
    pub clock: Option<Clock>,
    /// The time in each result, or zero where a result does not have the construct.
    pub ns: Vec<f64>,
    /// The shifts in order, each with the index of the first result that has it.
    pub shifts: Vec<(usize, Shift)>,
}

/// Splits where the two parts are least spread about their medians, for as long as the parts really differ.
fn split(values: &[f64], offset: usize, threshold: f64, level: f64, found: &mut Vec<usize>) {
    let scatter = |part: &[f64]| {
        let middle = median(part);
        part.iter().map(|value| (value - middle).abs()).sum::<f64>()
    };
    let scatters = (SETTLED..=values.len().saturating_sub(CONFIRMED))
        .map(|at| (scatter(&values[..at]) + scatter(&values[at..]), at));
    let Some((_, at)) = scatters.min_by(|a, b| a.0.total_cmp(&b.0)) else {
        return;
    };
    let mut before = Vec::new();
    let mut after = Vec::new();
    split(&values[..at], offset, threshold, level, &mut before);
    split(&values[at..], offset + at, threshold, level, &mut after);
    // Other shifts would pass for noise, so only the levels beside this one are compared.
    let from = before.last().map_or(0, |shift| shift - offset);
    let to = after.first().map_or(values.len(), |shift| shift - offset);
    let is_shift = Estimate::pooled(&values[from..at], &values[at..to]).is_some_and(|estimate| {
        let moved = median(&values[at..to]) - median(&values[from..at]);
        // One stray night moves a mean of two, and not both of its values.
        let is_kept = |value: &f64| (value - median(&values[from..at])) / moved > 0.5;
        estimate.is_real(level)
            && moved.abs() > threshold.ln_1p()
            && (to - at > CONFIRMED || values[at..to].iter().all(is_kept))
    });
    found.extend(
        before
            .into_iter()
            .chain(is_shift.then_some(offset + at))
            .chain(after),
    );
}

/// The index of the first result of each new level.
pub(super) fn time_shifts(ns: &[f64], threshold: f64, level: f64) -> Vec<usize> {
    let present: Vec<_> = (0..ns.len()).filter(|at| ns[*at] > 0.0).collect();
    let values = logarithms(ns);
    let mut firsts = Vec::new();
    split(
        &values,
        0,
        threshold,
        level / values.len().max(1) as f64,
        &mut firsts,
    );
    firsts.into_iter().map(|first| present[first]).collect()
}

/// Gives each shift the measured times on both sides of it.
fn with_medians(firsts: Vec<usize>, ns: &[f64]) -> Vec<(usize, Shift)> {
    let bounds = [vec![0], firsts, vec![ns.len()]].concat();
    let shift = |at: &[usize]| {
        let levels = [&ns[at[0]..at[1]], &ns[at[1]..at[2]]];
        (at[1], Shift::Time(levels.map(median_of_present)))
    };
    bounds.windows(3).map(shift).collect()
}

/// The changes in counts that had held for a while, and then hold again.
fn count_shifts(row: &Row) -> impl Iterator<Item = (usize, Shift)> {
    Count::ALL.iter().flat_map(move |&count| {
        let values: Vec<_> = row.runs.iter().map(|run| run[count]).collect();
        let holds = |part: &[u64]| part.iter().all(|value| *value == part[0]);
        let is_shift = |&at: &usize| {
            values[at] != values[at - 1]
                && holds(&values[at.saturating_sub(SETTLED)..at])
                && holds(&values[at..values.len().min(at + CONFIRMED)])
        };
        let shifts = (1..values.len())
            .filter(is_shift)
            .map(|at| (at, Shift::Count(count, [values[at - 1], values[at]])));
        shifts.collect::<Vec<_>>()
    })
}

/// The wall time, then the constructs with the costliest first. Each has the time that shifted, or else its largest.
pub fn trends(history: &Measurement, threshold: f64) -> Vec<Trend> {
    let level = FALSE_ALARMS / 2.0 / (1 + Clock::ALL.len() * history.rows.len()) as f64;
    let course = |place, clock, ns: Vec<f64>, steady_ns: &[f64]| Trend {
        place,
        clock,
        shifts: with_medians(time_shifts(steady_ns, threshold, level), &ns),
        ns,
    };
    let latest = |trend: &Trend| {
        trend
            .ns
            .iter()
            .copied()
            .rfind(|ns| *ns > 0.0)
            .unwrap_or(0.0)
    };
    let of_row = |row: &Row| {
        let of_clock = |&clock: &Clock| {
            let times = [row.runs.iter().map(|run| &run[clock]).collect(), Vec::new()];
            let [ns, _] = series::measured(&times);
            let [steady_ns, _] = series::steady(&times, true);
            course(Some(row.place.clone()), Some(clock), ns, &steady_ns)
        };
        let rank = |trend: &Trend| {
            (
                !trend.shifts.is_empty(),
                !trend.shifts.is_empty() && trend.clock != Some(Clock::Host),
            )
        };
        let mut trend = Clock::ALL
            .iter()
            .map(of_clock)
            .max_by(|a, b| rank(a).cmp(&rank(b)).then(latest(a).total_cmp(&latest(b))))?;
        trend.shifts.extend(count_shifts(row));
        trend.shifts.sort_by_key(|(at, _)| *at);
        Some(trend)
    };
    let mut trends: Vec<_> = history.rows.iter().filter_map(of_row).collect();
    trends.sort_by(|a, b| latest(b).total_cmp(&latest(a)));
    let wall_ns: Vec<_> = history.wall_ns.iter().map(|ns| *ns as f64).collect();
    trends.insert(0, course(None, None, wall_ns.clone(), &wall_ns));
    trends
}
