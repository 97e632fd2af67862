//! Charges each instant of one visit to one of its steps.

use super::{clocks::Reading, *};
use std::collections::VecDeque;

/// Of those that hold at an instant, the first has it.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Doing {
    /// Neither this nor `Checking` is the construct's time.
    StartingUp,
    Kernel {
        gpu: u32,
    },
    Copying,
    Checking,
    Allocating,
    PreparingCopy,
    Queued,
    InRuntime,
}

/// A copy to the host of more than this is worth the time that the runtime takes to pass it on from a staging buffer.
const STAGED_BYTES: u64 = 16 << 10;

/// Steps in the order of their issue, each with its visit. An index counts from the start of the trace.
#[derive(Default)]
pub struct Queue {
    steps: VecDeque<(Option<usize>, Step)>,
    passed: usize,
}

impl Queue {
    pub fn len(&self) -> usize {
        self.steps.len()
    }

    pub fn next_index(&self) -> usize {
        self.passed + self.steps.len()
    }

    #[inline(always)]
    pub fn push(&mut self, visit: Option<usize>, step: Step) -> usize {
        self.steps.push_back((visit, step));
        self.next_index() - 1
    }

    pub fn first_visit(&self) -> Option<usize> {
        self.steps.front()?.0
    }

    #[inline]
    pub fn pass_first(&mut self, take: impl FnOnce(&mut Step)) {
        take(&mut self.steps[0].1);
        self.steps.pop_front();
        self.passed += 1;
    }

    #[inline]
    pub fn get(&mut self, index: usize) -> Option<&mut Step> {
        self.steps
            .get_mut(index.checked_sub(self.passed)?)
            .map(|(_, step)| step)
    }
}

/// Elapsed time, and what it cost.
#[derive(Clone, Copy, Default)]
struct Spent(u64, Cost);

impl Spent {
    fn add(&mut self, other: Self) {
        self.0 += other.0;
        self.1 += other.1;
    }
}

pub struct Visit {
    pub gpu: u32,
    pub thread: u32,
    pub work: Work,
    pub began: u64,
    pub trip_count: Option<u64>,
    /// Whether it moved data or submitted.
    pub has_work: bool,
    pub lacks_times: bool,
    /// Those that are still to be crossed.
    pub edges: usize,
    /// Its kernels and data operations.
    pub steps: Vec<usize>,
    pub ranges: Vec<u64>,
    is_blocking: bool,
    /// In order. Operations begin and end in nearly the order of their steps, so changes are near the ends.
    doing: VecDeque<(Doing, usize)>,
    last: Reading,
    breakdown: Breakdown,
    /// In the runtime, before and since the end of its latest GPU work.
    runtime: Spent,
    tail: Spent,
    /// Its kernel's wait in the queue.
    launching: Spent,
}

impl Visit {
    /// It takes over the memory of `spare`.
    #[inline]
    pub fn new(
        gpu: u32,
        thread: u32,
        work: Work,
        is_blocking: bool,
        last: Reading,
        spare: Option<Box<Self>>,
    ) -> Box<Self> {
        let (trip_count, has_work, lacks_times, edges, steps, ranges, doing) = Default::default();
        let ((breakdown, runtime, tail, launching), began) = (Default::default(), last.time);
        let new = Self {
            gpu,
            thread,
            work,
            began,
            trip_count,
            has_work,
            lacks_times,
            edges,
            steps,
            ranges,
            is_blocking,
            doing,
            last,
            breakdown,
            runtime,
            tail,
            launching,
        };
        let Some(mut visit) = spare else {
            return Box::new(new);
        };
        let Self {
            steps,
            ranges,
            doing,
            ..
        } = *visit;
        *visit = Self {
            steps,
            ranges,
            doing,
            ..new
        };
        visit.steps.clear();
        visit.ranges.clear();
        visit.doing.clear();
        visit
    }

