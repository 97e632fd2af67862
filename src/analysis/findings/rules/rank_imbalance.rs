//! A construct, or host code, that takes one rank much longer than the others, which then wait for it.

use crate::{
    analysis::{
        Costs, Summary,
        finding::{Finding, FindingKind},
        findings::wording::Advice,
        rank_times::RankTime,
    },
    model::{GapCause, Place, Process, SharedSite},
    units,
};

/// The slowest rank must be above the mean by this part of the mean, this part of its run, and this many nanoseconds.
const PART_OF_MEAN: u64 = 5;
const PART_OF_RUN: u64 = 20;
const LEAST_NS: u64 = 10_000_000;

pub fn find(summary: &Summary) -> Vec<Finding> {
    // A rank that was recorded for less of its run would seem to have less work.
    let has_gaps = |process: &Process| {
        let mut gaps = process.gaps.all().iter();
        gaps.any(|gap| gap.cause != GapCause::Excluded)
    };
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
    let finding = |(site, costs): (&SharedSite, &Costs)| {
        let spread = costs.spread;
        let slowest = summary.processes.get(spread.slowest)?;
        let excess = spread.max - spread.mean();
        let least = LEAST_NS
            .max(spread.mean() / PART_OF_MEAN)
            .max(slowest.recorded_ns() / PART_OF_RUN);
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
            process: Some(spread.slowest),
            ..finding.affecting(excess).in_run_of(slowest.recorded_ns())
        })
    };
    let of_constructs = summary.sites.iter().filter_map(finding);
    of_constructs.chain(of_host_code(summary)).collect()
}

/// Only the other ranks' waits in MPI show that one rank's host code holds them up.
fn of_host_code(summary: &Summary) -> Option<Finding> {
    let times = &summary.rank_times;
    let slowest = times.iter().max_by_key(|time| time.host_ns)?;
    let mean_of_others = |figure: fn(&RankTime) -> u64| {
        let sum = times.iter().map(figure).fold(0, u64::saturating_add);
        (sum - figure(slowest)).checked_div(times.len() as u64 - 1)
    };
    let others_host_ns = mean_of_others(|time| time.host_ns)?;
    let others_mpi_ns = mean_of_others(|time| time.mpi_ns)?;
    let excess_ns = slowest.host_ns - others_host_ns;
    let waited_ns = excess_ns.min(others_mpi_ns.saturating_sub(slowest.mpi_ns));
    let process = &summary.processes[slowest.process];
    let least_ns = LEAST_NS
        .max(others_host_ns / PART_OF_MEAN)
        .max(process.recorded_ns() / PART_OF_RUN)
        .max(excess_ns / 2);
    if waited_ns < least_ns {
        return None;
    }
    let fact = format!(
        "Host code takes {} on {}, against a mean of {} on the other ranks, which wait {} in MPI",
        units::time(slowest.host_ns),
        process.name(),
        units::time(others_host_ns),
        units::time(others_mpi_ns)
    );
    let advice = Advice::new(
        "Share the host's work more evenly. --cpu-sampling tells its lines",
        "the other ranks wait for that one",
    );
    let finding = advice.finding(FindingKind::RankImbalance, Place::Outside, 1, &fact);
    Some(Finding {
        saving_ns: Some(waited_ns),
        is_at_most: true,
        process: Some(slowest.process),
        ..finding
            .affecting(excess_ns)
            .in_run_of(process.recorded_ns())
    })
}
