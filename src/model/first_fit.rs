//! Finds the first row that is free at a time, without looking at each. Ranges that never end make a row each.

/// A binary tree in which node `n` has the least end of nodes `2n` and `2n + 1`. The leaves are the rows' ends.
#[derive(Default)]
pub struct FirstFit(Vec<u64>);

impl FirstFit {
    fn leaf_count(&self) -> usize {
        self.0.len() / 2
    }

    /// The first row whose end is not after `start`. That may be the first that has not been used yet.
    pub fn first_free(&self, start: u64) -> usize {
        if self.0.get(1).is_none_or(|least| *least > start) {
            return self.leaf_count();
        }
        let mut node = 1;
        while node < self.leaf_count() {
            node = 2 * node + usize::from(self.0[2 * node] > start);
        }
        node - self.leaf_count()
    }

    /// `row` is one that [`Self::first_free`] has returned.
    pub fn set_end(&mut self, row: usize, end: u64) {
        if row == self.leaf_count() {
            self.double();
        }
        let mut node = self.leaf_count() + row;
        self.0[node] = end;
        while node > 1 {
            node /= 2;
            self.update(node);
        }
    }

    fn update(&mut self, node: usize) {
        self.0[node] = self.0[2 * node].min(self.0[2 * node + 1]);
    }

    fn double(&mut self) {
        let ends = self.0.split_off(self.leaf_count());
        let leaf_count = (2 * ends.len()).max(1);
        self.0 = vec![0; 2 * leaf_count];
        self.0[leaf_count..][..ends.len()].copy_from_slice(&ends);
        for node in (1..leaf_count).rev() {
            self.update(node);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::FirstFit;
    use proptest::{collection::vec, prelude::*};

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn it_finds_the_row_that_a_search_of_all_rows_would(slices in vec((0..60u64, 0..40u64), 0..80)) {
            let mut tree = FirstFit::default();
            let mut ends = Vec::new();
            for (start, length) in slices {
                let row = ends.iter().position(|end| *end <= start).unwrap_or(ends.len());
                prop_assert_eq!(tree.first_free(start), row);
                ends.resize(ends.len().max(row + 1), 0);
                ends[row] = start + length;
                tree.set_end(row, start + length);
            }
        }
    }
}
