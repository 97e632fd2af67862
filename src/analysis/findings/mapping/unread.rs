//! The copies to one buffer that nothing has read yet, byte by byte.

use rangemap::RangeMap;
use std::{collections::BTreeMap, ops::Range};

struct Unread<Sent> {
    copy: Sent,
    /// How many of its bytes no later copy has overwritten.
    bytes_left: u64,
}

pub struct UnreadCopies<Sent> {
    /// The number of the copy that wrote each range last. That copy may have been taken out of `copies` since.
    writers: RangeMap<u64, u64>,
    copies: BTreeMap<u64, Unread<Sent>>,
    next_number: u64,
}

impl<Sent> Default for UnreadCopies<Sent> {
    fn default() -> Self {
        Self {
            writers: RangeMap::new(),
            copies: BTreeMap::new(),
            next_number: 0,
        }
    }
}

impl<Sent> UnreadCopies<Sent> {
    pub fn range_count(&self) -> usize {
        self.writers.len()
    }

    /// `overwritten` is given each earlier copy of which no byte is left. The range is not empty.
    pub fn write(&mut self, range: Range<u64>, copy: Sent, mut overwritten: impl FnMut(Sent)) {
        for (written, number) in self.writers.overlapping(&range) {
            let Some(earlier) = self.copies.get_mut(number) else {
                continue;
            };
            earlier.bytes_left -= written.end.min(range.end) - written.start.max(range.start);
            if earlier.bytes_left == 0
                && let Some(earlier) = self.copies.remove(number)
            {
                overwritten(earlier.copy);
            }
        }
        self.copies.insert(
            self.next_number,
            Unread {
                copy,
                bytes_left: range.end - range.start,
            },
        );
        self.writers.insert(range, self.next_number);
        self.next_number += 1;
    }

    /// Takes out each copy that has a byte left in the range.
    pub fn read(&mut self, range: Range<u64>) -> impl Iterator<Item = Sent> {
        let copies = &mut self.copies;
        self.writers
            .overlapping(range)
            .filter_map(|(_, number)| Some(copies.remove(number)?.copy))
    }

    pub fn take_all(&mut self) -> impl Iterator<Item = Sent> + use<Sent> {
        std::mem::take(self)
            .copies
            .into_values()
            .map(|unread| unread.copy)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::{collection::vec, prelude::*};
    use std::collections::BTreeSet;

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn it_agrees_with_an_array_of_each_bytes_writer(steps in vec((any::<bool>(), 0..12usize, 1..8usize), 0..24)) {
            let mut unread = UnreadCopies::default();
            let mut writers = [None; 20];
            let mut expected_read = BTreeSet::new();
            let mut found_read = BTreeSet::new();
            let mut overwritten = BTreeSet::new();
            for (step, &(is_write, start, bytes)) in steps.iter().enumerate() {
                let range = start as u64..(start + bytes) as u64;
                if is_write {
                    writers[start..start + bytes].fill(Some(step));
                    unread.write(range, step, |copy| assert!(overwritten.insert(copy)));
                } else {
                    expected_read.extend(writers[start..start + bytes].iter().flatten());
                    found_read.extend(unread.read(range));
                }
            }
            let is_gone = |step: &usize| steps[*step].0 && !expected_read.contains(step) && !writers.contains(&Some(*step));
            prop_assert_eq!(overwritten, (0..steps.len()).filter(is_gone).collect());
            prop_assert_eq!(found_read, expected_read);
        }
    }
}
