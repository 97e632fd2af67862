//! The costed events whose invocations have not ended, in the order in which they were issued.

use super::costed::{Cost, CostedEvent, CostedKernel, CostedOperation};
use std::collections::VecDeque;

struct Entry {
    invocation: Option<usize>,
    costed: CostedEvent,
}

/// An index counts from the start of the trace, so it stays valid as earlier events leave.
#[derive(Default)]
pub struct Pending {
    entries: VecDeque<Entry>,
    passed: usize,
}

impl Pending {
    pub fn len(&self) -> usize {
        self.entries.len()
    }

    pub fn next_index(&self) -> usize {
        self.passed + self.entries.len()
    }

    /// Returns the event's index.
    #[inline(always)]
    pub fn push(&mut self, invocation: Option<usize>, costed: CostedEvent) -> usize {
        self.entries.push_back(Entry { invocation, costed });
        self.next_index() - 1
    }

    pub fn first_invocation(&self) -> Option<usize> {
        self.entries.front()?.invocation
    }

    #[inline]
    pub fn pass_first(&mut self, take: impl FnOnce(&mut CostedEvent)) {
        take(&mut self.entries[0].costed);
        self.entries.pop_front();
        self.passed += 1;
    }

    /// `None` if the event has been passed on.
    #[inline]
    pub fn get(&mut self, index: usize) -> Option<&mut CostedEvent> {
        let entry = self.entries.get_mut(index.checked_sub(self.passed)?)?;
        Some(&mut entry.costed)
    }

    #[inline]
    pub fn cost(&mut self, index: usize) -> Option<&mut Cost> {
        match self.get(index)? {
            CostedEvent::Data(operation) => Some(&mut operation.cost),
            CostedEvent::Kernel(kernel) => Some(&mut kernel.overhead.as_mut()?.cost),
            _ => None,
        }
    }

    #[inline]
    pub fn kernel(&mut self, index: usize) -> Option<&mut CostedKernel> {
        match self.get(index)? {
            CostedEvent::Kernel(kernel) => Some(kernel),
            _ => None,
        }
    }

    #[inline]
    pub fn operation(&mut self, index: usize) -> Option<&mut CostedOperation> {
        match self.get(index)? {
            CostedEvent::Data(operation) => Some(operation),
            _ => None,
        }
    }
}
