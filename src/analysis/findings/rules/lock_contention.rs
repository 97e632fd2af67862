//! Threads that wait for one lock or critical section.

use crate::{
    analysis::{
        finding::{Finding, FindingKind},
        findings::wording::times,
        host::LockCosts,
    },
    model::{Place, Site},
    units,
};

/// A lock that is free takes this long to get and to record.
const FREE_NS: u64 = 300;

pub fn find(site: &Site, lock: &LockCosts) -> Option<Finding> {
    let ns = lock
        .wait_ns
        .checked_sub(lock.count.saturating_mul(FREE_NS))
        .filter(|ns| lock.threads > 1 && *ns > lock.wait_ns / 2)?
        / lock.threads;
    let message = format!(
        "{} threads take this lock {}, and wait for {} each time on average. Hold it for less, or use a reduction, `atomic`, or a lock for each part of the data.",
        lock.threads,
        times(lock.count),
        units::time(lock.wait_ns / lock.count),
    );
    Some(Finding {
        saving_ns: Some(ns),
        is_at_most: true,
        ..Finding::new(
            FindingKind::LockContention,
            Place::at(site.clone()),
            lock.count,
            message,
            "the order of what the lock guards does not matter",
        )
        .affecting(ns)
    })
}
