//! What to fix. The folds in this folder follow buffers, contents, kernels and idle time, and each rule has a file that
//! judges and words one kind of finding. docs/findings.md has the thresholds.

mod accounts;
mod blame;
mod blind;
mod buffers;
mod contents;
mod descriptors;
mod kernels;
mod recent;
mod rules;

pub use {
    blind::blind_spot,
    rules::{apply_to_host, apply_to_job},
};

use super::path::{Cost, DataStep, Idle, Occupation, Step, Work};
use crate::{trace::*, units};
use serde::{Deserialize, Serialize};
use std::{cmp::Reverse, collections::BTreeMap};

named_enum! {
    Kind {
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
    pub kind: Kind,
    pub place: Place,
    pub variable: Option<String>,
    /// The operations or calls that are at fault.
    pub count: u64,
    /// Time for which the program waited, and that the fix would take away.
    pub saving_ns: Option<u64>,
    /// The share of the run that those operations took.
    pub affected_ns: Option<u64>,
    pub message: String,
    /// How many processes have it. The figures are of the one where it is largest.
    pub processes: u64,
    /// Tells apart the findings of one kind, place and variable.
    detail: String,
    /// The fix may not be possible for all of it.
    is_at_most: bool,
    /// It is reported whatever time it took.
    is_certain: bool,
}

impl Finding {
    fn new(kind: Kind, place: Place, count: u64, message: String) -> Self {
        let (variable, saving_ns, affected_ns, detail, is_at_most, is_certain) = Default::default();
        Self {
            kind,
            place,
            variable,
            count,
            saving_ns,
            affected_ns,
            message,
            processes: 1,
            detail,
            is_at_most,
            is_certain,
        }
    }

    /// A cost that was mostly not waited for promises no saving.
    fn saving(self, Cost { ns, waited_ns }: Cost) -> Self {
        Self {
            saving_ns: Some(waited_ns).filter(|waited| *waited > ns / 2),
            ..self.affecting(ns)
        }
    }

    fn affecting(self, ns: u64) -> Self {
        Self {
            affected_ns: Some(ns),
            ..self
        }
    }

    /// Whether it says that the program does not offload.
    pub fn is_grave(&self) -> bool {
        matches!(self.kind, Kind::HostFallback | Kind::NoKernel)
    }

    /// Whether it is about where processes run, and so has no place in the source.
    pub fn is_of_placement(&self) -> bool {
        matches!(self.kind, Kind::SharedGpu | Kind::RemoteGpu)
    }

    fn rank(&self) -> impl Ord + use<> {
        (
            if self.is_grave() {
                self.kind
            } else {
                Kind::GpuIdle
            },
            !self.is_of_placement(),
            Reverse((self.saving_ns, self.affected_ns, self.count)),
        )
    }

    fn conclude(mut self, run_ns: u64) -> Self {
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

/// The findings of any number of processes.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Findings(BTreeMap<(Kind, Place, Option<String>, String), Finding>);

impl Findings {
    pub fn merge(&mut self, other: Self) {
        self.add(other.0.into_values());
    }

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

    /// The grave ones, then those of placement, then the largest saving first, then those with none by the time that they take.
    pub fn ranked(&self) -> Vec<&Finding> {
        let mut findings: Vec<_> = self.0.values().collect();
        findings.sort_by_key(|finding| finding.rank());
        findings
    }
}

/// Follows one process.
#[derive(Default)]
pub struct Advisor {
    blame: blame::Blame,
    data: accounts::Accounts,
    descriptors: descriptors::Descriptors,
    buffers: buffers::Buffers,
    contents: contents::Contents,
    kernels: kernels::Kernels,
    idle: rules::gpu_idle::Gaps,
    /// By site, the calls that ran on the host, and those that launched nothing.
    on_host: BTreeMap<SiteId, u64>,
    without_kernel: BTreeMap<SiteId, u64>,
}

/// A finding is noise below this many nanoseconds, or these thousandths of the run.
const LEAST_NS: u64 = 200_000;
const LEAST_SHARE: u64 = 20;
/// Where one kind adds up to the first share, its findings are reported down to the second.
const WIDESPREAD_SHARES: (u64, u64) = (100, 2);

impl Advisor {
    fn operate(&mut self, catalogue: &Catalogue, step: &mut DataStep) {
        let operation = &step.operation;
        // Some runtimes tell of operations that zero-copy spares them.
        if operation.source == operation.destination && catalogue.process.setup.shares_memory() {
            return;
        }
        if let Origin::Site(site) = step.origin {
            self.descriptors.add(self.blame.alone(site), step);
            step.origin = Origin::Site(self.blame.caller(site));
        }
        match step.operation.operation {
            DataOperation::Alloc => self.buffers.allocate(step, &mut self.data),
            DataOperation::Delete => self.buffers.delete(step, &mut self.data),
            DataOperation::ToDevice => {
                let copy = self.contents.send(step, &mut self.data);
                self.buffers.receive(step, copy, &mut self.data);
            }
            // LLVM tells of a copy between GPUs as one from a device.
            DataOperation::FromDevice if self.buffers.expose_own(step.operation.destination) => {
                _ = self.buffers.read(step)
            }
            DataOperation::FromDevice => {
                self.contents
                    .bring_back(step, self.buffers.read(step), &mut self.data)
            }
            _ => {}
        }
    }

    fn rest(&mut self, idle: &mut Idle) {
        for work in [&mut idle.before, &mut idle.after] {
            if let Work::Site(site) = work {
                *site = self.blame.caller(*site);
            }
        }
        for (occupation, _) in &mut idle.host {
            if let Occupation::Mpi(_, Origin::Site(site)) = occupation {
                *site = self.blame.caller(*site);
            }
        }
        idle.code
            .iter_mut()
            .for_each(|(site, _)| *site = self.blame.alone(*site));
        self.idle.add(idle);
    }

    fn prepare(&mut self, catalogue: &Catalogue) {
        if !self.blame.is_for(catalogue) {
            self.blame = std::mem::take(&mut self.blame).renewed(&catalogue.sites);
        }
    }

    pub fn step(&mut self, catalogue: &Catalogue, step: &mut Step) {
        self.prepare(catalogue);
        match step {
            Step::Call(call) if call.phase == Phase::OnHost => {
                *self.on_host.entry(self.blame.alone(call.site)).or_default() += 1
            }
            Step::Call(call)
                if call.lacks_kernel && call.was_ended && !catalogue[call.site].is_libgomps() =>
            {
                *self
                    .without_kernel
                    .entry(self.blame.alone(call.site))
                    .or_default() += 1
            }
            Step::Data(step) => self.operate(catalogue, step),
            Step::Kernel(kernel) => {
                kernel.origin = self.blame.kernel(kernel.origin);
                self.buffers.launch(kernel);
                self.kernels.launch(catalogue, kernel);
            }
            Step::AddressTaken(address) => self.buffers.expose(*address),
            Step::Idle(idle) => self.rest(idle),
            Step::Foreign { is_mpi } => {
                self.buffers.foreign_uses += 1;
                self.contents.mpi_calls += u64::from(*is_mpi);
            }
            Step::Fault(origin, ns) => {
                let sum = self
                    .kernels
                    .fault_ns
                    .entry(self.blame.kernel(*origin))
                    .or_default();
                *sum = sum.saturating_add(*ns);
            }
            Step::Call(_) | Step::Other => {}
        }
    }

    /// `run_ns` is the process's own time, of which `startup_ns` was start-up.
    pub fn finish(mut self, catalogue: &Catalogue, run_ns: u64, startup_ns: u64) -> Vec<Finding> {
        self.prepare(catalogue);
        let catalogue = &Catalogue {
            sites: self.blame.sites.clone(),
            ..catalogue.clone()
        };
        self.buffers
            .finish(catalogue.process.complete, &mut self.data);
        self.contents.finish(&mut self.data);
        self.data.join_callers(&self.blame.constructs);
        self.data.drop_results(catalogue);
        let working_ns = run_ns.saturating_sub(startup_ns);
        let mut findings = rules::apply(&rules::Evidence {
            catalogue,
            working_ns,
            advisor: &self,
        });
        findings.retain(|finding| {
            blind_spot(finding.kind, &catalogue.process).is_none()
                || finding.kind == Kind::HostFallback
        });

        let mut totals = BTreeMap::<Kind, u64>::new();
        for finding in &findings {
            let total = totals.entry(finding.kind).or_default();
            *total = total.saturating_add(finding.affected_ns.unwrap_or(0));
        }
        let reaches =
            |ns: u64, thousandths: u64| ns >= LEAST_NS.max(working_ns / 1000 * thousandths);
        let matters = |finding: &Finding| {
            let share = if reaches(totals[&finding.kind], WIDESPREAD_SHARES.0) {
                WIDESPREAD_SHARES.1
            } else {
                LEAST_SHARE
            };
            finding.is_certain || reaches(finding.affected_ns.unwrap_or(0), share)
        };
        findings
            .into_iter()
            .filter(matters)
            .map(|finding| finding.conclude(run_ns))
            .collect()
    }
}

#[cfg(test)]
mod tests;
