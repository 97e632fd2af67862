//! The course of each case of a history.

use super::{
    comparison::{label, recount},
    json::{join, place},
    layout::more,
    measurement::most_rows,
    plain_text::{printable, table},
    short_names::ShortNames,
};
use crate::{
    analysis::{
        compare::trend::{Shift, Trend},
        measurement::{About, GpuState},
    },
    model::Named,
    units,
};
use serde_json::{Value, json};
use std::path::Path;

const NAME_WIDTH: usize = 44;
/// The characters of a course, from the shortest time to the longest.
const LEVELS: &[u8] = b"_.-=*#";
const COURSE_WIDTH: usize = 40;

/// One result of a case.
pub struct Night<'a> {
    pub path: &'a Path,
    pub about: &'a About,
    pub gpu_state: GpuState,
    /// Why the level that starts with this result was accepted.
    pub reason: Option<&'a str>,
}

pub struct CaseHistory<'a> {
    pub title: &'a str,
    /// The oldest first. There is at least one.
    pub nights: Vec<Night<'a>>,
    pub trends: Vec<Trend>,
}

/// Draws times as one character each. The scale spans a tenth at least, so that noise looks flat.
fn course(ns: &[f64]) -> String {
    let shown = &ns[ns.len().saturating_sub(COURSE_WIDTH)..];
    let (low, high) = shown
        .iter()
        .filter(|ns| **ns > 0.0)
        .fold((f64::MAX, 0f64), |(low, high), ns| {
            (low.min(*ns), high.max(*ns))
        });
    let level = |ns: &f64| {
        ((ns - low) / (high - low).max(low / 10.0) * (LEVELS.len() - 1) as f64).round() as usize
    };
    shown
        .iter()
        .map(|ns| {
            if *ns > 0.0 {
                LEVELS[level(ns)] as char
            } else {
                ' '
            }
        })
        .collect()
}

fn name(trend: &Trend) -> String {
    trend.place.as_ref().map_or("(wall time)".into(), label)
}

fn short_names(trends: &[Trend]) -> ShortNames {
    ShortNames::new(trends.iter().map(name), NAME_WIDTH)
}

fn described(trend: &Trend, shift: &Shift) -> String {
    match shift {
        Shift::Time([before, after]) => {
            let clock = trend.clock.map_or("wall", Named::name);
            let change = 100.0 * (after / before - 1.0);
            format!(
                "{clock} time {} -> {} ({change:+.1}%)",
                units::time(*before as u64),
                units::time(*after as u64)
            )
        }
        Shift::Count(count, values) => recount(*count, *values),
    }
}

fn day(about: &About) -> Option<&str> {
    about.created.as_deref()?.get(..10)
}

fn trend_table(trends: &[Trend], top: usize) -> String {
    let is_shown =
        |(rank, trend): &(usize, &Trend)| *rank <= most_rows(top) || !trend.shifts.is_empty();
    let time = |ns: Option<&f64>| {
        ns.filter(|ns| **ns > 0.0)
            .map_or("-".into(), |ns| units::time(*ns as u64))
    };
    let mut rows = vec![
        ["<What", "<Time", "First", "Last", "<Course", "First shift"]
            .map(String::from)
            .to_vec(),
    ];
    let names = short_names(trends);
    for (_, trend) in trends.iter().enumerate().filter(is_shown) {
        let first_shift = trend
            .shifts
            .first()
            .map(|(at, _)| format!("result {}", at + 1));
        rows.push(vec![
            names.get(&name(trend)),
            trend.clock.map_or("", Named::name).into(),
            time(trend.ns.first()),
            time(trend.ns.last()),
            course(&trend.ns),
            first_shift.unwrap_or_default(),
        ]);
    }
    table(&rows) + &more(trends.len(), rows.len() - 1)
}

/// The shifts that began with one result, and the reason for which they were accepted.
fn events_of_night(case: &CaseHistory, index: usize) -> String {
    let night = &case.nights[index];
    let mut lines = Vec::new();
    let names = short_names(&case.trends);
    for trend in &case.trends {
        let shifts = trend.shifts.iter().filter(|(first, _)| *first == index);
        let shifts: Vec<_> = shifts.map(|(_, shift)| described(trend, shift)).collect();
        lines.extend(
            (!shifts.is_empty())
                .then(|| format!("{}: {}", names.get(&name(trend)), shifts.join(", "))),
        );
    }
    lines.extend(night.reason.map(|reason| format!("Accepted: {reason}")));
    if lines.is_empty() {
        return String::new();
    }
    let file = night.path.file_name().unwrap_or_default().display();
    let label = night
        .about
        .label
        .as_ref()
        .map(|label| format!(", {label}"))
        .unwrap_or_default();
    let heading = printable(&format!("Result {} ({file}{label}):", index + 1));
    let lines: String = lines
        .iter()
        .map(|line| format!("  {}\n", printable(line)))
        .collect();
    format!("\n{heading}\n{lines}")
}

