//! What ROCr gained after 7.2, through a layer over the real one that lengthens its table.

use crate::truth::{self, EXACT};
use serde_json::json;
use std::collections::BTreeSet;
use testbed::*;

fn layer() -> Program {
    let flags = ["-std=c++17", "-O1", "-shared", "-fPIC", "-lhsa-runtime64"];
    Program::build(
        &llvm().clangxx(),
        "tests/programs/newer_rocr/layer.cpp",
        &flags,
    )
}

/// Nothing where there is only ROCr 5, whose table cannot be lengthened without a new major version.
fn layered(command: &[&str]) -> Option<Job> {
    if Rocr::usual().version < "6" {
        skipped("the layer over ROCr", "it needs ROCr 6");
        return None;
    }
    Some(
        Node::simulated(1, Rocr::usual())
            .job(command)
            .env("HSA_TOOLS_LIB", layer().name()),
    )
}

fn job(scenario: &str) -> Option<Job> {
    let layer = layer();
    let flags = ["-std=c++17", "-O1", layer.name(), "-lhsa-runtime64"];
    let caller = Program::build(
        &llvm().clangxx(),
        "tests/programs/newer_rocr/caller.cpp",
        &flags,
    );
    layered(&[caller.name(), crate::plain_hsa::kernels().name(), scenario])
}

#[test]
fn described_queues_are_traced_and_keep_their_priority_and_their_mask() {
    let Some((plain, profiled)) = job("queues").zip(job("queues")) else {
        return;
    };
    let plain = plain.unprofiled();
    let profiled = profiled.profile();
    assert_eq!(truth::kernels(&profiled, EXACT).len(), 600);
    truth::assert_flawless(&profiled.report());
    let tunings = |run: &Run| -> BTreeSet<_> {
        run.ledger()
            .kernels()
            .map(|kernel| (kernel.size, kernel.priority, kernel.cu_mask))
            .collect()
    };
    let [(_, normal, _), (_, high, mask)] = Vec::from_iter(tunings(&plain))[..] else {
        panic!("{:?}", tunings(&plain))
    };
    assert!(high > normal && mask == 0x3_00ff_00ff);
    assert_eq!(tunings(&profiled), tunings(&plain));
    assert_eq!([&*plain.stdout, &*profiled.stdout], ["0x1001 1\n"; 2]);
}

#[test]
fn an_extended_dispatch_has_its_grid_and_its_times() {
    let Some(job) = job("extended") else { return };
    let kernels = truth::kernels(&job.profile(), EXACT);
    assert_eq!(kernels.len(), 40);
    let (row, _) = &kernels[0];
    assert_eq!(
        json!([row["grid_x"], row["grid_y"], row["grid_z"]]),
        json!([5 * 4 * 64, 7 * 2, 2 * 3])
    );
}

#[test]
fn each_copy_of_a_batch_is_counted_and_only_one_with_its_own_signal_is_timed() {
    let Some((batch, indirect)) = job("batch").zip(job("indirect")) else {
        return;
    };
    let run = batch.profile();
    let report = run.report();
    let moved = |way: &str| ["count", "bytes"].map(|figure| int(&report["outside"][way][figure]));
    assert_eq!(
        [moved("to_device"), moved("from_device")],
        [[3, 1000 + 2 * 4000], [2, 2000 + 3000]]
    );
    let timed: Vec<_> = truth::copies(&run, "true", EXACT)
        .iter()
        .map(|(_, entry)| entry.size)
        .collect();
    assert_eq!((timed, int(&report["untimed"])), (vec![1000], 4));
    indirect.profile().says(&["Batch copies that are indirect"]);
}

#[test]
fn the_kernel_that_prepares_the_heap_is_start_up() {
    let Some(job) = job("heap") else { return };
    let report = job.profile().report();
    assert_eq!(
        [
            &report["startup"]["kernels"]["count"],
            &report["outside"]["kernels"]["count"]
        ],
        [1, 1]
    );
}

#[test]
fn a_trace_without_the_kernels_that_ran_says_so_first() {
    let starts_with = |job: Option<Job>, start: &str, cause: &str| {
        let Some(job) = job else { return };
        let run = job.profile().says(&[cause]);
        let again = run.hsaprof(&["report", "."]).succeeded().stdout;
        assert!(
            again.starts_with(&format!("Warning: No kernel was recorded, {start}")),
            "{again}"
        );
        assert!(
            run.stderr.trim_start().starts_with("Warning: No kernel"),
            "{}",
            run.stderr
        );
        assert_eq!(run.report()["warnings"][0], run.report()["notes"][0]);
    };
    let longer = |scenario| Some(job(scenario)?.env("LAYER_SLOTS", "95"));
    starts_with(
        longer("future_queues"),
        "although the program used a GPU queue",
        "2 functions that this hsaprof does not know",
    );
    starts_with(
        longer("nothing"),
        "and hsaprof cannot tell",
        "Try a newer hsaprof",
    );
    let direct = job("queues").map(|job| job.env("DEBUG_CLR_DIRECT_DOORBELL", "1"));
    starts_with(
        direct,
        "although the program used a GPU queue",
        "DEBUG_CLR_DIRECT_DOORBELL is set",
    );

    let program = Program::offload("gpu-tests/programs/launches.cpp", &["-g"]);
    let unhooked = Node::simulated(1, Rocr::usual()).job(&[
        "env",
        "-u",
        "HSA_TOOLS_LIB",
        program.name(),
        "5",
        "0",
    ]);
    starts_with(
        Some(unhooked),
        "although the program ran 5 target regions",
        "HSA_TOOLS_LIB",
    );

    for job in [job("nothing"), longer("queues")].into_iter().flatten() {
        assert_eq!(job.profile().report()["warnings"], json!([]));
    }
}

#[test]
fn a_tick_with_two_times_bends_no_duration() {
    let program = Program::offload("gpu-tests/programs/launches.cpp", &["-g"]);
    for (launches, kernel_ns) in [("300", "1000000"), ("3", "200000000")] {
        let Some(job) = layered(&[program.name(), launches, "0"]) else {
            return;
        };
        let run = job
            .env("LAYER_STEP_NS", "2700000")
            .env("KFDSIM_KERNEL_NS", kernel_ns)
            .profile();
        let rows = run.rows("SELECT duration FROM hsaprof_kernels ORDER BY id");
        assert_eq!(rows.len().to_string(), launches);
        for (row, entry) in rows.iter().zip(run.ledger().kernels()) {
            assert!(
                int(&row["duration"]).abs_diff(entry.end_ns - entry.start_ns) <= 2 * EXACT,
                "{row} for {entry:?}"
            );
        }
    }
}
