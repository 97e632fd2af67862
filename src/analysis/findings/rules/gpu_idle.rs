//! The stretches in which a GPU has nothing to do, grouped by the work before and after.

use super::{Evidence, Finding, Kind, Place};
use crate::{
    analysis::path::{Idle, Occupation, Work},
    trace::*,
    units,
};
use std::collections::BTreeMap;

/// A group is reported from this many nanoseconds, and this part of the run.
const LEAST_NS: u64 = 10_000_000;
const LEAST_PART: u64 = 10;
const MOST_OCCUPATIONS: usize = 64;

#[derive(Default)]
struct Group {
    count: u64,
    ns: u64,
    longest_ns: u64,
    host: BTreeMap<Occupation, u64>,
}

/// By GPU, and the work before and after.
#[derive(Default)]
pub struct Gaps(BTreeMap<(u32, Work, Work), Group>);

impl Gaps {
    pub fn add(&mut self, Idle { gpu, before, after, ns, host }: Idle) {
        let group = self.0.entry((gpu, before, after)).or_default();
        (group.count, group.ns, group.longest_ns) = (group.count + 1, group.ns + ns, group.longest_ns.max(ns));
        for (occupation, ns) in host {
            if group.host.len() < MOST_OCCUPATIONS || group.host.contains_key(&occupation) {
                *group.host.entry(occupation).or_default() += ns;
            }
        }
    }
}

fn place(catalogue: &Catalogue, work: Work) -> Place {
    match work {
        Work::Site(site) => Place::of(catalogue, Origin::Site(site), None),
        Work::Kernel(kernel) => Place::of(catalogue, Origin::Outside, Some(kernel)),
        Work::Copy => Place::Outside,
    }
}

fn host(catalogue: &Catalogue, group: &Group, is_openmp: bool) -> String {
    let move_it = if is_openmp {
        "Offload that code, or overlap it with `nowait`"
    } else {
        "Move that work to the GPU, or overlap it with kernels"
    };
    // Ranges nest, and the innermost that has most of the time says most.
    let most = group.host.iter().filter(|(_, ns)| **ns > group.ns / 2).min_by_key(|(_, ns)| **ns);
    let largest = || group.host.iter().filter(|(_, ns)| **ns > group.ns / 5).max_by_key(|(_, ns)| **ns);
    let Some((occupation, ns)) = most.or_else(largest) else {
        return format!("The host was in code that is not traced, which a ROCTx range would name. {move_it}.");
    };
    let (what, advice) = match occupation {
        Occupation::Marker(name) => (format!("the range `{name}`"), move_it),
        Occupation::Mpi(name, origin) => {
            let at = Place::of(catalogue, *origin, None)
                .site()
                .map(|site| format!(" at {}", site.place()))
                .unwrap_or_default();
            let share = units::percent(*ns, group.ns);
            return format!(
                "The host spent {share} of that waiting in `{name}`{at}. Give the GPU other work meanwhile, or even out the ranks' work."
            );
        }
        Occupation::Parallel => ("OpenMP parallel regions".into(), "Offload those, or overlap them with `nowait`"),
        Occupation::Call(name) => (format!("`{name}`"), "Call it less often, or overlap it with the GPU's work"),
        Occupation::OtherGpu(gpu) => {
            (format!("work for GPU {gpu}"), "Run the GPUs at once, asynchronously or with a thread for each")
        }
    };
    format!("The host spent {} of that in {what}. {advice}.", units::percent(*ns, group.ns))
}

pub fn find(evidence: &Evidence) -> Vec<Finding> {
    let least_ns = LEAST_NS.max(evidence.working_ns / LEAST_PART);
    let groups = evidence
        .advisor
        .idle
        .0
        .iter()
        .filter(|((gpu, ..), group)| group.ns >= least_ns && evidence.launches_on(*gpu) > 0);
    let finding = |(&(gpu, before, after), group): (&(u32, Work, Work), &Group)| {
        let next = match after {
            Work::Copy => "a copy".into(),
            _ if after == before => "its next call".into(),
            _ => place(evidence.catalogue, after).name(),
        };
        let often = match group.count {
            1 => format!("for {}", units::time(group.ns)),
            count => format!("{} for up to {}", super::times(count), units::time(group.longest_ns)),
        };
        // Another tool's file may give an agent's number alone.
        let is_numbered = evidence
            .catalogue
            .agents
            .iter()
            .any(|agent| agent.is_gpu && agent.visible_index.or(agent.type_index) == Some(gpu));
        let (device, place) = (if is_numbered { "GPU" } else { "Agent" }, place(evidence.catalogue, before));
        let message = format!(
            "{device} {gpu} is idle between this and {next}, {often}. {}",
            host(evidence.catalogue, group, place.site().is_some())
        );
        let finding = Finding::new(Kind::GpuIdle, place, group.count, message);
        Finding { detail: format!("{gpu} {next}"), ..finding.affecting(group.ns) }
    };
    groups.map(finding).collect()
}
