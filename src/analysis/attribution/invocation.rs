//! Charges each instant of one invocation to one of its operations.

use super::{
    clocks::Reading,
    costed::{Breakdown, Cost, CostedEvent, Spent},
    edges::{Edge, Stage},
    idle::Work,
    pending::Pending,
};
use crate::model::{DataOp, DataOperation, Phase};
use std::{collections::VecDeque, mem::take};

/// A copy to the host of more than this is charged with the time in which the runtime empties its staging buffer.
const STAGED_BYTES: u64 = 16 << 10;

/// How long a construct held its thread.
#[derive(Clone, Copy)]
pub struct Wait {
    pub until: u64,
    /// False if the thread was still waiting when the trace ended.
    pub has_ended: bool,
}

pub struct Invocation {
    pub gpu: u32,
    pub thread: u32,
    pub work: Work,
    pub began: u64,
    pub trip_count: Option<u64>,
    pub is_update: bool,
    /// `None` unless the invocation is a construct that waits for its work.
    pub wait: Option<Wait>,
    /// What the agent took to record each of its events.
    pub own_ns: u64,
    /// How many kernels and copies it gave a GPU.
    pub submissions: u64,
    /// Whether the invocation moved data or submitted a kernel.
    pub has_work: bool,
    /// Whether some of its GPU work has no times.
    pub lacks_times: bool,
    /// How many of its edges are still to be crossed.
    pub edges: usize,
    /// The indices of its costed kernels and data operations.
    pub operations: Vec<usize>,
    /// The ids of the ranges that it owns.
    pub ranges: Vec<u64>,
    is_blocking: bool,
    /// The stages that hold now, each with its costed event, sorted. The first is charged. Operations begin and end in
    /// nearly the order of their issue, so changes are near the ends.
    stages: VecDeque<(Stage, usize)>,
    last_reading: Reading,
    breakdown: Breakdown,
    /// The time in the runtime before the end of the latest GPU work.
    runtime: Spent,
    /// The time in the runtime since then.
    tail: Spent,
    /// The kernel's wait in the queue.
    launching: Spent,
}

fn staged_bytes(copy: &DataOp) -> u64 {
    let is_staged = copy.operation == DataOperation::FromDevice && copy.bytes > STAGED_BYTES;
    if is_staged { copy.bytes } else { 0 }
}

impl Invocation {
    #[inline]
    pub fn new(gpu: u32, thread: u32, work: Work, is_blocking: bool, now: Reading) -> Self {
        Self {
            gpu,
            thread,
            work,
            began: now.time,
            trip_count: None,
            is_update: false,
            wait: None,
            own_ns: 0,
            submissions: 0,
            has_work: false,
            lacks_times: false,
            edges: 0,
            operations: Vec::new(),
            ranges: Vec::new(),
            is_blocking,
            stages: VecDeque::new(),
            last_reading: now,
            breakdown: Breakdown::default(),
            runtime: Spent::default(),
            tail: Spent::default(),
            launching: Spent::default(),
        }
    }

    /// Boxes a new invocation, in the memory of an ended one if there is any.
    #[inline]
    pub fn boxed_in(self, spare: Option<Box<Self>>) -> Box<Self> {
        let Some(mut boxed) = spare else {
            return Box::new(self);
        };
        let Self {
            operations,
            ranges,
            stages,
            ..
        } = *boxed;
        *boxed = Self {
            operations,
            ranges,
            stages,
            ..self
        };
        boxed.operations.clear();
        boxed.ranges.clear();
        boxed.stages.clear();
        boxed
    }

    /// Charges the time since the last edge, and then begins or ends the edge's stage.
    #[inline(always)]
    pub fn cross(&mut self, now: Reading, edge: Edge, pending: &mut Pending) {
        let before = std::mem::replace(&mut self.last_reading, now);
        let ns = now.exposed - before.exposed;
        let waited_ns = if self.is_blocking { ns } else { 0 };
        if now.time > before.time {
            let spent = Spent {
                elapsed_ns: now.time - before.time,
                cost: Cost { ns, waited_ns },
            };
            self.charge(spent, pending);
        }
        self.edges -= 1;
        let stage = (edge.span.stage, edge.span.costed);
        if edge.is_end {
            self.end_stage(stage);
        } else {
            self.begin_stage(stage);
        }
        if edge.is_end && matches!(edge.span.stage, Stage::Kernel { .. } | Stage::Copying) {
            self.runtime += take(&mut self.tail);
        }
    }

