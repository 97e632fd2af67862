//! Where nothing is copied, a kernel that is given new pages again and again, and faults them in each time.

use crate::{
    analysis::{
        attribution::Cost,
        finding::{Finding, FindingKind},
        findings::{
            evidence::{Launched, MANY},
            wording::{Advice, times},
        },
    },
    units,
};

/// Faults bring pages in faster than this many nanoseconds a byte, so a slower kernel is slow for another reason.
const MOST_NS_FOR_A_BYTE: u64 = 10;

pub fn find(kernel: &Launched) -> Option<Finding> {
    let fresh = &kernel.account.fresh;
    let warm = kernel.account.warm.quantile(0.5);
    let first = fresh.first.as_ref().filter(|_| fresh.count >= MANY)?;
    let mean = fresh.ns / fresh.count;
    let traced = kernel.fault_ns.min(fresh.ns) / fresh.count;
    // The driver's own account comes first, then the same kernel on old pages.
    let (excess, evidence) = match warm {
        _ if kernel.traces_pages => (
            Some(traced),
            format!(
                ", and spends {} of each {} in page faults",
                units::time(traced),
                units::time(mean)
            ),
        ),
        Some(warm) => (
            Some(mean.saturating_sub(warm)),
            format!(
                ", and then takes {} and not {}",
                units::time(mean),
                units::time(warm)
            ),
        ),
        None => (
            None,
            ", and must fault them in. --page-migration-trace tells how long that takes".into(),
        ),
    };
    if excess.map_or(fresh.ns / MOST_NS_FOR_A_BYTE > fresh.bytes, |excess| {
        excess < mean / 6
    }) {
        return None;
    }
    let fact = format!(
        "This kernel is given {} that {} has just allocated, {} ({} each){evidence}",
        first
            .variable
            .as_ref()
            .map_or("pages".into(), |name| format!("pages of `{name}`")),
        first.allocated_at.as_deref().unwrap_or("the program"),
        times(fresh.count),
        units::bytes(fresh.bytes / fresh.count),
    );
    let advice = Advice::new(
        "Keep the memory from one step to the next, or take it from a pool",
        "nothing relies on its being new, as on the zeros from `calloc`",
    );
    let finding = Finding {
        variable: first.variable.clone(),
        ..kernel.finding(FindingKind::FirstTouch, fresh.count - 1, &fact, advice)
    };
    Some(match excess.map(|ns| ns.saturating_mul(fresh.count - 1)) {
        Some(ns) => finding.saving(Cost {
            ns,
            waited_ns: if kernel.place.site().is_some_and(|site| site.nowait) {
                0
            } else {
                ns
            },
        }),
        None => finding.affecting(fresh.ns),
    })
}
