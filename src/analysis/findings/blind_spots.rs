//! The kinds of finding that a trace cannot show.

use crate::{
    analysis::finding::FindingKind::{
        self, AttachmentTransfer, DescriptorTransfer, DuplicateTransfer, FirstTouch, GpuIdle,
        HostFallback, LockContention, NoKernel, OffloadCandidate, RankImbalance,
        RepeatedAllocation, RepeatedTransfer, RoundTrip, ScalarLoop, SharedGpu, SmallTransfers,
        ThreadImbalance, UnusedAllocation, UnusedTransfer, ZeroTransfer,
    },
    model::Process,
};

/// Why a finding of this kind would be missed, or be wrong. `None` if the trace can show it.
pub fn blind_spot(kind: FindingKind, process: &Process) -> Option<&'static str> {
    let setup = &process.setup;
    let is_about_absence = matches!(
        kind,
        OffloadCandidate | SharedGpu | NoKernel | UnusedTransfer | UnusedAllocation | GpuIdle
    );
    let needs_operations = matches!(
        kind,
        NoKernel
            | AttachmentTransfer
            | ZeroTransfer
            | DescriptorTransfer
            | DuplicateTransfer
            | RoundTrip
            | RepeatedAllocation
            | UnusedTransfer
            | UnusedAllocation
    );
    let needs_copies = matches!(kind, RepeatedTransfer | SmallTransfers);
    let is_about_host = matches!(
        kind,
        HostFallback | RankImbalance | ThreadImbalance | LockContention | ScalarLoop
    );
    let needs_kernels = is_about_absence || !(needs_operations || needs_copies || is_about_host);
    let lacks = |layer: Option<bool>| layer == Some(false);
    Some(match kind {
        DuplicateTransfer | RoundTrip | ZeroTransfer if !setup.checks_data => {
            "it was not recorded with --check-data"
        }
        HostFallback | FirstTouch | AttachmentTransfer if lacks(setup.is_preloaded) => {
            "it was recorded with --no-preload"
        }
        // Without the preload, what the program does with device addresses is not seen.
        UnusedTransfer | UnusedAllocation if setup.is_preloaded != Some(true) => {
            "it does not tell which device addresses the program took"
        }
        OffloadCandidate if !(setup.samples_cpu || setup.traces_regions) => {
            "it was recorded with neither --cpu-sampling nor --thread-trace"
        }
        _ if kind.needs_counters() && setup.counters.is_empty() => {
            "it was recorded with neither --roofline nor --pmc"
        }
        _ if kind.is_of_two_builds() => {
            "it is a change between two programs, which `hsaprof kernels OLD NEW` finds"
        }
        _ if kind.is_of_machine_code() && !setup.reads_machine_code => {
            "the machine code of its kernels was not read with its lines. Use `hsaprof kernels`"
        }
        ScalarLoop if !setup.samples_cpu => "it was not recorded with --cpu-sampling",
        GpuIdle if !setup.counters.is_empty() => "its GPUs were held while kernels were counted",
        ThreadImbalance if !setup.traces_barriers => "it was not recorded with --thread-trace",
        LockContention if !setup.traces_locks => "it was not recorded with --thread-trace",
        _ if needs_kernels && lacks(setup.traces_kernels) => "kernels were not traced",
        _ if needs_operations && setup.is_attached_late => {
            "OMPT cannot start in a process that is already running"
        }
        _ if needs_operations && lacks(setup.traces_operations) => {
            "OMPT's target events were not traced"
        }
        _ if needs_copies && lacks(setup.traces_copies) && lacks(setup.traces_operations) => {
            "copies were not traced"
        }
        _ if is_about_absence && (setup.is_partial || process.lost > 0) => {
            "parts of the run are missing"
        }
        SharedGpu | UnusedTransfer | UnusedAllocation if setup.is_attached_late => {
            "it is one window of a process that was already running"
        }
        // A part has all the work of its own time, but what follows it may use a buffer or a GPU.
        SharedGpu | UnusedTransfer | UnusedAllocation if process.lacks_gpu_work() => {
            "only a part of the run was chosen"
        }
        _ => return None,
    })
}
