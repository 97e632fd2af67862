//! A comparison as test results, with a case for each total and each construct.

use super::wording::{cells, conclusion, details, labeller, notes};
use crate::{
    analysis::compare::{Change, Comparison, Entry, Status, Verdict},
    model::Named,
    report::plain_text::printable,
};

/// The report of a run that has nothing to be compared with.
pub const NO_JUNIT_CASES: &str = "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<testsuites><testsuite name=\"hsaprof\" tests=\"0\"/></testsuites>\n";

struct Case {
    class: String,
    name: String,
    ns: f64,
    fails: bool,
    /// Whether noise, or a lack of runs, left the case without a verdict.
    is_open: bool,
    message: String,
}

/// Escapes a text for XML, which has no way to write a control character, U+FFFE or U+FFFF.
fn escaped(text: &str) -> String {
    quick_xml::escape::escape(printable(text).replace(['\u{fffe}', '\u{ffff}'], "\u{fffd}")).into()
}

fn described(time: &str, change: &Change, matters: bool) -> String {
    let [base, new, ratio, interval, verdict] = cells(change, matters);
    format!(
        "{time} {base} -> {new}, ratio {ratio}{}: {verdict}",
        if interval.is_empty() {
            interval
        } else {
            format!(" ({interval})")
        }
    )
}

fn is_open(change: &Change) -> bool {
    matches!(change.verdict, Verdict::TooNoisy | Verdict::None)
}

pub fn render(comparison: &Comparison) -> String {
    let total = |(name, change): (&str, &Change)| Case {
        class: "total".into(),
        name: name.into(),
        ns: change.ns[1],
        fails: change.verdict == Verdict::Slower,
        is_open: is_open(change),
        message: described(name, change, true),
    };
    let label = labeller(comparison);
    let construct = |entry: &Entry| {
        let times = entry
            .times
            .iter()
            .map(|time| described(time.clock.name(), &time.change, time.matters));
        let status = (entry.status != Status::Matched).then(|| entry.status.name().to_owned());
        Case {
            class: entry
                .place
                .site()
                .and_then(|site| site.function.clone())
                .unwrap_or("other".into()),
            name: label(entry),
            ns: entry.cost_ns[1],
            fails: entry.is_regression(),
            is_open: entry.headline().is_some_and(|time| is_open(&time.change)),
            message: status
                .into_iter()
                .chain(times)
                .chain(details(entry))
                .collect::<Vec<_>>()
                .join("; "),
        }
    };
    let lost = || Case {
        class: "total".into(),
        name: "offload".into(),
        ns: 0.0,
        fails: true,
        is_open: false,
        message: conclusion(comparison),
    };
    let cases: Vec<_> = comparison
        .lost_all_kernels
        .then(lost)
        .into_iter()
        .chain(comparison.totals().map(total))
        .chain(comparison.entries.iter().map(construct))
        .collect();
    let failures = cases.iter().filter(|case| case.fails).count();
    let skipped = cases
        .iter()
        .filter(|case| case.is_open && !case.fails)
        .count();
    let mut text = format!(
        "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<testsuites>\n  <testsuite name=\"hsaprof\" tests=\"{}\" failures=\"{failures}\" errors=\"0\" skipped=\"{skipped}\">\n",
        cases.len()
    );
    for Case {
        class,
        name,
        ns,
        fails,
        is_open,
        message,
    } in &cases
    {
        let [class, name, message] = [class, name, message].map(|text| escaped(text));
        let outcome = match (fails, is_open) {
            (true, _) => format!("<failure message=\"{message}\">{message}</failure>"),
            (false, true) => format!("<skipped message=\"{message}\"/>"),
            (false, false) => format!("<system-out>{message}</system-out>"),
        };
        text += &format!(
            "    <testcase classname=\"{class}\" name=\"{name}\" time=\"{:.6}\">{outcome}</testcase>\n",
            ns / 1e9
        );
    }
    let said: Vec<_> = notes(comparison)
        .into_iter()
        .chain([conclusion(comparison)])
        .map(|line| escaped(&line))
        .collect();
    text + &format!(
        "    <system-out>{}</system-out>\n  </testsuite>\n</testsuites>\n",
        said.join("\n")
    )
}
