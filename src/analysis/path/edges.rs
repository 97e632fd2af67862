//! The edges that are still to be crossed, the earliest first.

use super::Edge;
use std::{cmp::Reverse, collections::BinaryHeap};

/// A blocking construct has fewer at a time, and sorting those costs half of what a heap does.
const FEW: usize = 24;

#[derive(Default)]
pub struct Edges {
    /// The latest first.
    few: Vec<Edge>,
    others: BinaryHeap<Reverse<Edge>>,
}

impl Edges {
    #[inline]
    pub fn push(&mut self, edge: Edge) {
        if self.few.len() == FEW {
            return self.others.push(Reverse(edge));
        }
        self.few.push(edge);
        let mut at = self.few.len() - 1;
        while at > 0 && self.few[at - 1].time <= edge.time && self.few[at - 1] < edge {
            self.few[at] = self.few[at - 1];
            at -= 1;
        }
        self.few[at] = edge;
    }

    #[inline]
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
    use super::{super::visit::Doing, *};

    #[test]
    fn more_than_a_few_come_out_in_order() {
        let edge = |step| Edge {
            time: step as u64 * 37 % 29,
            is_end: step % 3 == 0,
            visit: 0,
            doing: Doing::Queued,
            step,
        };
        let (mut edges, mut expected) = (Edges::default(), Vec::from_iter((0..4 * FEW).map(edge)));
        expected.iter().for_each(|edge| edges.push(*edge));
        expected.sort();
        expected.retain(|edge| edge.time < 20);
        assert!(std::iter::from_fn(|| edges.pop_if(|edge| edge.time < 20)).eq(expected));
    }
}
