//! Turns a GPU's ticks into host time, from the pairs that the agent measured.

use crate::journal::record::Clock;

/// Pairs are kept at most this far apart while the GPU works, and closer at the start of a run.
const SPACING_NS: u64 = 100_000_000;

#[derive(Clone, Default)]
pub struct GpuClock {
    /// In order of ticks.
    pairs: Vec<Clock>,
}

impl GpuClock {
    pub fn add(&mut self, pair: Clock) {
        let is_sane = pair.ns_per_tick.is_finite() && pair.ns_per_tick > 0.0;
        if !is_sane || self.pairs.last().is_some_and(|last| pair.tick <= last.tick || pair.time <= last.time) {
            return;
        }
        // The newest pair is always kept. The one before it goes if it adds little, so that long runs need few.
        if let [first, .., kept, newest] = self.pairs[..]
            && newest.time - kept.time < SPACING_NS.min((newest.time - first.time) / 8)
        {
            self.pairs.pop();
        }
        self.pairs.push(pair);
    }

    /// Bounds the pairs, for a reader that needs old ones only for the start of a long kernel.
    pub fn thin_out(&mut self) {
        if self.pairs.len() > 4096 {
            let mut keeps = (0..).map(|index| index >= 3072 || index % 2 == 0);
            self.pairs.retain(|_| keeps.next() == Some(true));
        }
    }

    /// The time of `tick`, and the runtime's long-run rate near it.
    fn convert(&self, tick: u64) -> Option<(u64, f64)> {
        let after = self.pairs.partition_point(|pair| pair.tick <= tick);
        let anchor = self.pairs.get(after.saturating_sub(1))?;
        let next = self.pairs.get(after).filter(|_| after > 0);
        let slope =
            next.map_or(anchor.ns_per_tick, |next| (next.time - anchor.time) as f64 / (next.tick - anchor.tick) as f64);
        let ns = (tick.wrapping_sub(anchor.tick) as i64 as f64 * slope).round() as i64;
        Some((anchor.time.checked_add_signed(ns)?, next.unwrap_or(anchor).ns_per_tick))
    }

    /// A short operation's length comes from the long-run rate, since pairs that lie close together have their
    /// jitter in the slope between them.
    pub fn interval(&self, start_tick: u64, end_tick: u64) -> Option<(u64, u64)> {
        let (start, rate) = self.convert(start_tick)?;
        let length = (end_tick.checked_sub(start_tick)? as f64 * rate).round() as u64;
        Some((
            start,
            if length < SPACING_NS { start.checked_add(length)? } else { self.convert(end_tick)?.0.max(start) },
        ))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn clock(pairs: impl IntoIterator<Item = (u64, u64)>) -> GpuClock {
        let mut clock = GpuClock::default();
        pairs
            .into_iter()
            .for_each(|(tick, time)| clock.add(Clock { tick, time, ns_per_tick: 10.0, node: 1, unused: 0 }));
        clock
    }

    #[test]
    fn one_pair_serves_before_and_after_it_and_none_gives_no_time() {
        assert_eq!(clock([(1000, 50_000)]).interval(900, 1100), Some((49_000, 51_000)));
        assert_eq!(clock([]).interval(900, 1100), None);
    }

    #[test]
    fn a_jump_between_pairs_moves_an_operation_but_does_not_stretch_it() {
        let jumped = clock([(0, 0), (100_000, 1_200_000)]);
        assert_eq!(jumped.interval(50_000, 51_000), Some((600_000, 610_000)));
    }

    #[test]
    fn a_day_of_sweeps_keeps_ten_pairs_a_second() {
        let day = clock((0..86_400 * 50).map(|sweep| (sweep * 2_000_000, sweep * 20_000_000)));
        assert!(day.pairs.len() < 86_400 * 10 + 100, "{}", day.pairs.len());
        assert_eq!(day.interval(123_456_789_000, 123_456_789_500), Some((1_234_567_890_000, 1_234_567_895_000)));
    }
}
