//! The files of `--stats`: one for each domain, and one that compares the domains.

use super::file::{
    CsvFile,
    Field::{Bare, Number, Text},
};
use crate::{
    analysis::statistics::{self, NamedMoments, Statistics},
    formats::{numbers::scientific, run_name::with_ending},
    model::Named,
};
use anyhow::Result;
use std::{
    cmp::Reverse,
    path::{Path, PathBuf},
};

fn write(path: &Path, rows: &[NamedMoments]) -> Result<PathBuf> {
    let real = |value: f64| {
        if value > 0.01 {
            format!("{value:.6}")
        } else {
            scientific(value, 8)
        }
    };
    let percentage = |value: f64| match value {
        1.0.. => format!("{value:.2}"),
        0.01.. => format!("{value:.4}"),
        _ => scientific(value, 3),
    };
    let whole = statistics::total(rows).total.max(1) as f64;
    let mut file = CsvFile::create(
        path,
        "Name Calls TotalDurationNs AverageNs Percentage MinNs MaxNs StdDev",
    )?;
    for NamedMoments { name, moments, .. } in rows {
        let mean = real(moments.mean());
        let share = percentage(100.0 * moments.total as f64 / whole);
        let deviation = real(moments.variance().sqrt());
        let [count, total, min, max] =
            [moments.count, moments.total, moments.min, moments.max].map(Number);
        file.row([
            Text(name),
            count,
            total,
            Bare(&mean),
            Bare(&share),
            min,
            max,
            Bare(&deviation),
        ])?;
    }
    file.finish()
}

pub fn write_statistics(statistics: &Statistics, name: &Path) -> Result<Vec<PathBuf>> {
    let mut written = Vec::new();
    let mut totals = Vec::new();
    for domain in statistics.domains() {
        let rows = statistics.rows(|other| other == domain);
        written.push(write(
            &with_ending(name, format!("_{}_stats.csv", domain.file_stem())),
            &rows,
        )?);
        totals.push(NamedMoments {
            domain,
            name: domain.name(),
            moments: statistics::total(&rows),
        });
    }
    totals.sort_by_key(|row| Reverse(row.moments.total));
    written.push(write(&with_ending(name, "_domain_stats.csv"), &totals)?);
    Ok(written)
}
