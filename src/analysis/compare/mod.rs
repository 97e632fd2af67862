//! What changed between two measurements.

mod change;
mod counts;
mod drift;
mod estimate;
mod gpu_state;
mod judge;
mod levels;
mod looks;
mod moves;
mod outcome;
mod pair;
mod series;
mod setup;
mod times;
pub mod trend;

pub use change::{Adjustment, Change, ClockChange, Verdict};
pub use counts::Recount;
pub use gpu_state::{StateChange, StateFigure};
pub use judge::MOST_RUNS;
pub use looks::Look;
pub use outcome::{Comparison, Entry, Move, Outcome, Status, Total};
pub use pair::{Design, Settings};

use super::{
    align,
    measurement::{Clock, Count, Figures, Measurement, Row},
};
use pair::Pair;
use serde_json::Value;
use std::collections::BTreeMap;
use times::{RunFigures, Times};

/// Each construct is judged as a whole and, where it serves several on both sides, at each caller too.
pub fn compare(base: &Measurement, new: &Measurement, settings: Settings) -> Comparison {
    let folded = [
        levels::without_routines(base, new),
        levels::without_routines(new, base),
    ];
    let mut whole = compare_rows(
        folded[0].as_ref().unwrap_or(base),
        folded[1].as_ref().unwrap_or(new),
        settings,
    );
    if let Some((base, new)) = levels::by_caller(base).zip(levels::by_caller(new)) {
        let is_callers = |entry: &Entry| {
            entry
                .place
                .site()
                .is_some_and(|site| site.through.is_some())
        };
        whole.entries.extend(
            compare_rows(&base, &new, settings)
                .entries
                .into_iter()
                .filter(is_callers),
        );
    }
    let moved = |entry: &Entry| (entry.cost_ns[1] - entry.cost_ns[0]).abs();
    whole.entries.sort_by(|a, b| moved(b).total_cmp(&moved(a)));
    whole
}

/// The resources that both sides know, and that differ.
fn changed_resources(pair: &Pair) -> Vec<(String, [Value; 2])> {
    let [Some(base), Some(new)] = pair.rows else {
        return Vec::new();
    };
    let mut changed = Vec::new();
    for (name, value) in &new.resources {
        if let Some(old) = base.resources.get(name).filter(|old| *old != value) {
            changed.push((name.clone(), [old.clone(), value.clone()]));
        }
    }
    changed
}

/// The metrics that both sides know, and that differ by more than the threshold.
fn changed_metrics(pair: &Pair, threshold: f64) -> Vec<(String, [f64; 2])> {
    let [Some(base), Some(new)] = pair.rows else {
        return Vec::new();
    };
    let change = |(name, &value): (&String, &f64)| {
        let old = *base.metrics.get(name)?;
        ((value - old).abs() > threshold * old).then(|| (name.clone(), [old, value]))
    };
    new.metrics.iter().filter_map(change).collect()
}

/// Each side's durations over all its runs, on the clock that tells most.
fn histograms(entry: &Entry, pair: &Pair, runs: [usize; 2]) -> [Vec<(u64, u64)>; 2] {
    let host_times = pair.times(Clock::Host, runs);
    let clock = match entry.headline() {
        Some(headline) => headline.clock,
        None if host_times.iter().flatten().any(|time| time.ns > 0) => Clock::Host,
        None => Clock::Kernel,
    };
    pair.times(clock, runs).map(|times| {
        let mut counts = BTreeMap::<u64, u64>::new();
        for (ns, count) in times.iter().flat_map(|time| &time.histogram) {
            let sum = counts.entry(*ns).or_default();
            *sum = sum.saturating_add(*count);
        }
        counts.into_iter().collect()
    })
}

/// Finds the work that each pair has taken over, and marks the times that it explains.
fn excuse_moves(pairs: &[Pair], times: &mut Times, design: Design) -> Vec<Vec<Move>> {
    let mut moves = Vec::from_iter(pairs.iter().map(|_| Vec::new()));
    for found in moves::find(pairs, times, design) {
        for time in &mut times.clocks[found.to] {
            time.is_moved |= found.work.clocks().contains(&time.clock)
                && !times.risen_clocks.contains(&time.clock);
        }
        let place_of = |index: &usize| {
            Some(
                pairs[*index]
                    .rows
                    .into_iter()
                    .flatten()
                    .last()?
                    .place
                    .clone(),
            )
        };
        let from = found.from.iter().filter_map(place_of).collect();
        moves[found.to].push(Move {
            work: found.work,
            from,
        });
    }
    moves
}

