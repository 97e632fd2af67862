//! The chain of calls that led to a site.

use super::unwind::StackFrame;
use crate::agent::address_map::combine;

pub const MOST_CALLERS: usize = 8;

/// Return addresses, from the nearest caller outwards, and then zeros.
#[derive(Clone, Copy, Default)]
pub struct CallPath([u64; MOST_CALLERS]);

impl CallPath {
    /// The path ends at the first frame of a runtime, so that all threads of a parallel region have the same path.
    #[inline]
    pub fn of(frames: impl Iterator<Item = StackFrame>) -> Self {
        let mut path = Self::default();
        let callers = frames.take_while(|frame| !frame.owner.is_plumbing());
        for (address, caller) in path.0.iter_mut().zip(callers) {
            *address = caller.return_address();
        }
        path
    }

    #[inline]
    pub fn addresses(&self) -> &[u64] {
        let first_zero = self.0.iter().position(|address| *address == 0);
        &self.0[..first_zero.unwrap_or(MOST_CALLERS)]
    }

    #[inline]
    pub fn hash(&self) -> u64 {
        combine(self.addresses())
    }
}
