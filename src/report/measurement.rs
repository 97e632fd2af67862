//! A measurement by itself, and a history of them.

use super::{
    comparison::{label, recount},
    json::{join, place},
    layout::more,
    plain_text::{printable, shortened, table},
};
use crate::{
    analysis::{
        compare::{
            median,
            trend::{Shift, Trend},
        },
        measurement::{About, Clock, Count, Figures, Measurement, Row},
    },
    model::Named,
    units,
};
use serde_json::{Value, json};
use std::path::PathBuf;

const NAME_WIDTH: usize = 44;
/// The characters of a course, from the shortest time to the longest.
const LEVELS: &[u8] = b"_.-=*#";
const COURSE_WIDTH: usize = 40;

fn most_rows(top: usize) -> usize {
    if top == 0 { usize::MAX } else { top }
}

pub fn text(measurement: &Measurement, top: usize) -> String {
    let cell = |ns: Vec<f64>| {
        let middle = median(&ns);
        let mean = ns.iter().sum::<f64>() / ns.len() as f64;
        let spread =
            (ns.iter().map(|ns| (ns - mean).powi(2)).sum::<f64>() / (ns.len() as f64 - 1.0)).sqrt()
                / mean;
        [
            (mean > 0.0).then(|| units::time(middle as u64)),
            spread
                .is_finite()
                .then(|| format!("{:.1}%", 100.0 * spread)),
        ]
        .map(Option::unwrap_or_default)
    };
    let of = |row: &Row, figure: &dyn Fn(&Figures) -> u64| {
        row.runs
            .iter()
            .map(|run| figure(run) as f64)
            .collect::<Vec<_>>()
    };
    let cost = |row: &Row| {
        median(&of(row, &|run| {
            run[Clock::Host]
                .ns
                .max(run[Clock::Kernel].ns.saturating_add(run[Clock::Copy].ns))
        }))
    };
    let mut ranked: Vec<_> = measurement.rows.iter().collect();
    ranked.sort_by(|a, b| cost(b).total_cmp(&cost(a)));
    let mut rows = vec![
        [
            "<Median of the runs",
            "Calls",
            "Host",
            "spread",
            "Kernels",
            "spread",
            "Copies",
            "spread",
        ]
        .map(String::from)
        .to_vec(),
    ];
    rows.push(
        [
            ["(wall time)".into(), String::new()],
            cell(measurement.wall_ns.iter().map(|ns| *ns as f64).collect()),
        ]
        .concat(),
    );
    for row in ranked.iter().take(most_rows(top)) {
        let calls = median(&of(row, &|run| {
            if row.place.site().is_some() {
                run[Count::Calls]
            } else {
                run[Count::Launches]
            }
        })) as u64;
        let head = [
            shortened(&label(&row.place), NAME_WIDTH),
            if calls > 0 {
                units::count(calls)
            } else {
                String::new()
            },
        ];
        rows.push(
            [
                vec![head],
                [Clock::Host, Clock::Kernel, Clock::Copy]
                    .map(|clock| cell(of(row, &|run| run[clock].ns)))
                    .into(),
            ]
            .concat()
            .concat(),
        );
    }
    let on_host = ranked
        .iter()
        .any(|row| row.runs.iter().any(|run| run[Count::HostCalls] > 0));
    let warnings =
        measurement.about.warnings.iter().map(String::as_str).chain(
            on_host.then_some("Target regions ran on the host. `hsaprof -- COMMAND` says why."),
        );
    table(&rows)
        + &more(ranked.len(), most_rows(top))
        + &warnings
            .map(|warning| format!("Warning: {}\n", printable(warning)))
            .collect::<String>()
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
    shortened(
        &trend.place.as_ref().map_or("(wall time)".into(), label),
        NAME_WIDTH,
    )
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

pub fn history_text(trends: &[Trend], results: &[(PathBuf, About)], top: usize) -> String {
    let shown: Vec<_> = trends
        .iter()
        .enumerate()
        .filter(|(rank, trend)| *rank <= most_rows(top) || !trend.shifts.is_empty())
        .map(|(_, trend)| trend)
        .collect();
    let time = |ns: Option<&f64>| {
        ns.filter(|ns| **ns > 0.0)
            .map_or("-".into(), |ns| units::time(*ns as u64))
    };
    let mut rows = vec![
        ["<What", "<Time", "First", "Last", "<Course", "First shift"]
            .map(String::from)
            .to_vec(),
    ];
    rows.extend(shown.iter().map(|trend| {
        let first_shift = trend
            .shifts
            .first()
            .map(|(at, _)| format!("result {}", at + 1))
            .unwrap_or_default();
        vec![
            name(trend),
            trend.clock.map_or("", Named::name).into(),
            time(trend.ns.first()),
            time(trend.ns.last()),
            course(&trend.ns),
            first_shift,
        ]
    }));
    let date = |at: usize| day(&results[at].1).unwrap_or("an unknown date");
    let mut text = printable(&format!(
        "{}, from {} to {}",
        units::counted(results.len() as u64, "result"),
        date(0),
        date(results.len() - 1)
    ));
    text += &format!("\n\n{}{}", table(&rows), more(trends.len(), shown.len()));
    for (at, (path, about)) in results.iter().enumerate() {
        let of_trend = |trend: &Trend| {
            trend
                .shifts
                .iter()
                .filter(|(first, _)| *first == at)
                .map(|(_, shift)| described(trend, shift))
                .collect::<Vec<_>>()
                .join(", ")
        };
        let shifts: Vec<_> = trends
            .iter()
            .map(|trend| (trend, of_trend(trend)))
            .filter(|(_, shifts)| !shifts.is_empty())
            .collect();
        if !shifts.is_empty() {
            let label = about
                .label
                .as_ref()
                .map(|label| format!(", {label}"))
                .unwrap_or_default();
            text += &format!(
                "\n{}\n",
                printable(&format!(
                    "Result {} ({}{label}):",
                    at + 1,
                    path.file_name().unwrap_or_default().display()
                ))
            );
            text.extend(
                shifts
                    .iter()
                    .map(|(trend, shifts)| format!("  {}: {shifts}\n", printable(&name(trend)))),
            );
        }
    }
    text
}

pub fn history_json(trends: &[Trend], results: &[(PathBuf, About)]) -> String {
    let shift = |(at, shift): &(usize, Shift)| match shift {
        Shift::Time([before, after]) => {
            json!({ "result": at, "name": "ns", "before": *before as u64, "after": *after as u64 })
        }
        Shift::Count(count, [before, after]) => {
            json!({ "result": at, "name": count.name(), "before": before, "after": after })
        }
    };
    let course = |trend: &Trend| {
        let ns: Vec<_> = trend
            .ns
            .iter()
            .map(|ns| (*ns > 0.0).then_some(*ns as u64))
            .collect();
        json!({ "time": trend.clock.map_or("wall", Named::name), "ns": ns, "shifts": trend.shifts.iter().map(shift).collect::<Value>() })
    };
    let result = |(path, about): &(PathBuf, About)| json!({ "path": path.to_string_lossy(), "created": about.created, "label": about.label });
    let report = json!({
        "format": 1,
        "results": results.iter().map(result).collect::<Value>(),
        "wall": trends.iter().find(|trend| trend.place.is_none()).map(course),
        "rows": trends.iter().filter_map(|trend| Some(join(place(trend.place.as_ref()?), course(trend)))).collect::<Value>(),
    });
    format!("{report:#}\n")
}

pub fn history_page(trends: &[Trend], results: &[(PathBuf, About)]) -> String {
    let result = |(path, about): &(PathBuf, About)| {
        let known = Vec::from_iter([day(about), about.label.as_deref()].into_iter().flatten());
        if known.is_empty() {
            path.file_name().unwrap_or_default().display().to_string()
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
        json!({ "label": trend.place.as_ref().map_or("The whole run".into(), label), "clock": trend.clock.map_or("wall", Named::name), "ns": trend.ns, "shifts": shifts })
    };
    let (results, trends): (Value, Value) = (
        results.iter().map(result).collect(),
        trends.iter().map(trend).collect(),
    );
    super::html::document(
        "History",
        &json!({ "page": "history", "results": results, "trends": trends }),
        &[],
    )
}

pub fn page(measurement: &Measurement) -> String {
    let text = format!("There is no baseline yet.\n\n{}", text(measurement, 0));
    super::html::document("Benchmark", &json!({ "page": "text", "text": text }), &[])
}
