//! What to fix. An observer follows buffers, contents, kernels and idle time, and each rule judges and words one kind
//! of finding. docs/findings.md has the thresholds.

mod blind_spots;
mod buffers;
mod contents;
mod descriptors;
mod evidence;
mod idle_gaps;
mod kernels;
mod observer;
mod placement;
mod recent;
mod rules;
mod variable_costs;
mod wording;

pub use blind_spots::blind_spot;
pub use observer::Observer;
pub use rules::apply_to_job as of_job;

use super::{
    finding::{Finding, FindingKind},
    host::HostProfile,
};
use crate::model::{Catalogue, Process};
use evidence::Evidence;
use std::collections::BTreeMap;

/// A finding about offload is noise below this many nanoseconds, or these thousandths of the run.
const LEAST_NS: u64 = 200_000;
const LEAST_THOUSANDTHS: u64 = 20;
/// A kind is widespread if its findings add up to these thousandths of the run.
const WIDESPREAD_THOUSANDTHS: u64 = 100;
const LEAST_THOUSANDTHS_IF_WIDESPREAD: u64 = 2;
/// Any thread may lose its core for some milliseconds, so a finding about the host needs more.
const LEAST_HOST_NS: u64 = 20_000_000;
const LEAST_HOST_PART: u64 = 20;

/// The findings about one process's use of its GPUs. `run_ns` is its own time, of which `startup_ns` was start-up.
pub fn of_offload(
    mut observer: Observer,
    catalogue: &Catalogue,
    run_ns: u64,
    startup_ns: u64,
) -> Vec<Finding> {
    let catalogue = &observer.finish(catalogue);
    let working_ns = run_ns.saturating_sub(startup_ns);
    let mut findings = rules::apply_to_offload(&Evidence {
        catalogue,
        working_ns,
        observer: &observer,
    });
    // A fallback to the host may be missed, and one that was seen is true.
    findings.retain(|finding| {
        finding.kind == FindingKind::HostFallback
            || blind_spot(finding.kind, &catalogue.process).is_none()
    });
    drop_noise(&mut findings, working_ns);
    findings
        .into_iter()
        .map(|finding| finding.conclude(run_ns))
        .collect()
}

fn drop_noise(findings: &mut Vec<Finding>, working_ns: u64) {
    let mut totals = BTreeMap::<FindingKind, u64>::new();
    for finding in findings.iter() {
        let total = totals.entry(finding.kind).or_default();
        *total = total.saturating_add(finding.affected_ns.unwrap_or(0));
    }
    let reaches = |ns: u64, thousandths: u64| ns >= LEAST_NS.max(working_ns / 1000 * thousandths);
    findings.retain(|finding| {
        let is_widespread = reaches(totals[&finding.kind], WIDESPREAD_THOUSANDTHS);
        let least = if is_widespread {
            LEAST_THOUSANDTHS_IF_WIDESPREAD
        } else {
            LEAST_THOUSANDTHS
        };
        finding.is_certain || reaches(finding.affected_ns.unwrap_or(0), least)
    });
}

/// The findings about one process's CPUs.
pub fn of_host(process: &Process, host: &HostProfile, run_ns: u64) -> Vec<Finding> {
    let least_ns = LEAST_HOST_NS.max(run_ns / LEAST_HOST_PART);
    rules::apply_to_host(host, run_ns)
        .into_iter()
        .filter(|finding| blind_spot(finding.kind, process).is_none())
        .filter(|finding| finding.affected_ns >= Some(least_ns))
        .map(|finding| finding.conclude(run_ns))
        .collect()
}

#[cfg(test)]
mod tests;
