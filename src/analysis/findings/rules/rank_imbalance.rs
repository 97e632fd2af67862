//! A construct that takes one rank much longer than the others, which then wait for it.

use crate::{
    analysis::{
        Costs, Summary,
        finding::{Finding, FindingKind},
        findings::wording::Advice,
    },
    model::{Place, Process, Site},
    units,
};

/// The slowest rank must be above the mean by this part of the mean, this part of its run, and this many nanoseconds.
const PART_OF_MEAN: u64 = 5;
const PART_OF_RUN: u64 = 20;
const LEAST_NS: u64 = 10_000_000;

pub fn find(summary: &Summary) -> Vec<Finding> {
    // A rank that was recorded for less of its run would seem to have less work.
    let has_gaps = |process: &Process| !process.gaps.is_empty();
    if !summary.is_job() || summary.processes.iter().any(has_gaps) {
        return Vec::new();
    }
    let loads: Vec<_> = summary
        .loads
        .iter()
        .filter(|load| **load > 0)
        .map(|load| u128::from(*load))
        .collect();
    let mean_load = (loads.iter().sum::<u128>() / loads.len().max(1) as u128) as u64;
    let finding = |(site, costs): (&Site, &Costs)| {
        let spread = costs.spread;
        let slowest = summary.processes.get(spread.slowest)?;
        let excess = spread.max - spread.mean();
        let least = LEAST_NS
            .max(spread.mean() / PART_OF_MEAN)
            .max(slowest.run_ns() / PART_OF_RUN);
        // A rank that makes up for it in other constructs holds nobody up.
        let ahead = summary.loads.get(spread.slowest)?.saturating_sub(mean_load);
        let saving = Some(excess.min(ahead))
            .filter(|saving| *saving >= least && !slowest.setup.is_partial)?;
        let fact = format!(
            "This takes {} on {}, against a mean of {} and as little as {}",
            units::time(spread.max),
            slowest.name(),
            units::time(spread.mean()),
            units::time(spread.min)
        );
        let advice = Advice::new(
            "Share the work more evenly",
            "the other ranks wait for that one",
        );
        let finding = advice.finding(
            FindingKind::RankImbalance,
            Place::Site(site.clone()),
            costs.calls,
            &fact,
        );
        Some(Finding {
            saving_ns: Some(saving),
            is_at_most: true,
            processes: spread.processes,
            ..finding.affecting(excess).in_run_of(slowest.run_ns())
        })
    };
    summary.sites.iter().filter_map(finding).collect()
}
