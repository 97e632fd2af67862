//! A comparison for programs. docs/regressions.md has the keys, which are only ever added to.

use super::conclusion::{conclusion, new_levels, notes, small_slowdowns};
use crate::{
    analysis::compare::{
        Change, ClockChange, Comparison, Entry, Move, Recount, StateChange, Verdict,
    },
    model::Named,
    report::json::{join, place},
};
use serde_json::{Map, Value, json};

const FORMAT: u32 = 1;

/// The keys of a change but for its two medians.
fn judgement(change: &Change) -> Value {
    json!({
        "ratio": change.ratio(),
        "low": change.interval.map(|(low, _)| low),
        "high": change.interval.map(|(_, high)| high),
        "verdict": (change.verdict != Verdict::None).then(|| change.verdict.name()),
        "judged_ratio": change.adjustment.map(|adjustment| adjustment.ratio),
        "judged_on": change.adjustment.map(|adjustment| adjustment.basis.name()),
        "runs_needed": change.runs_needed,
        "matters": change.matters,
    })
}

fn change(change: &Change) -> Value {
    let [base, new] = change.medians;
    join(
        json!({ "base_ns": base as u64, "new_ns": new as u64 }),
        judgement(change),
    )
}

fn energy(change: &Change) -> Value {
    let [base, new] = change.medians;
    join(
        json!({ "base_joules": base, "new_joules": new }),
        judgement(change),
    )
}

fn entry(entry: &Entry) -> Value {
    let time = |time: &ClockChange| {
        (
            time.clock.name().into(),
            join(change(&time.change), json!({ "moved": time.is_moved })),
        )
    };
    let moved = |moved: &Move| json!({ "work": moved.work.name(), "from": moved.from.iter().map(place).collect::<Value>() });
    let count = |count: &Recount| json!({ "name": count.count.name(), "base": count.values[0], "new": count.values[1], "regression": count.is_regression });
    let resource = |(name, [base, new]): &(String, [Value; 2])| json!({ "name": name, "base": base, "new": new });
    let rest = json!({
        "status": entry.status.name(),
        "base": entry.base_place.as_ref().map(place),
        "regression": entry.is_regression(),
        "verdict": entry.headline().map(|time| change(&time.change)["verdict"].take()),
        "moved": (!entry.moves.is_empty()).then(|| entry.moves.iter().map(moved).collect::<Value>()),
        "base_ns": entry.cost_ns[0] as u64,
        "new_ns": entry.cost_ns[1] as u64,
        "times": entry.times.iter().map(time).collect::<Map<_, _>>(),
        "counts": entry.counts.iter().map(count).collect::<Value>(),
        "metrics": entry.metrics.iter().map(|(name, [base, new])| json!({ "name": name, "base": base, "new": new })).collect::<Value>(),
        "resources": entry.resources.iter().map(resource).collect::<Value>(),
    });
    join(place(&entry.place), rest)
}

pub fn report(comparison: &Comparison) -> Value {
    let state_change = |change: &StateChange| json!({ "name": change.figure.name(), "base": change.medians[0], "new": change.medians[1] });
    json!({
        "format": FORMAT,
        "regression": comparison.is_regression(),
        "outcome": comparison.outcome().name(),
        "conclusion": conclusion(comparison),
        "part": comparison.part,
        "threshold": comparison.settings.threshold,
        "base_runs": comparison.runs[0],
        "new_runs": comparison.runs[1],
        "wall": comparison.wall.as_ref().map(change),
        "gpu": comparison.gpu.as_ref().map(change),
        "energy": comparison.energy.as_ref().map(energy),
        "gpu_state": comparison.state_changes.iter().map(state_change).collect::<Value>(),
        "small_slowdowns": small_slowdowns(comparison),
        "has_new_level": !new_levels(comparison).is_empty(),
        "rows": comparison.entries.iter().map(entry).collect::<Value>(),
        "warnings": notes(comparison),
    })
}
