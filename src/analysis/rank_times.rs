//! How each process's time divides into offload, waits in MPI and its own host code.

use super::{
    fold::{Analysis, OfProcess},
    union::Union,
};
use crate::model::{Catalogue, Domain, Event, Origin, RangeKind};
use serde::{Deserialize, Serialize};

/// The time from a process's first offload work to its last. Before and after that, ranks read and write unevenly.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct RankTime {
    /// An index into the summary's processes.
    pub process: usize,
    /// The time in which a construct, a kernel or a copy was under way.
    pub offload_ns: u64,
    /// The time in MPI with no offload under way.
    pub mpi_ns: u64,
    pub host_ns: u64,
}

impl OfProcess for RankTime {
    fn process_mut(&mut self) -> &mut usize {
        &mut self.process
    }
}

#[derive(Default)]
pub struct RankTimes {
    first_start: Option<u64>,
    last_end: u64,
    offload: Union,
    offload_or_mpi: Union,
    /// What `offload_or_mpi` had at `last_end`.
    busy_ns: u64,
}

impl Analysis for RankTimes {
    type Output = Vec<RankTime>;

    #[inline]
    fn event(&mut self, catalogue: &Catalogue, event: &Event) {
        let is_offload = event.call().is_some()
            || (event.timing().is_some() && event.origin != Origin::Startup)
            || (self.first_start.is_some()
                && matches!(event.range_kind(), Some(RangeKind::Startup(_))));
        let is_mpi = !is_offload && self.first_start.is_some() && event.domain() == Domain::Mpi;
        // What lies within a construct adds nothing, and is most events.
        if !(is_mpi || (is_offload && event.end() > self.last_end)) {
            return;
        }
        catalogue
            .process
            .gaps
            .for_recorded_parts(event.time..event.end(), |time| {
                self.offload_or_mpi.add(time.start, time.end, event.time);
                if is_offload {
                    self.offload.add(time.start, time.end, event.time);
                }
            });
        if is_offload {
            self.first_start.get_or_insert(event.time);
            self.last_end = event.end();
            self.busy_ns = self.offload_or_mpi.total_before(self.last_end);
        }
    }

    fn finish(self, catalogue: &Catalogue) -> Vec<RankTime> {
        let Some(start) = self.first_start else {
            return Vec::new();
        };
        let recorded_ns = catalogue.process.gaps.recorded_ns(start..self.last_end);
        vec![RankTime {
            process: 0,
            offload_ns: self.offload.total(),
            mpi_ns: self.busy_ns.saturating_sub(self.offload.total()),
            host_ns: recorded_ns.saturating_sub(self.busy_ns),
        }]
    }
}
