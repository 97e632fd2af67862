//! Lays events out for timeline formats, which need each lane's slices to nest and to come in order of time.
//!
//! A track is a thread, a queue or a direction of copies. It has more than one lane only where slices cross.

use crate::model::{AgentId, Catalogue, Detail, Direction, Event, FirstFit, Named, Naming};
use anyhow::Result;
use std::collections::BTreeMap;

/// Slices nest only in a track's first lanes, since each of those must be looked at for every slice.
const SEARCHED_LANES: usize = 64;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Track {
    Thread(u32),
    Queue(AgentId, u64),
    Copies(AgentId, Direction),
}

/// Lanes are numbered from zero through the whole file.
#[derive(Clone, Copy)]
pub struct LaneId(pub usize);

/// What a format draws slices with.
pub trait Canvas {
    /// Declares a lane, before its first slice. `index` counts the lanes of its track.
    fn lane(
        &mut self,
        catalogue: &Catalogue,
        lane: LaneId,
        track: Track,
        index: usize,
        name: &str,
    ) -> Result<()>;
    /// Begins an event's slice at `time`. An instant gets no `leave`.
    fn enter(
        &mut self,
        catalogue: &Catalogue,
        lane: LaneId,
        time: u64,
        event: &Event,
        name: &str,
    ) -> Result<()>;
    fn leave(&mut self, lane: LaneId, time: u64) -> Result<()>;
}

struct Lane {
    id: LaneId,
    /// The ends of the slices that have not been left, outermost first.
    open: Vec<u64>,
    latest_start: u64,
}

impl Lane {
    fn fits(&self, (start, end): (u64, u64), nests: bool) -> bool {
        let around = self.open.iter().rfind(|&&open_end| open_end > start);
        start >= self.latest_start && around.is_none_or(|&open_end| nests && end <= open_end)
    }

    fn leave_until(&mut self, time: u64, canvas: &mut impl Canvas) -> Result<()> {
        while let Some(end) = self.open.pop_if(|end| *end <= time) {
            canvas.leave(self.id, end)?;
        }
        Ok(())
    }
}

#[derive(Default)]
struct Lanes {
    all: Vec<Lane>,
    /// When each lane past the searched ones falls free.
    further: FirstFit,
}

impl Lanes {
    /// The index of the lane for a slice, which is one past the last if it needs a new one.
    fn choose(&mut self, (start, end): (u64, u64), nests: bool) -> usize {
        let mut searched = self.all.iter().take(SEARCHED_LANES);
        if let Some(index) = searched.position(|lane| lane.fits((start, end), nests)) {
            return index;
        }
        if self.all.len() < SEARCHED_LANES {
            return self.all.len();
        }
        let further_index = self.further.first_free(start);
        self.further.set_end(further_index, end);
        SEARCHED_LANES + further_index
    }
}

pub struct Timeline {
    pub naming: Naming,
    tracks: BTreeMap<Track, Lanes>,
    lanes: usize,
}

fn track(catalogue: &Catalogue, event: &Event) -> Track {
    match &event.detail {
        Detail::Launch(launch) => Track::Queue(launch.agent, launch.queue),
        Detail::Transfer(copy) => Track::Copies(copy.copier(catalogue), copy.direction(catalogue)),
        _ => Track::Thread(event.thread),
    }
}

impl Timeline {
    pub fn new(naming: Naming) -> Self {
        Self {
            naming,
            tracks: BTreeMap::new(),
            lanes: 0,
        }
    }

    fn lane_name(naming: &Naming, catalogue: &Catalogue, track: Track, index: usize) -> String {
        let name = match track {
            Track::Thread(tid) => catalogue
                .threads
                .get(&tid)
                .filter(|name| !name.is_empty())
                .cloned()
                .unwrap_or(format!("Thread {tid}")),
            Track::Queue(agent, queue) => {
                format!("{} queue {queue}", naming.agent(&catalogue[agent]))
            }
            Track::Copies(agent, direction) => {
                let direction = direction
                    .name()
                    .trim_start_matches("MEMORY_")
                    .to_lowercase()
                    .replace('_', " ");
                format!("{} {direction}", naming.agent(&catalogue[agent]))
            }
        };
        if index == 0 {
            name
        } else {
            format!("{name} ({})", index + 1)
        }
    }

