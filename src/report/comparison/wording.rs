//! The words and cells that the formats of a comparison share.

use crate::{
    analysis::{
        compare::{Change, Comparison, Design, Entry, MOST_RUNS, Status, Verdict},
        measurement::Count,
    },
    model::{Named, Place, Site},
    symbols::kernel_name,
    units,
};
use rustc_hash::FxHashMap;

pub fn label(place: &Place) -> String {
    match place {
        Place::Site(
            site @ Site {
                through: Some(construct),
                ..
            },
        ) => format!("{} through {construct}", site.place()),
        Place::Site(site) => format!("{} {}", site.place(), site.directive()),
        Place::Kernel(symbol) => kernel_name::display_name(symbol),
        Place::Outside => place.name(),
    }
}

/// Gives the label of an entry. Instances of a template share a line, and their function tells them apart.
pub fn labeller(comparison: &Comparison) -> impl Fn(&Entry) -> String {
    let mut uses = FxHashMap::<String, usize>::default();
    for entry in &comparison.entries {
        *uses.entry(label(&entry.place)).or_default() += 1;
    }
    move |entry| {
        let label = label(&entry.place);
        match entry
            .place
            .site()
            .and_then(|site| site.function.as_ref())
            .filter(|_| uses.get(&label) > Some(&1))
        {
            Some(function) => format!("{label} in {function}"),
            None => label,
        }
    }
}

pub fn verdict(change: &Change, matters: bool) -> String {
    match (change.verdict, change.runs_needed) {
        (Verdict::Slower, _) if matters => "SLOWER".into(),
        (Verdict::Slower, _) => "slower, but small".into(),
        (Verdict::TooNoisy, Some(runs)) => format!("too noisy: needs {runs} runs"),
        (Verdict::TooNoisy, None) => {
            format!("too noisy for {} runs", units::count(MOST_RUNS as u64))
        }
        (Verdict::None, _) => "-".into(),
        (verdict, _) => verdict.name().into(),
    }
}

pub fn cells(change: &Change, matters: bool) -> [String; 5] {
    let [base, new] = change.ns.map(|ns| units::time(ns as u64));
    let bound = |ratio: f64| {
        if ratio < 1000.0 {
            format!("{ratio:.3}")
        } else {
            "any".into()
        }
    };
    let interval = change
        .interval
        .map(|(low, high)| format!("{} to {}", bound(low), bound(high)))
        .unwrap_or_default();
    [
        base,
        new,
        format!("{:.3}", change.ratio),
        interval,
        verdict(change, matters),
    ]
}

pub fn recount(count: Count, values: [u64; 2]) -> String {
    let (what, format): (_, fn(u64) -> String) = match count {
        Count::Calls => ("calls", units::count),
        Count::HostCalls => ("calls that ran on the host", units::count),
        Count::Launches => ("kernel launches", units::count),
        Count::CopiesIn => ("copies to the GPU", units::count),
        Count::BytesIn => ("bytes to the GPU", units::bytes),
        Count::CopiesOut => ("copies from the GPU", units::count),
        Count::BytesOut => ("bytes from the GPU", units::bytes),
        Count::OtherCopies => ("other copies", units::count),
        Count::OtherBytes => ("bytes of other copies", units::bytes),
    };
    let [base, new] = if format(values[0]) == format(values[1]) {
        values.map(units::count)
    } else {
        values.map(format)
    };
    format!("{what} {base} -> {new}")
}

/// What changed exactly. A construct that is new or gone has only the changes that fail.
pub fn details(entry: &Entry) -> Vec<String> {
    let counts = entry
        .counts
        .iter()
        .filter(|count| count.is_regression || entry.status == Status::Matched);
    let counts = counts.map(|count| {
        recount(count.count, count.values)
            + if count.is_regression {
                " (REGRESSION)"
            } else {
                ""
            }
    });
    let plain = |value: &serde_json::Value| {
        value
            .as_str()
            .map_or_else(|| value.to_string(), String::from)
    };
    counts
        .chain(
            entry
                .resources
                .iter()
                .map(|(name, [base, new])| format!("{name} {} -> {}", plain(base), plain(new))),
        )
        .collect()
}

pub fn conclusion(comparison: &Comparison) -> String {
    let totals = comparison
        .totals()
        .filter(|(_, change)| change.verdict == Verdict::Slower)
        .map(|(name, _)| name.to_owned());
    let constructs: Vec<_> = comparison
        .entries
        .iter()
        .filter(|entry| entry.is_regression())
        .collect();
    let more = (constructs.len() > 3).then(|| format!("{} more", constructs.len() - 3));
    let failed: Vec<_> = constructs
        .iter()
        .take(3)
        .map(|entry| entry.place.name())
        .chain(more)
        .chain(totals)
        .collect();
    let [base, new] = comparison.runs.map(|runs| runs as u64);
    let runs = match comparison.settings.design {
        Design::History => {
            format!(
                "{} against {}",
                units::counted(new, "result"),
                units::counted(base, "earlier result")
            )
        }
        Design::Interleaved => format!("{} of runs", units::counted(new, "interleaved pair")),
        Design::Independent => format!("{} against {base}", units::counted(new, "run")),
    };
    let outcome = match () {
        _ if comparison.lost_all_kernels => "Regression: no kernel runs on a GPU any more".into(),
        _ if failed.is_empty() => "No regression found".into(),
        _ => format!("Regression in {}", units::listed(&failed)),
    };
    format!(
        "{outcome} ({runs}, threshold {}%).",
        (comparison.settings.threshold * 1e8).round() / 1e6
    )
}

pub fn notes(comparison: &Comparison) -> Vec<String> {
    let lacks_verdicts = comparison.runs == [1, 1] && !comparison.settings.judges_single_runs;
    let why = "With one run a side, nothing tells a change from noise, so times have no verdict. Repeat the runs with `hsaprof bench`, or \
        pass --judge-single-runs.";
    lacks_verdicts
        .then(|| why.into())
        .into_iter()
        .chain(comparison.warnings.iter().cloned())
        .collect()
}

/// The clock that tells most, and its cells.
pub fn headline(entry: &Entry) -> (&'static str, [String; 5]) {
    let [base, new] = entry.cost_ns.map(|ns| {
        if ns > 0.0 {
            units::time(ns as u64)
        } else {
            "-".into()
        }
    });
    let status = if entry.status == Status::Matched {
        "-"
    } else {
        entry.status.name()
    };
    let (time, mut cells) = match entry.headline() {
        Some(time) => (time.clock.name(), cells(&time.change, time.matters)),
        None => ("", [base, new, String::new(), String::new(), status.into()]),
    };
    if let Some(count) = entry.counts.iter().find(|count| count.is_regression) {
        cells[4] = format!(
            "{}; {}",
            if count.count == Count::HostCalls {
                "ON THE HOST"
            } else {
                "MORE WORK"
            },
            cells[4]
        );
    }
    (time, cells)
}