    /// A stage that begins mostly outranks all that hold, which spares the search.
    #[inline(always)]
    fn begin_stage(&mut self, stage: (Stage, usize)) {
        if self.stages.front().is_none_or(|first| stage < *first) {
            self.stages.push_front(stage);
        } else if let Err(position) = self.stages.binary_search(&stage) {
            self.stages.insert(position, stage);
        }
    }

    #[inline(always)]
    fn end_stage(&mut self, stage: (Stage, usize)) {
        if self.stages.front() == Some(&stage) {
            self.stages.pop_front();
        } else if let Ok(position) = self.stages.binary_search(&stage) {
            self.stages.remove(position);
        }
    }

    #[inline(always)]
    fn charge(&mut self, spent: Spent, pending: &mut Pending) {
        let Some(&(stage, costed)) = self.stages.front() else {
            return;
        };
        let part = match stage {
            Stage::StartingUp | Stage::Checking => return,
            Stage::Kernel { .. } => {
                self.breakdown.kernel += spent.elapsed_ns;
                return;
            }
            Stage::UnfinishedKernel => {
                self.breakdown.unfinished += spent.elapsed_ns;
                return;
            }
            Stage::UntimedKernel => {
                self.breakdown.unknown += spent.elapsed_ns;
                return;
            }
            Stage::InRuntime => {
                self.tail += spent;
                return;
            }
            Stage::Copying | Stage::PreparingCopy => &mut self.breakdown.copies,
            Stage::Allocating => &mut self.breakdown.allocation,
            Stage::Queued => &mut self.breakdown.queue,
        };
        *part += spent.elapsed_ns;
        match pending.get(costed) {
            Some(CostedEvent::Data(operation)) => operation.cost += spent.cost,
            Some(CostedEvent::Kernel(_)) => self.launching += spent,
            _ => {}
        }
    }

    /// Shares a cost among the data operations by their weights. Returns whether any of them had a weight.
    fn share_out(
        &self,
        cost: Cost,
        pending: &mut Pending,
        weight: impl Fn(&DataOp) -> u64,
    ) -> bool {
        let mut whole = 0u64;
        for &index in &self.operations {
            if let Some(costed) = pending.operation(index) {
                whole = whole.saturating_add(weight(&costed.operation));
            }
        }
        if whole == 0 {
            return false;
        }
        for &index in &self.operations {
            if let Some(costed) = pending.operation(index) {
                costed.cost += cost.share(weight(&costed.operation), whole);
            }
        }
        true
    }

    /// Charges the runtime's time to the kernel, or to the data operations of a construct that has none.
    fn charge_runtime(&mut self, kernel: Option<usize>, pending: &mut Pending) {
        if self.share_out(self.tail.cost, pending, staged_bytes) {
            self.breakdown.copies += self.tail.elapsed_ns;
        } else {
            self.runtime += self.tail;
        }
        self.breakdown.runtime = self.runtime.elapsed_ns;
        self.launching += self.runtime;
        match kernel.and_then(|index| pending.kernel(index)) {
            Some(kernel) => kernel.overhead = Some(self.launching),
            None => _ = self.share_out(self.launching.cost, pending, |_| 1),
        }
    }

    /// Takes the agent's time out of the costs of the operations, in proportion. No fix would save the program that.
    fn deduct_own_time(&self, pending: &mut Pending) {
        let own_ns = self
            .own_ns
            .saturating_mul(self.ranges.len() as u64 + self.submissions);
        let costs = self
            .operations
            .iter()
            .filter_map(|index| Some(pending.cost(*index)?.ns));
        let whole_ns = costs.fold(0, u64::saturating_add);
        for &index in &self.operations {
            if let Some(cost) = pending.cost(index) {
                cost.deduct(own_ns, whole_ns);
            }
        }
    }

    /// Gives a construct's call its breakdown. `first` is the index of the invocation's first costed event.
    pub fn close(&mut self, first: usize, pending: &mut Pending) {
        let Some(CostedEvent::Call(call)) = pending.get(first) else {
            return;
        };
        let is_target = call.phase == Phase::Target;
        let mut operations = self.operations.iter().copied();
        let kernel = operations.find(|&index| pending.kernel(index).is_some());
        let misses_kernel = is_target && kernel.is_none();
        if self.lacks_times || misses_kernel {
            self.breakdown.unknown += self.runtime.elapsed_ns + self.tail.elapsed_ns;
        } else {
            self.charge_runtime(kernel, pending);
            self.deduct_own_time(pending);
        }
        if let Some(CostedEvent::Call(call)) = pending.get(first) {
            call.breakdown = self.breakdown;
            call.lacks_kernel = misses_kernel && self.has_work;
        }
    }
}
