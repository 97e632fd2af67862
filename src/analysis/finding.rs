//! A finding is one thing to fix, at one place, with what the fix would save.

use super::{
    attribution::Cost,
    fold::{Merge, merge_leading_keys},
    proof::Removal,
};
use crate::model::{Place, named_enum};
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
        ZeroTransfer = "zero-transfer",
        AttachmentTransfer = "attachment-transfer",
        ExcessTraffic = "excess-traffic",
        IdleLanes = "idle-lanes",
        LdsConflicts = "lds-conflicts",
        NearRoof = "near-roof",
        SlowAtomic = "slow-atomic",
        SpillInLoop = "spill-in-loop",
        DeviceHeap = "device-heap",
        GlobalisedVariable = "globalised-variable",
        UninlinedCall = "uninlined-call",
        IndirectCall = "indirect-call",
        DoublePrecision = "double-precision",
        HostCall = "host-call",
        OccupancyLoss = "occupancy-loss",
        NewSpill = "new-spill",
        ScalarLoop = "scalar-loop",
    }
}

impl FindingKind {
    pub fn needs_counters(self) -> bool {
        matches!(
            self,
            Self::ExcessTraffic | Self::IdleLanes | Self::LdsConflicts | Self::NearRoof
        )
    }

    /// Whether a kernel's instructions show this kind, with no run.
    pub fn is_of_machine_code(self) -> bool {
        (Self::SlowAtomic..=Self::HostCall).contains(&self)
    }

    /// Whether this kind is a change between two builds.
    pub fn is_of_two_builds(self) -> bool {
        matches!(self, Self::OccupancyLoss | Self::NewSpill)
    }

    /// Whether a finding of this kind says that nothing need be done.
    pub fn is_praise(self) -> bool {
        self == Self::NearRoof
    }
}

/// What the advice of a finding rests on.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub enum Basis {
    /// The finding is from a stored summary of version 1, which has no conditions.
    #[default]
    Unstated,
    /// Something that the recording cannot show. The text follows "This assumes that".
    Condition(String),
    /// The advice is not in the finding's message, since only the whole job tells whether it holds.
    Removal(Box<Removal>),
}

/// One edit that mends several findings of a process, with their figures added up.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct JointFix {
    /// Equal for the findings that the edit mends, in every process.
    pub key: String,
    pub whole: Finding,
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
    /// What was seen, and what to do.
    pub(super) message: String,
    /// How many processes have the finding. The figures are those of the process where it is largest.
    pub processes: u64,
    /// That process, as an index into the summary's. `None` for a finding of the whole job.
    #[serde(default)]
    pub process: Option<usize>,
    /// Tells apart the findings of one kind, place and variable.
    pub(super) detail: String,
    /// Whether the saving is a bound, since the fix may not be possible for every operation.
    pub(super) is_at_most: bool,
    /// Whether the finding is reported however little time it took.
    pub(super) is_certain: bool,
    #[serde(default)]
    pub(super) basis: Basis,
    #[serde(default)]
    pub(super) joint: Option<Box<JointFix>>,
    /// What the threshold is held against, in percent. `None` if the finding is always reported.
    #[serde(default)]
    pub(super) share: Option<f64>,
    /// How long the process ran. `None` if the message needs no sentence about its saving.
    #[serde(default)]
    pub(super) run_ns: Option<u64>,
    /// The first line of the loop to wrap in a `target data` region.
    #[serde(default)]
    pub loop_to_wrap: Option<(String, u32)>,
    /// Whether mapping the variable only once would mend the finding.
    #[serde(skip)]
    pub(super) is_of_remapping: bool,
}

impl Finding {
    pub(super) fn new(
        kind: FindingKind,
        place: Place,
        count: u64,
        message: String,
        condition: &str,
    ) -> Self {
        Self {
            kind,
            place,
            variable: None,
            count,
            saving_ns: None,
            affected_ns: None,
            message,
            processes: 1,
            process: None,
            detail: String::new(),
            is_at_most: false,
            is_certain: false,
            basis: Basis::Condition(condition.into()),
            joint: None,
            share: None,
            run_ns: None,
            loop_to_wrap: None,
            is_of_remapping: false,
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
    pub(super) fn rank(&self) -> impl Ord + use<> {
        let grave_kind = self.is_grave().then_some(self.kind);
        let size = (self.saving_ns, self.affected_ns, self.count);
        (
            grave_kind.is_none(),
            grave_kind,
            !self.is_of_placement(),
            Reverse(size),
        )
    }

    /// Adds the same finding of further processes. The figures of the one that matters more are kept.
    fn absorb(&mut self, other: Self) {
        let processes = self.processes + other.processes;
        let shares = self.share.zip(other.share);
        if other.rank() < self.rank() {
            *self = other;
        }
        self.processes = processes;
        self.share = shares.map(|(one, other)| one.max(other));
    }

    /// Gives the finding the length of its process's run, which its saving is put beside.
    pub(super) fn in_run_of(mut self, run_ns: u64) -> Self {
        self.run_ns = Some(run_ns);
        if let Some(joint) = &mut self.joint {
            joint.whole.run_ns = Some(run_ns);
        }
        self
    }
}

/// The findings of any number of processes, by kind, place, variable and detail.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Findings(BTreeMap<FindingKey, Finding>);

type FindingKey = (FindingKind, Place, Option<String>, String);

impl Merge for Findings {
    fn merge(&mut self, other: Self) {
        for (key, finding) in merge_leading_keys(&mut self.0, other.0, Finding::absorb) {
            self.add_under(key, finding);
        }
    }

    fn renumber_processes(&mut self, offset: usize) {
        self.change_processes(|process| Some(process? + offset));
    }
}

impl Findings {
    fn change_processes(&mut self, change: impl Fn(Option<usize>) -> Option<usize>) {
        for finding in self.0.values_mut() {
            finding.process = change(finding.process);
            if let Some(joint) = &mut finding.joint {
                joint.whole.process = finding.process;
            }
        }
    }

    /// For the findings of a summary that has one process.
    pub(super) fn found_in_first_process(&mut self) {
        self.change_processes(|_| Some(0));
    }

    pub fn add(&mut self, findings: impl IntoIterator<Item = Finding>) {
        for finding in findings {
            let key = (
                finding.kind,
                finding.place.clone(),
                finding.variable.clone(),
                finding.detail.clone(),
            );
            self.add_under(key, finding);
        }
    }

    fn add_under(&mut self, key: FindingKey, finding: Finding) {
        match self.0.get_mut(&key) {
            Some(known) => known.absorb(finding),
            None => _ = self.0.insert(key, finding),
        }
    }

    pub(super) fn retain(&mut self, is_kept: impl Fn(&Finding) -> bool) {
        self.0.retain(|_, finding| is_kept(finding));
    }

    /// Grave findings come first, then those of placement, then the rest by their saving. Those with no saving come
    /// last, by the time that they take.
    pub(super) fn ranked(&self) -> Vec<&Finding> {
        let mut findings: Vec<_> = self.0.values().collect();
        findings.sort_by_key(|finding| finding.rank());
        findings
    }
}
