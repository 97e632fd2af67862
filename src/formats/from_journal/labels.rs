//! Names what the journal has only numbers for: OMPT callbacks, markers and the functions of HSA, HIP and MPI.

use crate::{
    journal::record::{self, marker},
    model::{
        Argument, Domain, Label, MARK, MARK_CATEGORY, MARKER_RANGE_CATEGORY, Named, PROCESS_RANGE,
        THREAD_RANGE,
    },
    sys::{
        bindings::{
            ompt_callback_cancel, ompt_callback_dependences, ompt_callback_device_finalize,
            ompt_callback_device_initialize, ompt_callback_device_load,
            ompt_callback_device_unload, ompt_callback_dispatch, ompt_callback_error,
            ompt_callback_flush, ompt_callback_implicit_task, ompt_callback_lock_destroy,
            ompt_callback_lock_init, ompt_callback_masked, ompt_callback_mutex_acquire,
            ompt_callback_mutex_acquired, ompt_callback_mutex_released, ompt_callback_nest_lock,
            ompt_callback_parallel_begin, ompt_callback_parallel_end, ompt_callback_reduction,
            ompt_callback_sync_region, ompt_callback_sync_region_wait, ompt_callback_task_create,
            ompt_callback_task_dependence, ompt_callback_task_schedule, ompt_callback_thread_begin,
            ompt_callback_thread_end, ompt_callback_work,
        },
        hip, mpi, slots,
    },
};

