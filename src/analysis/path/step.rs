//! What the program did, with what it cost.

use super::Idle;
use crate::trace::*;
use serde::{Deserialize, Serialize};
use std::ops::AddAssign;

pub enum Step {
    Call(CallStep),
    Data(DataStep),
    Kernel(KernelStep),
    /// The program was given the device address of what is mapped from this host address.
    AddressTaken(u64),
    Idle(Idle),
    /// A copy that serves no variable.
    Other,
    /// A call of MPI, or a copy that is not OpenMP's. Either may use any buffer whose address the program has.
    Foreign {
        is_mpi: bool,
    },
    /// The time that a page fault added to those of this origin's kernels.
    Fault(Origin, u64),
}

/// Pages that a kernel is the first to be given.
#[derive(Clone)]
pub struct Fresh {
    pub bytes: u64,
    /// Of the first block.
    pub variable: Option<String>,
    pub allocated_at: Option<String>,
}

/// A share of the run's elapsed time.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Cost {
    pub ns: u64,
    /// The part for which a thread of the program is known to have waited. Of `nowait`, that is none.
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
}

impl AddAssign for Cost {
    fn add_assign(&mut self, other: Self) {
        (self.ns, self.waited_ns) = (
            self.ns.saturating_add(other.ns),
            self.waited_ns.saturating_add(other.waited_ns),
        );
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
}

impl Breakdown {
    pub fn parts(&self) -> [u64; 6] {
        [
            self.allocation,
            self.copies,
            self.queue,
            self.kernel,
            self.runtime,
            self.unknown,
        ]
    }
}

impl AddAssign for Breakdown {
    fn add_assign(&mut self, other: Self) {
        let Self {
            allocation,
            copies,
            queue,
            kernel,
            runtime,
            unknown,
        } = self;
        for (part, ns) in [allocation, copies, queue, kernel, runtime, unknown]
            .into_iter()
            .zip(other.parts())
        {
            *part = part.saturating_add(ns);
        }
    }
}

pub struct CallStep {
    pub site: SiteId,
    pub phase: Phase,
    pub was_ended: bool,
    /// Whether it moved data or submitted, and launched no kernel.
    pub lacks_kernel: bool,
    pub breakdown: Breakdown,
}

impl CallStep {
    pub(super) fn new(site: SiteId, call: &Call, was_ended: bool) -> Self {
        Self {
            site,
            phase: call.phase,
            was_ended,
            lacks_kernel: false,
            breakdown: Breakdown::default(),
        }
    }
}

pub struct DataStep {
    pub origin: Origin,
    pub gpu: u32,
    /// When its range began and ended.
    pub time: (u64, u64),
    pub operation: DataOp,
    pub cost: Cost,
}

pub struct KernelStep {
    pub origin: Origin,
    pub gpu: u32,
    pub launch: Launch,
    pub trip_count: Option<u64>,
    pub fresh: Option<Box<Fresh>>,
    /// Its share of the time in which kernels ran, and the part of that with no other kernel on its GPU.
    pub share_ns: u64,
    pub alone_ns: u64,
    /// How long its GPU had been without a kernel.
    pub gap_ns: Option<u64>,
    /// The rest of its construct, without copies and allocations: how long that took, and what it cost.
    pub overhead: Option<(u64, Cost)>,
    /// Those two clocks as it started.
    pub readings: (u64, u64),
}

impl KernelStep {
    pub(super) fn new(origin: Origin, gpu: u32, launch: &Launch, trip_count: Option<u64>) -> Self {
        let (fresh, alone_ns, gap_ns, overhead, readings) = Default::default();
        // This stands for a kernel that outlasts the queue of steps.
        let share_ns = launch
            .timing
            .interval()
            .map_or(0, |(start, end)| end - start);
        Self {
            origin,
            gpu,
            launch: launch.clone(),
            trip_count,
            fresh,
            share_ns,
            alone_ns,
            gap_ns,
            overhead,
            readings,
        }
    }
}
