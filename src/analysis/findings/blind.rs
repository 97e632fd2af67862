//! The kinds of finding that a trace cannot show.

use super::Kind::{self, *};
use crate::trace::Process;

/// Why a finding of this kind would be missed, or be wrong.
pub fn blind_spot(kind: Kind, process: &Process) -> Option<&'static str> {
    let setup = &process.setup;
    let is_about_absence = matches!(
        kind,
        OffloadCandidate | SharedGpu | NoKernel | UnusedTransfer | UnusedAllocation | GpuIdle
    );
    let needs_operations = matches!(
        kind,
        NoKernel
            | DescriptorTransfer
            | DuplicateTransfer
            | RoundTrip
            | RepeatedAllocation
            | UnusedTransfer
            | UnusedAllocation
    );
    let needs_copies = matches!(kind, RepeatedTransfer | SmallTransfers);
    let needs_kernels = is_about_absence
        || !(needs_operations
            || needs_copies
            || matches!(
                kind,
                HostFallback | RankImbalance | ThreadImbalance | LockContention
            ));
    let lacks = |layer: Option<bool>| layer == Some(false);
    [
        (
            matches!(kind, DuplicateTransfer | RoundTrip) && !setup.checks_data,
            "it was not recorded with --check-data",
        ),
        (
            matches!(kind, HostFallback | FirstTouch) && lacks(setup.is_preloaded),
            "it was recorded with --no-preload",
        ),
        // Without the preload, what the program does with device addresses is not seen.
        (
            matches!(kind, UnusedTransfer | UnusedAllocation) && setup.is_preloaded != Some(true),
            "it does not tell which device addresses the program took",
        ),
        (
            kind == OffloadCandidate && !(setup.samples_cpu || setup.traces_regions),
            "it was recorded with neither --cpu-sampling nor --thread-trace",
        ),
        (
            kind == ThreadImbalance && !setup.traces_barriers
                || kind == LockContention && !setup.traces_locks,
            "it was not recorded with --thread-trace",
        ),
        (
            needs_kernels && lacks(setup.traces_kernels),
            "kernels were not traced",
        ),
        (
            needs_operations && lacks(setup.traces_operations),
            "OMPT's target events were not traced",
        ),
        (
            needs_copies && lacks(setup.traces_copies) && lacks(setup.traces_operations),
            "copies were not traced",
        ),
        (
            is_about_absence && (setup.is_partial || process.lost > 0),
            "parts of the run are missing",
        ),
    ]
    .into_iter()
    .find_map(|(applies, reason)| applies.then_some(reason))
}
