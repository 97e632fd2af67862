//! A comparison for programs. docs/regressions.md has the keys, which are only ever added to.

use crate::{
    analysis::compare::{Change, ClockChange, Comparison, Entry, Recount, Verdict},
    model::Named,
    report::json::{join, place},
};
use serde_json::{Map, Value, json};

const FORMAT: u32 = 1;

fn change(change: &Change) -> Value {
    json!({
        "base_ns": change.ns[0] as u64,
        "new_ns": change.ns[1] as u64,
        "ratio": change.ratio,
        "low": change.interval.map(|(low, _)| low),
        "high": change.interval.map(|(_, high)| high),
        "verdict": (change.verdict != Verdict::None).then(|| change.verdict.name()),
        "runs_needed": change.runs_needed,
    })
}

fn entry(entry: &Entry) -> Value {
    let time = |time: &ClockChange| {
        (
            time.clock.name().into(),
            join(change(&time.change), json!({ "matters": time.matters })),
        )
    };
    let count = |count: &Recount| json!({ "name": count.count.name(), "base": count.values[0], "new": count.values[1], "regression": count.is_regression });
    let resource = |(name, [base, new]): &(String, [Value; 2])| json!({ "name": name, "base": base, "new": new });
    let rest = json!({
        "status": entry.status.name(),
        "base": entry.base_place.as_ref().map(place),
        "regression": entry.is_regression(),
        "verdict": entry.headline().map(|time| change(&time.change)["verdict"].take()),
        "base_ns": entry.cost_ns[0] as u64,
        "new_ns": entry.cost_ns[1] as u64,
        "times": entry.times.iter().map(time).collect::<Map<_, _>>(),
        "counts": entry.counts.iter().map(count).collect::<Value>(),
        "resources": entry.resources.iter().map(resource).collect::<Value>(),
    });
    join(place(&entry.place), rest)
}

pub fn render(comparison: &Comparison) -> String {
    let report = json!({
        "format": FORMAT,
        "regression": comparison.is_regression(),
        "conclusion": super::wording::conclusion(comparison),
        "threshold": comparison.settings.threshold,
        "base_runs": comparison.runs[0],
        "new_runs": comparison.runs[1],
        "wall": comparison.wall.as_ref().map(change),
        "gpu": comparison.gpu.as_ref().map(change),
        "rows": comparison.entries.iter().map(entry).collect::<Value>(),
        "warnings": super::wording::notes(comparison),
    });
    format!("{report:#}\n")
}
