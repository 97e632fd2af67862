//! How the sampled loops use the CPU's vectors.

use crate::model::{Frame, Site, VECTOR_WIDTHS};
use std::collections::BTreeMap;

/// Sampled time, shared out among the widths of the arithmetic in each sample's loop.
#[derive(Clone, Copy, Default)]
pub struct VectorUse([f64; VECTOR_WIDTHS.len()]);

impl VectorUse {
    pub fn add(&mut self, site: &Site, ns: u64) {
        let Some(found) = &site.host_loop else { return };
        let total: f64 = found.arithmetic.iter().copied().map(f64::from).sum();
        for (time, count) in self.0.iter_mut().zip(found.arithmetic) {
            *time += ns as f64 * f64::from(count) / total.max(1.0);
        }
    }

    /// `None` if no sample fell in a loop that does arithmetic.
    pub fn share(&self, width: usize) -> Option<f64> {
        let total: f64 = self.0.iter().sum();
        (total > 0.0).then(|| self.0[width] / total)
    }
}

#[derive(Default)]
pub struct ScalarLoop {
    pub head: Frame,
    pub reason: Option<String>,
    pub samples: u64,
    /// The time of the thread that spent most in the loop.
    pub ns: u64,
    by_thread: BTreeMap<u32, u64>,
}

/// A loop of the source is one, however often it was inlined.
#[derive(Default)]
pub struct ScalarLoops(BTreeMap<Frame, ScalarLoop>);

impl ScalarLoops {
    pub fn add(&mut self, site: &Site, thread: u32, samples: u64, ns: u64) {
        let Some(found) = site
            .host_loop
            .as_ref()
            .filter(|found| found.is_scalar() && site.library.is_none())
        else {
            return;
        };
        let scalar = self.0.entry(found.head.clone()).or_default();
        scalar.samples += samples;
        scalar.reason = scalar.reason.take().max(found.reason.clone());
        let of_thread = scalar.by_thread.entry(thread).or_default();
        *of_thread = of_thread.saturating_add(ns);
        scalar.ns = scalar.ns.max(*of_thread);
    }

    pub fn finish(self) -> Vec<ScalarLoop> {
        self.0
            .into_iter()
            .map(|(head, scalar)| ScalarLoop { head, ..scalar })
            .collect()
    }
}