fn compare_rows(base: &Measurement, new: &Measurement, settings: Settings) -> Comparison {
    let partners = align::partners(&Row::places(&new.rows), &Row::places(&base.rows));
    let mut unpaired: Vec<_> = base.rows.iter().map(Some).collect();
    let mut pairs: Vec<_> = new
        .rows
        .iter()
        .zip(partners)
        .map(|(row, partner)| Pair {
            rows: [partner.and_then(|at| unpaired[at].take()), Some(row)],
        })
        .collect();
    pairs.extend(unpaired.into_iter().flatten().map(|row| Pair {
        rows: [Some(row), None],
    }));

    let runs = [base.runs(), new.runs()];
    let mut warnings = setup::warnings(&base.about, &new.about);
    let has_wall = base.about.wall_is_commands == new.about.wall_is_commands;
    warnings.extend((!has_wall).then(|| {
        "Wall time is not compared: one side has the command's, and the other a trace's.".into()
    }));
    let wall = has_wall
        .then(|| [base, new].map(|side| side.wall_ns.iter().map(|ns| *ns as f64).collect()));
    let energy = [base, new].map(|side| {
        side.gpu_states
            .iter()
            .map(|state| state.energy_joules.unwrap_or(0.0))
            .collect()
    });
    let mut times = times::judge(&pairs, RunFigures { wall, energy }, runs, &settings);
    if base.about.has_counters || new.about.has_counters {
        warnings.push("Kernels were counted, so no total and no host time is compared, nor the time of a counted launch.".into());
        times.wall = None;
        times.gpu = None;
        times.energy = None;
    } else if settings.gates_energy && times.energy.is_none() {
        warnings.push("Energy is not judged, since a side has none. Its GPUs told none, or it is older or too short.".into());
    }
    let counts = counts::judge(&pairs, |index| times.are_large[index], &settings);
    let mut moves = excuse_moves(&pairs, &mut times, settings.design);

    // What a history lost before its last night is no news.
    let is_news = |pair: &Pair| {
        settings.design != Design::History
            || pair.rows[1].is_some()
            || pair.rows[0].is_some_and(|row| row.runs.last() != Some(&Figures::default()))
    };
    let mut entries = Vec::new();
    for (index, (clocks, counts)) in times.clocks.into_iter().zip(counts).enumerate() {
        let pair = &pairs[index];
        let [base, new] = pair.rows;
        let (status, row) = match (base, new) {
            _ if !is_news(pair) => continue,
            (Some(_), Some(new)) => (Status::Matched, new),
            (None, Some(new)) => (Status::New, new),
            (Some(base), None) => (Status::Gone, base),
            (None, None) => continue,
        };
        let cost_ns = match status {
            Status::Gone if settings.design == Design::History => {
                [row.runs.last().map_or(0.0, |run| run.cost_ns() as f64), 0.0]
            }
            _ => pair.medians(settings.design, Figures::cost_ns),
        };
        let has_new_level = settings.design == Design::History
            && (counts::has_new_level(pair) || clocks.iter().any(|time| time.change.has_new_level));
        let mut entry = Entry {
            place: row.place.clone(),
            base_place: base.map(|row| row.place.clone()),
            status,
            cost_ns,
            times: clocks,
            counts,
            moves: std::mem::take(&mut moves[index]),
            has_new_level,
            resources: changed_resources(pair),
            metrics: changed_metrics(pair, settings.threshold),
            histograms: Default::default(),
        };
        entry.histograms = histograms(&entry, pair, runs);
        entries.push(entry);
    }
    let has_kernels = |side: &Measurement| {
        side.rows
            .iter()
            .any(|row| row.runs.last().is_some_and(|run| run[Count::Launches] > 0))
    };
    Comparison {
        settings,
        runs,
        wall: times.wall,
        gpu: times.gpu,
        energy: times.energy,
        part: new
            .about
            .part
            .clone()
            .or_else(|| Some(format!("the ranges `{}`", new.about.range.as_ref()?))),
        state_changes: gpu_state::changes(base, new),
        lost_all_kernels: has_kernels(base) && !has_kernels(new),
        entries,
        warnings,
    }
}

#[cfg(test)]
mod outcome_tests;
#[cfg(test)]
mod tests;
