//! The words and cells that the formats of a comparison share.

use crate::{
    analysis::{
        compare::{
            Adjustment, Change, ClockChange, Comparison, Entry, MOST_RUNS, Move, Status, Total,
            Verdict,
        },
        measurement::Count,
    },
    model::{Named, Place},
    symbols::kernel_name,
    units,
};
use rustc_hash::FxHashMap;

const MOVED: &str = "moved here";

pub fn label(place: &Place) -> String {
    match place {
        Place::Site(site) => match &site.through {
            Some(construct) => format!("{} through {construct}", site.place()),
            None => format!("{} {}", site.place(), site.directive()),
        },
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

fn verdict(change: &Change) -> String {
    let verdict = match (change.verdict, change.runs_needed) {
        (Verdict::Slower, _) if change.matters => "SLOWER".into(),
        (Verdict::Slower, _) => "slower, but small".into(),
        (Verdict::TooNoisy, Some(runs)) => format!("too noisy: needs {runs} runs"),
        (Verdict::TooNoisy, None) => {
            format!("too noisy for {} runs", units::count(MOST_RUNS as u64))
        }
        (Verdict::None, _) => "-".into(),
        (verdict, _) => verdict.name().into(),
    };
    verdict + &adjustment(change)
}

/// What the verdict and the interval are of, where that is not the ratio of the two medians.
fn adjustment(change: &Change) -> String {
    let describe =
        |adjustment: Adjustment| format!(" ({:.3} {})", adjustment.ratio, adjustment.basis.name());
    change.adjustment.map(describe).unwrap_or_default()
}

/// The cells of a row of a comparison.
#[derive(Default)]
pub struct Cells {
    pub base: String,
    pub new: String,
    pub ratio: String,
    pub interval: String,
    pub verdict: String,
}

impl Cells {
    fn of(change: &Change) -> Self {
        let [base, new] = change.medians.map(|ns| units::time(ns as u64));
        let bound = |ratio: f64| {
            if ratio < 1000.0 {
                format!("{ratio:.3}")
            } else {
                "any".into()
            }
        };
        let interval = change
            .interval
            .map(|(low, high)| format!("{} to {}", bound(low), bound(high)));
        Self {
            base,
            new,
            ratio: format!("{:.3}", change.ratio()),
            interval: interval.unwrap_or_default(),
            verdict: verdict(change),
        }
    }

    pub fn of_time(time: &ClockChange) -> Self {
        let mut cells = Self::of(&time.change);
        if time.is_moved && time.change.verdict != Verdict::Faster {
            cells.verdict = format!("{MOVED}{}", adjustment(&time.change));
        }
        cells
    }

    pub fn of_total(total: Total, change: &Change) -> Self {
        let mut cells = Self::of(change);
        if total == Total::Energy {
            [cells.base, cells.new] = change.medians.map(units::energy);
            let word = match change.verdict {
                Verdict::Slower if change.matters => "MORE",
                Verdict::Slower => "more",
                Verdict::Faster => "less",
                _ => return cells,
            };
            cells.verdict = format!("{word}{}", adjustment(change));
        }
        cells
    }

    pub fn into_row(self) -> Vec<String> {
        vec![self.base, self.new, self.ratio, self.interval, self.verdict]
    }
}

/// Such as `a.c:3, a.c:9, a.c:12 and 2 more`.
pub fn some_of(names: impl IntoIterator<Item = String>) -> Vec<String> {
    const MOST: usize = 3;
    let mut names = Vec::from_iter(names);
    let others = names.len().saturating_sub(MOST);
    names.truncate(MOST);
    names.extend((others > 0).then(|| format!("{others} more")));
    names
}

fn describe_move(moved: &Move) -> String {
    let sources = some_of(moved.from.iter().map(Place::name));
    format!(
        "{} moved here from {}",
        moved.work.name(),
        units::listed(&sources)
    )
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
    let moves = entry.moves.iter().map(describe_move);
    moves
        .chain(counts)
        .chain(
            entry
                .resources
                .iter()
                .map(|(name, [base, new])| format!("{name} {} -> {}", plain(base), plain(new))),
        )
        .chain(entry.metrics.iter().map(|(name, [base, new])| {
            format!(
                "{name} {} -> {}",
                units::decimal(*base),
                units::decimal(*new)
            )
        }))
        .collect()
}

/// The clock that tells most, and its cells.
pub fn headline(entry: &Entry) -> (&'static str, Cells) {
    let (clock, mut cells) = match entry.headline() {
        Some(time) => (time.clock.name(), Cells::of_time(time)),
        None => {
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
            (
                "",
                Cells {
                    base,
                    new,
                    verdict: status.into(),
                    ..Cells::default()
                },
            )
        }
    };
    if !entry.moves.is_empty() && !cells.verdict.starts_with(MOVED) {
        cells.verdict += &format!("; {MOVED}");
    }
    if let Some(count) = entry.counts.iter().find(|count| count.is_regression) {
        let cause = if count.count == Count::HostCalls {
            "ON THE HOST"
        } else {
            "MORE WORK"
        };
        cells.verdict = format!("{cause}; {}", cells.verdict);
    }
    (clock, cells)
}
