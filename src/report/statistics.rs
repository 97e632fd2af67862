//! rocprofv3's summary tables, laid out as its own are.

use super::plain_text::printable;
use crate::{
    analysis::statistics::{self, Statistics},
    formats::numbers::scientific,
    model::{Domain, Named, named_enum},
};

named_enum! {
    TimeUnit {
        Seconds = "sec",
        Milliseconds = "msec",
        Microseconds = "usec",
        Nanoseconds = "nsec",
    }
}

impl TimeUnit {
    fn ns(self) -> f64 {
        [1e9, 1e6, 1e3, 1.0][self as usize]
    }
}

/// One table of the wanted domains, or an empty text if they have no events.
pub fn table(
    statistics: &Statistics,
    title: &str,
    unit: TimeUnit,
    is_wanted: impl Fn(Domain) -> bool,
) -> String {
    let rows = statistics.rows(is_wanted);
    if rows.is_empty() {
        return String::new();
    }
    let in_unit = |heading: &str| format!("{heading} ({})", unit.name());
    let headings = [
        "NAME".into(),
        "DOMAIN".into(),
        "CALLS".into(),
        in_unit("DURATION"),
        in_unit("AVERAGE"),
        "PERCENT (INC)".into(),
        in_unit("MIN"),
        in_unit("MAX"),
        "STDDEV".into(),
    ];
    let whole = statistics::total(&rows).total.max(1) as f64;
    let time = |ns: u64| {
        if unit == TimeUnit::Nanoseconds {
            ns.to_string()
        } else {
            format!("{:.6}", ns as f64 / unit.ns())
        }
    };
    let cells = |row: &statistics::NamedMoments| {
        let moments = row.moments;
        [
            printable(row.name),
            row.domain.name().into(),
            moments.count.to_string(),
            time(moments.total),
            scientific(moments.mean() / unit.ns(), 3),
            format!("{:.6}", 100.0 * moments.total as f64 / whole),
            time(moments.min),
            time(moments.max),
            scientific(moments.variance().sqrt() / unit.ns(), 3),
        ]
    };
    let body: Vec<_> = rows.iter().map(cells).collect();
    let mut widths = [40, 12, 15, 15, 15, 13, 15, 15, 15];
    for row in body.iter().chain([&headings]) {
        for (width, cell) in widths.iter_mut().zip(row) {
            *width = cell.chars().count().max(*width);
        }
    }
    // The formatter's own padding stops at 65,535 characters, and a kernel's name does not.
    let line = |row: &[String; 9], left_share: &dyn Fn(usize, usize) -> usize| {
        let padded = row
            .iter()
            .zip(widths)
            .enumerate()
            .map(|(column, (cell, width))| {
                let room = width - cell.chars().count();
                let left = left_share(column, room);
                format!("| {}{cell}{} ", " ".repeat(left), " ".repeat(room - left))
            });
        padded.collect::<String>() + "|\n"
    };
    let rule: String = widths
        .iter()
        .map(|width| format!("|{}", "-".repeat(width + 2)))
        .collect();
    let lines: String = body
        .iter()
        .map(|row| line(row, &|column, room| if column < 2 { 0 } else { room }))
        .collect();
    format!(
        "\nROCPROFV3 {title}SUMMARY:\n\n{}{rule}|\n{lines}\n",
        line(&headings, &|_, room| room / 2)
    )
}
