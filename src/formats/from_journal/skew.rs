//! Finds GPU times that cannot be, and moves them without changing their length.
//!
//! An operation cannot start before it was submitted or its input arrived, nor end after it was seen to have ended.
//! Skew belongs to a GPU's clock, so a batch of neighbours moves as one where that satisfies them all. That keeps
//! their order and their gaps.

use crate::model::{
    AgentId, Catalogue, Detail, Direction, Event, HostRange, Origin, RangeKind, Timing,
};
use rustc_hash::FxHashMap;
use std::iter;

const BATCH_EVENTS: usize = 4096;
const BATCH_NS: u64 = 20_000_000;
/// Converting two ticks of one clock can put them this far out of order.
const ROUNDING_NS: u64 = 250;

/// All of an event but its detail.
#[derive(Clone, Copy)]
pub struct Heading {
    pub time: u64,
    pub thread: u32,
    pub id: u64,
    pub parent: Option<u64>,
    pub origin: Origin,
    /// For GPU work, when the host saw that it had ended.
    pub seen: Option<u64>,
}

#[derive(Default)]
pub struct Batch {
    events: Vec<Event>,
    /// [`Heading::seen`] of each event.
    seen_times: Vec<Option<u64>>,
    /// For each thread, when the copies to a device that its current construct has made so far end.
    inputs: FxHashMap<u32, u64>,
}

/// The GPU whose clock stamped an operation, and its times.
fn stamped<'a>(catalogue: &Catalogue, detail: &'a mut Detail) -> Option<(AgentId, &'a mut Timing)> {
    match detail {
        Detail::Launch(launch) => Some((launch.agent, &mut launch.timing)),
        Detail::Transfer(transfer) => Some((transfer.copier(catalogue), &mut transfer.timing)),
        _ => None,
    }
}

fn difference(a: u64, b: u64) -> i64 {
    (i128::from(a) - i128::from(b)).clamp(i64::MIN.into(), i64::MAX.into()) as i64
}

impl Batch {
    /// Whether the last event must start a new batch. Age does not part a construct's operations, since the last of
    /// them bounds the skew of all.
    #[inline]
    pub fn is_overfull(&self) -> bool {
        let [first, .., last] = &self.events[..] else {
            return false;
        };
        let is_old = last.time.saturating_sub(first.time) > BATCH_NS;
        let may_part = || {
            matches!(last.range_kind(), Some(RangeKind::Construct(_)))
                || !matches!(last.origin, Origin::Site(_))
        };
        self.events.len() > BATCH_EVENTS || (is_old && may_part())
    }

    /// Unlike `Vec::push`, this makes the event in its place. Moving events would be a fifth of the cost of reading.
    #[inline(always)]
    pub fn push(&mut self, heading: Heading, detail: impl FnOnce() -> Detail) {
        self.events.extend(iter::once_with(
            #[inline(always)]
            || Event {
                time: heading.time,
                thread: heading.thread,
                id: heading.id,
                parent: heading.parent,
                origin: heading.origin,
                detail: detail(),
            },
        ));
        self.seen_times.push(heading.seen);
    }

    /// Corrects the events, and puts them in the place of what `done` has. With `keeps_last`, the last one stays, and
    /// starts the next batch.
    pub fn hand_over(&mut self, catalogue: &Catalogue, keeps_last: bool, done: &mut Vec<Event>) {
        let next = self.events.pop_if(|_| keeps_last);
        self.correct(catalogue);
        self.seen_times.drain(..self.events.len());
        done.clear();
        std::mem::swap(done, &mut self.events);
        self.events.extend(next);
    }

    /// The least shift for each GPU that satisfies all its operations, or zero if none does.
    fn common_shifts(&mut self, catalogue: &Catalogue) -> Vec<i64> {
        let mut limits = vec![(i64::MIN, i64::MAX); catalogue.agents.len()];
        for (event, seen) in self.events.iter_mut().zip(&self.seen_times) {
            let (Some((agent, timing)), Some(seen)) =
                (stamped(catalogue, &mut event.detail), *seen)
            else {
                continue;
            };
            let Some((start, end)) = timing.interval() else {
                continue;
            };
            // Stamps that are further apart than the host's own, beyond any error of the clock's rate, are garbage.
            let window = seen.saturating_sub(event.time);
            if end - start > window.saturating_add(window / 1000) {
                *timing = Timing::Untimed;
                continue;
            }
            let (least, most) = &mut limits[agent.0];
            *least = difference(event.time, start).max(*least);
            *most = difference(seen, end).min(*most);
        }
        limits
            .into_iter()
            .map(|(least, most)| {
                if least <= most {
                    0.clamp(least, most)
                } else {
                    0
                }
            })
            .collect()
    }

