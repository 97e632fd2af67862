//! The stretches in which a GPU has nothing to do, grouped by the work before and after.

use crate::{
    analysis::attribution::{Idle, Occupation, Work},
    model::SiteId,
};
use std::collections::BTreeMap;

const MOST_OCCUPATIONS: usize = 64;

#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub struct GapKey {
    pub gpu: u32,
    pub before: Work,
    pub after: Work,
}

#[derive(Default)]
pub struct GapGroup {
    pub count: u64,
    pub ns: u64,
    pub longest_ns: u64,
    /// How long the host was at each occupation.
    pub host: BTreeMap<Occupation, u64>,
    /// The CPU time that was sampled at each site.
    pub code: BTreeMap<SiteId, u64>,
}

#[derive(Default)]
pub struct IdleGaps(pub BTreeMap<GapKey, GapGroup>);

impl IdleGaps {
    pub fn add(&mut self, idle: &mut Idle) {
        let key = GapKey {
            gpu: idle.gpu,
            before: idle.before,
            after: idle.after,
        };
        let group = self.0.entry(key).or_default();
        group.count += 1;
        group.ns += idle.ns;
        group.longest_ns = group.longest_ns.max(idle.ns);
        for (site, ns) in idle.code.drain(..) {
            let sum = group.code.entry(site).or_default();
            *sum = sum.saturating_add(ns);
        }
        for (occupation, ns) in idle.host.drain(..) {
            if group.host.len() < MOST_OCCUPATIONS || group.host.contains_key(&occupation) {
                *group.host.entry(occupation).or_default() += ns;
            }
        }
    }
}
