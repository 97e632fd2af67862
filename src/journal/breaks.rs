//! Where a journal's streams lack records. A range whose end is missing there is known to have lasted only until then.

use std::collections::BTreeMap;

/// For each stream, the time of its last record before each place where records are missing, in order.
#[derive(Default)]
pub struct Breaks(BTreeMap<usize, Vec<u64>>);

impl Breaks {
    pub fn add(&mut self, stream: usize, time: u64) {
        self.0.entry(stream).or_default().push(time);
    }

    /// The stream's first break at or after this time.
    pub fn first_from(&self, stream: usize, time: u64) -> Option<u64> {
        let times = self.0.get(&stream)?;
        let first = times.partition_point(|own| *own < time);
        times.get(first).copied()
    }
}
