//! The edges that are still to be crossed, the earliest first.

use std::{cmp::Reverse, collections::BinaryHeap};

/// What an instant of an invocation is charged to. Where several apply, the earliest variant wins.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Stage {
    /// Neither this nor `Checking` is the construct's time.
    StartingUp,
    Kernel {
        gpu: u32,
    },
    Copying,
    /// A kernel has been submitted, and neither it nor its construct was seen to finish.
    UnfinishedKernel,
    /// A kernel has been submitted, and has no times. Whatever the thread seems to do, it may be waiting for that.
    UntimedKernel,
    Checking,
    Allocating,
    PreparingCopy,
    Queued,
    InRuntime,
}

/// An invocation is in a stage, for one of its costed events.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Span {
    pub invocation: usize,
    pub stage: Stage,
    pub costed: usize,
}

/// The start or the end of a span.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Edge {
    pub time: u64,
    pub is_end: bool,
    pub span: Span,
}

/// A blocking construct has fewer edges than this at a time, and sorting so few costs half of what a heap does.
const FEW: usize = 24;

#[derive(Default)]
pub struct Edges {
    /// Sorted, with the latest edge first.
    few: Vec<Edge>,
    others: BinaryHeap<Reverse<Edge>>,
}

impl Edges {
    #[inline(always)]
    pub fn push(&mut self, edge: Edge) {
        if self.few.len() == FEW {
            return self.others.push(Reverse(edge));
        }
        let last_later = self.few.iter().rposition(|known| *known >= edge);
        let place = last_later.map_or(0, |index| index + 1);
        self.few.insert(place, edge);
    }

    #[inline(always)]
    pub fn pop_if(&mut self, is_due: impl Fn(&Edge) -> bool) -> Option<Edge> {
        match self.others.peek() {
            Some(Reverse(other)) if self.few.last().is_none_or(|edge| other < edge) => {
                is_due(other)
                    .then(|| self.others.pop())?
                    .map(|Reverse(edge)| edge)
            }
            _ => self.few.pop_if(|edge| is_due(edge)),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn more_than_a_few_come_out_in_order() {
        let edge = |step| Edge {
            time: step as u64 * 37 % 29,
            is_end: step % 3 == 0,
            span: Span {
                invocation: 0,
                stage: Stage::Queued,
                costed: step,
            },
        };
        let mut edges = Edges::default();
        let mut expected: Vec<_> = (0..4 * FEW).map(edge).collect();
        for edge in expected.iter() {
            edges.push(*edge);
        }
        expected.sort();
        expected.retain(|edge| edge.time < 20);
        assert!(std::iter::from_fn(|| edges.pop_if(|edge| edge.time < 20)).eq(expected));
    }
}