/// The name of a callback's kind argument, and of each of its values from 1 on.
type Kinds = (&'static str, &'static [&'static str]);

const NO_KIND: Kinds = ("", &[]);
const THREADS: Kinds = ("thread_type", &["initial", "worker", "other", "unknown"]);
const IMPLICIT_TASKS: Kinds = ("flags", &["initial", "implicit"]);
const DISPATCHES: Kinds = (
    "kind",
    &[
        "iteration",
        "section",
        "ws_loop_chunk",
        "taskloop_chunk",
        "distribute_chunk",
    ],
);
const ENDPOINTS: Kinds = ("endpoint", &["begin", "end"]);
const SEVERITIES: Kinds = ("severity", &["warning", "fatal"]);
const MUTEXES: Kinds = (
    "kind",
    &[
        "lock",
        "test_lock",
        "nest_lock",
        "test_nest_lock",
        "critical",
        "atomic",
        "ordered",
    ],
);
#[rustfmt::skip]
const WORK: Kinds = ("work_type", &[
    "loop", "sections", "single_executor", "single_other", "workshare", "distribute", "taskloop", "scope", "9",
    "loop_static", "loop_dynamic", "loop_guided", "loop_other",
]);
#[rustfmt::skip]
const SYNCS: Kinds = ("kind", &[
    "barrier", "barrier_implicit", "barrier_explicit", "barrier_implementation", "taskwait", "taskgroup", "reduction",
    "barrier_implicit_workshare", "barrier_implicit_parallel", "barrier_teams",
]);
#[rustfmt::skip]
const TASK_STATES: Kinds = ("prior_task_status", &[
    "complete", "yield", "cancel", "detach", "early_fulfill", "late_fulfill", "switch", "taskwait_complete",
]);

/// Each callback's number, name, kinds, and the names of its values.
const CALLBACKS: &[(u32, &str, Kinds, &[&str])] = &[
    (ompt_callback_thread_begin, "omp_thread_begin", THREADS, &[]),
    (ompt_callback_thread_end, "omp_thread_end", NO_KIND, &[]),
    (
        ompt_callback_parallel_begin,
        "omp_parallel_begin",
        NO_KIND,
        &["requested_parallelism", "flags"],
    ),
    (ompt_callback_parallel_end, "omp_parallel_end", NO_KIND, &[]),
    (
        ompt_callback_implicit_task,
        "omp_implicit_task",
        IMPLICIT_TASKS,
        &["actual_parallelism", "index"],
    ),
    (ompt_callback_work, "omp_work", WORK, &["count"]),
    (ompt_callback_dispatch, "omp_dispatch", DISPATCHES, &[]),
    (ompt_callback_reduction, "omp_reduction", SYNCS, &[]),
    (ompt_callback_masked, "omp_masked", NO_KIND, &[]),
    (
        ompt_callback_task_create,
        "omp_task_create",
        NO_KIND,
        &["flags", "has_dependences"],
    ),
    (
        ompt_callback_task_schedule,
        "omp_task_schedule",
        TASK_STATES,
        &["prior_task", "next_task"],
    ),
    (
        ompt_callback_dependences,
        "omp_dependences",
        NO_KIND,
        &["task", "ndeps"],
    ),
    (
        ompt_callback_task_dependence,
        "omp_task_dependence",
        NO_KIND,
        &["src_task", "sink_task"],
    ),
    (ompt_callback_sync_region, "omp_sync_region", SYNCS, &[]),
    (
        ompt_callback_sync_region_wait,
        "omp_sync_region_wait",
        SYNCS,
        &[],
    ),
    (ompt_callback_flush, "omp_flush", NO_KIND, &[]),
    (ompt_callback_cancel, "omp_cancel", NO_KIND, &["flags"]),
    (
        ompt_callback_lock_init,
        "omp_lock_init",
        MUTEXES,
        &["wait_id", "hint"],
    ),
    (
        ompt_callback_lock_destroy,
        "omp_lock_destroy",
        MUTEXES,
        &["wait_id"],
    ),
    (
        ompt_callback_mutex_acquire,
        "omp_mutex_acquire",
        MUTEXES,
        &["wait_id", "hint"],
    ),
    (
        ompt_callback_mutex_acquired,
        "omp_mutex_acquired",
        MUTEXES,
        &["wait_id"],
    ),
    (
        ompt_callback_mutex_released,
        "omp_mutex_released",
        MUTEXES,
        &["wait_id"],
    ),
    (
        ompt_callback_nest_lock,
        "omp_nest_lock",
        ENDPOINTS,
        &["wait_id"],
    ),
    (ompt_callback_error, "omp_error", SEVERITIES, &[]),
    (
        ompt_callback_device_initialize,
        "omp_device_initialize",
        NO_KIND,
        &["device_num"],
    ),
    (
        ompt_callback_device_finalize,
        "omp_device_finalize",
        NO_KIND,
        &["device_num"],
    ),
    (
        ompt_callback_device_load,
        "omp_device_load",
        NO_KIND,
        &["device_num", "bytes"],
    ),
    (
        ompt_callback_device_unload,
        "omp_device_unload",
        NO_KIND,
        &["device_num"],
    ),
];

/// The journal's id for the site of an OMPT event, or zero if the event has no site.
pub fn site(event: &record::Ompt) -> u32 {
    let has_one = [
        ompt_callback_parallel_begin,
        ompt_callback_parallel_end,
        ompt_callback_implicit_task,
        ompt_callback_mutex_acquire,
    ];
    if has_one.contains(&event.callback) {
        (event.values[1] >> 32) as u32
    } else {
        0
    }
}

pub fn ompt(event: &record::Ompt, text: &str) -> Option<Label> {
    let &(_, name, (kind_name, kinds), values) = CALLBACKS
        .iter()
        .find(|(callback, ..)| *callback == event.callback)?;
    let known = kinds
        .get((event.kind as usize).wrapping_sub(1))
        .map(|kind| Argument::Text((*kind).into()));
    let kind = (!kinds.is_empty()).then(|| {
        (
            kind_name,
            known.unwrap_or(Argument::Number(event.kind.into())),
        )
    });
    let values = values
        .iter()
        .zip([
            event.values[0],
            event.values[1] - (u64::from(site(event)) << 32),
        ])
        .map(|(name, value)| (*name, Argument::Number(value as i64)));
    let message = (!text.is_empty()).then(|| ("message", Argument::Text(text.to_owned().into())));
    let arguments = kind
        .into_iter()
        .chain(values)
        .chain(message)
        .map(|(name, value)| (name.into(), value))
        .collect();
    Some(Label {
        arguments,
        ..Label::new("OMPT", name)
    })
}

pub fn marker(kind: u32, message: &str) -> Label {
    let (category, name) = match kind {
        marker::THREAD_RANGE => (MARKER_RANGE_CATEGORY, THREAD_RANGE),
        marker::PROCESS_RANGE => (MARKER_RANGE_CATEGORY, PROCESS_RANGE),
        marker::KOKKOS_FOR => (MARKER_RANGE_CATEGORY, "kokkos_parallel_for"),
        marker::KOKKOS_REDUCE => (MARKER_RANGE_CATEGORY, "kokkos_parallel_reduce"),
        marker::KOKKOS_SCAN => (MARKER_RANGE_CATEGORY, "kokkos_parallel_scan"),
        marker::KOKKOS_COPY => (MARKER_RANGE_CATEGORY, "kokkos_deep_copy"),
        marker::KOKKOS_REGION => (MARKER_RANGE_CATEGORY, "kokkos_region"),
        marker::PAUSE => return Label::new("MARKER_CONTROL_API", "roctxProfilerPause"),
        marker::RESUME => return Label::new("MARKER_CONTROL_API", "roctxProfilerResume"),
        _ => (MARK_CATEGORY, MARK),
    };
    Label {
        message: Some(message.into()),
        ..Label::new(category, name)
    }
}

pub fn hsa_function(range_kind: u32) -> Option<Label> {
    let function = Some(range_kind.checked_sub(record::range::FIRST_HSA_FUNCTION)? as usize)
        .filter(|&number| number < slots::FUNCTION_COUNT)?;
    Some(Label::new(
        if slots::is_core(function) {
            "HSA_CORE_API"
        } else {
            "HSA_AMD_EXT_API"
        },
        slots::name(function),
    ))
}

pub fn mpi_function(range_kind: u32) -> Option<Label> {
    Some(Label::new(
        Domain::Mpi.name(),
        mpi::name(range_kind.checked_sub(record::range::FIRST_MPI_FUNCTION)?)?,
    ))
}

pub fn hip_function(range_kind: u32, ending: &record::End) -> Option<Label> {
    let function =
        hip::Function::numbered(range_kind.checked_sub(record::range::FIRST_HIP_FUNCTION)?)?;
    let mut label = Label::new(function.category, &*function.name);
    if ending.flags & record::end::HAS_BYTES != 0 {
        label
            .arguments
            .push(("bytes".into(), Argument::Number(ending.value as i64)));
        if ending.device > 0 {
            label
                .arguments
                .push(("ranks".into(), Argument::Number(ending.device.into())));
        }
    }
    Some(label)
}
