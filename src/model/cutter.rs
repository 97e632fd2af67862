//! Passes on the part of a run that the user chose.
//!
//! One rule covers the edges. Whatever begins in the part counts whole, with all that it issues. Marker ranges alone
//! are cut at the edges, since they hold other work. So parts that do not overlap add up to their union.

use super::{Argument, Catalogue, Detail, Event, Gap, GapCause, RangeKind, Sink};
use anyhow::Result;
use rustc_hash::FxHashMap;
use std::ops::Range;

/// The argument that a marker range gains where it is cut.
const CUT_ARGUMENT: &str = "hsaprof_cut";

/// Stretches of one process's time, in order. None is empty, and no two touch.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Windows(Vec<Range<u64>>);

impl Windows {
    pub fn of(time: Range<u64>) -> Self {
        let mut windows = Self::default();
        windows.add(time);
        windows
    }

    /// No stretch that was added before starts later than this one.
    pub fn add(&mut self, time: Range<u64>) {
        match self.0.last_mut() {
            Some(last) if time.start <= last.end => last.end = last.end.max(time.end),
            _ if time.is_empty() => {}
            _ => self.0.push(time),
        }
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn keep_within(&mut self, time: &Range<u64>) {
        self.0.retain_mut(|window| {
            *window = window.start.max(time.start)..window.end.min(time.end);
            window.start < window.end
        });
    }

    /// The windows that end after a time.
    fn after(&self, time: u64) -> &[Range<u64>] {
        &self.0[self.0.partition_point(|window| window.end <= time)..]
    }

    fn contains(&self, time: u64) -> bool {
        self.after(time)
            .first()
            .is_some_and(|window| window.start <= time)
    }

    /// From the first instant of a stretch that is in a window to the last.
    fn hull_within(&self, time: Range<u64>) -> Option<Range<u64>> {
        let later = self.after(time.start);
        let overlapping = &later[..later.partition_point(|window| window.start < time.end)];
        Some(overlapping.first()?.start.max(time.start)..overlapping.last()?.end.min(time.end))
    }

    /// Whether a stretch, with its end, is not all inside or all outside.
    fn has_edge_in(&self, start: u64, end: u64) -> bool {
        self.after(start).first().is_some_and(|window| {
            let edge = if window.start <= start {
                window.end
            } else {
                window.start
            };
            edge <= end
        })
    }

    fn between(&self) -> impl Iterator<Item = Range<u64>> {
        let starts = [0]
            .into_iter()
            .chain(self.0.iter().map(|window| window.end));
        let ends = self.0.iter().map(|window| window.start).chain([u64::MAX]);
        starts.zip(ends).map(|(start, end)| start..end)
    }
}

/// A part of the traces of one input.
#[derive(Clone, Copy)]
pub struct RunPart<'a> {
    /// Such as `steps 400 to 420`.
    pub description: &'a str,
    /// One for each trace, in their order.
    pub windows: &'a [Windows],
}

/// Makes the time outside the part a gap, and passes the events there to [`Sink::event_outside_part`].
pub struct Cutter<'a> {
    sink: &'a mut dyn Sink,
    part: Option<RunPart<'a>>,
    /// The marker ranges to take as steps, in place of what the trace says.
    step_range: Option<&'a str>,
    trace_index: usize,
    /// The current trace's catalogue, as the sink sees it.
    cut: Option<Catalogue>,
    /// By id, whether each range that lies across an edge is in the part. What such a range issues goes with it.
    straddlers: FxHashMap<u64, bool>,
    /// The pieces of marker ranges whose turn has not come. The sink is told of each whole range as outside the part.
    entering: Vec<Event>,
}

/// The piece of a marker range that lies in the part.
fn piece_of(marker: &Event, time: Range<u64>) -> Event {
    let mut piece = Event {
        time: time.start,
        ..marker.clone()
    };
    if let Detail::Range(range) = &mut piece.detail
        && let RangeKind::Labelled(label) = &mut range.kind
    {
        range.end = time.end;
        label
            .arguments
            .push((CUT_ARGUMENT.into(), Argument::Number(1)));
    }
    piece
}

impl Event {
    /// Whether the event is a piece of a marker range that lies across an edge of the part.
    pub fn is_cut(&self) -> bool {
        self.label()
            .is_some_and(|label| label.number(CUT_ARGUMENT).is_some())
    }
}

