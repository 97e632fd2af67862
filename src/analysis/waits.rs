//! The time in each function that waits, for other ranks or for a GPU, by the place that called it.

use super::{
    fold::{Analysis, Merge, merged_by_key},
    statistics::Moments,
};
use crate::model::{Catalogue, Domain, Event, Origin, RangeKind, Site, Text, true_callers_of};
use crate::sys::hip;
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};
use std::{collections::BTreeMap, marker::PhantomData};

/// Stored summaries have a key as a pair.
type StoredKey = (String, Option<Site>);

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(from = "StoredKey", into = "StoredKey")]
pub struct WaitingCall {
    pub function: String,
    pub site: Option<Site>,
}

impl From<StoredKey> for WaitingCall {
    fn from((function, site): StoredKey) -> Self {
        Self { function, site }
    }
}

impl From<WaitingCall> for StoredKey {
    fn from(call: WaitingCall) -> Self {
        (call.function, call.site)
    }
}

/// The calls that one table of waits has.
pub trait WaitKind: Default {
    fn includes(domain: Domain, function: &str) -> bool;
}

#[derive(Default)]
pub struct ForRanks;

impl WaitKind for ForRanks {
    fn includes(domain: Domain, _: &str) -> bool {
        domain == Domain::Mpi
    }
}

#[derive(Default)]
pub struct ForGpus;

impl WaitKind for ForGpus {
    fn includes(domain: Domain, function: &str) -> bool {
        domain == Domain::HipApi && hip::waits(function)
    }
}

/// Durations, by function and origin.
#[derive(Default)]
pub struct Waits<Kind>(FxHashMap<(Text, Origin), Moments>, PhantomData<Kind>);

impl<Kind: WaitKind> Analysis for Waits<Kind> {
    type Output = BTreeMap<WaitingCall, Moments>;

    #[inline]
    fn event(&mut self, _: &Catalogue, event: &Event) {
        if let Some(RangeKind::Labelled(label)) = event.range_kind()
            && Kind::includes(event.domain(), &label.name)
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
                WaitingCall {
                    function: function.into(),
                    site,
                },
                moments,
            )
        }))
    }
}
