//! Passes traces on with other times, or fewer of them: nodes on one axis, a window of time, or some ranks.

use super::*;
use crate::sys::numbers::Numbers;
use anyhow::Result;
use std::ops::RangeInclusive;

/// Two processes of a host whose clocks tell of boots this close together ran in the same boot.
const SAME_BOOT_NS: u64 = 2_000_000_000;

/// Moves each node's times to the clock of the first, by the wall clock. A node's processes all move by the same amount,
/// so that their order stays exact.
pub struct Aligner<'a> {
    sink: &'a mut dyn Sink,
    /// Each host, and the wall time of its boot.
    boots: Vec<(String, i128)>,
    /// Of the current trace.
    shift: Option<i64>,
}

impl<'a> Aligner<'a> {
    pub fn new(sink: &'a mut dyn Sink) -> Self {
        Self {
            sink,
            boots: Vec::new(),
            shift: None,
        }
    }

    fn shift_of(&mut self, process: &Process) -> Option<i64> {
        let own = i128::from(process.wall_start?) - i128::from(process.start);
        let is_same = |(host, boot): &&(String, i128)| {
            *host == process.host && boot.abs_diff(own) < SAME_BOOT_NS.into()
        };
        let known = self.boots.iter().find(is_same).map(|(_, boot)| *boot);
        self.boots
            .extend(known.is_none().then(|| (process.host.clone(), own)));
        // A run from before the first node's boot has no place on its clock.
        i64::try_from(known.unwrap_or(own) - self.boots[0].1)
            .ok()
            .filter(|shift| process.start.checked_add_signed(*shift).is_some())
    }
}

impl Event {
    fn shifted(&self, shift: i64) -> Self {
        let (mut event, add) = (self.clone(), |time: &mut u64| {
            *time = time.saturating_add_signed(shift)
        });
        add(&mut event.time);
        match &mut event.detail {
            Detail::Range(HostRange { end, .. }) | Detail::Memory(Memory { end, .. }) => add(end),
            Detail::Launch(Launch { timing, .. }) | Detail::Transfer(Transfer { timing, .. }) => {
                if let Timing::Timed { start, end, .. } = timing {
                    [start, end].into_iter().for_each(add);
                }
            }
            Detail::Instant(_) => {}
        }
        event
    }
}

impl Sink for Aligner<'_> {
    fn event(&mut self, catalogue: &Catalogue, event: &Event) -> Result<()> {
        let shift = self
            .shift
            .unwrap_or_else(|| self.shift_of(&catalogue.process).unwrap_or(0));
        self.shift = Some(shift);
        if shift == 0 {
            self.sink.event(catalogue, event)
        } else {
            self.sink.event(catalogue, &event.shifted(shift))
        }
    }

    fn end(&mut self, catalogue: &Catalogue) -> Result<()> {
        let (found, mut moved) = (self.shift_of(&catalogue.process), catalogue.clone());
        let (shift, process) = (self.shift.take().or(found).unwrap_or(0), &mut moved.process);
        (process.start, process.end) = (
            process.start.saturating_add_signed(shift),
            process.end.saturating_add_signed(shift),
        );
        if found.is_none() && process.wall_start.is_some() {
            moved.note("Some processes ran before the first one's node was booted, so they keep their own clock.");
        }
        self.sink.end(&moved)
    }

    fn progress(&mut self, share: f64) {
        self.sink.progress(share);
    }
}

/// What is wanted of the traces.
#[derive(Clone, Default)]
pub struct Excerpt {
    pub ranks: Option<Numbers>,
    /// Of the events' beginnings.
    pub time: Option<RangeInclusive<u64>>,
    /// The pids and the wall times at which they started.
    pub left_out: rustc_hash::FxHashSet<(u32, u64)>,
}

impl Excerpt {
    pub fn is_all(&self) -> bool {
        self.ranks.is_none() && self.time.is_none() && self.left_out.is_empty()
    }

    pub fn leave_out(&mut self, process: &Process) {
        self.left_out
            .extend(process.wall_start.map(|start| (process.pid, start)));
    }

    pub fn has(&self, process: &Process) -> bool {
        self.ranks
            .as_ref()
            .is_none_or(|ranks| process.rank.is_some_and(|rank| ranks.contains(rank)))
            && process
                .wall_start
                .is_none_or(|start| !self.left_out.contains(&(process.pid, start)))
    }
}

pub struct Excerpter<'a>(pub &'a Excerpt, pub &'a mut dyn Sink);

impl Sink for Excerpter<'_> {
    fn event(&mut self, catalogue: &Catalogue, event: &Event) -> Result<()> {
        let is_wanted = self.0.has(&catalogue.process)
            && self
                .0
                .time
                .as_ref()
                .is_none_or(|time| time.contains(&event.time));
        if is_wanted {
            self.1.event(catalogue, event)
        } else {
            Ok(())
        }
    }

    fn end(&mut self, catalogue: &Catalogue) -> Result<()> {
        if !self.0.has(&catalogue.process) {
            return Ok(());
        }
        let Some(time) = &self.0.time else {
            return self.1.end(catalogue);
        };
        let mut cut = catalogue.clone();
        let process = &mut cut.process;
        let [start, end] =
            [process.start, process.end].map(|own| own.clamp(*time.start(), *time.end()));
        process.wall_start = process
            .wall_start
            .map(|wall| wall.wrapping_add(start.wrapping_sub(process.start)));
        (process.start, process.end, process.setup.is_partial) = (start, end, true);
        cut.notes
            .retain(|note| note != crate::sys::control::PARTLY_RECORDED);
        self.1.end(&cut)
    }

    fn progress(&mut self, share: f64) {
        self.1.progress(share);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[derive(Default)]
    struct Times(Vec<u64>, usize);

    impl Sink for Times {
        fn event(&mut self, _: &Catalogue, event: &Event) -> Result<()> {
            self.0.extend([event.time, event.end()]);
            Ok(())
        }

        fn end(&mut self, catalogue: &Catalogue) -> Result<()> {
            self.0.push(catalogue.process.start);
            self.1 += catalogue.notes.len();
            Ok(())
        }
    }

    #[test]
    fn nodes_line_up_by_the_wall_clock_and_a_nodes_processes_keep_their_order() {
        const S: u64 = 1_000_000_000;
        let mut times = Times::default();
        let mut aligner = Aligner::new(&mut times);
        // The anchors of b's processes disagree by 7 ns. The last process ran before a's boot.
        for (host, start, wall) in [
            ("a", 100 * S, 9100 * S),
            ("b", 5 * S, 9101 * S),
            ("b", 6 * S, 9102 * S + 7),
            ("c", S, 10 * S),
        ] {
            let process = Process {
                host: host.into(),
                start,
                wall_start: Some(wall),
                ..Process::default()
            };
            let catalogue = Catalogue {
                process,
                ..Catalogue::default()
            };
            let detail = Detail::Range(HostRange {
                end: start + 2,
                was_ended: true,
                kind: RangeKind::Submit,
            });
            let event = Event {
                time: start + 1,
                thread: 1,
                id: 1,
                parent: None,
                origin: Origin::Outside,
                detail,
            };
            aligner
                .event(&catalogue, &event)
                .and_then(|()| aligner.end(&catalogue))
                .unwrap();
        }
        let expected: Vec<_> = [100 * S, 101 * S, 102 * S, S]
            .iter()
            .flat_map(|&start| [start + 1, start + 2, start])
            .collect();
        assert_eq!((times.0, times.1), (expected, 1));
    }
}
