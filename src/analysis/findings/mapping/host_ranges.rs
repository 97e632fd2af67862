//! When each range of host memory last went to or came from each GPU, whatever sections it was a part of.

use super::recent::REMEMBERED;
use crate::model::DataOp;
use rangemap::{RangeMap, RangeSet};
use std::{collections::BTreeMap, ops::Range};

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Way {
    Sent,
    Returned,
}

#[derive(Default)]
pub struct HostRanges {
    /// By GPU and way, the number of the latest copy of each range.
    copies: BTreeMap<(u32, Way), RangeMap<u64, u64>>,
    copy_count: u64,
    /// The section that each range was last mapped as.
    sections: RangeMap<u64, Range<u64>>,
    /// What has been mapped as sections of different extents.
    uneven: RangeSet<u64>,
    has_forgotten: bool,
}

impl HostRanges {
    /// Returns the copy's number. Numbers rise from 1.
    pub(super) fn copy(&mut self, gpu: u32, way: Way, range: Range<u64>) -> u64 {
        self.copy_count += 1;
        let copies = self.copies.entry((gpu, way)).or_default();
        if copies.len() >= REMEMBERED {
            copies.clear();
            self.has_forgotten = true;
        }
        if !range.is_empty() {
            copies.insert(range, self.copy_count);
        }
        self.copy_count
    }

    pub(super) fn map(&mut self, allocation: &DataOp) {
        let section = allocation.host_range();
        if section.is_empty()
            || section.start == 0
            || self.sections.get(&section.start) == Some(&section)
        {
            return;
        }
        if self.sections.len().max(self.uneven.len()) >= REMEMBERED {
            self.sections.clear();
            self.uneven.clear();
            self.has_forgotten = true;
        }
        if self.sections.overlaps(&section) {
            self.uneven.insert(section.clone());
        }
        self.sections.insert(section.clone(), section);
    }

    /// Whether any of the range has gone that way for another GPU than this one, after the copy with this number.
    pub(super) fn has_crossed(&self, gpu: u32, way: Way, range: &Range<u64>, since: u64) -> bool {
        let mut others = self
            .copies
            .iter()
            .filter(|((other, its_way), _)| *other != gpu && *its_way == way);
        others.any(|(_, copies)| copies.overlapping(range).any(|(_, number)| *number > since))
    }

    pub fn was_sent(&self, gpu: u32, range: &Range<u64>) -> bool {
        self.has_gone(gpu, Way::Sent, range)
    }

    pub fn was_returned(&self, gpu: u32, range: &Range<u64>) -> bool {
        self.has_gone(gpu, Way::Returned, range)
    }

    fn has_gone(&self, gpu: u32, way: Way, range: &Range<u64>) -> bool {
        self.copies
            .get(&(gpu, way))
            .is_some_and(|copies| copies.overlaps(range))
    }

    /// Whether the range is known to have been mapped only as a whole. The runtime refuses to map a section that
    /// reaches beyond one that is on the GPU.
    pub fn is_mapped_evenly(&self, range: &Range<u64>) -> bool {
        !self.has_forgotten && !self.uneven.overlaps(range)
    }
}
