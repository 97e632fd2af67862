//! Puts the traces of several nodes on one axis of time.

use super::{Catalogue, Detail, Event, HostRange, Launch, Memory, Process, Sink, Timing, Transfer};
use anyhow::Result;

/// Two processes of a host whose clocks tell of boots this close together ran in the same boot.
const SAME_BOOT_NS: u64 = 2_000_000_000;

/// Moves each node's times to the clock of the first, by the wall clock. A node's processes all move by the same amount,
/// so that their order stays exact.
pub struct Aligner<'a> {
    sink: &'a mut dyn Sink,
    /// Each host, and the wall time of its boot.
    boots: Vec<(String, i128)>,
    /// How far the current trace is moved, once that is known.
    shift: Option<i64>,
    /// The current trace's catalogue, with its times moved.
    moved: Option<Catalogue>,
}

fn shifted(catalogue: &Catalogue, shift: i64) -> Catalogue {
    let mut moved = catalogue.clone();
    let process = &mut moved.process;
    process.start = process.start.saturating_add_signed(shift);
    process.end = process.end.saturating_add_signed(shift);
    process.gaps = process.gaps.shifted(shift);
    moved
}

impl<'a> Aligner<'a> {
    pub fn new(sink: &'a mut dyn Sink) -> Self {
        Self {
            sink,
            boots: Vec::new(),
            shift: None,
            moved: None,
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
        let mut event = self.clone();
        let add = |time: &mut u64| *time = time.saturating_add_signed(shift);
        add(&mut event.time);
        match &mut event.detail {
            Detail::Range(HostRange { end, .. }) | Detail::Memory(Memory { end, .. }) => add(end),
            Detail::Launch(Launch { timing, .. }) | Detail::Transfer(Transfer { timing, .. }) => {
                if let Timing::Timed { start, end, .. } = timing {
                    add(start);
                    add(end);
                }
            }
            Detail::Instant(_) => {}
        }
        event
    }
}

impl Aligner<'_> {
    /// Passes an event and its catalogue on, with their times moved.
    #[inline]
    fn pass<T>(
        &mut self,
        catalogue: &Catalogue,
        event: &Event,
        pass: impl FnOnce(&mut dyn Sink, &Catalogue, &Event) -> T,
    ) -> T {
        let shift = self
            .shift
            .unwrap_or_else(|| self.shift_of(&catalogue.process).unwrap_or(0));
        self.shift = Some(shift);
        if shift == 0 {
            return pass(self.sink, catalogue, event);
        }
        self.moved.take_if(|moved| catalogue.has_grown_from(moved));
        let moved = self.moved.get_or_insert_with(|| shifted(catalogue, shift));
        pass(self.sink, moved, &event.shifted(shift))
    }
}

impl Sink for Aligner<'_> {
    fn event(&mut self, catalogue: &Catalogue, event: &Event) -> Result<()> {
        self.pass(catalogue, event, |sink, catalogue, event| {
            sink.event(catalogue, event)
        })
    }

    fn event_outside_part(&mut self, catalogue: &Catalogue, event: &Event) {
        self.pass(catalogue, event, |sink, catalogue, event| {
            sink.event_outside_part(catalogue, event)
        });
    }

    fn end(&mut self, catalogue: &Catalogue) -> Result<()> {
        let found = self.shift_of(&catalogue.process);
        let mut moved = shifted(catalogue, self.shift.take().or(found).unwrap_or(0));
        self.moved = None;
        if found.is_none() && moved.process.wall_start.is_some() {
            moved.note("Some processes ran before the first one's node was booted, so they keep their own clock.");
        }
        self.sink.end(&moved)
    }

    fn progress(&mut self, share: f64) {
        self.sink.progress(share);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::{Origin, RangeKind};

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