    /// Lays one event out. An event with no time is left out.
    pub fn add(
        &mut self,
        catalogue: &Catalogue,
        event: &Event,
        canvas: &mut impl Canvas,
    ) -> Result<()> {
        let Some((start, end)) = event.interval().filter(|_| event.reading().is_none()) else {
            return Ok(());
        };
        let track = track(catalogue, event);
        let lanes = self.tracks.entry(track).or_default();
        let index = lanes.choose((start, end), matches!(track, Track::Thread(_)));
        let lanes = &mut lanes.all;
        if index == lanes.len() {
            let id = LaneId(self.lanes);
            canvas.lane(
                catalogue,
                id,
                track,
                index,
                &Self::lane_name(&self.naming, catalogue, track, index),
            )?;
            lanes.push(Lane {
                id,
                open: Vec::new(),
                latest_start: 0,
            });
            self.lanes += 1;
        }
        let lane = &mut lanes[index];
        lane.leave_until(start, canvas)?;
        canvas.enter(
            catalogue,
            lane.id,
            start,
            event,
            self.naming.event(catalogue, event),
        )?;
        lane.latest_start = start;
        if !matches!(event.detail, Detail::Instant(_)) {
            lane.open.push(end);
        }
        Ok(())
    }

    pub fn end(&mut self, canvas: &mut impl Canvas) -> Result<()> {
        self.naming.reset();
        std::mem::take(&mut self.tracks)
            .into_values()
            .flat_map(|lanes| lanes.all)
            .try_for_each(|mut lane| lane.leave_until(u64::MAX, canvas))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::{HostRange, Origin, RangeKind};
    use proptest::{collection::vec, prelude::*};

    /// Rebuilds the slices as a viewer would.
    #[derive(Default)]
    struct Viewer {
        /// Each lane's time, and the starts of its open slices.
        lanes: Vec<(u64, Vec<u64>)>,
        slices: Vec<(u64, u64)>,
    }

    impl Viewer {
        fn at(&mut self, lane: LaneId, time: u64) -> &mut Vec<u64> {
            let (now, open) = &mut self.lanes[lane.0];
            assert!(std::mem::replace(now, time) <= time);
            open
        }
    }

    impl Canvas for Viewer {
        fn lane(&mut self, _: &Catalogue, _: LaneId, _: Track, _: usize, _: &str) -> Result<()> {
            self.lanes.push(Default::default());
            Ok(())
        }

        fn enter(
            &mut self,
            _: &Catalogue,
            lane: LaneId,
            time: u64,
            _: &Event,
            _: &str,
        ) -> Result<()> {
            self.at(lane, time).push(time);
            Ok(())
        }

        fn leave(&mut self, lane: LaneId, time: u64) -> Result<()> {
            let start = self.at(lane, time).pop().unwrap();
            self.slices.push((start, time));
            Ok(())
        }
    }

    fn view(slices: &[(u64, u64)]) -> Viewer {
        let mut timeline = Timeline::new(Naming::default());
        let mut viewer = Viewer::default();
        for &(time, end) in slices {
            let detail = Detail::Range(HostRange {
                end,
                was_ended: true,
                kind: RangeKind::Submit,
            });
            let event = Event {
                time,
                thread: 1,
                id: 1,
                parent: None,
                origin: Origin::Outside,
                detail,
            };
            timeline
                .add(&Catalogue::default(), &event, &mut viewer)
                .unwrap();
        }
        timeline.end(&mut viewer).unwrap();
        viewer
    }

    #[test]
    fn lanes_that_are_not_searched_are_used_again() {
        let slices = Vec::from_iter((0..1000).map(|start| (start, start + 200)));
        let mut viewer = view(&slices);
        assert_eq!(viewer.lanes.len(), 200);
        viewer.slices.sort();
        assert_eq!(viewer.slices, slices);
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn a_viewer_gets_back_every_slice_however_they_cross(
            slices in vec((0..40u64, 0..30u64), 0..300),
            is_sorted: bool,
        ) {
            let mut slices: Vec<_> = slices
                .into_iter()
                .map(|(start, length)| (start, start + length))
                .collect();
            if is_sorted {
                slices.sort();
            }
            let mut viewer = view(&slices);
            slices.sort();
            viewer.slices.sort();
            prop_assert_eq!(viewer.slices, slices);
        }
    }
}
