//! Turns a GPU's ticks into host time, from the pairs that the agent measured.

use crate::journal::record::Clock;

/// Pairs are kept at most this far apart while the GPU works, and closer at the start of a run.
const SPACING_NS: u64 = 100_000_000;

/// A rate that is further than this from the usual one is an error. NTP slews the host's clock by at most half as much.
const MOST_DRIFT: f64 = 1e-3;

#[derive(Clone, Default)]
pub struct GpuClock {
    /// The measured pairs of a tick and a time, in order of ticks.
    pairs: Vec<Clock>,
    added: u64,
    /// The median of the pairs' rates. One bad measurement bends the runtime's rate until its next.
    usual_rate: f64,
}

fn is_near(value: f64, expected: f64) -> bool {
    (value - expected).abs() <= expected * MOST_DRIFT
}

impl GpuClock {
    pub fn add(&mut self, pair: Clock) {
        let is_sane = pair.ns_per_tick.is_finite() && pair.ns_per_tick > 0.0;
        if !is_sane
            || self
                .pairs
                .last()
                .is_some_and(|last| pair.tick <= last.tick || pair.time <= last.time)
        {
            return;
        }
        // The newest pair is always kept. The one before it goes if it adds little, so that long runs need few.
        if let [first, .., kept, newest] = self.pairs[..]
            && newest.time - kept.time < SPACING_NS.min((newest.time - first.time) / 8)
        {
            self.pairs.pop();
        }
        self.pairs.push(pair);
        self.added += 1;
        if self.added <= 64 || self.added.is_power_of_two() {
            let mut rates: Vec<_> = self.pairs.iter().map(|pair| pair.ns_per_tick).collect();
            self.usual_rate = *rates
                .select_nth_unstable_by(self.pairs.len() / 2, f64::total_cmp)
                .1;
        }
    }

    /// Bounds the pairs, for a reader that needs old ones only for the start of a long kernel.
    pub fn thin_out(&mut self) {
        if self.pairs.len() > 4096 {
            let mut keeps = (0..).map(|index| index >= 3072 || index % 2 == 0);
            self.pairs.retain(|_| keeps.next() == Some(true));
        }
    }

    /// The time of `tick`, and the runtime's long-run rate around that tick.
    fn convert(&self, tick: u64) -> Option<(u64, f64)> {
        let after = self.pairs.partition_point(|pair| pair.tick <= tick);
        let anchor = self.pairs.get(after.saturating_sub(1))?;
        let next = self.pairs.get(after).filter(|_| after > 0);
        let slope = next.map_or(anchor.ns_per_tick, |next| {
            (next.time - anchor.time) as f64 / (next.tick - anchor.tick) as f64
        });
        let ns = (tick.wrapping_sub(anchor.tick) as i64 as f64 * slope).round() as i64;
        let rate = next.unwrap_or(anchor).ns_per_tick;
        Some((
            anchor.time.checked_add_signed(ns)?,
            if is_near(rate, self.usual_rate) {
                rate
            } else {
                self.usual_rate
            },
        ))
    }

    /// A short operation's length comes from the long-run rate, since pairs that lie close together have their
    /// jitter in the slope between them. So does a long one's, if the runtime's conversion stepped while it ran.
    pub fn interval(&self, start_tick: u64, end_tick: u64) -> Option<(u64, u64)> {
        let (start, rate) = self.convert(start_tick)?;
        let length = (end_tick.checked_sub(start_tick)? as f64 * rate).round() as u64;
        if length >= SPACING_NS {
            let (end, _) = self.convert(end_tick)?;
            if is_near(end.saturating_sub(start) as f64, length as f64) {
                return Some((start, end));
            }
        }
        Some((start, start.checked_add(length)?))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn clock(pairs: impl IntoIterator<Item = (u64, u64)>) -> GpuClock {
        let mut clock = GpuClock::default();
        for (tick, time) in pairs {
            clock.add(Clock {
                tick,
                time,
                ns_per_tick: 10.0,
                node: 1,
                unused: 0,
            });
        }
        clock
    }

    #[test]
    fn one_pair_serves_before_and_after_it_and_none_gives_no_time() {
        assert_eq!(
            clock([(1000, 50_000)]).interval(900, 1100),
            Some((49_000, 51_000))
        );
        assert_eq!(clock([]).interval(900, 1100), None);
    }

    #[test]
    fn a_jump_between_pairs_moves_an_operation_but_does_not_stretch_it() {
        let jumped = clock([(0, 0), (100_000, 1_200_000)]);
        assert_eq!(jumped.interval(50_000, 51_000), Some((600_000, 610_000)));
    }

    #[test]
    fn a_step_during_a_long_operation_does_not_stretch_it() {
        let stepped = clock([(0, 0), (10_000_000, 102_700_000), (20_000_000, 202_700_000)]);
        assert_eq!(stepped.interval(0, 20_000_000), Some((0, 200_000_000)));
    }

    #[test]
    fn one_bent_rate_gives_way_to_the_usual_one() {
        let mut clock = GpuClock::default();
        for (step, ns_per_tick) in (1..).zip([10.0, 12.6, 10.0]) {
            clock.add(Clock {
                tick: step * 2_000_000,
                time: step * 20_000_000,
                ns_per_tick,
                node: 1,
                unused: 0,
            });
        }
        assert_eq!(
            clock.interval(3_000_000, 3_001_000),
            Some((30_000_000, 30_010_000))
        );
    }

    #[test]
    fn a_day_of_sweeps_keeps_ten_pairs_a_second() {
        let day = clock((0..86_400 * 50).map(|sweep| (sweep * 2_000_000, sweep * 20_000_000)));
        assert!(day.pairs.len() < 86_400 * 10 + 100, "{}", day.pairs.len());
        assert_eq!(
            day.interval(123_456_789_000, 123_456_789_500),
            Some((1_234_567_890_000, 1_234_567_895_000))
        );
    }
}
