//! Moves through time, edge by edge, and keeps the invocations that are open.

use super::{
    clocks::Clocks,
    costed::CostedEvent,
    edges::{Edge, Edges, Span, Stage},
    idle::{Stretches, Work},
    invocation::Invocation,
    pending::Pending,
};
use crate::model::{Event, SmallMap, Timing};

/// Costed events wait for their invocation's end. Behind a very long one, they go on with their costs so far.
const MOST_PENDING: usize = 1 << 15;

/// What the events inside an open range belong to.
#[derive(Clone, Copy)]
pub struct Parent {
    pub invocation: usize,
    /// If the range is a data operation, the index of its costed event.
    pub operation: Option<usize>,
}

#[derive(Default)]
pub struct Sweep {
    pub pending: Pending,
    pub stretches: Stretches,
    clocks: Clocks,
    edges: Edges,
    /// An invocation is known by the index of its first costed event.
    invocations: SmallMap<usize, Box<Invocation>>,
    /// An invocation that has ended, whose memory the next one takes over.
    spare: Option<Box<Invocation>>,
    /// By the id of the range.
    parents: SmallMap<u64, Parent>,
}

impl Sweep {
    #[cfg(test)]
    pub fn is_empty(&self) -> bool {
        self.invocations.is_empty() && self.parents.is_empty()
    }

    #[inline]
    pub fn invocation(&mut self, invocation: usize) -> &mut Invocation {
        self.invocations
            .get_mut(&invocation)
            .expect("an invocation is open while it has edges or owns ranges")
    }

    #[inline]
    pub fn parent_of(&self, event: &Event) -> Option<Parent> {
        self.parents.get(&event.parent?).copied()
    }

    /// Makes the events inside `range` belong to the invocation.
    #[inline]
    pub fn adopt(&mut self, range: &Event, invocation: usize, operation: Option<usize>) {
        self.parents.insert(
            range.id,
            Parent {
                invocation,
                operation,
            },
        );
        self.invocation(invocation).ranges.push(range.id);
    }

    /// Opens an invocation. The caller adds its first costed event next.
    pub fn open(&mut self, event: &Event, gpu: u32, work: Work, is_blocking: bool) -> usize {
        let was_idle = self.clocks.enter(gpu);
        if was_idle && let Some(idle) = self.stretches.end(gpu, event.time, work) {
            self.pending.push(None, CostedEvent::Idle(idle));
        }
        let index = self.pending.next_index();
        let invocation =
            Invocation::new(gpu, event.thread, work, is_blocking, self.clocks.read(gpu));
        self.invocations
            .insert(index, invocation.boxed_in(self.spare.take()));
        index
    }

    /// Begins a span on the host, at the time of the current event.
    #[inline(always)]
    pub fn begin(&mut self, span: Span, now: u64, end: u64) {
        self.edges.push(Edge {
            time: end.max(now),
            is_end: true,
            span,
        });
        self.invocation(span.invocation).edges += 2;
        self.cross(Edge {
            time: now,
            is_end: false,
            span,
        });
    }

    /// Adds the span of an event's GPU work, and its wait in the queue before that.
    pub fn submit(&mut self, span: Span, event: &Event) {
        let queued = Span {
            stage: Stage::Queued,
            ..span
        };
        self.invocation(span.invocation).submissions += 1;
        let Some((start, end)) = event.interval() else {
            return self.submit_without_times(span, event);
        };
        self.begin(queued, event.time, start);
        self.invocation(span.invocation).edges += 2;
        self.edges.push(Edge {
            time: start,
            is_end: false,
            span,
        });
        self.edges.push(Edge {
            time: end,
            is_end: true,
            span,
        });
    }

    /// A construct may be waiting for such a kernel until it ends, so none of that time is a later operation's.
    #[cold]
    fn submit_without_times(&mut self, span: Span, event: &Event) {
        let invocation = self.invocation(span.invocation);
        invocation.lacks_times = true;
        let is_kernel = matches!(span.stage, Stage::Kernel { .. });
        let Some(wait) = invocation.wait.filter(|_| is_kernel) else {
            let stage = Stage::Queued;
            return self.begin(Span { stage, ..span }, event.time, event.time);
        };
        let stage = if event.timing() == Some(Timing::Unfinished) && !wait.has_ended {
            Stage::UnfinishedKernel
        } else {
            Stage::UntimedKernel
        };
        self.begin(Span { stage, ..span }, event.time, wait.until);
    }

    /// Crosses the edges before `time`. No later event adds an edge before its own time.
    #[inline(always)]
    pub fn advance(&mut self, time: u64) {
        while let Some(edge) = self.edges.pop_if(|edge| edge.time < time) {
            self.cross(edge);
        }
        self.clocks.advance(time);
    }

    #[cold]
    pub fn finish(&mut self) {
        while let Some(edge) = self.edges.pop_if(|_| true) {
            self.cross(edge);
        }
    }

    #[inline]
    pub fn take_costed(&mut self, mut take: impl FnMut(&mut CostedEvent)) {
        while self.pending.len() > 0 {
            let first = self.pending.first_invocation();
            let is_open =
                first.is_some_and(|invocation| self.invocations.contains_key(&invocation));
            if is_open && self.pending.len() <= MOST_PENDING {
                break;
            }
            self.pending.pass_first(&mut take);
        }
    }

    #[inline(always)]
    fn cross(&mut self, edge: Edge) {
        self.clocks.advance(edge.time);
        let Some(invocation) = self.invocations.get_mut(&edge.span.invocation) else {
            return;
        };
        invocation.cross(self.clocks.read(invocation.gpu), edge, &mut self.pending);
        if let Stage::Kernel { gpu } = edge.span.stage {
            let kernel = self.pending.kernel(edge.span.costed);
            if edge.is_end {
                self.clocks.end_kernel(gpu, kernel);
            } else {
                self.clocks.start_kernel(gpu, kernel);
            }
        }
        if invocation.edges == 0 {
            self.close(edge.span.invocation, edge.time);
        }
    }

    #[inline(never)]
    fn close(&mut self, index: usize, time: u64) {
        let Some(mut invocation) = self.invocations.remove(&index) else {
            return;
        };
        for range in &invocation.ranges {
            self.parents.remove(range);
        }
        let Invocation {
            gpu,
            thread,
            work,
            began,
            ..
        } = *invocation;
        self.stretches.other_gpus_work(gpu, thread, began..time);
        let is_idle = self.clocks.leave(gpu);
        if is_idle {
            self.stretches.begin(gpu, thread, time, work);
        }
        invocation.close(index, &mut self.pending);
        self.spare = Some(invocation);
    }
}
