//! What the program did, with what it cost.

use super::idle::Idle;
use crate::model::{Call, DataOp, Launch, Origin, Phase, SiteId};
use serde::{Deserialize, Serialize};
use std::ops::{AddAssign, Range};

pub enum CostedEvent {
    Call(CostedCall),
    Data(CostedOperation),
    Kernel(CostedKernel),
    /// The program was given the device address of what is mapped from this host address.
    AddressTaken(u64),
    Idle(Idle),
    /// A copy that serves no variable.
    Other,
    /// A call of MPI, or a copy that is not OpenMP's. Either may use any buffer whose address the program has.
    Foreign {
        is_mpi: bool,
    },
    /// A page fault of this origin's kernels, and the time that it added to the faults before it.
    PageFault {
        origin: Origin,
        ns: u64,
    },
}

/// Pages that a kernel is the first to be given.
#[derive(Clone)]
pub struct FreshPages {
    pub bytes: u64,
    /// The variable and the allocation are those of the first block.
    pub variable: Option<String>,
    pub allocated_at: Option<String>,
}

/// A share of the run's elapsed time.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Cost {
    pub ns: u64,
    /// The part for which a thread of the program is known to have waited. A `nowait` construct has none.
    pub waited_ns: u64,
}

impl Cost {
    pub fn share(self, part: u64, whole: u64) -> Self {
        let share = |ns: u64| (u128::from(ns) * u128::from(part) / u128::from(whole.max(1))) as u64;
        Self {
            ns: share(self.ns),
            waited_ns: share(self.waited_ns),
        }
    }

    /// Takes away this cost's share of `ns`, where it is a part of `whole_ns`.
    pub(super) fn deduct(&mut self, ns: u64, whole_ns: u64) {
        if ns > 0 {
            *self = self.share(whole_ns.saturating_sub(ns), whole_ns);
        }
    }
}

impl AddAssign for Cost {
    fn add_assign(&mut self, other: Self) {
        self.ns = self.ns.saturating_add(other.ns);
        self.waited_ns = self.waited_ns.saturating_add(other.waited_ns);
    }
}

/// Time that passed, and the share of the run that it cost.
#[derive(Clone, Copy, Default)]
pub struct Spent {
    pub elapsed_ns: u64,
    pub cost: Cost,
}

impl AddAssign for Spent {
    fn add_assign(&mut self, other: Self) {
        self.elapsed_ns += other.elapsed_ns;
        self.cost += other.cost;
    }
}

/// Where a construct's time went, from its call to the end of its last operation.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Breakdown {
    pub allocation: u64,
    pub copies: u64,
    pub queue: u64,
    pub kernel: u64,
    pub runtime: u64,
    /// The runtime's time, where an operation that has no times may be in it.
    pub unknown: u64,
    /// The wait for a kernel that had not finished when the trace ended.
    pub unfinished: u64,
}

impl Breakdown {
    pub fn parts(&self) -> [u64; 7] {
        [
            self.allocation,
            self.copies,
            self.queue,
            self.kernel,
            self.runtime,
            self.unknown,
            self.unfinished,
        ]
    }
}

impl AddAssign for Breakdown {
    fn add_assign(&mut self, other: Self) {
        self.allocation = self.allocation.saturating_add(other.allocation);
        self.copies = self.copies.saturating_add(other.copies);
        self.queue = self.queue.saturating_add(other.queue);
        self.kernel = self.kernel.saturating_add(other.kernel);
        self.runtime = self.runtime.saturating_add(other.runtime);
        self.unknown = self.unknown.saturating_add(other.unknown);
        self.unfinished = self.unfinished.saturating_add(other.unfinished);
    }
}

pub struct CostedCall {
    pub site: SiteId,
    pub phase: Phase,
    pub thread: u32,
    pub gpu: u32,
    pub was_ended: bool,
    /// Whether the call moved data or submitted, and launched no kernel.
    pub lacks_kernel: bool,
    pub breakdown: Breakdown,
}

impl CostedCall {
    pub(super) fn new(site: SiteId, thread: u32, call: &Call, was_ended: bool) -> Self {
        Self {
            site,
            phase: call.phase,
            thread,
            gpu: call.device.unwrap_or(0),
            was_ended,
            lacks_kernel: false,
            breakdown: Breakdown::default(),
        }
    }
}

pub struct CostedOperation {
    pub origin: Origin,
    pub gpu: u32,
    /// When the operation began and ended on the host.
    pub time: Range<u64>,
    pub operation: DataOp,
    /// Whether the operation is a `target update`'s.
    pub is_update: bool,
    pub cost: Cost,
}

pub struct CostedKernel {
    pub origin: Origin,
    pub gpu: u32,
    pub launch: Launch,
    pub trip_count: Option<u64>,
    pub fresh: Option<Box<FreshPages>>,
    /// The kernel's share of the time in which kernels ran.
    pub share_ns: u64,
    /// The part of that share with no other kernel on its GPU.
    pub alone_ns: u64,
    /// How long its GPU had been without a kernel.
    pub gap_ns: Option<u64>,
    /// The rest of the kernel's construct, without copies and allocations.
    pub overhead: Option<Spent>,
    /// The clocks of `share_ns` and `alone_ns`, as the kernel started.
    pub(super) share_at_start: u64,
    pub(super) alone_at_start: u64,
}

impl CostedKernel {
    pub(super) fn new(origin: Origin, gpu: u32, launch: &Launch, trip_count: Option<u64>) -> Self {
        Self {
            origin,
            gpu,
            launch: launch.clone(),
            trip_count,
            fresh: None,
            // The whole duration stands for the share of a kernel that is passed on before it has ended.
            share_ns: launch.timing.duration().unwrap_or(0),
            alone_ns: 0,
            gap_ns: None,
            overhead: None,
            share_at_start: 0,
            alone_at_start: 0,
        }
    }
}
