//! A measurement by itself.

use super::{
    comparison::label,
    layout::more,
    plain_text::{printable, table},
    short_names::ShortNames,
};
use crate::{
    analysis::measurement::{Clock, Count, Figures, GpuState, Measurement, Row, median},
    units,
};
use serde_json::json;

const NAME_WIDTH: usize = 44;

/// The medians of what the GPUs' sensors said, as a line. Empty if they said nothing.
fn describe_gpus(measurement: &Measurement) -> String {
    let state = GpuState::median_of(&measurement.gpu_states);
    let facts = [
        state.energy_joules.map(units::energy),
        state.mean_watts.map(|watts| format!("{watts:.0} W")),
        state
            .compute_mhz
            .map(|mhz| format!("{mhz:.0} MHz in kernels")),
        state
            .peak_celsius
            .map(|celsius| format!("up to {celsius:.0} C")),
        state
            .throttled_share
            .map(|share| format!("throttled {:.1}% of the time", 100.0 * share)),
    ];
    let facts: Vec<_> = facts.into_iter().flatten().collect();
    if facts.is_empty() {
        String::new()
    } else {
        format!("\nGPUs: {}\n", facts.join(", "))
    }
}

pub(super) fn most_rows(top: usize) -> usize {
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
    let cost = |row: &Row| median(&of(row, &Figures::cost_ns));
    let mut ranked: Vec<_> = measurement.rows.iter().collect();
    ranked.sort_by(|a, b| cost(b).total_cmp(&cost(a)));
    let mut rows = vec![
        [
            "<Median of the runs",
            "Calls",
            "Host time",
            "spread",
            "Kernel time",
            "spread",
            "Copy time",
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
    let names = ShortNames::new(ranked.iter().map(|row| label(&row.place)), NAME_WIDTH);
    for row in ranked.iter().take(most_rows(top)) {
        let calls = median(&of(row, &|run| {
            if row.place.site().is_some() {
                run[Count::Calls]
            } else {
                run[Count::Launches]
            }
        })) as u64;
        let head = [
            names.get(&label(&row.place)),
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
        + &describe_gpus(measurement)
        + &warnings
            .map(|warning| format!("Warning: {}\n", printable(warning)))
            .collect::<String>()
}

pub fn page(measurement: &Measurement) -> String {
    let text = format!("There is no baseline yet.\n\n{}", text(measurement, 0));
    super::html::document("Benchmark", &json!({ "page": "text", "text": text }), &[])
}