pub fn text(cases: &[CaseHistory], top: usize) -> String {
    let of_case = |case: &CaseHistory| {
        let count = case.nights.len();
        let [first, last] =
            [0, count - 1].map(|index| day(case.nights[index].about).unwrap_or("an unknown date"));
        let title = if cases.len() > 1 {
            format!("{}: ", case.title)
        } else {
            String::new()
        };
        let heading = printable(&format!(
            "{title}{}, from {first} to {last}",
            units::counted(count as u64, "result")
        ));
        let events: String = (0..count)
            .map(|index| events_of_night(case, index))
            .collect();
        format!("{heading}\n\n{}{events}", trend_table(&case.trends, top))
    };
    Vec::from_iter(cases.iter().map(of_case)).join("\n")
}

fn case_json(case: &CaseHistory) -> Value {
    let shift = |(at, shift): &(usize, Shift)| {
        let (name, [before, after]) = match shift {
            Shift::Time(ns) => ("ns", ns.map(|ns| ns as u64)),
            Shift::Count(count, values) => (count.name(), *values),
        };
        json!({ "result": at, "name": name, "before": before, "after": after })
    };
    let course = |trend: &Trend| {
        let ns: Vec<_> = trend
            .ns
            .iter()
            .map(|ns| (*ns > 0.0).then_some(*ns as u64))
            .collect();
        let shifts: Value = trend.shifts.iter().map(shift).collect();
        json!({ "time": trend.clock.map_or("wall", Named::name), "ns": ns, "shifts": shifts })
    };
    let result = |night: &Night| {
        json!({
            "path": night.path.to_string_lossy(),
            "created": night.about.created,
            "label": night.about.label,
            "accepted": night.reason,
            "gpu_state": night.gpu_state,
        })
    };
    let row = |trend: &Trend| Some(join(place(trend.place.as_ref()?), course(trend)));
    json!({
        "case": case.title,
        "results": case.nights.iter().map(result).collect::<Value>(),
        "wall": case.trends.iter().find(|trend| trend.place.is_none()).map(course),
        "rows": case.trends.iter().filter_map(row).collect::<Value>(),
    })
}

/// The keys of the case that ran last are at the top, and the other cases in a list.
pub fn json(cases: &[CaseHistory]) -> String {
    let mut others: Vec<_> = cases.iter().map(case_json).collect();
    let latest = others.pop().unwrap_or_default();
    let report = join(
        join(json!({ "format": 1 }), latest),
        json!({ "other_cases": others }),
    );
    format!("{report:#}\n")
}

pub fn page(cases: &[CaseHistory]) -> String {
    let result = |night: &Night| {
        let known = Vec::from_iter(
            [day(night.about), night.about.label.as_deref()]
                .into_iter()
                .flatten(),
        );
        if known.is_empty() {
            night
                .path
                .file_name()
                .unwrap_or_default()
                .display()
                .to_string()
        } else {
            known.join(", ")
        }
    };
    let trend = |trend: &Trend| {
        let shifts: Value = trend
            .shifts
            .iter()
            .map(|(at, shift)| json!([at, described(trend, shift)]))
            .collect();
        json!({
            "label": trend.place.as_ref().map_or("The whole run".into(), label),
            "clock": trend.clock.map_or("wall", Named::name),
            "ns": trend.ns,
            "shifts": shifts,
        })
    };
    let of_case = |case: &CaseHistory| {
        json!({
            "title": case.title,
            "results": case.nights.iter().map(result).collect::<Value>(),
            "reasons": case.nights.iter().map(|night| night.reason).collect::<Value>(),
            "trends": case.trends.iter().map(trend).collect::<Value>(),
        })
    };
    let data = json!({ "page": "history", "cases": cases.iter().map(of_case).collect::<Value>() });
    super::html::document("History", &data, &[])
}
