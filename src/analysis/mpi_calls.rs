//! The time in each MPI function, by the place that called it.

use super::{
    fold::{Analysis, Merge, merged_by_key},
    statistics::Moments,
};
use crate::model::{Catalogue, Domain, Event, Origin, RangeKind, Site, Text, true_callers_of};
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;

/// Stored summaries have a key as a pair.
type StoredKey = (String, Option<Site>);

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(from = "StoredKey", into = "StoredKey")]
pub struct MpiCall {
    pub function: String,
    pub site: Option<Site>,
}

impl From<StoredKey> for MpiCall {
    fn from((function, site): StoredKey) -> Self {
        Self { function, site }
    }
}

impl From<MpiCall> for StoredKey {
    fn from(call: MpiCall) -> Self {
        (call.function, call.site)
    }
}

/// Durations, by function and origin.
#[derive(Default)]
pub struct MpiCalls(FxHashMap<(Text, Origin), Moments>);

impl Analysis for MpiCalls {
    type Output = BTreeMap<MpiCall, Moments>;

    #[inline]
    fn event(&mut self, _: &Catalogue, event: &Event) {
        if let Some(RangeKind::Labelled(label)) = event.range_kind()
            && event.domain() == Domain::Mpi
        {
            let moments = self
                .0
                .entry((label.name.clone(), event.origin))
                .or_default();
            moments.merge(Moments::one(event.end() - event.time));
        }
    }

    fn finish(self, catalogue: &Catalogue) -> Self::Output {
        let callers = true_callers_of(&catalogue.sites);
        merged_by_key(self.0.into_iter().map(|((function, origin), moments)| {
            let site = match origin {
                Origin::Site(site) => Some(catalogue[site].at_caller(callers[site.0])),
                Origin::Startup | Origin::Outside => None,
            };
            (
                MpiCall {
                    function: function.into(),
                    site,
                },
                moments,
            )
        }))
    }
}
