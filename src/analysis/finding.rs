//! A finding is one thing to fix, at one place, with what the fix would save.

use super::{attribution::Cost, fold::Merge};
use crate::{
    model::{Place, named_enum},
    units,
};
use serde::{Deserialize, Serialize};
use std::{cmp::Reverse, collections::BTreeMap};

named_enum! {
    FindingKind {
        HostFallback = "host-fallback",
        NoKernel = "no-kernel",
        DuplicateTransfer = "duplicate-transfer",
        RoundTrip = "round-trip",
        RepeatedTransfer = "repeated-transfer",
        RepeatedAllocation = "repeated-allocation",
        UnusedTransfer = "unused-transfer",
        UnusedAllocation = "unused-allocation",
        SmallTransfers = "small-transfers",
        DescriptorTransfer = "descriptor-transfer",
        FirstTouch = "first-touch",
        LaunchBound = "launch-bound",
        LowParallelism = "low-parallelism",
        GenericMode = "generic-mode",
        LowOccupancy = "low-occupancy",
        RegisterSpill = "register-spill",
        GpuIdle = "gpu-idle",
        OffloadCandidate = "offload-candidate",
        ThreadImbalance = "thread-imbalance",
        LockContention = "lock-contention",
        RankImbalance = "rank-imbalance",
        SharedGpu = "shared-gpu",
        RemoteGpu = "remote-gpu",
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Finding {
    pub kind: FindingKind,
    pub place: Place,
    pub variable: Option<String>,
    /// The operations or calls that are at fault.
    pub count: u64,
    /// Time for which the program waited, and that the fix would take away.
    pub saving_ns: Option<u64>,
    /// The share of the run that those operations took.
    pub affected_ns: Option<u64>,
    pub message: String,
    /// How many processes have the finding. The figures are those of the process where it is largest.
    pub processes: u64,
    /// Tells apart the findings of one kind, place and variable.
    pub(super) detail: String,
    /// Whether the saving is a bound, since the fix may not be possible for every operation.
    pub(super) is_at_most: bool,
    /// Whether the finding is reported however little time it took.
    pub(super) is_certain: bool,
}

impl Finding {
    pub(super) fn new(kind: FindingKind, place: Place, count: u64, message: String) -> Self {
        Self {
            kind,
            place,
            variable: None,
            count,
            saving_ns: None,
            affected_ns: None,
            message,
            processes: 1,
            detail: String::new(),
            is_at_most: false,
            is_certain: false,
        }
    }

    /// A cost that was mostly not waited for promises no saving.
    pub(super) fn saving(self, Cost { ns, waited_ns }: Cost) -> Self {
        Self {
            saving_ns: Some(waited_ns).filter(|waited| *waited > ns / 2),
            ..self.affecting(ns)
        }
    }

    pub(super) fn affecting(self, ns: u64) -> Self {
        Self {
            affected_ns: Some(ns),
            ..self
        }
    }

    /// Whether the finding says that the program does not offload.
    pub fn is_grave(&self) -> bool {
        matches!(self.kind, FindingKind::HostFallback | FindingKind::NoKernel)
    }

    /// Whether the finding is about where processes run, and so has no place in the source.
    pub fn is_of_placement(&self) -> bool {
        matches!(self.kind, FindingKind::SharedGpu | FindingKind::RemoteGpu)
    }

    /// Sorts the finding that matters more first.
    fn rank(&self) -> impl Ord + use<> {
        let grave_kind = self.is_grave().then_some(self.kind);
        let size = (self.saving_ns, self.affected_ns, self.count);
        (
            grave_kind.is_none(),
            grave_kind,
            !self.is_of_placement(),
            Reverse(size),
        )
    }

    /// Ends the message with what the fix would save, of a run that took `run_ns`.
    pub(super) fn conclude(mut self, run_ns: u64) -> Self {
        let of_run = |ns: u64| format!("{} of {}", units::time(ns), units::time(run_ns));
        if self
            .place
            .site()
            .is_some_and(|site| site.construct.is_openacc())
        {
            for (openmp, openacc) in [
                ("`target ", "`acc "),
                ("`nowait`", "`async`"),
                (" and with no `always` here", ""),
            ] {
                self.message = self.message.replace(openmp, openacc);
            }
        }
        if let Some(construct) = self.place.site().and_then(|site| site.through.as_ref()) {
            self.message += &format!(" This goes through {construct}.");
        }
        self.message += &match (self.saving_ns, self.affected_ns) {
            (Some(ns), _) => format!(
                " Saves {} {}.",
                if self.is_at_most { "up to" } else { "about" },
                of_run(ns)
            ),
            (None, Some(ns)) => format!(" This takes {}.", of_run(ns)),
            (None, None) => String::new(),
        };
        self
    }
}

/// The findings of any number of processes, by kind, place, variable and detail.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Findings(BTreeMap<(FindingKind, Place, Option<String>, String), Finding>);

impl Merge for Findings {
    fn merge(&mut self, other: Self) {
        self.add(other.0.into_values());
    }
}

impl Findings {
    pub fn add(&mut self, findings: impl IntoIterator<Item = Finding>) {
        for finding in findings {
            let key = (
                finding.kind,
                finding.place.clone(),
                finding.variable.clone(),
                finding.detail.clone(),
            );
            let merged = match self.0.remove(&key) {
                Some(known) => Finding {
                    processes: known.processes + finding.processes,
                    ..std::cmp::min_by_key(known, finding, Finding::rank)
                },
                None => finding,
            };
            self.0.insert(key, merged);
        }
    }

    /// Grave findings come first, then those of placement, then the rest by their saving. Those with no saving come
    /// last, by the time that they take.
    pub fn ranked(&self) -> Vec<&Finding> {
        let mut findings: Vec<_> = self.0.values().collect();
        findings.sort_by_key(|finding| finding.rank());
        findings
    }
}
