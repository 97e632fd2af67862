//! The sites of a thread's latest calls, so that a loop need not walk its stack for each.
//!
//! Where each frame has a fixed size, a walk from one instruction and stack pointer depends only on the return addresses
//! that it reads. So if those are still in their places, the site is the same.

use super::{call_path::MOST_CALLERS, unwind::StackFrame};
use crate::sys::hashing;

const PLACE_BITS: u32 = 6;

/// All that tells one call from another, but for its callers.
#[derive(Clone, Copy, Default, PartialEq)]
pub struct CallKey {
    pub instruction: u64,
    pub stack_pointer: u64,
    pub location: u64,
    pub region: u64,
    /// The construct, and above it the name of the Kokkos kernel.
    pub kind: u64,
    /// The unwinder's count of changes of libraries.
    pub generation: u64,
}

#[derive(Clone, Copy, Default)]
struct StackWord {
    address: u64,
    value: u64,
}

/// What a walk has read, as far as it has come.
#[derive(Clone, Copy, Default)]
pub struct Trail {
    return_addresses: [StackWord; MOST_CALLERS],
    count: usize,
    /// The stack pointer of the next frame. `None` behind a frame that has no fixed size.
    next_stack_pointer: Option<u64>,
    /// Whether the walk has gone on from a frame with no fixed size, or may have tried to.
    is_lost: bool,
}

impl Trail {
    pub fn starting_at(frame: &StackFrame, stack_pointer: u64) -> Self {
        let next_stack_pointer = frame.bytes.map(|bytes| stack_pointer + u64::from(bytes));
        Self {
            next_stack_pointer,
            is_lost: next_stack_pointer.is_none(),
            ..Self::default()
        }
    }

    /// Adds the caller of the last frame.
    #[inline]
    pub fn add(&mut self, frame: &StackFrame) {
        let Some((stack_pointer, word)) = self
            .next_stack_pointer
            .zip(self.return_addresses.get_mut(self.count))
        else {
            self.is_lost = true;
            return;
        };
        *word = StackWord {
            address: stack_pointer - size_of::<u64>() as u64,
            value: frame.return_address(),
        };
        self.count += 1;
        self.next_stack_pointer = frame.bytes.map(|bytes| stack_pointer + u64::from(bytes));
        let is_last = frame.owner.is_plumbing() || self.count == MOST_CALLERS;
        self.is_lost |= self.next_stack_pointer.is_none() && !is_last;
    }
}

#[derive(Clone, Copy, Default)]
struct RecentCall {
    key: CallKey,
    trail: Trail,
    site: u32,
}

/// Empty until the thread's first call.
#[derive(Default)]
pub struct RecentCalls(Vec<RecentCall>);

#[inline(always)]
fn place_of(key: &CallKey) -> usize {
    hashing::place_of(key.instruction ^ key.stack_pointer, PLACE_BITS)
}

impl RecentCalls {
    /// # Safety
    /// The calls that were added are the calling thread's, and their trails lie in its stack.
    #[inline(always)]
    pub unsafe fn site_of(&self, key: &CallKey) -> Option<u32> {
        let call = self.0.get(place_of(key)).filter(|call| call.key == *key)?;
        for word in &call.trail.return_addresses[..call.trail.count] {
            // SAFETY: a walk from this stack pointer has read the word, and a stack stays mapped.
            if unsafe { (word.address as *const u64).read_unaligned() } != word.value {
                return None;
            }
        }
        Some(call.site)
    }

    pub fn add(&mut self, key: CallKey, trail: Trail, site: u32) {
        if !trail.is_lost {
            self.0.resize(1 << PLACE_BITS, RecentCall::default());
            self.0[place_of(&key)] = RecentCall { key, trail, site };
        }
    }
}