impl<'a> Cutter<'a> {
    pub fn new(
        sink: &'a mut dyn Sink,
        part: Option<RunPart<'a>>,
        step_range: Option<&'a str>,
    ) -> Self {
        Self {
            sink,
            part,
            step_range,
            trace_index: 0,
            cut: None,
            straddlers: FxHashMap::default(),
            entering: Vec::new(),
        }
    }

    /// `None` if the whole run is wanted.
    fn windows(&self) -> Option<&'a Windows> {
        static NONE: Windows = Windows(Vec::new());
        Some(self.part?.windows.get(self.trace_index).unwrap_or(&NONE))
    }

    fn cut_catalogue(&self, whole: &Catalogue) -> Catalogue {
        let mut cut = whole.clone();
        let process = &mut cut.process;
        if let Some(pattern) = self.step_range {
            process.setup.step_range = Some(pattern.into());
        }
        let Some((part, windows)) = self.part.zip(self.windows()) else {
            return cut;
        };
        let mut gaps = process.gaps.all().to_vec();
        for outside in windows.between() {
            process
                .gaps
                .for_recorded_parts(outside, |Range { start, end }| {
                    let cause = GapCause::Excluded;
                    gaps.push(Gap { start, end, cause });
                });
        }
        process.gaps = gaps.into();
        process.setup.tells_what_is_outside_part = true;
        process.setup.part = Some(match &process.setup.part {
            Some(earlier) => format!("{} of {earlier}", part.description),
            None => part.description.into(),
        });
        cut
    }

    fn pass_entering(&mut self, catalogue: &Catalogue, until: u64) -> Result<()> {
        self.entering.sort_by_key(|marker| marker.time);
        for marker in self.entering.extract_if(.., |marker| marker.time <= until) {
            self.sink.event(catalogue, &marker)?;
        }
        Ok(())
    }

    fn is_in_part(&mut self, windows: &Windows, event: &Event) -> bool {
        if let Some(reading) = event.reading() {
            let since = event.time.saturating_sub(reading.interval_ns);
            return windows.contains(since) && !windows.has_edge_in(since, event.time);
        }
        let of_issuer = event
            .parent
            .and_then(|parent| self.straddlers.get(&parent))
            .copied();
        let is_in_part = of_issuer.unwrap_or_else(|| windows.contains(event.time));
        let issues_work = matches!(event.detail, Detail::Range(_)) && event.is_offload_work();
        if issues_work && (of_issuer.is_some() || windows.has_edge_in(event.time, event.end())) {
            self.straddlers.insert(event.id, is_in_part);
        }
        is_in_part
    }

    fn pass(&mut self, catalogue: &Catalogue, event: &Event) -> Result<()> {
        let Some(windows) = self.windows() else {
            return self.sink.event(catalogue, event);
        };
        self.pass_entering(catalogue, event.time)?;
        let time = event.time..event.end();
        let hull = event
            .marker_range()
            .and_then(|_| windows.hull_within(time.clone()));
        if let Some(hull) = hull.filter(|hull| *hull != time) {
            self.entering.push(piece_of(event, hull));
        } else if self.is_in_part(windows, event) {
            return self.sink.event(catalogue, event);
        }
        self.sink.event_outside_part(catalogue, event);
        Ok(())
    }
}

impl Sink for Cutter<'_> {
    fn event(&mut self, catalogue: &Catalogue, event: &Event) -> Result<()> {
        let cut = self.cut.take().filter(|cut| !catalogue.has_grown_from(cut));
        let cut = cut.unwrap_or_else(|| self.cut_catalogue(catalogue));
        self.pass(&cut, event)?;
        self.cut = Some(cut);
        Ok(())
    }

    fn end(&mut self, catalogue: &Catalogue) -> Result<()> {
        let mut cut = self.cut_catalogue(catalogue);
        self.pass_entering(&cut, u64::MAX)?;
        let process = &mut cut.process;
        process.gaps = process.gaps.clipped_to(process.start..process.end);
        self.cut = None;
        self.straddlers.clear();
        self.trace_index += 1;
        self.sink.end(&cut)
    }

    fn progress(&mut self, share: f64) {
        self.sink.progress(share);
    }
}