    #[inline]
    pub fn change(
        &mut self,
        now: Reading,
        doing: Doing,
        step: usize,
        is_end: bool,
        queue: &mut Queue,
    ) {
        let before = std::mem::replace(&mut self.last, now);
        let ns = now.exposed - before.exposed;
        self.charge(
            Spent(
                now.time - before.time,
                Cost {
                    ns,
                    waited_ns: if self.is_blocking { ns } else { 0 },
                },
            ),
            queue,
        );
        self.edges -= 1;
        match (self.doing.binary_search(&(doing, step)), is_end) {
            (Err(0), false) => self.doing.push_front((doing, step)),
            (Err(at), false) => self.doing.insert(at, (doing, step)),
            (Ok(0), true) => _ = self.doing.pop_front(),
            (Ok(at), true) => _ = self.doing.remove(at),
            _ => {}
        }
        if is_end && matches!(doing, Doing::Kernel { .. } | Doing::Copying) {
            self.runtime.add(std::mem::take(&mut self.tail));
        }
    }

    fn charge(&mut self, spent: Spent, queue: &mut Queue) {
        let Some(&(doing, step)) = self.doing.front() else {
            return;
        };
        let breakdown = &mut self.breakdown;
        *match doing {
            Doing::Kernel { .. } => return breakdown.kernel += spent.0,
            Doing::InRuntime => return self.tail.add(spent),
            Doing::StartingUp | Doing::Checking => return,
            Doing::Copying | Doing::PreparingCopy => &mut breakdown.copies,
            Doing::Allocating => &mut breakdown.allocation,
            Doing::Queued => &mut breakdown.queue,
        } += spent.0;
        match queue.get(step) {
            Some(Step::Data(data)) => data.cost += spent.1,
            Some(Step::Kernel(_)) => self.launching.add(spent),
            _ => {}
        }
    }

    /// Shares a cost among the data operations by their weights. Returns whether any had one.
    fn spread(&self, cost: Cost, queue: &mut Queue, weight: impl Fn(&DataOp) -> u64) -> bool {
        let weight_of = |step: Option<&mut Step>| {
            if let Some(Step::Data(data)) = step {
                weight(&data.operation)
            } else {
                0
            }
        };
        let whole = self.steps.iter().fold(0u64, |sum, step| {
            sum.saturating_add(weight_of(queue.get(*step)))
        });
        for step in &self.steps {
            if let Some(Step::Data(data)) = queue.get(*step) {
                data.cost += cost.share(weight(&data.operation), whole);
            }
        }
        whole > 0
    }

    /// `first` is its first step.
    pub fn close(&mut self, first: usize, queue: &mut Queue) {
        let Some(Step::Call(CallStep { phase, .. })) = queue.get(first) else {
            return;
        };
        let is_target = *phase == Phase::Target;
        let kernel = self
            .steps
            .iter()
            .copied()
            .find(|step| matches!(queue.get(*step), Some(Step::Kernel(_))));
        let staged = |copy: &DataOp| {
            if copy.operation == DataOperation::FromDevice && copy.bytes > STAGED_BYTES {
                copy.bytes
            } else {
                0
            }
        };
        if self.lacks_times || (is_target && kernel.is_none()) {
            self.breakdown.unknown = self.runtime.0 + self.tail.0;
        } else {
            if self.spread(self.tail.1, queue, staged) {
                self.breakdown.copies += self.tail.0;
            } else {
                self.runtime.add(self.tail);
            }
            self.breakdown.runtime = self.runtime.0;
            self.launching.add(self.runtime);
            match kernel.and_then(|kernel| queue.get(kernel)) {
                Some(Step::Kernel(kernel)) => {
                    kernel.overhead = Some((self.launching.0, self.launching.1))
                }
                // A construct that only moves data goes with its operations.
                _ => _ = self.spread(self.launching.1, queue, |_| 1),
            }
        }
        if let Some(Step::Call(call)) = queue.get(first) {
            (call.breakdown, call.lacks_kernel) = (
                self.breakdown,
                is_target && self.has_work && kernel.is_none(),
            );
        }
    }
}
