//! One file for each kind of finding. A rule is applied once it is in one of the lists here.

mod attachment_transfer;
mod descriptor_transfer;
mod duplicate_transfer;
mod excess_traffic;
mod first_touch;
mod generic_mode;
mod gpu_idle;
mod host_fallback;
mod idle_lanes;
mod launch_bound;
mod lds_conflicts;
mod lock_contention;
mod low_occupancy;
mod low_parallelism;
mod machine_code;
mod near_roof;
mod no_kernel;
mod offload_candidate;
mod rank_imbalance;
mod register_spill;
mod remote_gpu;
mod repeated_allocation;
mod repeated_transfer;
mod round_trip;
mod scalar_loop;
mod shared_gpu;
mod small_transfers;
mod thread_imbalance;
mod unused_allocation;
mod unused_transfer;
mod zero_transfer;

use super::{
    blind_spots::blind_spot,
    counted_kernel::CountedKernel,
    evidence::{Evidence, Launched, Variable},
    joint_fixes::{self, Judged},
};
use crate::{
    analysis::{
        finding::{Finding, FindingKind},
        host::HostProfile,
        summary::Summary,
    },
    model::Catalogue,
};

/// Rules that judge a whole process.
const OF_PROCESS: &[fn(&Evidence) -> Vec<Finding>] = &[
    host_fallback::find,
    no_kernel::find,
    descriptor_transfer::find,
    gpu_idle::find,
];

type VariableRule = fn(&Variable) -> Option<Finding>;

const OF_VARIABLE: &[VariableRule] = &[
    duplicate_transfer::find,
    round_trip::sent_back,
    round_trip::unchanged,
    repeated_transfer::find,
    repeated_allocation::find,
    zero_transfer::find,
    attachment_transfer::find,
];

/// Rules that say that no kernel used a variable. Where kernels went missing, everything would look unused.
const OF_UNUSED_VARIABLE: &[VariableRule] = &[
    unused_transfer::overwritten,
    unused_transfer::unread,
    unused_allocation::find,
];

const OF_KERNEL: &[fn(&Launched) -> Option<Finding>] = &[
    first_touch::find,
    launch_bound::find,
    low_parallelism::find,
    generic_mode::find,
    low_occupancy::find,
    register_spill::find,
];

/// Rules that judge a kernel by the counters of all passes.
const OF_COUNTED_KERNEL: &[fn(&CountedKernel) -> Option<Finding>] =
    &[excess_traffic::find, idle_lanes::find, lds_conflicts::find];

/// Rules that need all processes together.
const OF_JOB: &[fn(&Summary) -> Vec<Finding>] =
    &[rank_imbalance::find, shared_gpu::find, remote_gpu::find];

pub fn apply_to_offload(evidence: &Evidence) -> Vec<Finding> {
    // A fallback to the host may be missed, and one that was seen is true.
    let is_shown = |finding: &Finding| {
        finding.kind == FindingKind::HostFallback
            || blind_spot(finding.kind, &evidence.catalogue.process).is_none()
    };
    let of_unused = if evidence.observer.without_kernel.is_empty() {
        OF_UNUSED_VARIABLE
    } else {
        &[]
    };
    let judge = |variable| Judged {
        findings: OF_VARIABLE
            .iter()
            .chain(of_unused)
            .filter_map(|rule| rule(&variable))
            .filter(is_shown)
            .collect(),
        variable,
    };
    let mut judged: Vec<_> = evidence.variables().map(judge).collect();
    for (subject, finding) in small_transfers::find(evidence)
        .into_iter()
        .filter(|(_, finding)| is_shown(finding))
    {
        if let Ok(index) = judged.binary_search_by_key(&subject, |judged| judged.variable.subject) {
            judged[index].findings.push(finding);
        }
    }
    unused_transfer::spare_emptied_updates(&mut judged);
    let mut findings = joint_fixes::tie(&judged);
    findings.extend(
        OF_PROCESS
            .iter()
            .flat_map(|rule| rule(evidence))
            .filter(is_shown),
    );
    for kernel in evidence.kernels() {
        findings.extend(
            OF_KERNEL
                .iter()
                .filter_map(|rule| rule(&kernel))
                .filter(is_shown),
        );
    }
    // A flaw that was found is true, even if other code could not be read.
    findings.extend(machine_code::find(evidence));
    machine_code::tie_spills(&mut findings);
    findings
}

pub fn apply_to_host(host: &HostProfile, catalogue: &Catalogue, run_ns: u64) -> Vec<Finding> {
    let mut findings = Vec::new();
    for scalar in &host.scalar_loops {
        findings.push(scalar_loop::find(
            scalar,
            catalogue.process.setup.vector_bits,
        ));
    }
    for serial in &host.serial {
        findings.extend(offload_candidate::find(serial, run_ns));
    }
    for (site, region) in &host.costs.regions {
        findings.extend(thread_imbalance::find(site, region, &catalogue.source));
    }
    for (site, lock) in &host.costs.locks {
        findings.extend(lock_contention::find(site, lock));
    }
    findings
}

pub fn apply_to_job(summary: &Summary) -> Vec<Finding> {
    OF_JOB.iter().flat_map(|rule| rule(summary)).collect()
}

/// A kernel is praised only if no rule finds fault with it.
pub fn apply_to_counters(summary: &Summary) -> Vec<Finding> {
    let mut findings = Vec::new();
    for kernel in CountedKernel::all_in(summary) {
        let faults: Vec<_> = OF_COUNTED_KERNEL
            .iter()
            .filter_map(|rule| rule(&kernel))
            .collect();
        findings.extend(near_roof::find(&kernel).filter(|_| faults.is_empty()));
        findings.extend(faults);
    }
    findings
}
