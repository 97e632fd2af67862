//! The time in which a runtime, a queue or an image gets ready, which must not be charged to a construct.

use super::{process::enter, thread::ScopeKind};
use crate::{
    journal::record::{End, SITE_STARTUP},
    sys::os,
};

/// Records a range around `work`. `range_kind` is one of the `START_` kinds of `record::range`.
pub fn record<R>(range_kind: u32, work: impl FnOnce() -> R) -> R {
    let mut is_nested = false;
    let start = enter(|thread| {
        let start = os::now();
        is_nested = thread.attribution.site == SITE_STARTUP;
        thread.begin(ScopeKind::Startup, range_kind, || start);
        start
    });
    let result = work();
    if let Some(start) = start {
        enter(|thread| {
            let end = os::now();
            thread.end(ScopeKind::Startup, End::at(end));
            if let Some(invocation) = thread.invocations.last_mut().filter(|_| !is_nested) {
                invocation.startup_ns += end - start;
            }
        });
    }
    result
}
