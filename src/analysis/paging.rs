//! Page faults and migrations, by the construct whose kernel was running and by variable.

use super::{Tally, union::Union};
use crate::trace::*;
use serde::{Deserialize, Serialize};
use std::{collections::BTreeMap, ops::AddAssign};

/// Faults overlap, and their time is that in which there was any.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct Paging {
    pub faults: Tally,
    pub to_device: Tally,
    pub to_host: Tally,
}

impl AddAssign for Paging {
    fn add_assign(&mut self, other: Self) {
        self.faults += other.faults;
        self.to_device += other.to_device;
        self.to_host += other.to_host;
    }
}

/// A kernel's site, its name, and a variable.
pub type Key<S = Option<Site>> = (S, Option<String>, Option<String>);

#[derive(Default)]
pub struct Pages(BTreeMap<Key<Origin>, [(Tally, Union); 3]>);

impl Pages {
    pub fn add(&mut self, event: &Event, label: &Label) {
        let key = (event.origin, label.text("kernel"), label.text("variable"));
        let kind = [PAGE_FAULT, "page_migration_to_gpu"]
            .iter()
            .position(|name| label.name == *name)
            .unwrap_or(2);
        let (tally, union) = &mut self.0.entry(key).or_default()[kind];
        union.add(event.time, event.end(), event.time);
        *tally = Tally {
            count: tally.count + 1,
            bytes: tally
                .bytes
                .saturating_add(label.number("bytes").unwrap_or(0)),
            ns: union.total(),
        };
    }

    pub fn finish(self, catalogue: &Catalogue) -> impl Iterator<Item = (Key, Paging)> {
        self.0
            .into_iter()
            .map(|((origin, kernel, variable), kinds)| {
                let [faults, to_device, to_host] = kinds.map(|(tally, _)| tally);
                (
                    (
                        Place::of(catalogue, origin, None).site().map(Site::alone),
                        kernel,
                        variable,
                    ),
                    Paging {
                        faults,
                        to_device,
                        to_host,
                    },
                )
            })
    }
}
