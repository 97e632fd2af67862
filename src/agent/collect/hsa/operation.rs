//! A kernel, a copy or a barrier that has been given to a device, and the record of its times.

use super::devices::Device;
use crate::{
    agent::core::thread::Thread,
    journal::record::{self, clock},
    sys::os,
};

#[derive(Clone, Copy)]
pub struct GpuOperation {
    /// Zero for a packet that is not journalled.
    pub id: u64,
    pub is_copy: bool,
    /// The device whose clock stamps the operation.
    pub device: &'static Device,
    pub submitted: u64,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Stamps {
    pub start: u64,
    pub end: u64,
}

impl Stamps {
    pub fn map(self, convert: impl Fn(u64) -> u64) -> Self {
        Self {
            start: convert(self.start),
            end: convert(self.end),
        }
    }

    /// Whether these are the stamps of an operation since `before`. Stamps that did not both change are an earlier
    /// operation's, and hardware also writes zeros and reversed pairs.
    #[inline]
    pub fn are_fresh(self, before: Self) -> bool {
        self.start != before.start
            && self.end != before.end
            && self.start != 0
            && self.start <= self.end
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum Times {
    Untimed,
    /// On the clock of the GPU with this node.
    Ticks {
        stamps: Stamps,
        node: u32,
    },
    Host(Stamps),
}

/// Journals all that will be known of an operation's times. `seen` is when the host saw that it had finished.
pub fn journal_times(thread: &mut Thread, id: u64, times: Times, seen: u64) {
    let (stamps, clock) = match times {
        Times::Untimed => (Stamps::default(), clock::UNTIMED),
        Times::Ticks { stamps, node } => (stamps, node),
        Times::Host(stamps) => (stamps, clock::HOST),
    };
    thread.write(&record::Done {
        time: seen,
        id,
        start: stamps.start,
        end: stamps.end,
        clock,
        unused: 0,
    });
}

/// Journals that an operation will have no times, unless its id is zero.
pub fn journal_untimed(thread: &mut Thread, id: u64) {
    if id != 0 {
        journal_times(thread, id, Times::Untimed, os::now());
    }
}

#[cfg(test)]
mod tests {
    use super::Stamps;

    #[test]
    fn only_new_ordered_stamps_are_an_operations_own() {
        let before = Stamps {
            start: 100,
            end: 110,
        };
        assert!(
            Stamps {
                start: 200,
                end: 210
            }
            .are_fresh(before)
        );
        for [start, end] in [
            [100, 110],
            [100, 210],
            [200, 110],
            [0, 210],
            [200, 0],
            [0, 0],
            [210, 200],
        ] {
            assert!(!Stamps { start, end }.are_fresh(before), "{start} to {end}");
        }
    }
}