    fn correct(&mut self, catalogue: &Catalogue) {
        let shifts = self.common_shifts(catalogue);
        for (event, seen) in self.events.iter_mut().zip(&self.seen_times) {
            let in_construct = matches!(event.origin, Origin::Site(site) if catalogue[site].construct.is_offload());
            let mut earliest = event.time;
            let mut is_input = false;
            match &event.detail {
                Detail::Range(HostRange {
                    kind: RangeKind::Construct(_),
                    ..
                }) => _ = self.inputs.remove(&event.thread),
                Detail::Launch(_) if in_construct => {
                    earliest = earliest.max(
                        self.inputs
                            .get(&event.thread)
                            .map_or(0, |end| end.saturating_sub(ROUNDING_NS)),
                    );
                }
                Detail::Transfer(copy) => {
                    is_input = in_construct && copy.direction(catalogue) == Direction::HostToDevice
                }
                _ => {}
            }
            let (Some((agent, timing)), Some(seen)) =
                (stamped(catalogue, &mut event.detail), *seen)
            else {
                continue;
            };
            let Timing::Timed {
                start,
                end,
                shift_ns,
            } = timing
            else {
                continue;
            };
            // The input's end is a GPU's stamp too, so the host's own bounds have the last word.
            let after_input = shifts[agent.0].max(difference(earliest, *start));
            *shift_ns = after_input
                .min(difference(seen, *end))
                .max(difference(event.time, *start));
            *start = start.saturating_add_signed(*shift_ns);
            *end = end.saturating_add_signed(*shift_ns);
            if is_input {
                let input = self.inputs.entry(event.thread).or_default();
                *input = (*input).max(*end);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::{
        Agent, Buffer, Call, KernelId, Launch, Phase, Purpose, Site, SiteId, Transfer,
    };

    const GPU: AgentId = AgentId(1);

    fn heading(time: u64, seen: Option<u64>) -> Heading {
        Heading {
            time,
            thread: 1,
            id: time,
            parent: None,
            origin: Origin::Site(SiteId(0)),
            seen,
        }
    }

    /// Corrects operations given as whether it is a copy to the GPU, then submission, start, end and when it was seen.
    fn corrected(operations: &[(bool, [u64; 4])]) -> Vec<Timing> {
        let agents = vec![
            Agent::default(),
            Agent {
                is_gpu: true,
                ..Agent::default()
            },
        ];
        let mut batch = Batch::default();
        for &(is_copy, [time, start, end, seen]) in operations {
            let timing = timed(start, end, 0);
            let at = |agent| Buffer { agent, address: 0 };
            let detail = if is_copy {
                let source = Some(at(AgentId(0)));
                let purpose = Purpose::default();
                Detail::Transfer(Transfer {
                    source,
                    destination: at(GPU),
                    bytes: 8,
                    stream: 0,
                    kernel: None,
                    purpose,
                    timing,
                })
            } else {
                let kernel = KernelId(0);
                let grid = [1; 3];
                let workgroup = [1; 3];
                Detail::Launch(Launch {
                    kernel,
                    agent: GPU,
                    queue: 1,
                    stream: 0,
                    dispatch: None,
                    region: None,
                    counted: None,
                    grid,
                    workgroup,
                    lds_bytes: 0,
                    scratch_bytes: 0,
                    timing,
                })
            };
            batch.push(heading(time, Some(seen)), || detail);
        }
        batch.correct(&Catalogue {
            agents,
            sites: vec![Site::default()],
            ..Catalogue::default()
        });
        batch.events.iter().filter_map(Event::timing).collect()
    }

    fn timed(start: u64, end: u64, shift_ns: i64) -> Timing {
        Timing::Timed {
            start,
            end,
            shift_ns,
        }
    }

    #[test]
    fn possible_times_stay() {
        assert_eq!(
            corrected(&[(false, [100, 110, 150, 160])]),
            [timed(110, 150, 0)]
        );
    }

    #[test]
    fn a_clock_that_is_early_or_late_moves_neighbours_as_one() {
        let early = corrected(&[
            (true, [1000, 910, 950, 1200]),
            (false, [1005, 960, 990, 1200]),
        ]);
        assert_eq!(early, [timed(1000, 1040, 90), timed(1050, 1080, 90)]);
        let late = corrected(&[
            (true, [1000, 1310, 1350, 1200]),
            (false, [1005, 1360, 1390, 1200]),
        ]);
        assert_eq!(late, [timed(1120, 1160, -190), timed(1170, 1200, -190)]);
    }

    #[test]
    fn one_bad_stamp_does_not_move_its_neighbours() {
        let times = corrected(&[
            (false, [100, 110, 150, 160]),
            (false, [1000, 500, 540, 1100]),
        ]);
        assert_eq!(times, [timed(110, 150, 0), timed(1000, 1040, 500)]);
    }

    #[test]
    fn a_kernel_waits_for_its_input() {
        let times = corrected(&[
            (true, [0, 1000, 9000, 20_000]),
            (false, [10, 5000, 6000, 20_000]),
        ]);
        assert_eq!(
            times[1],
            timed(
                9000 - ROUNDING_NS,
                10_000 - ROUNDING_NS,
                4000 - ROUNDING_NS as i64
            )
        );
    }

    #[test]
    fn a_late_input_never_pushes_a_kernel_past_when_it_was_seen_to_end() {
        let times = corrected(&[
            (true, [0, 1000, 9000, 20_000]),
            (false, [10, 5000, 6000, 7000]),
        ]);
        assert_eq!(times[1], timed(6000, 7000, 1000));
    }

    #[test]
    fn a_pause_inside_a_construct_does_not_end_the_batch() {
        let is_overfull_with = |kinds: [RangeKind; 2]| {
            let mut batch = Batch::default();
            for (time, kind) in [1, 2 * BATCH_NS].into_iter().zip(kinds) {
                let range = HostRange {
                    end: time,
                    was_ended: true,
                    kind,
                };
                batch.push(heading(time, None), || Detail::Range(range));
            }
            batch.is_overfull()
        };
        let call = RangeKind::Construct(Call {
            phase: Phase::Target,
            host_ns: 0,
            device: None,
            is_announced: true,
            trip_count: None,
        });
        assert!(!is_overfull_with([call.clone(), RangeKind::Submit]));
        assert!(is_overfull_with([call.clone(), call]));
    }

    #[test]
    fn an_operation_longer_than_the_host_waited_is_untimed() {
        assert_eq!(
            corrected(&[(false, [1000, 1, 1090, 1100])]),
            [Timing::Untimed]
        );
    }
}
