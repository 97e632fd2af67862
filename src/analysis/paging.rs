//! Page faults and migrations, by the construct whose kernel was running and by variable.

use super::{
    costs::Tally,
    fold::{Analysis, Merge, merged_by_key},
    union::Union,
};
use crate::model::{Catalogue, Event, Origin, PagingKind, Place, Site};
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;

/// Faults overlap, so their time is that in which there was any. The same goes for migrations.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct PagingCosts {
    pub faults: Tally,
    pub to_device: Tally,
    pub to_host: Tally,
}

impl Merge for PagingCosts {
    fn merge(&mut self, other: Self) {
        self.faults += other.faults;
        self.to_device += other.to_device;
        self.to_host += other.to_host;
    }
}

/// Stored summaries have a key as a triple.
type StoredKey = (Option<Site>, Option<String>, Option<String>);

/// What paging is charged to.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(from = "StoredKey", into = "StoredKey")]
pub struct PagingCause {
    /// The construct whose kernel was running.
    pub site: Option<Site>,
    pub kernel: Option<String>,
    pub variable: Option<String>,
}

impl From<StoredKey> for PagingCause {
    fn from((site, kernel, variable): StoredKey) -> Self {
        Self {
            site,
            kernel,
            variable,
        }
    }
}

impl From<PagingCause> for StoredKey {
    fn from(cause: PagingCause) -> Self {
        (cause.site, cause.kernel, cause.variable)
    }
}

/// One kind of paging, for one cause in one process.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Series {
    origin: Origin,
    kernel: Option<String>,
    variable: Option<String>,
    kind: PagingKind,
}

#[derive(Default)]
struct SeriesSum {
    count: u64,
    bytes: u64,
    time: Union,
}

#[derive(Default)]
pub struct PageFaults(BTreeMap<Series, SeriesSum>);

impl Analysis for PageFaults {
    type Output = BTreeMap<PagingCause, PagingCosts>;

    #[inline]
    fn event(&mut self, _: &Catalogue, event: &Event) {
        let Some(paging) = event.paging() else {
            return;
        };
        let series = Series {
            origin: event.origin,
            kernel: paging.kernel.clone(),
            variable: paging.variable.clone(),
            kind: paging.kind,
        };
        let sum = self.0.entry(series).or_default();
        sum.count += 1;
        sum.bytes = sum.bytes.saturating_add(paging.bytes);
        sum.time.add(event.time, event.end(), event.time);
    }

    fn finish(self, catalogue: &Catalogue) -> Self::Output {
        merged_by_key(self.0.into_iter().map(|(series, sum)| {
            let place = Place::of(catalogue, series.origin, None);
            let cause = PagingCause {
                site: place.site().map(Site::without_callers),
                kernel: series.kernel,
                variable: series.variable,
            };
            let tally = Tally {
                count: sum.count,
                bytes: sum.bytes,
                ns: sum.time.total(),
            };
            let mut costs = PagingCosts::default();
            match series.kind {
                PagingKind::Fault => costs.faults = tally,
                PagingKind::MigrationToGpu => costs.to_device = tally,
                PagingKind::MigrationToHost => costs.to_host = tally,
            }
            (cause, costs)
        }))
    }
}
